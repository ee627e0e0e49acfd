//! Variables that other threads may see, and OpenMP's allocators.

use core::ptr::{self, NonNull};

use offramp_device::{console, heap, team_local};

use crate::team::{self, Place};

const STACK_SIZE: usize = 512;
const ALIGNMENT: usize = 16;

team_local! {
    /// A stack for the main thread of a generic kernel. Other threads, and its overflow, use the heap.
    stack: [u128; STACK_SIZE / ALIGNMENT] = 512 bytes;
    stack_used: u32 = 4 bytes;
}

/// # Safety
/// Only the main thread may call this, at the kernel's entry.
#[inline(always)]
pub(crate) unsafe fn reset_stack() {
    // SAFETY: the caller's promise.
    unsafe { stack_used().set(0) };
}

/// Heap memory that the runtime cannot go on without.
#[inline(always)]
pub(crate) fn from_heap(size: usize) -> NonNull<u8> {
    heap::allocate(size).unwrap_or_else(|| {
        console::fail(&[b"the device's heap is full; raise LIBOMPTARGET_HEAP_SIZE"])
    })
}

#[inline(always)]
fn is_main_thread() -> bool {
    // SAFETY: the kernel's entry sets it.
    team::outer_size() == 0 && unsafe { team::generic_mode().get() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_alloc_shared(size: usize) -> *mut u8 {
    let size = size.max(1).next_multiple_of(ALIGNMENT);
    // SAFETY: only the main thread uses the stack.
    unsafe {
        if is_main_thread() && size <= STACK_SIZE - stack_used().get() as usize {
            let used = stack_used().get();
            stack_used().set(used + size as u32);
            return stack().address().cast::<u8>().add(used as usize);
        }
    }
    from_heap(size).as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_free_shared(variable: NonNull<u8>, _size: usize) {
    // SAFETY: the compiler frees variables in the reverse order of their allocation.
    unsafe {
        match variable.addr().get().wrapping_sub(stack().address().addr()) {
            offset @ ..STACK_SIZE if is_main_thread() => stack_used().set(offset as u32),
            _ => heap::release(variable),
        }
    }
}

/// Every predefined allocator uses the heap. The heap's own address is kept in front of the result.
#[unsafe(no_mangle)]
extern "C" fn omp_aligned_alloc(alignment: usize, size: usize, _allocator: usize) -> *mut u8 {
    let alignment = alignment.max(ALIGNMENT);
    let padded = size.checked_add(alignment).filter(|_| size > 0 && alignment.is_power_of_two());
    let Some(block) = padded.and_then(heap::allocate) else { return ptr::null_mut() };
    let result = block.as_ptr().map_addr(|address| (address | (alignment - 1)) + 1);
    // SAFETY: at least 16 bytes of the block lie before the result.
    unsafe { result.cast::<NonNull<u8>>().sub(1).write(block) };
    result
}

#[unsafe(no_mangle)]
extern "C" fn omp_alloc(size: usize, allocator: usize) -> *mut u8 {
    omp_aligned_alloc(ALIGNMENT, size, allocator)
}

#[unsafe(no_mangle)]
extern "C" fn omp_aligned_calloc(
    alignment: usize,
    count: usize,
    size: usize,
    allocator: usize,
) -> *mut u8 {
    let size = count.saturating_mul(size);
    let result = omp_aligned_alloc(alignment, size, allocator);
    if !result.is_null() {
        // SAFETY: the allocation has that many bytes.
        unsafe { result.write_bytes(0, size) };
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn omp_calloc(count: usize, size: usize, allocator: usize) -> *mut u8 {
    omp_aligned_calloc(ALIGNMENT, count, size, allocator)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_free(allocation: *mut u8, _allocator: usize) {
    if !allocation.is_null() {
        // SAFETY: `omp_aligned_alloc` stored the block in front of its result.
        unsafe { heap::release(allocation.cast::<NonNull<u8>>().sub(1).read()) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_alloc(_: Place, size: usize, allocator: usize) -> *mut u8 {
    omp_alloc(size, allocator)
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_aligned_alloc(
    _: Place,
    alignment: usize,
    size: usize,
    allocator: usize,
) -> *mut u8 {
    omp_aligned_alloc(alignment, size, allocator)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_free(_: Place, allocation: *mut u8, allocator: usize) {
    // SAFETY: the compiler frees what it allocated.
    unsafe { omp_free(allocation, allocator) };
}
