//! HCF objects: those that a caller gives, and those that the process's own code has registered.
//!
//! The second kind are held by `libofframp_acpp.so`, if the process has it, and copied from there
//! whenever they are asked for.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;
use std::{fs, ptr};

use offramp_core::HostAddr;
use offramp_core::hcf::{self, ObjectId};
use offramp_core::registry::{IdConflict, ObjectRegistry, Provider, Unit};
use offramp_system::loader::{LoadedObject, read_constant};

use super::hcf_store::{LIBRARY, LIST_OBJECTS, ListObjects, dump_object};
use crate::lock::{Lock, MutexGuard};
use crate::runtime::Runtime;

/// The section with the address of each function that registers an object, as AdaptiveCpp spells it.
const REGISTRATION_SECTIONS: [&str; 2] =
    ["__acpp_sscp_hcf_registration_func_ptrs", ".__acpp_sscp_hcf_registration_func_ptrs"];

#[derive(Default)]
pub(crate) struct ObjectState {
    registry: ObjectRegistry,
    /// The library's function, once it has been found.
    list: Option<ListObjects>,
    /// The library's generation when it was last read.
    generation: u64,
    /// Each object by its serial number there, unless the caller had given other bytes its id.
    copied: BTreeMap<u64, Option<ObjectId>>,
}

#[derive(Default)]
pub(crate) struct ObjectStore(Lock<ObjectState>);

impl ObjectStore {
    pub(crate) fn hold(&self) -> MutexGuard<'_, ObjectState> {
        self.0.lock_beside_others()
    }
}

/// The library's objects by serial number, each read unless it is known or damaged.
struct ObjectListing {
    known: Vec<u64>,
    units: BTreeMap<u64, Option<Arc<Unit>>>,
}

/// # Safety
/// `listing` must be a [`ObjectListing`], and there must be `len` bytes at `start`.
unsafe extern "C" fn visit(listing: *mut c_void, serial: u64, start: *const u8, len: usize) {
    // SAFETY: the library passes back the context that it was given, and bytes that outlive this call.
    let (ObjectListing { known, units }, bytes) =
        unsafe { (&mut *listing.cast::<ObjectListing>(), std::slice::from_raw_parts(start, len)) };
    let is_new: bool = known.binary_search(&serial).is_err();
    units.insert(serial, is_new.then(|| Unit::parse(bytes).ok()).flatten());
}

impl ObjectState {
    fn mirror(&mut self, units: BTreeMap<u64, Option<Arc<Unit>>>) -> Vec<IdConflict> {
        let gone = self.copied.extract_if(.., |serial, _| !units.contains_key(serial));
        gone.filter_map(|(_, id)| id).for_each(|id| self.registry.unregister(id));

        let mut conflicts: Vec<IdConflict> = Vec::new();
        for (serial, unit) in units {
            let Some(unit) = unit else { continue };
            let outcome = self.registry.register(&unit);
            conflicts.extend(outcome.err());
            self.copied.insert(serial, outcome.ok().map(|_| unit.object.id));
        }
        conflicts
    }
}

/// A runtime's HCF objects.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    runtime: &'a Runtime,
    state: &'a Lock<ObjectState>,
}

impl<'a> Objects<'a> {
    pub(crate) fn new(runtime: &'a Runtime, store: &'a ObjectStore) -> Self {
        Self { runtime, state: &store.0 }
    }

    /// Adds an object. Each success must be paired with [`Objects::unregister`].
    pub fn register(self, unit: &Arc<Unit>) -> Result<(), IdConflict> {
        self.follow_process();
        self.state.lock().registry.register(unit)?;
        dump_object(unit).unwrap_or_else(|why| self.runtime.warn(format_args!("{why}")));
        Ok(())
    }

    /// Ends a registration.
    pub fn unregister(self, id: ObjectId) {
        self.state.lock().registry.unregister(id);
    }

    /// The object `id`, if it is registered. This does not take the loader lock.
    pub fn get(self, id: ObjectId) -> Option<Arc<Unit>> {
        self.follow_process();
        self.state.lock().registry.object(id).map(|(_, unit)| Arc::clone(unit))
    }

    /// The images that `image` imports from at this moment. This does not take the loader lock.
    pub fn providers_for(self, image: &hcf::HcfImage) -> Vec<Provider> {
        if image.imports.is_empty() {
            return Vec::new();
        }
        self.follow_process();
        self.state.lock().registry.providers_for(image)
    }

    /// Starts to follow the process's objects, and says whether it has the library that holds them.
    pub fn find_library(self) -> bool {
        if self.state.lock().list.is_some() {
            return true;
        }
        let Some(address) = LoadedObject::symbol_of(LIBRARY, LIST_OBJECTS) else { return false };
        let function: *const c_void = ptr::with_exposed_provenance(address.0);
        // SAFETY: the library defines the function with this type, and is never unloaded.
        let list = unsafe { std::mem::transmute::<*const c_void, ListObjects>(function) };
        self.state.lock().list = Some(list);
        true
    }

    /// Makes each loaded library register its objects, since its constructors may not have run yet.
    pub fn scan(self) {
        if !self.find_library() {
            return;
        }
        let loaded: Vec<LoadedObject> = LoadedObject::all();
        let maps: Vec<u8> = fs::read("/proc/self/maps").unwrap_or_default();

        for object in &loaded {
            let Some(file) = object.mapped_file(&maps) else { continue };
            for (_, section) in object.sections(&file, &REGISTRATION_SECTIONS) {
                if !object.is_settled() {
                    break;
                }
                let table: Vec<u8> = read_constant(section).unwrap_or_default();
                let addresses = table.as_chunks().0.iter().map(|&word| usize::from_le_bytes(word));
                for address in addresses.filter(|&address| object.is_code(HostAddr(address))) {
                    let function: *const c_void = ptr::with_exposed_provenance(address);
                    // SAFETY: the file is the one that was loaded and relocated, so the section holds
                    // its compiler's functions, which take nothing. No lock is held.
                    unsafe { std::mem::transmute::<*const c_void, extern "C" fn()>(function)() };
                }
            }
        }
    }

    fn follow_process(self) {
        loop {
            let state = self.state.lock();
            let ObjectState { list: Some(list), generation, ref copied, .. } = *state else {
                return;
            };
            let mut listing =
                ObjectListing { known: copied.keys().copied().collect(), units: BTreeMap::new() };
            drop(state);

            // SAFETY: `visit` expects a listing.
            let latest: u64 = unsafe { list(generation, visit, (&raw mut listing).cast()) };
            if latest == generation {
                return;
            }

            // Another thread may have read the library meanwhile.
            let mut state = self.state.lock();
            if state.generation == generation {
                state.generation = latest;
                let conflicts: Vec<IdConflict> = state.mirror(listing.units);
                drop(state);
                return conflicts.iter().for_each(|it| self.runtime.warn(format_args!("{it}")));
            }
        }
    }
}
