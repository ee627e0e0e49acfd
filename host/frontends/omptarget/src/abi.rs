//! The records that compilers hand to the runtime.

use std::ffi::{c_char, c_void};

use offramp_core::HostAddr;
use offramp_runtime::internal::{Location, Site, Timing};
use offramp_system::arch::Caller;
use std::slice;

/// A construct's place in the source.
#[repr(C)]
pub(crate) struct Ident {
    flags: [i32; 4],
    /// `;file;function;line;column;;`
    pub(crate) source: *const c_char,
}

/// The address of a construct's location string, or null.
#[inline]
pub(crate) fn location(ident: Option<&Ident>) -> HostAddr {
    ident.map(|ident| HostAddr::of(ident.source)).unwrap_or_default()
}

/// The site of a routine, which passes no location. The exports mark the callers that are in a task.
#[inline]
pub(crate) fn site_of(caller: Caller) -> Site {
    let (location, kernel) = (Location::OpenMp(HostAddr(0)), HostAddr(0));
    let timing = if caller.is_marked() { Timing::Nowait } else { Timing::Immediate };
    Site { location, caller: caller.address(), kernel, timing }
}

#[repr(C)]
pub(crate) struct BinaryDescriptor {
    pub(crate) image_count: i32,
    pub(crate) images: *const DeviceImage,
    pub(crate) entries: Bounds,
}

#[repr(C)]
pub(crate) struct DeviceImage {
    pub(crate) bytes: Bounds,
    entries: Bounds,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) start: *const u8,
    pub(crate) end: *const u8,
}

impl Bounds {
    /// The bytes between the bounds, or none if they are null or reversed.
    ///
    /// # Safety
    /// The bytes must be readable for `'a`.
    pub(crate) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { array(self.start, self.end.addr().saturating_sub(self.start.addr())) }
    }
}

/// The `count` values at `start`, or none if it is null.
///
/// # Safety
/// The values must be readable for `'a`.
#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

/// A user-defined mapper: handle, base, begin, size, type and name.
pub(crate) type Mapper = unsafe extern "C" fn(*mut c_void, usize, usize, i64, u64, usize);

/// A construct's items, as parallel arrays. The last two may be null.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Clauses {
    pub(crate) bases: *mut usize,
    pub(crate) begins: *const usize,
    pub(crate) sizes: *const i64,
    pub(crate) kinds: *const u64,
    pub(crate) names: *const usize,
    pub(crate) mappers: *const Option<Mapper>,
}

/// The part of a launch's record that every version has.
#[repr(C)]
pub(crate) struct KernelArguments {
    pub(crate) version: u32,
    pub(crate) count: u32,
    pub(crate) clauses: Clauses,
    pub(crate) trip_count: u64,
}

/// The record from version 2 on.
#[repr(C)]
pub(crate) struct KernelArguments2 {
    first: KernelArguments,
    pub(crate) flags: u64,
    pub(crate) teams: [u32; 3],
    pub(crate) threads: [u32; 3],
    pub(crate) group_memory: u32,
}

impl KernelArguments2 {
    pub(crate) const NOWAIT: u64 = 1;
}

/// What routines and launches return.
pub(crate) const SUCCESS: i32 = 0;
pub(crate) const FAILURE: i32 = -1;
