//! Variables that other threads may see, and OpenMP's allocators.

use core::ptr::{self, NonNull};

use offramp_device::{heap, target, team_local};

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

/// The kernels that run constructors have one thread, and no entry that would set the team's state.
#[inline(always)]
fn is_main_thread() -> bool {
    // SAFETY: any other kernel's entry sets it.
    target::threads() > 1 && team::outer_size() == 0 && unsafe { team::generic_mode().get() }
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
    heap::require(size).as_ptr()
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

/// The handles below this are predefined. Each that a kernel makes is this plus the logarithm of its
/// alignment, since every allocator uses the heap, and no other trait can change what it gives.
const MADE_ALLOCATORS: usize = 1 << 12;

/// `omp_alloctrait_t`.
#[repr(C)]
struct Trait {
    key: i32,
    value: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_init_allocator(_space: usize, count: i32, traits: *const Trait) -> usize {
    const ALIGNMENT_KEY: i32 = 2;
    // SAFETY: OpenMP has there be that many traits.
    let mut traits = (0..count.max(0) as usize).map(|index| unsafe { &*traits.add(index) });
    let alignment = traits.rfind(|it| it.key == ALIGNMENT_KEY).map_or(1, |it| it.value);
    MADE_ALLOCATORS + alignment.max(1).trailing_zeros() as usize
}

#[unsafe(no_mangle)]
extern "C" fn omp_destroy_allocator(_allocator: usize) {}

/// What `uses_allocators` calls.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_init_allocator(
    _: Place,
    space: usize,
    count: i32,
    traits: *const Trait,
) -> usize {
    // SAFETY: the compiler passes that many traits.
    unsafe { omp_init_allocator(space, count, traits) }
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_destroy_allocator(_: Place, _allocator: usize) {}

#[unsafe(no_mangle)]
extern "C" fn omp_get_default_allocator() -> usize {
    const OMP_DEFAULT_MEM_ALLOC: usize = 1;
    OMP_DEFAULT_MEM_ALLOC
}

/// The heap's own address is kept in front of the result.
#[unsafe(no_mangle)]
pub(crate) extern "C" fn omp_aligned_alloc(
    alignment: usize,
    size: usize,
    allocator: usize,
) -> *mut u8 {
    let of_allocator = allocator.checked_sub(MADE_ALLOCATORS).filter(|&bits| bits < 64);
    let alignment = alignment.max(ALIGNMENT).max(1 << of_allocator.unwrap_or(0));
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
unsafe extern "C" fn omp_realloc(old: *mut u8, size: usize, allocator: usize, _: usize) -> *mut u8 {
    let new = omp_alloc(size, allocator);
    if old.is_null() || new.is_null() && size > 0 {
        return new;
    }
    // SAFETY: `omp_aligned_alloc` stored the block in front of its result, and the rest of it follows.
    unsafe {
        let block = old.cast::<NonNull<u8>>().sub(1).read();
        let held = heap::size_of_allocation(block) - old.offset_from_unsigned(block.as_ptr());
        new.copy_from_nonoverlapping(old, size.min(held));
        heap::release(block);
    }
    new
}

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn omp_free(allocation: *mut u8, _allocator: usize) {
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
