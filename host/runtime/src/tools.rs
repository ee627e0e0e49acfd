//! The tools that a runtime owns, and handing each event to them.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use crate::devices::Device;
use crate::event::{Event, Site};
use crate::lock;
use crate::runtime::Runtime;

/// How much a tool wants to hear of the program's calls. Each level includes those before it, and a
/// runtime tells all its tools as much as any asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
// A word, as `Timing` is.
#[repr(usize)]
pub enum Detail {
    /// Nothing, so that a call pays for one branch.
    Off,
    /// Each call, its copies, and the mappings that it makes or ends. Work then goes to a device one
    /// piece at a time.
    Changes,
    /// Each kernel's run.
    Kernels,
    /// Each item that a launch finds mapped, which takes the device's lock.
    Everything,
}

/// How a process is ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    /// It is exiting, and the program's destructors have run. Other threads may go on.
    Exit,
    /// It is about to be stopped for an error, which has been printed.
    Abort,
}

/// A log, a profile, a checker or the like. Several runtimes may share one.
pub trait Tool: Send + Sync {
    /// How much it wants to hear. This must not change.
    fn detail(&self) -> Detail;

    /// Handles one event, on the thread that does the work and with no lock held. Tools hear of a begin
    /// in the order that they were added in, and of an end in reverse, so the last times no other.
    fn observe(&self, runtime: &Runtime, event: Event<'_>);

    /// Counts a launch in place of hearing of it, if it will. Its copies and its changes to mappings
    /// are still told. This is asked only while no other tool wants to hear of calls.
    fn counts_launch(&self, _site: &Site, _device: &Device, _trip_count: u64) -> bool {
        false
    }

    /// Writes out what it has gathered.
    fn finish(&self, _shutdown: Shutdown) {}
}

const MAX_TOOLS: usize = 8;

/// What `Tools::only` is while it names no tool.
const NONE: u8 = u8::MAX;

/// A list that only grows, and is read with no lock.
pub(crate) struct Tools {
    slots: [OnceLock<Arc<dyn Tool>>; MAX_TOOLS],
    /// The highest [`Detail`] of any.
    detail: AtomicU8,
    /// The slot of the one tool that wants to hear of calls, if there is only one.
    only: AtomicU8,
    is_aborting: AtomicBool,
}

impl Tools {
    pub(crate) fn new(tools: &[Arc<dyn Tool>]) -> Self {
        let made = Self {
            slots: [const { OnceLock::new() }; _],
            detail: AtomicU8::new(Detail::Off as u8),
            only: AtomicU8::new(NONE),
            is_aborting: AtomicBool::new(false),
        };
        tools.iter().for_each(|tool| made.add(tool));
        made
    }

    /// Adds a tool, unless it is there.
    pub(crate) fn add(&self, tool: &Arc<dyn Tool>) {
        let is_vacant_or_same =
            |slot: &OnceLock<_>| Arc::ptr_eq(slot.get_or_init(|| Arc::clone(tool)), tool);
        let slot =
            self.slots.iter().position(is_vacant_or_same).expect("Offramp has fewer tools") as u8;
        if tool.detail() == Detail::Off {
            return;
        }

        // Each thread that races here sees the other's tool or is seen by it, and so ends on `NONE`.
        let is_first =
            self.detail.fetch_max(tool.detail() as u8, Ordering::SeqCst) == Detail::Off as u8;
        if is_first {
            self.only.store(slot, Ordering::SeqCst);
        }
        if self.all().filter(|tool| tool.detail() != Detail::Off).count() > 1 {
            self.only.store(NONE, Ordering::SeqCst);
        }
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = &dyn Tool> {
        self.slots.iter().filter_map(|slot| slot.get().map(|tool| &**tool))
    }

    #[inline]
    pub(crate) fn detail(&self) -> Detail {
        match self.detail.load(Ordering::Relaxed) {
            0 => Detail::Off,
            1 => Detail::Changes,
            2 => Detail::Kernels,
            _ => Detail::Everything,
        }
    }

    /// Whether the only tool has counted this launch, and needs no events of it.
    #[inline]
    pub(crate) fn count_launch(&self, site: &Site, device: &Device, trip_count: u64) -> bool {
        let only = self.slots.get(usize::from(self.only.load(Ordering::Relaxed)));
        only.and_then(OnceLock::get).is_some_and(|it| it.counts_launch(site, device, trip_count))
    }

    pub(crate) fn tell(&self, runtime: &Runtime, event: Event<'_>) {
        lock::debug_assert_none_held();
        let tell = |tool: &dyn Tool| tool.observe(runtime, event);
        if event.is_an_end() { self.all().rev().for_each(tell) } else { self.all().for_each(tell) }
    }

    pub(crate) fn finish(&self, shutdown: Shutdown) {
        // A tool may itself be what stops the program.
        if shutdown == Shutdown::Exit || !self.is_aborting.swap(true, Ordering::Relaxed) {
            self.all().rev().for_each(|tool| tool.finish(shutdown));
        }
    }
}
