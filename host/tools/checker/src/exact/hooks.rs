//! The functions that instrumented code and the simulator call.
//!
//! They run only while this thread holds the engine's lock, inside [`lend`].

use std::ptr;
use std::slice;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

use offramp_core::check::races::{SyncScope, TeamBarrier, Touch};
use offramp_core::check::shadow::Taint;
use offramp_core::check::shadow::state::UNFILLED;
use offramp_jit::checked::{Hook, HookAnswer, HookFunction, Notice, atomic};
use offramp_system::stderr;

use super::engine::Engine;
use super::incidents::{AccessMistake, OwnObject, Storage};

static RUNNING: AtomicPtr<Engine> = AtomicPtr::new(ptr::null_mut());

/// Lets the hooks use the engine while `work` calls the simulator.
pub(super) fn lend<T>(engine: &mut Engine, work: impl FnOnce() -> T) -> T {
    RUNNING.store(engine, Ordering::Relaxed);
    let result: T = work();
    RUNNING.store(ptr::null_mut(), Ordering::Relaxed);
    result
}

/// # Safety
/// The caller must be inside [`lend`], and be the only user of the result. Only one thread of a kernel runs
/// at a time, and none gives up its turn inside a hook.
#[inline(always)]
unsafe fn engine<'a>() -> &'a mut Engine {
    // SAFETY: the caller's promise.
    unsafe { &mut *RUNNING.load(Ordering::Relaxed) }
}

pub(super) unsafe extern "C" fn monitor(notice: &Notice<'_>) {
    // SAFETY: the backend calls the simulator inside `lend` whenever it could give notice.
    unsafe { engine() }.notice(notice);
}

unsafe extern "C" fn load<const LEN: usize>(
    site: u32,
    address: usize,
    _: usize,
    _: usize,
) -> HookAnswer {
    // SAFETY: this is a hook.
    let engine: &mut Engine = unsafe { engine() };
    match engine.try_access::<LEN>(site, address, Touch::READ) {
        Some(real) => HookAnswer(real, 0),
        None => engine.load(site, address, LEN),
    }
}

unsafe extern "C" fn store<const LEN: usize>(
    site: u32,
    address: usize,
    _: usize,
    taint: usize,
) -> HookAnswer {
    // SAFETY: this is a hook.
    let (engine, taint) = (unsafe { engine() }, Taint(taint as u64));
    if !taint.has(Taint::SET)
        && let Some(real) = engine.try_access::<LEN>(site, address, Touch::WRITE)
    {
        return HookAnswer(real, 0);
    }
    HookAnswer(engine.store(site, address, LEN, taint), 0)
}

/// # Safety
/// The address must be in the shadow of a variable, as the hook's caller has checked with this length.
unsafe fn states<'a>(address: usize, len: usize) -> &'a mut [u8] {
    // SAFETY: the caller's promise. The kernel does nothing until the hook returns.
    unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len) }
}

/// Makes a hook of a closure that takes the engine, the site and three words.
macro_rules! hook {
    (|$engine:ident, $site:pat_param, $a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {{
        unsafe extern "C" fn hook($site: u32, $a: usize, $b: usize, $c: usize) -> HookAnswer {
            // SAFETY: this is a hook.
            let $engine: &mut Engine = unsafe { engine() };
            HookReply::answer($body)
        }
        hook
    }};
}

/// What the body of a hook may give.
trait HookReply {
    fn answer(self) -> HookAnswer;
}

impl HookReply for () {
    fn answer(self) -> HookAnswer {
        HookAnswer::default()
    }
}

impl HookReply for usize {
    fn answer(self) -> HookAnswer {
        HookAnswer(self, self as u64)
    }
}

impl HookReply for HookAnswer {
    fn answer(self) -> HookAnswer {
        self
    }
}

impl Engine {
    fn fence(&mut self, bits: usize) {
        let is_narrow: bool = bits & (atomic::IN_TEAM | atomic::IS_LOCK) != 0;
        let scope: SyncScope = if is_narrow { SyncScope::Team } else { SyncScope::Device };
        self.order.fence(bits & atomic::ACQUIRES != 0, bits & atomic::RELEASES != 0, scope);
    }

    fn check_target(&mut self, site: u32, address: usize) {
        if !self.images.has_code_at(address) {
            self.stop(AccessMistake::BadCall, site, address..address);
        }
    }

    fn outside(&mut self, site: u32, offset: usize, len: usize, size: usize) -> HookAnswer {
        /// The variable is put here, so that an offset on either side is an address.
        const MIDDLE: usize = 1 << 63;
        let variable = self.images.variable(site);
        let storage: Storage =
            variable.map_or(Storage::Stack, |it| match (it.is_shared, it.is_global) {
                (true, _) => Storage::Shared,
                (false, true) => Storage::Global,
                (false, false) => Storage::Stack,
            });
        let target = OwnObject::of(variable, storage, MIDDLE..MIDDLE + size);
        let writes: bool = self.images.site(site).is_some_and(|site| site.writes);

        let start: usize = MIDDLE.wrapping_add(offset);
        let first: usize = if target.bytes.contains(&start) { target.bytes.end } else { start };
        let bytes = first..start.saturating_add(len).max(first);
        self.stop_at(AccessMistake::Closed { writes }, site, bytes, Some(target))
    }
}

/// It is no finding, since the program is correct OpenMP.
fn tell_of_contention() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        stderr::write(
            "offramp: note: lanes of one wave wait for the same OpenMP lock, which an AMD GPU cannot \
             run; without --check, `sim` stops at that line\n",
        );
    });
}

