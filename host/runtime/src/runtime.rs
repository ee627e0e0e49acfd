//! The `Runtime` value, and the state that its other modules share.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use hashbrown::{HashMap, HashSet};
use offramp_core::HostAddr;
use offramp_core::mapping::Sharing;
use offramp_core::registry::{DeviceNumber, LibraryId, Registry, Requirements};
use offramp_plugin::table;

use crate::config::{Config, Finder};
use crate::device::Device;
use crate::event::{Event, Observer};
use crate::gate::Gate;
use crate::libraries::Retirements;
use crate::lock::{self, AtomicU64, Lock};
use crate::plugins::{self, Plugin};

/// Devices beyond this many are not offered.
pub const MAX_DEVICES: usize = 128;

/// Whether a loaded image's variables are mapped and its constructors have run, or why not.
pub(crate) type Readiness = Arc<Gate<Result<(), String>>>;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) registry: Registry,
    pub(crate) readiness: HashMap<(LibraryId, DeviceNumber), Readiness>,
    /// The library of each host object, by the object's first address.
    pub(crate) by_object: BTreeMap<HostAddr, LibraryId>,
    pub(crate) retirements: Retirements,
    pub(crate) mirror: crate::objects::Mirror,
    /// Which plugin, by position, has been told of which library.
    pub(crate) announced: HashSet<(u64, usize)>,
}

impl State {
    pub(crate) fn is_ready(&self, id: LibraryId, device: DeviceNumber) -> bool {
        matches!(self.readiness.get(&(id, device)).and_then(|gate| gate.get()), Some(Ok(())))
    }
}

/// A set of libraries, plugins and devices. It can be used from any number of threads.
pub struct Runtime {
    pub(crate) state: Lock<State>,
    pub(crate) plugins: Vec<Plugin>,
    /// Appended to under the state's lock, and read without it.
    pub(crate) devices: [OnceLock<Box<Device>>; MAX_DEVICES],
    pub(crate) device_count: AtomicUsize,
    /// Moves whenever the set of libraries does, which outdates every cache.
    pub(crate) generation: AtomicU64,
    is_unified: AtomicBool,
    is_narrating: AtomicBool,
    observer: Option<&'static dyn Observer>,
    pub(crate) finder: Option<Finder>,
}

impl Runtime {
    /// Opens the plugins, but starts none. This calls the loader, so a once-only initialiser must
    /// not be waiting for it.
    pub fn new(config: &Config) -> Self {
        Self {
            state: Lock::default(),
            plugins: plugins::discover(config),
            devices: [const { OnceLock::new() }; MAX_DEVICES],
            device_count: AtomicUsize::new(0),
            generation: AtomicU64::new(1),
            is_unified: AtomicBool::new(false),
            is_narrating: AtomicBool::new(false),
            observer: config.observer,
            finder: config.finder,
        }
    }

    /// How many devices have started. The number only grows.
    #[inline]
    pub fn device_count(&self) -> usize {
        self.device_count.load(Ordering::Acquire)
    }

    /// The device with this number.
    #[inline]
    pub fn device(&self, number: usize) -> Option<&Device> {
        self.devices.get(number)?.get().map(|device| &**device)
    }

    /// The devices that have started, in order.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        (0..MAX_DEVICES).map_while(|number| self.device(number))
    }

    /// Whether mapped items get copies, or stay in the host's memory.
    #[inline]
    pub fn sharing(&self) -> Sharing {
        if self.is_unified.load(Ordering::Relaxed) { Sharing::Unified } else { Sharing::Copies }
    }

    /// Turns the events of each construct on or off.
    pub fn narrate(&self, on: bool) {
        self.is_narrating.store(on, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn is_narrating(&self) -> bool {
        self.is_narrating.load(Ordering::Relaxed)
    }

    /// Follows a change to the libraries or devices. `state` proves that the lock is held.
    pub(crate) fn note_change(&self, state: &State) {
        let is_required =
            state.registry.requirements().includes(Requirements::UNIFIED_SHARED_MEMORY);
        let all_ask = self.devices().all(|device| device.description.has(table::ZERO_COPY));
        let is_unified = is_required || (all_ask && self.device_count() > 0);
        self.is_unified.store(is_unified, Ordering::Relaxed);
        self.generation.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn tell(&self, event: Event<'_>) {
        lock::debug_assert_none_held();
        if let Some(observer) = self.observer {
            observer.observe(event);
        }
    }

    pub(crate) fn progress(&self, what: fmt::Arguments<'_>) {
        self.tell(Event::Progress(what));
    }
}
