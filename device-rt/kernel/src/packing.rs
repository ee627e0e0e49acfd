//! How `#[kernel]` passes a launch's arguments: as one record with the same layout on every target.

use core::marker::PhantomData;
use core::{ptr, slice};

use bytemuck::Pod;

pub use crate::share::Owner;
use crate::signature::Signature;
use crate::{Atomic, Disjoint, Number, Rows, SharedCell, Thread, Xyz};

/// What every NVIDIA and AMD GPU allows.
const MAX_PACKED_BYTES: usize = 4 << 10;
pub const MAX_SHARED_BYTES: usize = 48 << 10;
pub const SHARED_ALIGNMENT: usize = 16;
const MAX_THREADS: usize = 1024;

/// One argument. The alignment is the largest that targets disagree about.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Slot<T>(pub T);

#[inline(always)]
pub fn value<T: Pod>(value: T) -> T {
    value
}

/// A slice in a device's memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent<T> {
    start: *mut u8,
    size: Xyz,
    element: PhantomData<T>,
}

// SAFETY: only the kernel that it is passed to can use the pointer.
unsafe impl<T> Send for Extent<T> {}

impl<T: Pod> Extent<T> {
    #[inline(always)]
    pub fn new(address: usize, size: Xyz) -> Self {
        Self { start: ptr::with_exposed_provenance_mut(address), size, element: PhantomData }
    }

    #[inline(always)]
    pub fn size(&self) -> Xyz {
        self.size
    }

    #[inline(always)]
    pub fn has_column(&self, x: usize) -> bool {
        x < self.size.x
    }

    /// # Safety
    /// It must be one row of live elements, which nothing changes during the launch.
    #[inline(always)]
    pub unsafe fn slice(&self) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size.x) }
    }

    /// # Safety
    /// It must be one row of live elements, which the launch uses in no other way.
    #[inline(always)]
    pub unsafe fn atomics(&self) -> &[Atomic<T>]
    where
        T: Number,
    {
        // SAFETY: the caller's promise. An atomic has the layout of its number.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size.x) }
    }

    /// # Safety
    /// As for [`Extent::atomics`].
    #[inline(always)]
    pub unsafe fn cells(&self) -> &[SharedCell<T>] {
        // SAFETY: the caller's promise. A cell has the layout of its value.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size.x) }
    }

    /// # Safety
    /// Its elements must be live. Each thread must call this once, with the same owner, and use them in no
    /// other way.
    #[inline(always)]
    pub unsafe fn disjoint(&self, thread: &Thread, owner: Owner) -> Disjoint<'_, T> {
        // SAFETY: the caller's promise.
        unsafe { Disjoint::new(self.start.cast(), self.size, thread, owner) }
    }

    /// # Safety
    /// As for [`Extent::disjoint`].
    #[inline(always)]
    pub unsafe fn rows(&self, thread: &Thread, owner: Owner) -> Rows<'_, T> {
        // SAFETY: the caller's promise.
        unsafe { Rows::new(self.start.cast(), self.size, thread, owner) }
    }
}

/// A slice in a block's shared memory, whose length the launch has chosen.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SharedExtent {
    /// In bytes.
    pub offset: u32,
    pub len: u32,
}

impl SharedExtent {
    /// # Safety
    /// The block's shared memory must start at `memory`, and have these elements for no other use.
    #[inline(always)]
    pub unsafe fn slice<T: Shareable>(&self, memory: *mut u8) -> &[T] {
        const { assert!(align_of::<T>() <= SHARED_ALIGNMENT, "shared memory is aligned to 16 bytes") };
        // SAFETY: the caller's promise, and any bits are valid for the elements.
        unsafe { slice::from_raw_parts(memory.add(self.offset as usize).cast(), self.len as usize) }
    }
}

/// # Safety
/// Any bits must be valid for the type, and all access to it atomic.
#[diagnostic::on_unimplemented(
    message = "a block's threads cannot share `{Self}`",
    note = "shared memory is an `Atomic<T>`, a `SharedCell<T>` or an array of them, so that threads cannot race"
)]
pub unsafe trait Shareable {}

// SAFETY: it is a number, and has only atomic operations.
unsafe impl<T: Number> Shareable for Atomic<T> {}

// SAFETY: it is `Pod`, and has only atomic operations.
unsafe impl<T: Pod> Shareable for SharedCell<T> {}

// SAFETY: an array has nothing but its elements.
unsafe impl<T: Shareable, const N: usize> Shareable for [T; N] {}

#[inline(always)]
pub fn shared<T: Shareable>(memory: &T) -> &T {
    memory
}

/// Fails to compile unless a kernel with these arguments and this shared memory fits every device.
pub const fn check<Packed, Shared>(signature: &Signature) {
    assert!(size_of::<Packed>() <= MAX_PACKED_BYTES, "a kernel's arguments may take at most 4 KiB");
    assert!(align_of::<Packed>() == 16, "a kernel's argument may be aligned to at most 16 bytes");
    assert!(size_of::<Shared>() <= MAX_SHARED_BYTES, "a block may share at most 48 KiB");
    assert!(align_of::<Shared>() <= SHARED_ALIGNMENT, "shared memory is aligned to 16 bytes");
    assert!(signature.max_threads <= MAX_THREADS, "a block has at most 1,024 threads");
}