pub(super) const ALL: [(Hook, HookFunction); Hook::COUNT] = [
    (Hook::Load, hook!(|engine, site, address, len, _| engine.load(site, address, len))),
    (Hook::Load4, load::<4>),
    (Hook::Load8, load::<8>),
    (
        Hook::Store,
        hook!(|engine, site, at, len, taint| engine.store(site, at, len, Taint(taint as u64))),
    ),
    (Hook::Store4, store::<4>),
    (Hook::Store8, store::<8>),
    (
        Hook::Repeat,
        hook!(|engine, _, address, len, is_same| if is_same != 0 {
            engine.forget_accesses(address..address + len);
        }),
    ),
    (
        Hook::Copy,
        hook!(|engine, site, to, from, len| {
            let (to, from) = engine.copy(site, to, from, len);
            HookAnswer(to, from as u64)
        }),
    ),
    (
        Hook::CopyIn,
        hook!(|engine, site, to, from, len| {
            // SAFETY: `to` is in a shadow.
            engine.copy_from(site, from, unsafe { states(to, len) })
        }),
    ),
    (
        Hook::CopyOut,
        hook!(|engine, site, to, from, len| {
            // SAFETY: `from` is in a shadow.
            engine.copy_to(site, to, unsafe { states(from, len) })
        }),
    ),
    (Hook::Foreign, hook!(|engine, _, address, writes, _| engine.foreign(address, writes != 0))),
    (
        Hook::Locate,
        hook!(|engine, site, address, len, bits| engine.locate(site, address, len, bits)),
    ),
    (
        Hook::Atomic,
        hook!(|engine, site, address, len, bits| engine.atomic(site, address, len, bits)),
    ),
    (Hook::Fence, hook!(|engine, _, bits, _, _| engine.fence(bits))),
    (
        Hook::Arrive,
        hook!(|engine, _, lanes, is_regions, _| match (lanes, is_regions) {
            (0, 0) => engine.order.arrive(TeamBarrier::Block),
            (0, _) => engine.order.arrive(TeamBarrier::Region),
            _ => engine.order.arrive_in_warp(lanes as u64),
        }),
    ),
    (
        Hook::Depart,
        hook!(|engine, _, lanes, _, _| match (lanes, engine.kernel()) {
            (1.., Some(kernel)) => engine.order.depart_in_warp(kernel.warp_size),
            _ => engine.order.depart(),
        }),
    ),
    (Hook::Used, hook!(|engine, site, taint, _, _| engine.used(site, Taint(taint as u64)))),
    (
        Hook::Stored,
        hook!(|engine, site, taint, _, _| {
            usize::from(if engine.stored(site, Taint(taint as u64), true) { 0 } else { UNFILLED })
        }),
    ),
    (
        Hook::Outside,
        hook!(|engine, site, offset, len, size| engine.outside(site, offset, len, size)),
    ),
    (Hook::Call, hook!(|engine, site, _, _, _| engine.thread().calls.push(site))),
    (Hook::Target, hook!(|engine, site, address, _, _| engine.check_target(site, address))),
    (Hook::Return, hook!(|engine, _, _, _, _| engine.thread().calls.pop().map_or((), |_| ()))),
    (Hook::Push, hook!(|engine, site, start, size, _| engine.push_variable(site, start, size))),
    (Hook::Pop, hook!(|engine, _, depth, _, _| engine.pop_variables(depth))),
    (
        Hook::Start,
        hook!(|engine, _, _, _, _| usize::from(!std::mem::replace(
            &mut engine.has_team_started,
            true
        ))),
    ),
    (Hook::Share, hook!(|engine, site, start, size, _| engine.share(site, start, size))),
    (Hook::Contend, hook!(|_engine, _, _, _, _| tell_of_contention())),
    (
        Hook::Allocate,
        hook!(|engine, _, size, alignment, kind| engine.allocate(size, alignment, kind)),
    ),
    (Hook::Reallocate, hook!(|engine, _, block, size, _| engine.reallocate(block, size))),
    (Hook::Release, hook!(|engine, _, block, _, _| engine.release(block))),
];
