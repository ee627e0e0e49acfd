//! The mistakes in the host's own code, which both modes find.

mod buffers;
mod diversions;
mod reads;
mod scout;
mod statics;
mod tasks;

use std::sync::Arc;

use offramp_core::HostRange;
use offramp_core::check::Scouting;
use offramp_core::mapping::Step;
use offramp_system::fork::ForkMutex;
use offramp_system::interposer::{self, Interposer};

pub(crate) use self::buffers::{add_free, freed_at, unless_in_buffer};
use self::diversions::Diversions;
pub(crate) use self::reads::{after_call, unmapping};
pub(crate) use self::scout::turn_back;
use self::statics::Statics;
use self::tasks::Tasks;
use crate::checker::Checker;

pub(crate) struct HostWatch {
    /// Only `offramp run --check` preloads it.
    interposer: Option<&'static Interposer>,
    statics: Statics,
    pub(crate) tasks: Tasks,
    scouting: ForkMutex<Scouting>,
    /// What has been unmapped with results in it, since the last scout.
    dropped: ForkMutex<Vec<reads::Unfetched>>,
    diversions: ForkMutex<Arc<Diversions>>,
}

impl HostWatch {
    /// This takes the loader lock.
    pub(crate) fn new() -> Self {
        Self {
            interposer: interposer::find(),
            statics: Statics::default(),
            tasks: Tasks::default(),
            scouting: ForkMutex::new(),
            dropped: ForkMutex::new(),
            diversions: ForkMutex::new(),
        }
    }

    /// Looks up what a scout replaces. That takes the loader lock, which a construct must not wait for.
    pub(crate) fn find_diversions(&self) {
        let found: Arc<Diversions> = Arc::new(Diversions::find());
        *self.diversions.lock() = found;
    }

    /// Starts or stops watching for the buffer of a mapping to be freed.
    pub(crate) fn watch_buffer(&self, host: HostRange, is_on: bool) {
        self.interposer.into_iter().for_each(|it| (it.watch)(host.start().0, is_on));
    }

    pub(crate) fn stop_following_tasks(&self) {
        self.interposer.into_iter().for_each(|it| (it.follow_tasks)(None));
        self.tasks.forget();
    }
}

pub(crate) fn follow_tasks(checker: &Arc<Checker>) {
    checker
        .host
        .interposer
        .into_iter()
        .for_each(|it| (it.follow_tasks)(Some(tasks::hooks(checker))));
}

/// A construct is about to copy between the host and a device.
pub(crate) fn before_copy(checker: &Checker, index: i32, step: &Step) {
    let (host, device, len, verb) = match *step {
        Step::Upload { host, device, len, .. } => (host, device, len, "reads"),
        Step::Download { host, device, len, .. } => (host, device, len, "writes"),
        Step::Point { .. } => return,
    };
    let Some(allocation) = checker.state(index).ledger.find(device.0).cloned() else { return };

    buffers::unless_freed(checker, verb, &allocation);
    unless_in_buffer(checker, ("a construct's copy", verb), host.0, len, Some(&allocation));
    tasks::note_copy(checker, index, step, allocation);
}
