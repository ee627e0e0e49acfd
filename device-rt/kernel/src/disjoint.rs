//! Mutable slices that the threads of a launch divide among themselves.

use core::marker::PhantomData;
use core::slice;

use crate::share::{Owner, Share};
use crate::{Thread, Xyz};

/// A slice in which each element belongs to one thread, so that all can write without racing.
///
/// The host gives it a size of up to three dimensions, by default one row. The element at a place
/// belongs to the thread with that [index](Thread::index). Where the slice is larger than the grid, the
/// grid repeats over it.
///
/// A mark on the kernel's parameter divides it more coarsely. The other threads then have no elements.
///
/// | Mark | The element at a place belongs to the first thread of |
/// |---|---|
/// | `#[per_block]` | the block with that [index](Thread::block_index) |
/// | `#[per_warp]` | a warp: in `x` they count on from block to block, and `y` and `z` are their block's |
pub struct Disjoint<'a, T> {
    start: *mut T,
    share: Share,
    lifetime: PhantomData<&'a mut [T]>,
}

impl<T> Disjoint<'_, T> {
    /// # Safety
    /// `start` must have `size` elements, which the launch uses only through one of these for each thread,
    /// all with the same owner.
    #[inline(always)]
    pub(crate) unsafe fn new(start: *mut T, size: Xyz, thread: &Thread, owner: Owner) -> Self {
        Self { start, share: Share::new(size, thread, owner), lifetime: PhantomData }
    }

    /// The size of the whole slice.
    #[inline(always)]
    pub fn size(&self) -> Xyz {
        self.share.size
    }

    /// The element at this thread's index, unless that lies outside the slice.
    #[inline(always)]
    pub fn own(&mut self) -> Option<&mut T> {
        // SAFETY: the place is in the slice, and in no other thread's share.
        self.share.has_first().then(|| unsafe { &mut *self.element(self.share.first) })
    }

    /// Every element that belongs to this thread, with its place.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Xyz, &mut T)> {
        let this: &Self = self;
        // SAFETY: each place is in the slice, comes once, and is in no other thread's share.
        this.share.places().map(move |place| (place, unsafe { &mut *this.element(place) }))
    }

    /// The first element of the whole slice, for patterns of access that cannot be checked.
    ///
    /// Whoever uses the pointer must see to it that no other thread touches an element that this one
    /// writes, unless a barrier lies between them.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.start
    }

    /// # Safety
    /// The slice must hold the place.
    #[inline(always)]
    unsafe fn element(&self, place: Xyz) -> *mut T {
        // SAFETY: the caller's promise. No element is at address zero.
        unsafe {
            let element = self.start.add(self.share.rank(place));
            // Or an `Option` of the element would cost a test in every thread.
            core::hint::assert_unchecked(!element.is_null());
            element
        }
    }
}

/// A slice in which each whole row belongs to one thread.
///
/// The host shapes it as `[width, rows]`, or `[width, rows, layers]`. The rows are then divided as the
/// elements of a [`Disjoint`] of `[rows, layers]` are, with the same marks: so row `r` belongs to the thread
/// whose index is `r`, or with `#[per_block]` to the first thread of block `r`.
pub struct Rows<'a, T> {
    start: *mut T,
    width: usize,
    share: Share,
    lifetime: PhantomData<&'a mut [T]>,
}

impl<T> Rows<'_, T> {
    /// # Safety
    /// As for [`Disjoint::new`].
    #[inline(always)]
    pub(crate) unsafe fn new(start: *mut T, size: Xyz, thread: &Thread, owner: Owner) -> Self {
        let share = Share::new([size.y, size.z].into(), thread, owner);
        Self { start, width: size.x, share, lifetime: PhantomData }
    }

    /// The size of the whole slice: its width, rows and layers.
    #[inline(always)]
    pub fn size(&self) -> Xyz {
        [self.width, self.share.size.x, self.share.size.y].into()
    }

    /// The row at this thread's index, unless that lies outside the slice.
    #[inline(always)]
    pub fn own(&mut self) -> Option<&mut [T]> {
        self.iter_mut().next().map(|(_, row)| row)
    }

    /// Every row that belongs to this thread, with its number among those of all layers.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut [T])> {
        let Self { start, width, share, .. } = *self;
        share.places().map(move |place| {
            let number: usize = share.rank(place);
            // SAFETY: each row is in the slice, comes once, and is in no other thread's share.
            (number, unsafe { slice::from_raw_parts_mut(start.add(number * width), width) })
        })
    }
}
