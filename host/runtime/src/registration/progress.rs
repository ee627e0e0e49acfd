//! How far a device has followed the registry, which each construct reads with no lock.

use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::registry::LibraryId;

use crate::lock::AtomicU64;

#[derive(Default)]
pub(crate) struct LoadProgress {
    /// The registry's generation when the device last had every library's variables.
    generation: AtomicU64,
    /// Libraries with lower ids need not be looked at again.
    next_library: AtomicU64,
    /// Whether a library from `next_library` on has failed to load, and so lacks its variables.
    lacks_variables: AtomicBool,
}

impl LoadProgress {
    #[inline]
    pub(super) fn has_reached(&self, generation: u64) -> bool {
        self.generation.load(Ordering::Acquire) == generation
    }

    /// Whether any construct or routine has used the device's data environment.
    pub(super) fn has_begun(&self) -> bool {
        self.next_library.load(Ordering::Relaxed) > 0
    }

    pub(super) fn next_library(&self) -> LibraryId {
        LibraryId(self.next_library.load(Ordering::Acquire))
    }

    #[inline]
    pub(super) fn lacks_variables(&self) -> bool {
        self.lacks_variables.load(Ordering::Acquire)
    }

    /// Records that the libraries before `end` have been loaded, but for some from `first_failed` on.
    pub(super) fn advance(&self, end: LibraryId, first_failed: Option<LibraryId>) {
        self.next_library.store(first_failed.unwrap_or(end).0, Ordering::Release);
        self.lacks_variables.store(first_failed.is_some(), Ordering::Release);
    }

    pub(super) fn reach(&self, generation: u64) {
        self.generation.store(generation, Ordering::Release);
    }
}
