//! Telling a tool when devices and images come and go.
//!
//! libomp may finalize the tool before this library's destructor runs. So the devices are finalized
//! when the last library unregisters, and initialized again if one is used after that.

use std::ffi::{CStr, CString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use hashbrown::{HashMap, HashSet};
use offramp_core::registry::{Identity, Library};
use offramp_runtime::internal::MAX_DEVICES;
use offramp_system::fork::PerProcess;
use offramp_system::loader::LoadedObject;
use offramp_system::sync::Mutex;

use super::abi::{self, Id, OnFinalize, OnInitialize, OnLoad, OnUnload};
use super::buffers;
use super::tool::OmptTool;
use crate::global;

const DOCUMENTATION: &CStr = c"Offramp has OMPT's tracing entry points, with no native records. \
    Times are in nanoseconds, on the host's monotonic clock.";

#[derive(Default)]
struct Libraries {
    registered: HashSet<Identity>,
    /// Each loaded image's device and module id.
    modules: HashMap<Identity, Vec<(usize, Id)>>,
}

static LIBRARIES: PerProcess<Mutex<Libraries>> = PerProcess::new();
static IS_INITIALIZED: [AtomicBool; MAX_DEVICES] = [const { AtomicBool::new(false) }; _];

pub(super) fn library_registered(tool: &OmptTool, library: Identity) {
    LIBRARIES.get().lock().registered.insert(library);
    (0..global::runtime().device_count()).for_each(|number| announce(tool, number));
}

/// Initializes the device, unless the tool knows it.
pub(super) fn announce(tool: &OmptTool, number: usize) {
    static TYPES: [OnceLock<CString>; MAX_DEVICES] = [const { OnceLock::new() }; _];
    let Some(device) = global::runtime().device(number) else { return };
    let is_initialized = &IS_INITIALIZED[number];
    if is_initialized.load(Ordering::Relaxed) || is_initialized.swap(true, Ordering::Relaxed) {
        return;
    }

    let kind = TYPES[number].get_or_init(|| {
        let (plugin, description) = (device.origin().0, device.description());
        CString::new(format!("{plugin} {}", description.arch())).unwrap_or_default()
    });
    // SAFETY: that is the callback's type, and the strings and handle live as long as the process.
    unsafe {
        if let Some(call) = tool.callback::<OnInitialize>(abi::DEVICE_INITIALIZE) {
            let (handle, notes) = (buffers::handle(number), DOCUMENTATION.as_ptr());
            call(number as c_int, kind.as_ptr(), handle, buffers::lookup, notes);
        }
    }
}

pub(super) fn loaded(tool: &OmptTool, number: usize, library: &Library, image: usize) {
    announce(tool, number);
    let module = tool.new_id();
    LIBRARIES.get().lock().modules.entry(library.identity).or_default().push((number, module));

    let object = library.object.and_then(|range| LoadedObject::holding(range.start()));
    let path = object.and_then(|object| object.path().canonicalize().ok());
    // Tools keep this name, and OpenMP does not say for how long it is valid.
    let file = path.and_then(|path| CString::new(path.into_os_string().into_vec()).ok());
    let file = file.map_or(ptr::null(), |file| file.into_raw().cast_const());
    let (bytes, nowhere) = (library.images[image].bytes(), abi::NO_ADDRESS);
    // SAFETY: that is the callback's type. The bytes are kept for as long as the image is loaded.
    unsafe {
        if let Some(call) = tool.callback::<OnLoad>(abi::DEVICE_LOAD) {
            call(number as c_int, file, -1, nowhere, bytes.len(), bytes.as_ptr(), nowhere, module);
        }
    }
}

fn unload(tool: &OmptTool, modules: impl IntoIterator<Item = (usize, Id)>) {
    for (number, module) in modules {
        // SAFETY: that is the callback's type.
        unsafe {
            if let Some(call) = tool.callback::<OnUnload>(abi::DEVICE_UNLOAD) {
                call(number as c_int, module);
            }
        }
    }
}

pub(super) fn retired(tool: &OmptTool, library: Identity) {
    let mut libraries = LIBRARIES.get().lock();
    let modules = libraries.modules.remove(&library).unwrap_or_default();
    libraries.registered.remove(&library);
    // A child does not know which libraries its parent had, so it waits for its exit.
    let is_last = libraries.registered.is_empty() && tool.process.is_current();
    drop(libraries);
    unload(tool, modules);
    if is_last {
        finalize_all(tool);
    }
}

pub(super) fn finalize_all(tool: &OmptTool) {
    let modules = std::mem::take(&mut LIBRARIES.get().lock().modules);
    unload(tool, modules.into_values().flatten());
    for (number, is_initialized) in IS_INITIALIZED.iter().enumerate() {
        if !is_initialized.swap(false, Ordering::Relaxed) {
            continue;
        }
        buffers::reset(number);
        // SAFETY: that is the callback's type.
        unsafe {
            if let Some(call) = tool.callback::<OnFinalize>(abi::DEVICE_FINALIZE) {
                call(number as c_int);
            }
        }
    }
}
