//! Running a kernel as OpenMP demands: outside any team, and without changing the host's settings.

use std::sync::atomic::{AtomicUsize, Ordering};

use offramp_plugin::Failure;
use offramp_plugin::table::{Convention, Launch, Shape};
use offramp_system::arch::{FloatMode, call_with_words};
use offramp_system::thread::{self, Surroundings};
use smallvec::SmallVec;

use crate::controls::{self, Controls};
use crate::libomp::{self, RegionFunctions};
use crate::teams::{History, TargetRegion, symbols};
use crate::units::FortranFlush;
use crate::{MAX_DEVICES, builtins, call, fortran, grid};

/// What an image's imports say about how its kernels must be run.
#[derive(Clone, Copy, Default)]
pub(crate) struct ImageNeeds {
    /// The OpenMP library, if the image uses one.
    pub(crate) libomp: Option<&'static RegionFunctions>,
    /// [`teams`](crate::teams) has all of OpenMP that it imports.
    pub(crate) is_served: bool,
    /// It may call into another image, which libomp may have to run.
    calls_out: bool,
    has_dispatched_loops: bool,
    uses_group_memory: bool,
    /// It calls a routine that changes a control variable of the calling thread.
    changes_settings: bool,
    /// It makes tasks or asks about them, so it would notice being inside a final one.
    uses_tasks: bool,
    /// It is compiled as for a GPU, where the launch and not the kernel makes the teams.
    pub(crate) is_gpu_style: bool,
    /// It has Fortran units of its own, which nothing else would flush.
    pub(crate) flush: Option<FortranFlush>,
    /// The device that it is loaded on.
    pub(crate) device: usize,
}

impl ImageNeeds {
    /// What these `imports` say. `has_bindings` is whether other images provide some.
    pub(crate) fn of<'a>(imports: impl Iterator<Item = &'a [u8]>, has_bindings: bool) -> Self {
        let mut needs = Self { is_served: true, calls_out: has_bindings, ..Self::default() };
        for name in imports {
            needs.is_served &= !needs_libomp(name);
            needs.calls_out |= name == b"__llvm_omp_indirect_call_lookup";
            needs.has_dispatched_loops |= name.starts_with(b"__kmpc_dispatch_init");
            needs.uses_group_memory |= name == symbols::GROUP_MEMORY;
            needs.changes_settings |= changes_settings(name);
            needs.uses_tasks |= matches!(name, b"__kmpc_omp_task_alloc" | b"omp_in_final");
            needs.is_gpu_style |= name == fortran::MARKER;
        }
        needs
    }

    /// The count of the device's loaded images that libomp runs, if this is one.
    pub(crate) fn census(&self) -> Option<&'static AtomicUsize> {
        (!self.is_served).then(|| &LIBOMP_IMAGES[self.device])
    }
}

static LIBOMP_IMAGES: [AtomicUsize; MAX_DEVICES] = [const { AtomicUsize::new(0) }; MAX_DEVICES];

/// Whether an image that imports `name` must have libomp's teams and threads.
fn needs_libomp(name: &[u8]) -> bool {
    let is_openmp = ["omp_", "ompc_", "__kmpc_"].iter().any(|it| name.starts_with(it.as_bytes()));
    let is_served = || {
        symbols::find(name).is_some()
            || symbols::is_neutral(name)
            || fortran::replacement(name).is_some()
    };
    // The allocators' handles are plain data.
    let is_handle = || name.ends_with(b"_mem_alloc") || name.ends_with(b"_mem_space");
    // ThreadSanitizer knows libomp's synchronisation, and finds races only between real threads.
    is_openmp && !is_served() && !is_handle() || name.starts_with(b"__tsan_")
}

pub(crate) enum CpuKernel {
    /// An OpenMP region or a plain C function, which is called once.
    Once(FunctionKernel),
    Blocks(grid::BlockKernel),
}

