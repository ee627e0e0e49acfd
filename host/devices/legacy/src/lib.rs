//! The devices of the `__tgt_rtl_*` libraries that `OFFRAMP_LEGACY_PLUGINS` names.

mod abi;
mod adapted;
mod device;
mod exit;
mod records;

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr;
use std::sync::{Arc, OnceLock};

use offramp_core::image::elf::Elf;
use offramp_plugin::table::{
    self, Description, Direction, Image, Launch, Load, MemoryKind, Queue, SymbolKind,
};
use offramp_plugin::{Failure, Plugin, export_plugin};
use offramp_system::fork::ForkMutex;

use crate::adapted::{LegacyLibrary, SymbolAddresses};
use crate::device::LegacyDevice;
use crate::records::LegacyRecords;

const LIBRARIES_VARIABLE: &str = "OFFRAMP_LEGACY_PLUGINS";

#[derive(Default)]
struct StartedLibraries {
    libraries: Vec<&'static LegacyLibrary>,
    /// A library that cannot be used counts as one device that fails, so that its reason is kept.
    devices: Vec<Result<LegacyDevice, Failure>>,
}

static STARTED: OnceLock<StartedLibraries> = OnceLock::new();

/// What `register_lib` was given for each of the program's libraries, until `unregister_lib`.
static REGISTERED: ForkMutex<BTreeMap<u64, Arc<LegacyRecords>>> = ForkMutex::new();

/// The adapted libraries that can still be called.
fn libraries() -> &'static [&'static LegacyLibrary] {
    STARTED.get().filter(|_| !exit::has_begun()).map_or(&[], |started| &started.libraries)
}

fn device(index: i32) -> Result<&'static LegacyDevice, Failure> {
    if exit::has_begun() {
        return Err(Failure::new("the legacy plugin has shut down, since the program is exiting"));
    }
    let found = STARTED.get().and_then(|started| started.devices.get(index as usize));
    found.ok_or_else(|| Failure::new("there is no such device"))?.as_ref().map_err(Failure::clone)
}

struct Legacy;

export_plugin!(offramp_plugin_legacy, Legacy);

impl Plugin for Legacy {
    const COPIES_BETWEEN: bool = true;

    fn recognizes(image: &Image<'_>) -> bool {
        // A library can only be asked once it has started, and `rank` says why none can be.
        let libraries: &[&LegacyLibrary] = libraries();
        libraries.is_empty() || libraries.iter().any(|library| library.accepts(image.bytes.get()))
    }

    fn start() -> Result<i32, Failure> {
        let mut started = StartedLibraries::default();
        for path in offramp_system::environment::paths(LIBRARIES_VARIABLE) {
            match LegacyLibrary::start(&path, &started.libraries) {
                Ok(library) => {
                    let library: &'static LegacyLibrary = Box::leak(Box::new(library));
                    started.libraries.push(library);
                    let devices =
                        (0..library.device_count).map(|id| Ok(LegacyDevice::new(library, id)));
                    started.devices.extend(devices);
                }
                Err(why) => {
                    let reason = Failure::new(format_args!("{}: {why}", path.display()));
                    started.devices.push(Err(reason));
                }
            }
        }

        if started.devices.is_empty() {
            return Err(Failure::new(format_args!("{LIBRARIES_VARIABLE} names no library")));
        }
        Ok(STARTED.get_or_init(|| started).devices.len() as i32)
    }

    fn describe(index: i32) -> Result<Description, Failure> {
        device(index).map(LegacyDevice::describe)
    }

    fn rank(index: i32, image: &Image<'_>) -> Result<i32, Failure> {
        let library: &LegacyLibrary = device(index)?.library;
        let bytes: &[u8] = image.bytes.get();
        if image.format == table::FORMAT_ELF {
            Elf::parse(bytes).map_err(Failure::new)?;
        }
        if !library.accepts(bytes) {
            return Err(Failure::new(format_args!("{} declines it", library.path.display())));
        }
        Ok(1)
    }

    fn open(index: i32) -> Result<(), Failure> {
        device(index)?.open()
    }

    fn numbered(index: i32, number: i32) {
        if let Ok(device) = device(index)
            && let Some(set_device_offset) = device.library.functions.set_device_offset
        {
            set_device_offset(number - device.id);
        }
    }

    unsafe fn load_image(index: i32, load: &Load<'_>) -> Result<usize, Failure> {
        let device: &LegacyDevice = device(index)?;
        // SAFETY: the runtime has opened the device, and vouches for the image's code.
        let symbols: SymbolAddresses = unsafe { device.library.load(device.id, load) }?;
        Ok(Box::into_raw(Box::new(symbols)).expose_provenance())
    }

    unsafe fn unload_image(_index: i32, handle: usize) {
        // SAFETY: `load_image` made the handle from a box, and the runtime gives it back once.
        drop(unsafe { Box::from_raw(ptr::with_exposed_provenance_mut::<SymbolAddresses>(handle)) });
    }

    unsafe fn find_symbol(
        _index: i32,
        handle: usize,
        name: &CStr,
        _kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        // SAFETY: the runtime passes a handle that it has not unloaded.
        let symbols: &SymbolAddresses = unsafe { &*ptr::with_exposed_provenance(handle) };
        Ok(symbols.get(name).copied())
    }

    fn allocate(index: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        device(index)?.allocate(size, kind)
    }

    unsafe fn release(index: i32, address: usize, kind: MemoryKind) -> Result<(), Failure> {
        if exit::has_begun() {
            return Ok(());
        }
        // SAFETY: the runtime gives back a block from `allocate`, once.
        unsafe { device(index)?.release(address, kind) }
    }

    unsafe fn copy(
        index: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        _queue: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for both ranges.
        unsafe { device(index)?.copy(direction, to, from, size) }
    }

    unsafe fn copy_between(
        to: (i32, usize),
        from: (i32, usize),
        size: usize,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for both ranges.
        unsafe { device(to.0)?.copy_from(to.1, device(from.0)?, from.1, size) }
    }

    unsafe fn launch(
        index: i32,
        kernel: usize,
        launch: &Launch<'_>,
        _queue: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the handle is from `find_symbol`, and the runtime vouches for the parameters.
        unsafe { device(index)?.launch(kernel, launch) }
    }

    fn library_added(load: &Load<'_>) {
        let mut listeners = libraries().iter().filter_map(|l| l.functions.register_lib).peekable();
        if listeners.peek().is_none() {
            return;
        }
        let records: Arc<LegacyRecords> = LegacyRecords::new(load);
        for register in listeners {
            // SAFETY: the records live until `unregister_lib`. A refusal shows when the image loads.
            unsafe { register(&records.descriptor) };
        }
        REGISTERED.lock().insert(load.library, records);
    }

    fn library_removed(library: u64) {
        let Some(records) = REGISTERED.lock().remove(&library) else { return };
        let listeners = libraries().iter().filter(|l| l.functions.register_lib.is_some());
        for listener in listeners {
            match listener.functions.unregister_lib {
                // SAFETY: these are the records that `register_lib` got.
                Some(unregister) => drop(unsafe { unregister(&records.descriptor) }),
                // The plugin cannot be told to let go of them.
                None => std::mem::forget(Arc::clone(&records)),
            }
        }
    }
}
