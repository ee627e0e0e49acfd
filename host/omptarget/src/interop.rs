//! The `interop` construct and the routines that read its objects.
//!
//! The `unsafe` functions here all need arguments as a compiler or `omp.h` describes them.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{self, null};

use offramp_core::HostAddr;
use offramp_plugin::table::{Foreign, Queue};
use offramp_runtime::internal::Device;

use crate::abi::{FAILURE, Ident, SUCCESS};
use crate::libomp::{self, Dependence};
use crate::stop::stop;
use crate::{devices, global};

/// `omp_interop_rc_t`.
const NO_VALUE: i32 = 1;
const EMPTY: i32 = -1;
const OUT_OF_RANGE: i32 = -2;
const IS_INTEGER: i32 = -3;
const IS_POINTER: i32 = -4;
const IS_STRING: i32 = -5;

/// The name and type of each `omp_interop_property_t`, from -1 down.
const PROPERTIES: [(&CStr, &CStr, i32); 9] = [
    (c"fr_id", c"omp_interop_fr_t", IS_INTEGER),
    (c"fr_name", c"const char *", IS_STRING),
    (c"vendor", c"int", IS_INTEGER),
    (c"vendor_name", c"const char *", IS_STRING),
    (c"device_num", c"int", IS_INTEGER),
    (c"platform", c"void *", IS_POINTER),
    (c"device", c"int", IS_INTEGER),
    (c"device_context", c"void *", IS_POINTER),
    (c"targetsync", c"void *", IS_POINTER),
];
const FOREIGN_RUNTIME: i32 = -1;
const FOREIGN_RUNTIME_NAME: i32 = -2;
const VENDOR: i32 = -3;
const VENDOR_NAME: i32 = -4;
const DEVICE_NUMBER: i32 = -5;
const DEVICE: i32 = -7;
const CONTEXT: i32 = -8;
const STREAM: i32 = -9;

/// OpenMP's names for foreign runtimes, from 1 up.
const RUNTIME_NAMES: [&CStr; 7] =
    [c"cuda", c"cuda_driver", c"opencl", c"sycl", c"hip", c"level_zero", c"hsa"];

/// OpenMP's numbers and names for the vendors of GPUs.
const VENDOR_NAMES: [(i32, &CStr); 3] = [(1, c"amd"), (8, c"intel"), (11, c"nvidia")];

/// How the older entry point, and OpenMP 6.0's, spell `targetsync`.
const TARGETSYNC: i32 = 2;
const TARGETSYNC_60: i32 = 1;

type Callback = unsafe extern "C" fn(*mut Interop, *mut c_void);

/// What an `omp_interop_t` points at. Offramp's own work has finished when its construct returns, so
/// there is only the program's work on the stream to synchronize with.
pub(crate) struct Interop {
    device: &'static Device,
    plugin: CString,
    foreign: Option<Foreign>,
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

    fn property(&self, id: i32) -> Option<usize> {
        let text = |text: &CStr| text.as_ptr().expose_provenance();
        let Foreign { runtime, vendor, device, context, stream } = self.foreign.unwrap_or_default();
        match id {
            FOREIGN_RUNTIME_NAME => {
                let known = RUNTIME_NAMES.get((runtime as usize).wrapping_sub(1));
                Some(text(known.copied().unwrap_or(&self.plugin)))
            }
            VENDOR => Some(vendor as usize),
            VENDOR_NAME => {
                let known = VENDOR_NAMES.iter().find(|(number, _)| *number == vendor);
                Some(text(known.map_or(c"unknown", |(_, name)| name)))
            }
            DEVICE_NUMBER => Some(self.device.number()),
            FOREIGN_RUNTIME => self.foreign.map(|_| runtime as usize),
            DEVICE => self.foreign.map(|_| device as usize),
            CONTEXT => Some(context).filter(|&handle| handle != 0),
            STREAM => Some(stream).filter(|&handle| handle != 0),
            _ => None,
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
            let ident = ident.map_or(null(), ptr::from_ref);
            // SAFETY: the caller's promise.
            unsafe {
                let thread = (libomp.thread_number)(ident);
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

fn property(id: i32) -> Option<(&'static CStr, &'static CStr, i32)> {
    PROPERTIES.get(usize::try_from(!id).ok()?).copied()
}

/// The property's value if it has the type `wanted`, or else 0. `code` is told which.
fn read(object: Option<&Interop>, id: i32, wanted: i32, code: Option<&mut i32>) -> usize {
    let value = match (object, property(id)) {
        (None, _) => Err(EMPTY),
        (_, None) => Err(OUT_OF_RANGE),
        (_, Some((.., actual))) if actual != wanted => Err(actual),
        (Some(object), _) => object.property(id).ok_or(NO_VALUE),
    };
    if let Some(code) = code {
        *code = value.err().unwrap_or(SUCCESS);
    }
    value.unwrap_or(0)
}

pub(crate) extern "C" fn integer(
    object: Option<&Interop>,
    id: i32,
    code: Option<&mut i32>,
) -> usize {
    read(object, id, IS_INTEGER, code)
}

pub(crate) extern "C" fn pointer(
    object: Option<&Interop>,
    id: i32,
    code: Option<&mut i32>,
) -> usize {
    read(object, id, IS_POINTER, code)
}

pub(crate) extern "C" fn string(
    object: Option<&Interop>,
    id: i32,
    code: Option<&mut i32>,
) -> usize {
    read(object, id, IS_STRING, code)
}

/// The number of properties beyond OpenMP's own.
pub(crate) extern "C" fn extra_property_count() -> i32 {
    0
}

pub(crate) extern "C" fn property_name(_object: *const Interop, id: i32) -> *const c_char {
    property(id).map_or(null(), |(name, ..)| name.as_ptr())
}

pub(crate) extern "C" fn property_type(_object: *const Interop, id: i32) -> *const c_char {
    property(id).map_or(null(), |(_, description, _)| description.as_ptr())
}

pub(crate) extern "C" fn code_description(_object: *const Interop, code: i32) -> *const c_char {
    let description = match code {
        NO_VALUE => c"the property has no value on this device",
        SUCCESS => c"success",
        EMPTY => c"the interop object is omp_interop_none",
        OUT_OF_RANGE => c"there is no such property",
        IS_INTEGER => c"the property is an integer",
        IS_POINTER => c"the property is a pointer",
        IS_STRING => c"the property is a string",
        _ => c"another error",
    };
    description.as_ptr()
}
