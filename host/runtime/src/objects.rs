//! HCF objects: those that a caller gives, and those that the process's own code has registered.
//!
//! The second kind are held by `libofframp_acpp.so`, if the process has it, and copied from there
//! whenever they are asked for.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, ptr};

use offramp_core::HostAddr;
use offramp_core::hcf::{self, ObjectId};
use offramp_core::registry::{IdConflict, Provider, Unit};

use crate::event::Event;
use crate::process::{LoadedObject, read_constant};
use crate::runtime::Runtime;

/// Takes the caller's context, a serial number that is never reused, and an object's bytes.
pub type VisitObject = unsafe extern "C" fn(*mut c_void, u64, *const u8, usize);

/// Gives the library's generation, and unless that is the one passed, visits each object in order.
pub type ListObjects = unsafe extern "C" fn(u64, VisitObject, *mut c_void) -> u64;

const LIBRARY: &CStr = c"libofframp_acpp.so";
const LIST: &CStr = c"offramp_acpp_objects";

/// The section with the address of each function that registers an object, as AdaptiveCpp spells it.
const REGISTRATION_SECTIONS: [&str; 2] =
    ["__acpp_sscp_hcf_registration_func_ptrs", ".__acpp_sscp_hcf_registration_func_ptrs"];

/// What has been copied from the library.
#[derive(Default)]
pub(crate) struct Mirror {
    list: Option<ListObjects>,
    generation: u64,
    /// Each object by its serial number there, unless the caller had given other bytes its id.
    copied: BTreeMap<u64, Option<ObjectId>>,
}

/// Writes the object into `ACPP_HCF_DUMP_DIRECTORY`, if that is set.
pub fn dump_object(unit: &Unit) -> Result<(), String> {
    let names = ["ACPP_HCF_DUMP_DIRECTORY", "HIPSYCL_HCF_DUMP_DIRECTORY"];
    let Some(folder) = names.into_iter().find_map(offramp_system::environment::path) else {
        return Ok(());
    };
    let path: PathBuf = folder.join(format!("hipsycl_object_{}.hcf", unit.object.id));
    // Other processes of the same program may be writing or reading it.
    let thread = rustix::thread::gettid().as_raw_nonzero();
    let unfinished: PathBuf = path.with_extension(format!("{thread}.unfinished"));
    let written = fs::create_dir_all(&folder).and_then(|()| fs::write(&unfinished, &unit.bytes));
    written.and_then(|()| fs::rename(&unfinished, &path)).map_err(|why| {
        // It may never have been made.
        let _ = fs::remove_file(&unfinished);
        format!("cannot write {}: {why}", path.display())
    })
}

impl Runtime {
    /// Adds an object. Each success must be paired with [`Runtime::unregister_object`].
    pub fn register_object(&self, unit: &Arc<Unit>) -> Result<(), IdConflict> {
        self.follow_process();
        self.state.lock().registry.register_object(unit)?;
        if let Err(why) = dump_object(unit) {
            self.tell(Event::Warning(format_args!("{why}")));
        }
        Ok(())
    }

    /// Ends a registration.
    pub fn unregister_object(&self, id: ObjectId) {
        self.state.lock().registry.unregister_object(id);
    }

    /// The object `id`, if it is registered. This does not take the loader lock.
    pub fn object(&self, id: ObjectId) -> Option<Arc<Unit>> {
        self.follow_process();
        self.state.lock().registry.object(id).map(|(_, unit)| Arc::clone(unit))
    }

    /// The images that `image` imports from at this moment. This does not take the loader lock.
    pub fn providers_for(&self, image: &hcf::Image) -> Vec<Provider> {
        if image.imports.is_empty() {
            return Vec::new();
        }
        self.follow_process();
        self.state.lock().registry.providers_for(image)
    }

    /// Starts to follow the process's objects, if it has the library that holds them.
    pub fn find_object_library(&self) -> bool {
        if self.state.lock().mirror.list.is_some() {
            return true;
        }
        let Some(address) = LoadedObject::symbol_of(LIBRARY, LIST) else { return false };
        let function: *const c_void = ptr::with_exposed_provenance(address.0);
        // SAFETY: the library defines the function with this type, and is never unloaded.
        let list = unsafe { std::mem::transmute::<*const c_void, ListObjects>(function) };
        self.state.lock().mirror.list = Some(list);
        true
    }

    /// Makes each loaded library register its objects, since its constructors may not have run yet.
    pub fn scan_for_objects(&self) {
        if !self.find_object_library() {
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

    fn follow_process(&self) {
        type Listed = BTreeMap<u64, Option<Arc<Unit>>>;
        /// The serial numbers that need no second reading, and all that are visited.
        struct Visit(Vec<u64>, Listed);
        unsafe extern "C" fn visit(context: *mut c_void, serial: u64, at: *const u8, len: usize) {
            // SAFETY: the library passes the context below, and bytes that live through this call.
            let (Visit(known, listed), bytes) =
                unsafe { (&mut *context.cast::<Visit>(), std::slice::from_raw_parts(at, len)) };
            let is_new: bool = known.binary_search(&serial).is_err();
            listed.insert(serial, is_new.then(|| Unit::parse(bytes).ok()).flatten());
        }
        loop {
            let state = self.state.lock();
            let Mirror { list: Some(list), generation, ref copied } = state.mirror else { return };
            let mut context = Visit(copied.keys().copied().collect(), Listed::new());
            drop(state);
            // SAFETY: `visit` expects this context.
            let latest: u64 = unsafe { list(generation, visit, (&raw mut context).cast()) };
            if latest == generation {
                return;
            }
            let mut guard = self.state.lock();
            let state = &mut *guard;
            if state.mirror.generation != generation {
                continue;
            }
            state.mirror.generation = latest;
            let gone =
                state.mirror.copied.extract_if(.., |serial, _| !context.1.contains_key(serial));
            gone.filter_map(|(_, id)| id).for_each(|id| state.registry.unregister_object(id));
            let mut conflicts: Vec<IdConflict> = Vec::new();
            for (serial, unit) in context.1 {
                let Some(unit) = unit else { continue };
                let outcome = state.registry.register_object(&unit);
                conflicts.extend(outcome.err());
                state.mirror.copied.insert(serial, outcome.ok().map(|_| unit.object.id));
            }
            drop(guard);
            return conflicts.iter().for_each(|it| self.tell(Event::Warning(format_args!("{it}"))));
        }
    }
}
