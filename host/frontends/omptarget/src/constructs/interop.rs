//! The `interop` construct, which makes, uses and destroys interop objects.
//!
//! The `unsafe` functions here all need arguments as a compiler or `omp.h` describes them.

use std::ffi::{CString, c_void};
use std::ptr::{self, null};

use offramp_core::HostAddr;
use offramp_plugin::table::{Foreign, Queue};
use offramp_runtime::internal::Device;
use offramp_system::libomp::{self, Dependence};

use crate::abi::{FAILURE, Ident, SUCCESS};
use crate::stop::stop;
use crate::{devices, global};

/// How the older entry point, and OpenMP 6.0's, spell `targetsync`.
const TARGETSYNC: i32 = 2;
const TARGETSYNC_60: i32 = 1;

type Callback = unsafe extern "C" fn(*mut Interop, *mut c_void);

/// What an `omp_interop_t` points at. Offramp's own work has finished when its construct returns, so
/// there is only the program's work on the stream to synchronize with.
pub(crate) struct Interop {
    pub(crate) device: &'static Device,
    pub(crate) plugin: CString,
    pub(crate) foreign: Option<Foreign>,
    /// Holds the stream of a `targetsync` object.
    queue: Queue,
    callbacks: Vec<(Callback, *mut c_void)>,
}

impl Interop {
    fn create(ident: Option<&Ident>, clause: i64, wants_stream: bool) -> *mut Self {
        let origin = ident.map(|ident| HostAddr::of(ident)).unwrap_or_default();
        let Some(device) = devices::for_construct(global::get(), ident, origin, clause) else {
            return ptr::null_mut();
        };
        let mut queue = Queue::default();
        // SAFETY: the queue is empty.
        let foreign = unsafe { device.interop(wants_stream.then_some(&mut queue)) }
            .unwrap_or_else(|error| stop(ident, &error));
        let plugin = CString::new(device.origin().0).unwrap_or_default();
        Box::into_raw(Box::new(Self { device, plugin, foreign, queue, callbacks: Vec::new() }))
    }

    unsafe fn complete(object: *mut Self, ident: Option<&Ident>) {
        // SAFETY: the caller's promise. No reference is held while a callback runs.
        unsafe {
            let Some(this) = object.as_mut() else { return };
            if this.queue.0.is_some() {
                let waited = this.device.interop(Some(&mut this.queue));
                waited.unwrap_or_else(|error| stop(ident, &error));
            }
            for (callback, data) in std::mem::take(&mut this.callbacks) {
                callback(object, data);
            }
        }
    }

    unsafe fn destroy(object: *mut Self, ident: Option<&Ident>) {
        if !object.is_null() {
            // SAFETY: the caller's promise: `create` made the object.
            unsafe {
                Self::complete(object, ident);
                let mut this = Box::from_raw(object);
                this.device
                    .end_interop(&mut this.queue)
                    .unwrap_or_else(|error| stop(ident, &error));
            }
        }
    }
}

/// The dependences that OpenMP 6.0's entry points take.
#[repr(C)]
pub(crate) struct Dependences {
    count: i32,
    unaliased_count: i32,
    list: *const Dependence,
    unaliased: *const Dependence,
}

impl Dependences {
    fn of(count: i32, list: *const Dependence) -> Self {
        Self { count, unaliased_count: 0, list, unaliased: null() }
    }

    /// The compiler leaves this to the runtime. Waiting is allowed under `nowait` too.
    unsafe fn wait(this: Option<&Self>, ident: Option<&Ident>) {
        if let (Some(this), Some(libomp)) = (this, libomp::get())
            && (this.count > 0 || this.unaliased_count > 0)
        {
            let ident = ident.map_or(null(), ptr::from_ref).cast();
            // SAFETY: the caller's promise.
            unsafe {
                let thread = (libomp.global_thread_number)(ident);
                (libomp.wait_for)(
                    ident,
                    thread,
                    this.count,
                    this.list,
                    this.unaliased_count,
                    this.unaliased,
                );
            }
        }
    }
}

pub(crate) unsafe extern "C" fn init(
    ident: Option<&Ident>,
    _thread: i32,
    object: *mut *mut Interop,
    kind: i32,
    device: i32,
    count: i32,
    list: *const Dependence,
) {
    // SAFETY: the caller's promise.
    unsafe {
        Dependences::wait(Some(&Dependences::of(count, list)), ident);
        object.write(Interop::create(ident, device.into(), kind == TARGETSYNC));
    }
}

pub(crate) unsafe extern "C" fn use_object(
    ident: Option<&Ident>,
    _thread: i32,
    object: *mut *mut Interop,
    _device: i32,
    count: i32,
    list: *const Dependence,
) {
    // SAFETY: the caller's promise.
    unsafe { use_object_60(ident, *object, null(), Some(&Dependences::of(count, list))) };
}

pub(crate) unsafe extern "C" fn destroy(
    ident: Option<&Ident>,
    _thread: i32,
    object: *mut *mut Interop,
    _device: i32,
    count: i32,
    list: *const Dependence,
) {
    // SAFETY: the caller's promise.
    unsafe {
        release(ident, object.replace(ptr::null_mut()), null(), Some(&Dependences::of(count, list)))
    };
}

pub(crate) unsafe extern "C" fn get(
    ident: Option<&Ident>,
    kind: i32,
    device: i64,
    _preference_count: i32,
    _preferences: *const c_void,
    _context: *const c_void,
    dependences: Option<&Dependences>,
) -> *mut Interop {
    // SAFETY: the caller's promise.
    unsafe { Dependences::wait(dependences, ident) };
    Interop::create(ident, device, kind == TARGETSYNC_60)
}

pub(crate) unsafe extern "C" fn use_object_60(
    ident: Option<&Ident>,
    object: *mut Interop,
    _context: *const c_void,
    dependences: Option<&Dependences>,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        Dependences::wait(dependences, ident);
        Interop::complete(object, ident);
    }
    if object.is_null() { FAILURE } else { SUCCESS }
}

pub(crate) unsafe extern "C" fn release(
    ident: Option<&Ident>,
    object: *mut Interop,
    _context: *const c_void,
    dependences: Option<&Dependences>,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        Dependences::wait(dependences, ident);
        Interop::destroy(object, ident);
    }
    if object.is_null() { FAILURE } else { SUCCESS }
}

/// The callback runs when the object is next used or destroyed.
pub(crate) extern "C" fn add_callback(
    object: Option<&mut Interop>,
    callback: Option<Callback>,
    data: *mut c_void,
) -> i32 {
    let Some((object, callback)) = object.zip(callback) else { return FAILURE };
    object.callbacks.push((callback, data));
    SUCCESS
}
