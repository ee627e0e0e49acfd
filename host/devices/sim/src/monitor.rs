//! Telling the checker what runs, once it has attached itself.

use std::sync::OnceLock;

use offramp_gpu::LaunchGrid;
use offramp_jit::Target;
use offramp_jit::checked::{FrontEnd, KernelStart, Monitor, Notice, Span};
use offramp_plugin::table::Shape;

use crate::context;
use crate::grid::SimLaunch;

/// With whether it checks the device runtime too.
static MONITOR: OnceLock<(Monitor, bool)> = OnceLock::new();

/// Not a stable interface. It has the type [`Attach`](offramp_jit::checked::Attach).
#[doc(hidden)]
#[unsafe(no_mangle)]
pub extern "C" fn offramp_sim_attach(monitor: Monitor, with_runtime: bool) {
    MONITOR.get_or_init(|| (monitor, with_runtime));
}

/// If so, a launch's blocks run in order, on the thread that launches.
#[inline]
pub(crate) fn is_attached() -> bool {
    MONITOR.get().is_some()
}

pub(crate) fn target() -> Target {
    MONITOR.get().map_or(Target::Simulator, |&(_, with_runtime)| Target::Checked { with_runtime })
}

#[inline]
pub(crate) fn tell(notice: &Notice<'_>) {
    if let Some((monitor, _)) = MONITOR.get() {
        // SAFETY: only a launch gives notice, and the checker is then ready for it.
        unsafe { monitor(notice) };
    }
}

/// A loop that one team could run alone is split between two, so that a race between teams can show.
pub(crate) fn choose_grid(shape: &Shape, choose: impl Fn(&Shape) -> LaunchGrid) -> LaunchGrid {
    let grid: LaunchGrid = choose(shape);
    if !is_attached() || grid.blocks != [1; 3] || shape.has_teams == 0 || shape.trip_count < 2 {
        return grid;
    }
    let half: u32 = shape.trip_count.div_ceil(2).min(grid.threads[0].into()) as u32;
    let split: LaunchGrid = choose(&Shape { threads: [half, 0, 0], ..*shape });
    if split.blocks == grid.blocks { grid } else { split }
}

/// What a launch lends its kernel.
pub(crate) struct Loans {
    pub(crate) device: u32,
    pub(crate) dynamic_bytes: u32,
    /// The two heaps, and then the rest of what the device runtime uses.
    pub(crate) lasting: [Span; 4],
    pub(crate) scratch: [Span; 2],
}

/// Runs `work` between the notices of a kernel's start and end.
pub(crate) fn around<T>(
    run: &SimLaunch<'_>,
    loans: impl FnOnce() -> Loans,
    work: impl FnOnce() -> T,
) -> T {
    if !is_attached() {
        return work();
    }

    let Loans { device, dynamic_bytes, lasting, scratch } = loans();
    let front_end: FrontEnd = match run.kernel.environment {
        Some(_) => FrontEnd::OpenMp,
        // A Rust kernel has its path for a name.
        None if run.kernel.symbol.contains('$') => FrontEnd::Rust,
        None if ["__omp_", "__offramp_"].iter().any(|it| run.kernel.symbol.starts_with(it)) => {
            FrontEnd::OpenMp
        }
        None => FrontEnd::Sycl,
    };
    lasting.into_iter().for_each(|memory| tell(&Notice::Lend(memory)));
    tell(&Notice::Start(&KernelStart {
        device,
        front_end,
        blocks: run.grid.blocks,
        threads: run.grid.threads,
        warp_size: run.kernel.warp_size,
        dynamic_bytes,
        heap_bytes: lasting[0][1],
        scratch,
        abandon: context::leave_crashed,
    }));
    let result: T = work();
    tell(&Notice::End);
    result
}
