//! The entry points of `target`, `target data`, `target enter data`, `exit data` and `update`.
//!
//! Each is unsafe in the same way: its arguments must be those that a compiler passes.

pub(crate) mod clauses;
mod descriptors;
pub(crate) mod interop;
mod items;
mod mappers;
pub(crate) mod nowait;
mod strided;
mod subscripts;
mod workspace;

use std::ffi::c_void;
use std::ptr::null;

use offramp_core::HostAddr;
use offramp_core::mapping::{MapItem, MapType};
use offramp_plugin::table::{Convention, Shape};
use offramp_runtime::internal::{Call, Device, Error, Location, Result, Site, Workspace};
use offramp_system::arch::Caller;

use crate::abi::{
    self, Clauses, FAILURE, Ident, KernelArguments, KernelArguments2, Mapper, SUCCESS,
};
use crate::devices;
use crate::global::{self, Global};
use crate::stop::{stop, stop_with};

/// The team count of a region that is not a `teams` construct.
const NO_TEAMS: i32 = -1;

/// A construct as every entry point decodes it.
struct DecodedConstruct<'a> {
    ident: Option<&'a Ident>,
    caller: Caller,
    device: i64,
    count: usize,
    clauses: Clauses,
}

/// Each `unsafe` function needs the arrays to be a compiler's, which makes the items valid for the runtime.
impl DecodedConstruct<'_> {
    /// Runs `work` on the construct's device and items, unless it is for the host. `kernel` is a
    /// region's key, or null.
    #[inline(always)]
    unsafe fn run(
        &self,
        kernel: HostAddr,
        work: impl FnOnce(Call<'_>, &Device, &mut Workspace) -> Result<()>,
    ) -> i32 {
        let Self { ident, caller, .. } = *self;
        let global: &Global = global::get();
        // An address in the object that the construct is in, if one is known.
        let origin = if kernel.0 != 0 {
            kernel
        } else {
            ident.map(|it| HostAddr::of(it)).unwrap_or_default()
        };

        workspace::with(caller.is_marked(), |workspace| {
            let Some(device) = devices::for_construct(global, ident, origin, self.device) else {
                return FAILURE;
            };

            // SAFETY: the caller vouches for the arrays.
            unsafe {
                clauses::decode(ident, self.count, &self.clauses, &mut workspace.items, &mut |_| ())
            };
            if global.environment.always_attaches {
                let attachments =
                    workspace.items.iter_mut().filter(|item| item.kind.has(MapType::ATTACH));
                attachments.for_each(|item| item.kind = item.kind | MapType::ALWAYS);
            }

            let site = Site {
                location: Location::OpenMp(abi::location(ident)),
                kernel,
                ..abi::site_of(caller)
            };
            let give_up = |error: &Error| stop(ident, error);
            let done = work(global.runtime.call(site).on_failure(&give_up), device, workspace);
            done.map_or(FAILURE, |()| SUCCESS)
        })
    }

    #[inline(always)]
    unsafe fn launch(&self, key: HostAddr, shape: Shape) -> i32 {
        // SAFETY: the caller vouches for the arrays, which list the kernel's parameters.
        unsafe {
            self.run(key, |call, device, workspace| {
                if self.caller.is_marked()
                    && call.can_defer(device)
                    && let Some(task) = nowait::SuspendableTask::current(&workspace.items)
                {
                    return task.start(call, self.ident, device, shape, workspace);
                }
                call.run_region(device, shape, workspace)
            })
        }
    }

    /// For the entry points of clang 14 and earlier, which need no copy of all that is inlined.
    #[inline(never)]
    unsafe fn launch_words(&self, key: usize, teams: i32, threads: i32) -> i32 {
        // SAFETY: the caller vouches for the arrays, which list the kernel's parameters.
        unsafe { self.launch(HostAddr(key), shape(Convention::Words, teams, threads)) }
    }

    #[inline]
    unsafe fn enter(&self) {
        // SAFETY: the caller vouches for the arrays. The compiler reads each returned address from its base.
        unsafe {
            self.run(HostAddr(0), |call, device, workspace| {
                call.enter_data(device, workspace)?;
                let returning = (0..self.count)
                    .filter(|&i| MapType(*self.clauses.kinds.add(i)).has(MapType::RETURN));
                for (&address, index) in workspace.returns().iter().zip(returning) {
                    *self.clauses.bases.add(index) = address;
                }
                Ok(())
            });
        }
    }

    #[inline]
    unsafe fn exit(&self) {
        // SAFETY: the caller vouches for the arrays.
        unsafe {
            self.run(HostAddr(0), |call, device, workspace| call.exit_data(device, workspace))
        };
    }

    #[inline]
    unsafe fn update(&self) {
        // SAFETY: the caller vouches for the arrays.
        unsafe {
            let kinds: &[u64] = abi::array(self.clauses.kinds, self.count);
            if kinds.iter().any(|kind| kind & items::NON_CONTIGUOUS != 0) {
                return self.update_in_batches();
            }
            self.run(HostAddr(0), |call, device, workspace| call.update_data(device, workspace))
        };
    }

    /// A strided section may have millions of runs, so they are updated as they are found. Only a tool is
    /// given them all at once, as the one construct that they are.
    #[cold]
    unsafe fn update_in_batches(&self) {
        let work = |call: Call<'_>, device: &Device, workspace: &mut Workspace| {
            let mut result: Result<()> = Ok(());
            let mut update = |batch: &mut Vec<MapItem>| {
                std::mem::swap(batch, &mut workspace.items);
                batch.clear();
                if result.is_ok() {
                    // SAFETY: the caller vouches for the arrays, which these items come from.
                    result = unsafe { call.update_data(device, workspace) };
                }
            };

            let mut batch: Vec<MapItem> = Vec::new();
            let drain: &mut dyn FnMut(&mut Vec<MapItem>) =
                if call.is_watched() { &mut |_| () } else { &mut update };
            // SAFETY: the caller vouches for the arrays.
            unsafe { clauses::decode(self.ident, self.count, &self.clauses, &mut batch, drain) };
            update(&mut batch);
            result
        };
        // SAFETY: it decodes nothing.
        unsafe { Self { count: 0, ..*self }.run(HostAddr(0), work) };
    }
}