impl CpuKernel {
    /// # Safety
    /// The kernel's image must be loaded, and the parameters must be those that it takes.
    #[inline]
    pub(crate) unsafe fn run(&self, launch: &Launch<'_>) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, launch.values()) {
                (Self::Once(function), None) => function.run(launch),
                (Self::Once(function), Some(values)) => {
                    call::with_values(function.entry, values, &launch.shape)
                }
                (Self::Blocks(kernel), Some(values)) => kernel.run(values.addresses, &launch.shape),
                (Self::Blocks(_), None) => Err(Failure::new("it is not an OpenMP region")),
            }
        }
    }
}

pub(crate) struct FunctionKernel {
    entry: usize,
    needs: ImageNeeds,
    history: Box<History>,
}

impl FunctionKernel {
    pub(crate) fn new(entry: usize, needs: ImageNeeds) -> Self {
        Self { entry, needs, history: Box::new(History::new(needs.has_dispatched_loops)) }
    }

    /// # Safety
    /// As for [`CpuKernel::run`].
    #[inline]
    unsafe fn run(&self, launch: &Launch<'_>) -> Result<(), Failure> {
        // SAFETY: the caller's promise. A kernel may run on any thread, and does not unwind.
        unsafe {
            match self.needs.libomp {
                None => self.call(launch),
                Some(libomp) if self.is_served() => self.run_served(libomp, launch),
                Some(_) if self.needs.uses_group_memory && launch.shape.group_memory > 0 => {
                    return Err(Failure::new(
                        "`ompx_dyn_cgroup_mem` does not work in a program whose kernels need libomp, \
                         as those with tasks do",
                    ));
                }
                Some(libomp) if self.starts_clean_here(libomp) => self.run_here(libomp, launch),
                // libomp cannot make a thread leave its team, so the kernel changes threads.
                Some(libomp) => {
                    let job = || {
                        inherit_thread_limit(self.controls(), &launch.shape);
                        self.run_here(libomp, launch);
                    };
                    let (float_mode, stack_size) = (FloatMode::current(), (libomp.stack_size)());
                    let loan =
                        thread::lend(&job, Surroundings { float_mode, cpus: None, stack_size });
                    loan.map(thread::Loan::finish).map_err(|cause| {
                        Failure::new(format_args!("cannot start a thread for the kernel: {cause}"))
                    })?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn controls(&self) -> &'static Controls {
        controls::of(self.needs.device)
    }

    #[inline]
    fn is_served(&self) -> bool {
        let others = || LIBOMP_IMAGES[self.needs.device].load(Ordering::Relaxed);
        self.needs.is_served && !(self.needs.calls_out && others() > 0)
    }

    /// # Safety
    /// As for [`CpuKernel::run`].
    #[inline]
    unsafe fn run_served(&self, libomp: &'static RegionFunctions, launch: &Launch<'_>) {
        let shape: &Shape = &launch.shape;
        // SAFETY: the caller's promise. A kernel in a GPU's style is made to be called once for each team.
        unsafe {
            TargetRegion::new(libomp, self.controls(), shape, &self.history).run(|task| {
                if self.needs.is_gpu_style && shape.has_teams != 0 {
                    let [teams, limit] = [shape.teams[0], shape.threads[0]].map(u32::cast_signed);
                    task.push_teams(teams, teams, limit);
                    task.fork_league(|| self.call(launch));
                } else {
                    self.call(launch);
                }
            });
            self.needs.flush.inspect(|flush| flush.run());
        }
    }

    /// A thread's limit cannot be read back and restored, so only a thread of the plugin's own is
    /// given the device's.
    #[inline]
    fn starts_clean_here(&self, libomp: &RegionFunctions) -> bool {
        self.controls().thread_limit.is_none()
            && (libomp.level)() == 0
            && (libomp.team_count)() == 1
            && !(self.needs.uses_tasks && (libomp.in_final_task)() != 0)
    }

    /// # Safety
    /// As for [`CpuKernel::run`].
    #[inline]
    unsafe fn run_here(&self, libomp: &RegionFunctions, launch: &Launch<'_>) {
        let controls: &Controls = self.controls();
        let shape: &Shape = &launch.shape;
        let settings = (self.needs.changes_settings || controls.has_task_settings()).then(|| {
            let settings = TaskSettings::of_this_thread(libomp);
            controls.apply(libomp);
            settings
        });

        if self.needs.is_gpu_style && fortran::needs_league(libomp, controls, shape) {
            // SAFETY: the caller's promise; such a kernel is made to be called once for each team.
            fortran::for_each_team(libomp, controls, shape, &|| unsafe { self.call(launch) });
        } else {
            // A `teams` construct with no clause forks without saying how many it wants.
            if shape.has_teams != 0 && shape.teams[0] == 0 && controls.shapes_leagues() {
                let ident = std::ptr::null();
                // SAFETY: both functions accept a null location.
                unsafe {
                    builtins::push_teams(
                        controls,
                        ident,
                        (libomp::common().global_thread_number)(ident),
                        0,
                        0,
                    );
                }
            }
            // SAFETY: the caller's promise.
            unsafe { self.call(launch) };
        }

        if let Some(settings) = settings {
            settings.restore(libomp);
        }
        if let Some(flush) = self.needs.flush {
            // SAFETY: the caller's promise.
            unsafe { flush.run() };
        }
    }

    /// # Safety
    /// As for [`CpuKernel::run`].
    #[inline]
    unsafe fn call(&self, launch: &Launch<'_>) {
        let words = launch.parameters.get();
        // SAFETY: the caller's promise. CPU kernels ignore the environment, so it is null.
        unsafe {
            match launch.shape.convention {
                Convention::Words | Convention::Values => call_with_words(self.entry, [], words),
                Convention::EnvironmentFirst => call_with_words(self.entry, [0], words),
                Convention::EnvironmentLast => {
                    let pointers: SmallVec<[*const usize; 32]> =
                        words.iter().map(std::ptr::from_ref).collect();
                    call_with_words(self.entry, [pointers.as_ptr().expose_provenance()], &[]);
                }
            }
        }
    }
}

/// clang sets the `thread_limit` of a region with no teams on the launching thread, not in the kernel.
fn inherit_thread_limit(controls: &Controls, shape: &Shape) {
    let limit =
        i32::try_from(shape.threads[0]).ok().filter(|&limit| limit > 0 && shape.has_teams == 0);
    // libomp would count a league's teams against the limit. `push_teams` bounds their threads.
    let is_league = shape.has_teams != 0 && shape.teams[0] != 1;
    let limit = limit.or(controls.thread_limit.filter(|_| !is_league));
    libomp::common().limit_threads(limit.map_or(0, i32::cast_unsigned));
}

/// The control variables that libomp keeps for each task, and that a kernel could change.
struct TaskSettings {
    max_threads: i32,
    dynamic: i32,
    max_active_levels: i32,
    schedule: (u32, i32),
    default_device: i32,
}

impl TaskSettings {
    fn of_this_thread(libomp: &RegionFunctions) -> Self {
        let (mut kind, mut chunk) = (0, 0);
        (libomp.schedule)(&mut kind, &mut chunk);
        Self {
            max_threads: (libomp.max_threads)(),
            dynamic: (libomp.dynamic)(),
            max_active_levels: (libomp.max_active_levels)(),
            schedule: (kind, chunk),
            default_device: (libomp::common().default_device)(),
        }
    }

    fn restore(self, libomp: &RegionFunctions) {
        (libomp.set_max_threads)(self.max_threads);
        (libomp.set_dynamic)(self.dynamic);
        (libomp.set_max_active_levels)(self.max_active_levels);
        (libomp.set_schedule)(self.schedule.0, self.schedule.1);
        (libomp::common().set_default_device)(self.default_device);
    }
}

/// Whether importing `name` lets a kernel change what [`TaskSettings`] saves.
fn changes_settings(name: &[u8]) -> bool {
    const SETTERS: [&[u8]; 6] = [
        b"num_threads",
        b"dynamic",
        b"nested",
        b"max_active_levels",
        b"schedule",
        b"default_device",
    ];
    let setting = name.strip_prefix(b"omp_set_").unwrap_or_default();
    SETTERS.contains(&setting.strip_suffix(b"_").unwrap_or(setting))
}
