//! C's allocator. Blocks are followed only if it is the C library's, whose every way of freeing is here.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute_copy;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::blocks;

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

const NAMES: [&CStr; 7] =
    [c"malloc", c"calloc", c"realloc", c"free", c"memalign", c"aligned_alloc", c"posix_memalign"];

/// The function that comes next for each of [`NAMES`], or 0 until it has been looked up.
static NEXT: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; _];
static IS_FOLLOWED: AtomicBool = AtomicBool::new(false);

/// The first call comes before the program has threads.
#[cold]
fn look_up() {
    // An older `dlsym` allocates.
    let own =
        [__libc_malloc as *const (), __libc_calloc as _, __libc_realloc as _, __libc_free as _];
    NEXT.iter().zip(own).for_each(|(slot, function)| slot.store(function.addr(), Release));

    // SAFETY: `dlsym` takes any name.
    let find =
        |scope: *mut c_void, name: &CStr| unsafe { libc::dlsym(scope, name.as_ptr()) }.addr();
    let found: [usize; NAMES.len()] = NAMES.map(|name| find(libc::RTLD_NEXT, name));
    NEXT.iter().zip(found).for_each(|(slot, function)| slot.store(function, Release));
    IS_FOLLOWED.store(found[0] == own[0].addr(), Relaxed);
}

/// # Safety
/// `F` must be the type of the function with this index in [`NAMES`].
#[inline]
unsafe fn next<F>(index: usize) -> F {
    if NEXT[index].load(Acquire) == 0 {
        look_up();
    }
    // SAFETY: the caller's promise, and the C library has them all.
    unsafe { transmute_copy(&NEXT[index].load(Acquire)) }
}

#[inline]
fn added(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() && IS_FOLLOWED.load(Relaxed) {
        blocks::add(block.addr(), size);
    }
    block
}

/// # Safety
/// The block must be live, or null.
unsafe fn room_of(block: *mut c_void) -> Range<usize> {
    let len: usize = match IS_FOLLOWED.load(Relaxed) {
        // SAFETY: the caller's promise.
        true => unsafe { libc::malloc_usable_size(block) },
        false => 0,
    };
    block.addr()..block.addr() + len
}

type Allocate = unsafe extern "C" fn(usize, usize) -> *mut c_void;

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the call is passed on as it is.
    added(unsafe { next::<unsafe extern "C" fn(usize) -> *mut c_void>(0)(size) }, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the call is passed on as it is.
    added(unsafe { next::<Allocate>(1)(count, size) }, count.wrapping_mul(size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: C has the block be live or null.
    let room: Range<usize> = unsafe { room_of(old) };
    // Once it has moved, another thread may be given its place.
    let old_size: Option<usize> = blocks::remove(&room);
    // SAFETY: the call is passed on as it is.
    let new =
        unsafe { next::<unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void>(2)(old, size) };

    if new.is_null() && size > 0 {
        old_size.into_iter().for_each(|size| blocks::add(room.start, size));
    } else if new != old {
        blocks::freed(room);
    }
    added(new, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: C has the block be live or null.
    let room: Range<usize> = unsafe { room_of(block) };
    if blocks::remove(&room).is_some() {
        blocks::freed(room);
    }
    // SAFETY: the call is passed on as it is.
    unsafe { next::<unsafe extern "C" fn(*mut c_void)>(3)(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the call is passed on as it is.
    added(unsafe { next::<Allocate>(4)(alignment, size) }, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the call is passed on as it is.
    added(unsafe { next::<Allocate>(5)(alignment, size) }, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(
    block: *mut *mut c_void,
    alignment: usize,
    size: usize,
) -> c_int {
    type Function = unsafe extern "C" fn(*mut *mut c_void, usize, usize) -> c_int;
    // SAFETY: the call is passed on as it is, and has stored a block if it gives 0.
    unsafe {
        let error: c_int = next::<Function>(6)(block, alignment, size);
        if error == 0 {
            added(*block, size);
        }
        error
    }
}
