//! The registry behind its lock, and what a launch may know of it without that lock.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hashbrown::HashMap;
use offramp_core::HostAddr;
use offramp_core::mapping::Sharing;
use offramp_core::registry::{DeviceNumber, Library, LibraryId, Registry};

use crate::gate::Gate;
use crate::lock::{AtomicU64, Guard, Lock, MutexGuard};

/// Lets one thread map a loaded image's variables and run its constructors, and keeps why that failed.
pub(super) type Preparation = Arc<Gate<Result<(), String>>>;

#[derive(Default)]
struct Registrations {
    registry: Registry,
    preparations: HashMap<LibraryId, HashMap<DeviceNumber, Preparation>>,
}

pub(crate) struct SharedRegistry {
    state: Lock<Registrations>,
    /// Moves whenever the set of libraries or devices does, which outdates every cache.
    generation: AtomicU64,
    is_unified: AtomicBool,
}

impl Default for SharedRegistry {
    fn default() -> Self {
        Self { state: Lock::default(), generation: AtomicU64::new(1), is_unified: false.into() }
    }
}

impl SharedRegistry {
    #[track_caller]
    pub(crate) fn lock(&self) -> LockedRegistry<'_> {
        LockedRegistry { shared: self, state: self.state.lock() }
    }

    pub(crate) fn hold(&self) -> HeldRegistry<'_> {
        HeldRegistry { shared: self, state: self.state.lock_beside_others() }
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn sharing(&self) -> Sharing {
        if self.is_unified.load(Ordering::Relaxed) { Sharing::Unified } else { Sharing::Copies }
    }

    fn publish(&self, registry: &Registry) {
        self.is_unified.store(registry.sharing() == Sharing::Unified, Ordering::Relaxed);
        self.generation.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn library(&self, id: LibraryId) -> Option<Arc<Library>> {
        self.lock().library(id).cloned()
    }

    /// All that are not forgotten, in the order of registration.
    pub(crate) fn libraries(&self) -> Vec<(LibraryId, Arc<Library>)> {
        self.lock().libraries().map(|(id, library)| (id, Arc::clone(library))).collect()
    }

    /// The library that serves the kernel `key`, and the index of its entry.
    pub(crate) fn kernel_entry(&self, key: HostAddr) -> Option<(Arc<Library>, usize)> {
        let registry = self.lock();
        let (id, index) = registry.kernel(key)?;
        Some((Arc::clone(registry.library(id)?), index))
    }
}

pub(crate) struct LockedRegistry<'a> {
    shared: &'a SharedRegistry,
    state: Guard<'a, Registrations>,
}

impl LockedRegistry<'_> {
    /// Makes launches see a change to the libraries or devices, and unlocks.
    pub(crate) fn publish(self) {
        self.shared.publish(&self.state.registry);
    }

    /// Gives nothing if the library is forgotten.
    pub(super) fn preparation(
        &mut self,
        id: LibraryId,
        device: DeviceNumber,
    ) -> Option<Preparation> {
        self.library(id)?;
        Some(Arc::clone(self.state.preparations.entry(id).or_default().entry(device).or_default()))
    }

    pub(super) fn forget_preparations(&mut self, id: LibraryId) {
        self.state.preparations.remove(&id);
    }
}

impl Deref for LockedRegistry<'_> {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.state.registry
    }
}

impl DerefMut for LockedRegistry<'_> {
    fn deref_mut(&mut self) -> &mut Registry {
        &mut self.state.registry
    }
}

/// The registry's lock, across a `fork`.
pub(crate) struct HeldRegistry<'a> {
    shared: &'a SharedRegistry,
    state: MutexGuard<'a, Registrations>,
}

impl HeldRegistry<'_> {
    pub(crate) fn publish(&self) {
        self.shared.publish(&self.state.registry);
    }
}
