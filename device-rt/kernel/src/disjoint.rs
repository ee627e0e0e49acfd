//! A mutable slice that the threads of a launch divide among themselves.

use core::marker::PhantomData;

use crate::{Thread, Xyz};

/// A slice in which each element belongs to one thread, so that all can write without racing.
///
/// The host gives it a size of up to three dimensions, by default one row. The element at a place
/// belongs to the thread with that [index](Thread::index). Where the slice is larger than the grid, the
/// grid repeats over it.
pub struct Disjoint<'a, T> {
    start: *mut T,
    size: Xyz,
    own: Xyz,
    stride: Xyz,
    lifetime: PhantomData<&'a mut [T]>,
}

impl<T> Disjoint<'_, T> {
    /// # Safety
    /// `start` must have `size` elements, which the launch uses only through one of these for each thread.
    #[inline(always)]
    pub(crate) unsafe fn new(start: *mut T, size: Xyz, thread: &Thread) -> Self {
        Self { start, size, own: thread.index(), stride: thread.grid_size(), lifetime: PhantomData }
    }

    /// The size of the whole slice.
    #[inline(always)]
    pub fn size(&self) -> Xyz {
        self.size
    }

    /// The element at this thread's index, unless that lies outside the slice.
    #[inline(always)]
    pub fn own(&mut self) -> Option<&mut T> {
        // SAFETY: the element is in the slice, and no other thread has this index.
        self.holds(self.own).then(|| unsafe { &mut *self.element(self.own) })
    }

    /// Every element that belongs to this thread, with its place.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Xyz, &mut T)> {
        let (this, Self { own, size, stride, .. }) = (&*self, &*self);
        let after = move |&Xyz { x, y, z }: &Xyz| {
            let next = if size.x - x > stride.x {
                Xyz { x: x + stride.x, y, z }
            } else if size.y - y > stride.y {
                Xyz { x: own.x, y: y + stride.y, z }
            } else {
                Xyz { x: own.x, y: own.y, z: z + stride.z }
            };
            (next.z < size.z).then_some(next)
        };
        let places = core::iter::successors(this.holds(*own).then_some(*own), after);
        // SAFETY: each place is in the slice and comes once. Other threads' places differ from it on
        // some axis, by less than the grid's size.
        places.map(move |place| (place, unsafe { &mut *this.element(place) }))
    }

    /// The first element of the whole slice, for patterns of access that cannot be checked.
    ///
    /// Whoever uses the pointer must see to it that no other thread touches an element that this one
    /// writes, unless a barrier lies between them.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.start
    }

    #[inline(always)]
    fn holds(&self, place: Xyz) -> bool {
        place.x < self.size.x && place.y < self.size.y && place.z < self.size.z
    }

    /// # Safety
    /// The slice must hold the place.
    #[inline(always)]
    unsafe fn element(&self, Xyz { x, y, z }: Xyz) -> *mut T {
        // SAFETY: the caller's promise. No element is at address zero.
        unsafe {
            let element = self.start.add((z * self.size.y + y) * self.size.x + x);
            // Or an `Option` of the element would cost a test in every thread.
            core::hint::assert_unchecked(!element.is_null());
            element
        }
    }
}
