//! OMPT's device side. libomp finds the tool and holds its callbacks; this module calls them.
//!
//! No lock is held during a callback, so a tool may call any routine from one.

mod abi;
mod buffers;
mod devices;
mod operations;

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute_copy;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use offramp_core::registry::Identity;
use offramp_runtime::internal::Event;

use self::abi::{Client, Data, Id, Lookup};
use crate::calls::{Outcome, Request, Site};
use crate::libomp;
use crate::watchers::{self, Watcher};

type DataQuery = unsafe extern "C" fn() -> *mut Data;

/// libomp's side of an active tool.
struct Tool {
    get_callback: unsafe extern "C" fn(u32, *mut *const c_void) -> c_int,
    task_data: DataQuery,
    target_task_data: DataQuery,
    /// Whether the tool's finalizer has run.
    has_ended: AtomicBool,
    last_id: AtomicU64,
}

static TOOL: OnceLock<Tool> = OnceLock::new();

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
    /// # Safety
    /// `F` must be the type of the function `name`.
    unsafe fn function<F>(lookup: Lookup, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise.
        unsafe { NonNull::new(lookup(name.as_ptr()).cast_mut()).map(|at| transmute_copy(&at)) }
    }
    // SAFETY: each field has the type of libomp's function.
    let found = || unsafe {
        Some(Tool {
            get_callback: function(lookup, c"ompt_get_callback")?,
            task_data: function(lookup, c"ompt_get_task_data")?,
            target_task_data: function(lookup, c"ompt_get_target_task_data")?,
            has_ended: AtomicBool::new(false),
            last_id: AtomicU64::new(0),
        })
    };
    found().map(|tool| watchers::add(TOOL.get_or_init(|| tool))).is_some().into()
}

extern "C" fn finalize(_data: *mut Data) {
    TOOL.get().into_iter().for_each(|tool| tool.has_ended.store(true, Ordering::Relaxed));
}

impl Tool {
    fn is_active(&self) -> bool {
        !self.has_ended.load(Ordering::Relaxed)
    }

    /// The tool's callback for `event`. It is asked for each time, since a tool may change it.
    ///
    /// # Safety
    /// `F` must be the type of that callback.
    unsafe fn callback<F>(&self, event: u32) -> Option<F> {
        let mut found: *const c_void = ptr::null();
        // SAFETY: libomp fills in the pointer, and the caller knows its type.
        unsafe {
            let is_set = self.is_active() && (self.get_callback)(event, &mut found) == 1;
            (is_set && !found.is_null()).then(|| transmute_copy(&found))
        }
    }

    fn new_id(&self) -> Id {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl Watcher for Tool {
    fn begin(&self, site: Site, request: &Request<'_>) {
        operations::begin(self, site, request);
    }

    fn end(&self, site: Site, request: &Request<'_>, outcome: Outcome) {
        operations::end(self, site, request, outcome);
    }

    fn event(&self, _site: Option<Site>, event: Event<'_>) {
        match event {
            Event::Started(device) => devices::announce(self, device.0),
            Event::Loaded(device, library, image) => {
                devices::loaded(self, device.0, library, image)
            }
            Event::Retired(library) => devices::retired(self, library.identity),
            _ => operations::event(self, event),
        }
    }

    fn aborting(&self) {
        buffers::flush_all();
    }

    fn exiting(&self) {
        devices::finalize_all(self);
    }

    fn forked(&self) {
        devices::forked();
        buffers::forked();
    }
}
