//! The routines that read an interop object's properties.

use std::ffi::{CStr, c_char};
use std::ptr::null;

use offramp_plugin::table::Foreign;

use crate::abi::SUCCESS;
use crate::constructs::interop::Interop;

/// `omp_interop_rc_t`.
const NO_VALUE: i32 = 1;
const EMPTY: i32 = -1;
const OUT_OF_RANGE: i32 = -2;
pub(crate) const IS_INTEGER: i32 = -3;
pub(crate) const IS_POINTER: i32 = -4;
pub(crate) const IS_STRING: i32 = -5;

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

impl Interop {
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

fn property(id: i32) -> Option<(&'static CStr, &'static CStr, i32)> {
    PROPERTIES.get(usize::try_from(!id).ok()?).copied()
}

/// The property's value if it has the type `WANTED`, or else 0. `code` is told which.
pub(crate) extern "C" fn read<const WANTED: i32>(
    object: Option<&Interop>,
    id: i32,
    code: Option<&mut i32>,
) -> usize {
    let value = match (object, property(id)) {
        (None, _) => Err(EMPTY),
        (_, None) => Err(OUT_OF_RANGE),
        (_, Some((.., actual))) if actual != WANTED => Err(actual),
        (Some(object), _) => object.property(id).ok_or(NO_VALUE),
    };
    if let Some(code) = code {
        *code = value.err().unwrap_or(SUCCESS);
    }
    value.unwrap_or(0)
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
