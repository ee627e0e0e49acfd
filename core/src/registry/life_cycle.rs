//! The end of a library's life, which comes in steps.
//!
//! Unregistration cannot tell `exit` from `dlclose`, and destructors may still launch, so it only
//! retires a library. The library is forgotten once the loader shows that its object is gone.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

use super::library::{Library, LibraryId};
use crate::HostRange;

/// How far a library has come. It passes through these in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Its kernels can be launched.
    Registered,
    /// It has unregistered, which changes nothing that a launch can see.
    Retired,
    /// Its object is gone, and its variables are being unmapped.
    Leaving,
    /// It is hidden. Its images stay loaded while other libraries import from them.
    Forgotten,
    /// Nothing is left of it, or it never was.
    Unloaded,
}

/// How many objects the host's loader has ever loaded, and unloaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoadHistory {
    /// It grows with each object that is opened.
    pub loads: u64,
    /// It grows with each object that is closed for the last time.
    pub unloads: u64,
}

/// The object that the loader has where a retired library was.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// Its addresses.
    pub range: HostRange,
    /// What a library in it would be called.
    pub name: String,
    /// Whether it is the program itself, which cannot be closed.
    pub is_program: bool,
}

/// Whether a retired library's object is still loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// It is, so the library stays retired.
    Stays,
    /// It is not, so the library is to be forgotten.
    Gone,
}

#[derive(Debug)]
struct Retirement {
    /// When its object was last known to be loaded.
    seen_at: LoadHistory,
    is_leaving: bool,
}

#[derive(Debug, Default)]
pub(super) struct LifeCycle {
    retired: BTreeMap<LibraryId, Retirement>,
    /// No library needs another look until more objects than this have been unloaded.
    reviewed_unloads: u64,
    /// Which plugin, by position, has been told of which library.
    announced: BTreeSet<(LibraryId, usize)>,
}

impl LifeCycle {
    pub(super) fn stage_of_visible(&self, id: LibraryId) -> Stage {
        match self.retired.get(&id) {
            None => Stage::Registered,
            Some(Retirement { is_leaving: false, .. }) => Stage::Retired,
            Some(Retirement { is_leaving: true, .. }) => Stage::Leaving,
        }
    }

    pub(super) fn has_retired(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Says whether the plugin had not been told.
    pub(super) fn announce(&mut self, id: LibraryId, plugin: usize) -> bool {
        self.announced.insert((id, plugin))
    }

    pub(super) fn take_announcements(&mut self, id: LibraryId) -> Vec<usize> {
        let told = self.announced.extract_if((id, 0)..=(id, usize::MAX), |_| true);
        told.map(|(_, plugin)| plugin).collect()
    }

    pub(super) fn retire(&mut self, id: LibraryId, now: LoadHistory) {
        self.retired.insert(id, Retirement { seen_at: now, is_leaving: false });
    }

    pub(super) fn suspects(&self, now: LoadHistory) -> impl Iterator<Item = LibraryId> {
        let is_due: bool = self.reviewed_unloads != now.unloads;
        let all = is_due.then_some(&self.retired).into_iter().flatten();
        // One that retired after `now` was read may still be running its destructors.
        all.filter(move |(_, it)| it.seen_at.unloads < now.unloads).map(|(&id, _)| id)
    }

    pub(super) fn review(
        &mut self,
        id: LibraryId,
        library: &Library,
        now: LoadHistory,
        sighting: Option<&Sighting>,
    ) -> Verdict {
        let Some(Retirement { seen_at, .. }) = self.retired.get_mut(&id) else {
            return Verdict::Stays;
        };
        let is_same = |object: &Sighting| {
            let looks_same: bool =
                Some(object.range) == library.object && object.name == library.name;
            // If anything has been loaded since, it may have been closed and opened again.
            looks_same && (object.is_program || seen_at.loads == now.loads)
        };
        if !sighting.is_some_and(is_same) {
            return Verdict::Gone;
        }
        *seen_at = now;
        Verdict::Stays
    }

    pub(super) fn finish_review(&mut self, now: LoadHistory) {
        self.reviewed_unloads = now.unloads;
    }

    pub(super) fn begin_leaving(&mut self, id: LibraryId) {
        if let Some(retirement) = self.retired.get_mut(&id) {
            retirement.is_leaving = true;
        }
    }

    pub(super) fn forget(&mut self, id: LibraryId) {
        self.retired.remove(&id);
    }
}
