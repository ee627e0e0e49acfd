//! One run of a kernel, and the settings that it takes from the thread that launched it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use offramp_plugin::table::Shape;

use super::cutoff::Cutoff;
use super::task::{Group, GroupMemory, ImplicitTask};
use super::workers::{HostLimits, NextPlace};
use crate::controls::Controls;
use crate::libomp::{self, RegionFunctions};

/// What earlier runs of a kernel have shown.
pub(crate) struct History {
    /// For launches outside a team of the host's, and inside one, whose workers cost more.
    pub(super) cutoffs: [Cutoff; 2],
    /// It has a loop whose threads balance their load, which they can do only within one team.
    pub(super) balances_load: AtomicBool,
}

impl History {
    pub(crate) fn new(may_balance_load: bool) -> Self {
        Self { cutoffs: Default::default(), balances_load: may_balance_load.into() }
    }
}

/// The control variables that a kernel starts with: the device's own, or else the launching thread's.
pub(super) struct Defaults {
    /// How many threads may run at once.
    pub(super) cores: u32,
    pub(super) thread_limit: u32,
    pub(super) dynamic: bool,
    pub(super) max_active_levels: i32,
    pub(super) schedule: (u32, i32),
    pub(super) default_device: i32,
    /// The host's other threads may be busy, and libomp would start no more.
    pub(super) is_in_host_team: bool,
    pub(super) machine: &'static HostLimits,
    pub(super) next_place: NextPlace,
}

pub(crate) struct TargetRegion<'a> {
    pub(super) libomp: &'static RegionFunctions,
    pub(super) controls: &'static Controls,
    pub(super) shape: &'a Shape,
    pub(super) history: &'a History,
    pub(super) has_balanced_load: AtomicBool,
    defaults: OnceLock<Defaults>,
}

impl<'a> TargetRegion<'a> {
    #[inline]
    pub(crate) fn new(
        libomp: &'static RegionFunctions,
        controls: &'static Controls,
        shape: &'a Shape,
        history: &'a History,
    ) -> Self {
        let (has_balanced_load, defaults) = (AtomicBool::new(false), OnceLock::new());
        Self { libomp, controls, shape, history, has_balanced_load, defaults }
    }

    /// Runs `kernel` on this thread, as the region's initial task.
    #[inline]
    pub(crate) fn run(&self, kernel: impl FnOnce(&ImplicitTask<'_>)) {
        let mut memory = GroupMemory::new(self.shape.group_memory);
        let group = Group::sole(memory.start());
        let task = ImplicitTask::initial(self, &group, None);
        task.enter(|| kernel(&task));
    }

    /// A serial kernel never asks. Any other does before it leaves the launching thread.
    #[inline]
    pub(super) fn defaults(&self) -> &Defaults {
        self.defaults.get_or_init(|| self.read_defaults())
    }

    fn read_defaults(&self) -> Defaults {
        let Self { libomp, controls, shape, .. } = *self;
        let machine: &HostLimits = HostLimits::get(libomp);
        let count = |count: i32| count.max(1).cast_unsigned().min(machine.most_threads());

        // Before clang 18, the clause of a region with no teams is only in the launch.
        let clause = Some(shape.threads[0]).filter(|&limit| limit > 0 && shape.has_teams == 0);
        let thread_limit = count(controls.thread_limit.unwrap_or_else(|| (libomp.thread_limit)()))
            .min(clause.unwrap_or(u32::MAX));
        let threads = count(controls.threads.unwrap_or_else(|| (libomp.max_threads)()));
        let schedule = controls.schedule.unwrap_or_else(|| {
            let (mut kind, mut chunk) = (0, 0);
            (libomp.schedule)(&mut kind, &mut chunk);
            (kind, chunk)
        });

        Defaults {
            cores: threads.min(thread_limit),
            thread_limit,
            dynamic: controls.dynamic.unwrap_or_else(|| (libomp.dynamic)() != 0),
            max_active_levels: controls
                .max_active_levels
                .unwrap_or_else(|| (libomp.max_active_levels)()),
            schedule,
            default_device: (libomp::common().default_device)(),
            is_in_host_team: (libomp.active_level)() > 0 || (libomp.team_count)() > 1,
            machine,
            next_place: machine.after_this_thread(libomp),
        }
    }
}
