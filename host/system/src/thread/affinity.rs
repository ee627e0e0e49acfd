//! The cores that a thread may run on.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// A set of cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuMask(CpuSet);

impl CpuMask {
    /// The calling thread's, unless the machine has more cores than a mask can hold.
    pub fn of_this_thread() -> Option<Self> {
        sched_getaffinity(None).ok().map(Self)
    }

    /// The cores with these numbers.
    pub fn of(cpus: impl IntoIterator<Item = usize>) -> Self {
        let mut set = CpuSet::new();
        cpus.into_iter().filter(|&cpu| cpu < CpuSet::MAX_CPU).for_each(|cpu| set.set(cpu));
        Self(set)
    }

    pub(super) fn bind_this_thread(&self) {
        // If the process may use none of them, the thread is better left where it is.
        let _ = sched_setaffinity(None, &self.0);
    }
}
