//! OMPT's device side. libomp finds the tool and holds its callbacks; this module calls them.
//!
//! No lock is held during a callback, so a tool may call any routine from one.

mod abi;
mod buffers;
mod devices;
mod operations;
mod tool;

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::registry::Identity;
use offramp_runtime::internal::{Detail, Event, Runtime, Shutdown, Tool};
use offramp_system::libomp;

use self::abi::{Client, Data, Lookup};
use self::tool::{OmptTool, TOOL};
use crate::global;

/// Follows each registration. The first asks libomp whether there is a tool.
pub(crate) fn library_registered(library: Identity) {
    static HAS_ASKED: AtomicBool = AtomicBool::new(false);
    if let Some(connect) = libomp::get().and_then(|libomp| libomp.connect_tool)
        && !HAS_ASKED.swap(true, Ordering::Relaxed)
    {
        static mut CLIENT: Client = Client { initialize, finalize, data: 0 };
        // SAFETY: libomp keeps the record, which lives as long as the process and is not used here.
        unsafe { connect((&raw mut CLIENT).cast()) };
    }
    if let Some(tool) = TOOL.get() {
        devices::library_registered(tool, library);
    }
}

/// libomp calls this only if a tool is active. Version 16 lacks these functions.
unsafe extern "C" fn initialize(lookup: Lookup, _host: c_int, _data: *mut Data) -> c_int {
    // SAFETY: libomp passes its own `lookup`.
    let Some(found) = (unsafe { OmptTool::find(lookup) }) else { return 0 };
    let relay: Arc<dyn Tool> = Arc::new(Relay(TOOL.get_or_init(|| found)));
    global::runtime().add_tool(&relay);
    1
}

extern "C" fn finalize(_data: *mut Data) {
    TOOL.get().into_iter().for_each(OmptTool::end);
}

/// The runtime's tool that passes its events on to the program's.
struct Relay(&'static OmptTool);

impl Tool for Relay {
    fn detail(&self) -> Detail {
        Detail::Everything
    }

    fn observe(&self, _: &Runtime, event: Event<'_>) {
        let Self(tool) = self;
        match event {
            Event::Started(device) => devices::announce(tool, device.number()),
            Event::Loaded(device, library, image) => {
                devices::loaded(tool, device.number(), library, image)
            }
            Event::Retired(library) => devices::retired(tool, library.identity),
            Event::Begin(site, request) => operations::begin(tool, site, request),
            Event::End(site, request, outcome) => operations::end(tool, site, request, outcome),
            _ => operations::event(tool, event),
        }
    }

    fn finish(&self, shutdown: Shutdown) {
        match shutdown {
            Shutdown::Abort => buffers::flush_all(),
            Shutdown::Exit => devices::finalize_all(self.0),
        }
    }
}