fn shape(convention: Convention, teams: i32, threads: i32) -> Shape {
    let mut shape = Shape::single(convention);
    shape.threads[0] = u32::try_from(threads).unwrap_or(0);
    if teams != NO_TEAMS {
        (shape.has_teams, shape.teams[0]) = (1, u32::try_from(teams).unwrap_or(0));
    }
    shape
}

/// The counts on each axis. Where there are several, rustc passes their product as the `scalar`.
#[inline]
fn axes(scalar: u32, [x, y, z]: [u32; 3]) -> [u32; 3] {
    [if y > 1 || z > 1 { x } else { scalar }, y, z]
}

pub(crate) unsafe extern "C" fn kernel(
    ident: Option<&Ident>,
    device: i64,
    teams: i32,
    threads: i32,
    key: *const c_void,
    record: *const KernelArguments,
    mut caller: Caller,
) -> i32 {
    // SAFETY: the compiler's record lives until this returns.
    let Some(arguments) = (unsafe { record.as_ref() }) else {
        stop_with(ident, format_args!("a kernel was launched with no argument record"), &[]);
    };
    let convention = match arguments.version {
        1 | 2 => Convention::Words,
        3 => Convention::EnvironmentFirst,
        5 => Convention::EnvironmentLast,
        version => stop_with(
            ident,
            format_args!("kernel argument version {version} is not supported"),
            &["versions 1, 2, 3 and 5 are, which covers clang 15 to 23".into()],
        ),
    };

    let mut shape = Shape { trip_count: arguments.trip_count, ..shape(convention, teams, threads) };
    if arguments.version > 1 {
        // SAFETY: every later version has these fields.
        let arguments = unsafe { &*record.cast::<KernelArguments2>() };
        shape.teams = axes(shape.teams[0], arguments.teams);
        shape.threads = axes(shape.threads[0], arguments.threads);
        shape.group_memory = arguments.group_memory;
        caller = caller.with_mark(arguments.flags & KernelArguments2::NOWAIT != 0);
    }

    shape.group_memory = shape.group_memory.max(global::get().environment.group_memory);

    let construct = DecodedConstruct {
        ident,
        caller,
        device,
        count: arguments.count as usize,
        clauses: arguments.clauses,
    };
    // SAFETY: the caller's promise.
    unsafe { construct.launch(HostAddr::of(key), shape) }
}

/// Defines an entry point that takes the arrays one by one, and its older twin that has no location,
/// names or mappers.
macro_rules! entry_points {
    (
        $name:ident, $plain:ident ($($before:ident: $before_type:ty)?; $($after:ident),*) $(-> $result:ty)?
        |$construct:ident| $body:expr
    ) => {
        pub(crate) unsafe extern "C" fn $name(
            ident: Option<&Ident>,
            device: i64,
            $($before: $before_type,)?
            count: i32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const i64,
            kinds: *const u64,
            names: *const usize,
            mappers: *const Option<Mapper>,
            $($after: i32,)*
            caller: Caller,
        ) $(-> $result)? {
            let clauses = Clauses { bases, begins, sizes, kinds, names, mappers };
            let $construct = DecodedConstruct { ident, caller, device, count: usize::try_from(count).unwrap_or(0), clauses };
            // SAFETY: the caller's promise.
            unsafe { $body }
        }

        pub(crate) unsafe extern "C" fn $plain(
            device: i64,
            $($before: $before_type,)?
            count: i32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const i64,
            kinds: *const u64,
            $($after: i32,)*
            caller: Caller,
        ) $(-> $result)? {
            // SAFETY: the caller's promise.
            unsafe { $name(None, device, $($before,)? count, bases, begins, sizes, kinds, null(), null(), $($after,)* caller) }
        }
    };
}

entry_points!(enter, plain_enter (;) |construct| construct.enter());
entry_points!(exit, plain_exit (;) |construct| construct.exit());
entry_points!(update, plain_update (;) |construct| construct.update());
entry_points!(target, plain_target (key: usize;) -> i32
    |construct| construct.launch_words(key, NO_TEAMS, 0));
entry_points!(teams, plain_teams (key: usize; team_count, threads) -> i32
    |construct| construct.launch_words(key, team_count.max(0), threads));
