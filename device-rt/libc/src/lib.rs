//! The parts of the C and C++ libraries that kernels use, apart from allocation and math.
//!
//! Every exported function needs the arguments that its standard asks for. The crate is empty on a host.

#![cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#![no_std]
#![feature(c_variadic)]

mod atomic;
mod ctype;
mod cxx;
mod stdio;
mod stdlib;
mod string;

/// Where a variadic call's arguments are. On both targets a `va_list` is only that pointer.
#[inline(always)]
fn start_of(arguments: &core::ffi::VaList<'_>) -> *const u8 {
    const { assert!(size_of::<core::ffi::VaList<'_>>() == size_of::<*const u8>()) };
    // SAFETY: the sizes agree, and any bits are a pointer.
    unsafe { core::mem::transmute_copy(arguments) }
}

/// The bytes of a C string.
///
/// # Safety
/// It must be one, or null.
#[inline(always)]
unsafe fn text<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { offramp_device::console::c_string(start, usize::MAX) }
}
