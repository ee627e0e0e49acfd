//! Atomic operations on objects that the hardware has none for, such as a `double complex`.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use offramp_device::{SpinLock, target};

static LOCKS: [SpinLock; 256] = [const { SpinLock::new() }; 256];

/// One atomic step: gives the object's bytes to `old`, and then, if `new` is there and `old` had
/// them already or is not to be compared, replaces them. Says whether they were replaced.
///
/// # Safety
/// Each pointer must have `size` bytes.
#[inline(always)]
unsafe fn update(
    size: usize,
    object: *mut u8,
    old: *mut u8,
    new: Option<*const u8>,
    compares: bool,
) -> bool {
    /// Other code may reach such an object with the hardware's own atomics.
    macro_rules! in_hardware {
        ($($atomic:ty: $word:ty),*) => {$(
            if size == size_of::<$word>() && object.cast::<$word>().is_aligned() {
                // SAFETY: the caller's promise, and the object is aligned.
                return unsafe {
                    let (object, old) = (<$atomic>::from_ptr(object.cast()), old.cast::<$word>());
                    let order = Ordering::SeqCst;
                    let outcome = match new.map(|new| new.cast::<$word>().read_unaligned()) {
                        None => Err(object.load(order)),
                        Some(new) if compares => object.compare_exchange(old.read_unaligned(), new, order, order),
                        Some(new) => Ok(object.swap(new, order)),
                    };
                    if !old.is_null() {
                        old.write_unaligned(outcome.unwrap_or_else(|seen| seen));
                    }
                    outcome.is_ok()
                };
            }
        )*};
    }
    in_hardware!(AtomicU32: u32, AtomicU64: u64);

    let mut is_replaced = false;
    // SAFETY: the caller's promise, and the lock keeps other threads out.
    LOCKS[object.addr() / 16 % LOCKS.len()].with(|| unsafe {
        target::fence_device();
        is_replaced =
            !compares || (0..size).all(|at| object.add(at).read_volatile() == *old.add(at));
        for at in 0..size {
            // `old` and `new` may be the same place.
            let (seen, next) = (object.add(at).read_volatile(), new.map(|new| *new.add(at)));
            if let Some(next) = next.filter(|_| is_replaced) {
                object.add(at).write_volatile(next);
            }
            if !old.is_null() {
                old.add(at).write(seen);
            }
        }
        target::fence_device();
    });
    is_replaced
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __atomic_load(size: usize, object: *mut u8, old: *mut u8, _order: i32) {
    // SAFETY: the compiler passes objects of that size.
    unsafe { update(size, object, old, None, false) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __atomic_store(size: usize, object: *mut u8, new: *const u8, _order: i32) {
    // SAFETY: the compiler passes objects of that size.
    unsafe { update(size, object, core::ptr::null_mut(), Some(new), false) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __atomic_exchange(
    size: usize,
    object: *mut u8,
    new: *const u8,
    old: *mut u8,
    _order: i32,
) {
    // SAFETY: the compiler passes objects of that size.
    unsafe { update(size, object, old, Some(new), false) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __atomic_compare_exchange(
    size: usize,
    object: *mut u8,
    expected: *mut u8,
    new: *const u8,
    _order: i32,
    _failure_order: i32,
) -> bool {
    // SAFETY: the compiler passes objects of that size.
    unsafe { update(size, object, expected, Some(new), true) }
}
