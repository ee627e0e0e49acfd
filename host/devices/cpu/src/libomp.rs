//! The host's OpenMP library, which CPU kernels share with the program.

use std::ffi::{CStr, c_char};

use offramp_system::libomp::{self, Libomp};
pub(crate) use offramp_system::libomp::{Location, RegionFunctions, call_closure};
use offramp_system::stderr;

/// Opens the library that an image names as `soname`, unless one is open already.
///
/// # Safety
/// Its constructors run.
pub(crate) unsafe fn open(soname: &CStr) -> Option<&'static RegionFunctions> {
    // SAFETY: the caller's promise.
    unsafe { libomp::open(soname) }?.regions.as_ref()
}

/// The functions that the host uses too, for code that only runs inside an image that opened the library.
#[inline]
pub(crate) fn common() -> &'static Libomp {
    libomp::get().unwrap_or_else(|| missing())
}

/// The functions for regions, for the same code.
#[inline]
pub(crate) fn get() -> &'static RegionFunctions {
    common().regions.as_ref().unwrap_or_else(|| missing())
}

/// libomp's `ident_t`.
#[repr(C)]
struct LocationRecord([i32; 4], *const c_char);

/// For the calls that look into theirs.
pub(crate) fn unknown_location() -> Location {
    const UNKNOWN: &LocationRecord =
        &LocationRecord([0, 2, 0, 22], c";unknown;unknown;0;0;;".as_ptr());
    std::ptr::from_ref(UNKNOWN).cast()
}

#[cold]
pub(crate) fn missing() -> ! {
    stderr::error(format_args!("a kernel uses OpenMP, but its image does not link libomp"));
    std::process::abort()
}
