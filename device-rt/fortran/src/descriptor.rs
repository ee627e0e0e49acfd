//! flang's descriptor of an array or a scalar.

use core::ptr::{self, NonNull};

use crate::derived::DerivedType;
use crate::element::{Element, Type};
use crate::memory;
use crate::stop::Source;

pub(crate) const MAX_RANK: usize = 15;
pub(crate) const POINTER: u8 = 1;
pub(crate) const ALLOCATABLE: u8 = 2;

const VERSION: i32 = 20240719;
const HAS_ADDENDUM: u8 = 1;

/// The start of a descriptor. Its dimensions follow, and then perhaps its addendum.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) data: *mut u8,
    pub(crate) element_size: usize,
    version: i32,
    pub(crate) rank: u8,
    pub(crate) type_code: u8,
    pub(crate) attribute: u8,
    extra: u8,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Dimension {
    pub(crate) lower: i64,
    pub(crate) extent: i64,
    /// In bytes.
    pub(crate) stride: i64,
}

/// The address of a whole descriptor that is true to its data. Only flang and this module make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Descriptor(NonNull<Header>);

/// The quotient and the remainder, with no panic.
#[inline(always)]
pub(crate) fn divide(number: u64, by: u64) -> (u64, u64) {
    (number / by.max(1), number % by.max(1))
}

impl Descriptor {
    /// # Safety
    /// There must be a descriptor at `address`.
    pub(crate) unsafe fn at(address: *mut u8) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { NonNull::new_unchecked(address.cast()) })
    }

    /// The bytes in a descriptor. An addendum has room for one length parameter, used or not.
    pub(crate) fn size_for(rank: usize, has_addendum: bool) -> usize {
        size_of::<Header>() + rank * size_of::<Dimension>() + usize::from(has_addendum) * 16
    }

    /// Makes a descriptor that has no data.
    ///
    /// # Safety
    /// `address` must have room for it, with an addendum if the type is derived.
    #[inline(never)]
    pub(crate) unsafe fn establish(address: *mut u8, of: Type, rank: u8, attribute: u8) -> Self {
        let header = Header {
            data: ptr::null_mut(),
            element_size: of.size,
            version: VERSION,
            rank,
            type_code: of.code,
            attribute,
            extra: if of.has_addendum() { HAS_ADDENDUM } else { 0 },
        };
        // SAFETY: the caller's promise.
        let made = unsafe {
            address.cast::<Header>().write(header);
            Self::at(address)
        };
        made.set_type(of);
        made.set_shape(|_| (1, 0));
        made
    }

    /// A copy on the heap, which shares the data.
    pub(crate) fn duplicate(self) -> Self {
        let copy = memory::require(self.size());
        // SAFETY: the block is as large as this descriptor.
        unsafe {
            copy.copy_from_nonoverlapping(self.address(), self.size());
            Self::at(copy)
        }
    }

    pub(crate) fn address(self) -> *mut u8 {
        self.0.as_ptr().cast()
    }

    fn size(self) -> usize {
        Self::size_for(self.rank(), self.addendum().is_some())
    }

    #[inline(always)]
    pub(crate) fn header(self) -> Header {
        // SAFETY: this is a descriptor.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    pub(crate) fn change(self, change: impl FnOnce(&mut Header)) {
        // SAFETY: this is a descriptor, and Fortran lets no other thread use one that is being changed.
        change(unsafe { &mut *self.0.as_ptr() });
    }

    /// Makes this a copy of `other`, whose rank it must have room for. It keeps its attribute.
    #[inline(never)]
    pub(crate) fn point_at(self, other: Self) {
        let (of, Header { data, rank, .. }) = (other.element_type(), other.header());
        self.change(|header| (header.data, header.rank) = (data, rank));
        (0..self.rank()).for_each(|axis| self.set_dimension(axis, other.dimension(axis)));
        self.set_type(of);
    }

    #[inline(always)]
    pub(crate) fn rank(self) -> usize {
        self.header().rank.into()
    }

    #[inline(always)]
    pub(crate) fn is_allocated(self) -> bool {
        !self.header().data.is_null()
    }

    #[inline(always)]
    fn slot(self, axis: usize) -> *mut Dimension {
        self.0.as_ptr().wrapping_add(1).cast::<Dimension>().wrapping_add(axis)
    }

    /// Beyond the rank, it is a dimension of one element.
    #[inline(always)]
    pub(crate) fn dimension(self, axis: usize) -> Dimension {
        if axis >= self.rank() {
            return Dimension { lower: 1, extent: 1, stride: 0 };
        }
        // SAFETY: there are that many dimensions.
        unsafe { self.slot(axis).read() }
    }

    pub(crate) fn set_dimension(self, axis: usize, dimension: Dimension) {
        if axis < self.rank() {
            // SAFETY: there are that many dimensions.
            unsafe { self.slot(axis).write(dimension) };
        }
    }

    #[inline(always)]
    pub(crate) fn extent(self, axis: usize) -> u64 {
        self.dimension(axis).extent.max(0) as u64
    }

    /// What `lbound` answers.
    pub(crate) fn lower_bound(self, axis: usize) -> i64 {
        if self.dimension(axis).extent == 0 { 1 } else { self.dimension(axis).lower }
    }

    #[inline(never)]
    pub(crate) fn count(self) -> u64 {
        (0..self.rank()).fold(1, |count: u64, axis| count.saturating_mul(self.extent(axis)))
    }

    /// The axis that a `dim` argument names.
    pub(crate) fn axis(self, dim: i32, source: Source) -> usize {
        source.check(
            dim >= 1 && dim as usize <= self.rank(),
            b"`dim` is not one of the array's dimensions",
        );
        dim as usize - 1
    }

    /// Whether `other` has this shape, or is a scalar.
    #[inline(never)]
    pub(crate) fn conforms_with(self, other: Self) -> bool {
        let is_same = |axis: usize| self.extent(axis) == other.extent(axis);
        other.rank() == 0 || other.rank() == self.rank() && (0..self.rank()).all(is_same)
    }

    pub(crate) fn is_contiguous_up_to(self, rank: usize) -> bool {
        let mut stride = self.header().element_size as i64;
        let follows = |axis: usize| {
            let dimension = self.dimension(axis);
            let expected = stride;
            stride *= dimension.extent;
            dimension.extent == 1 || dimension.stride == expected
        };
        (0..rank.min(self.rank())).all(follows) || self.count() == 0
    }

    #[inline(always)]
    fn addendum(self) -> Option<*mut Option<&'static DerivedType>> {
        (self.header().extra & HAS_ADDENDUM != 0).then(|| self.slot(self.rank()).cast())
    }

    #[inline(always)]
    pub(crate) fn element_type(self) -> Type {
        let Header { type_code: code, element_size: size, .. } = self.header();
        // SAFETY: an addendum starts with the address of a type's description.
        let derived = self.addendum().and_then(|addendum| unsafe { addendum.read() });
        Type { code, size, derived }
    }

    pub(crate) fn set_type(self, of: Type) {
        self.change(|header| (header.type_code, header.element_size) = (of.code, of.size));
        // SAFETY: an addendum starts with the address of a type's description.
        self.addendum().inspect(|addendum| unsafe { addendum.write(of.derived) });
    }

    /// Makes it contiguous, with each axis's lower bound and extent from `bounds`. Gives its bytes.
    #[inline(always)]
    pub(crate) fn set_shape(self, bounds: impl Fn(usize) -> (i64, u64)) -> usize {
        (0..self.rank()).fold(self.header().element_size, |stride, axis| {
            let (lower, extent) = bounds(axis);
            self.set_dimension(
                axis,
                Dimension { lower, extent: extent as i64, stride: stride as i64 },
            );
            stride.saturating_mul(extent as usize)
        })
    }

    /// Allocates an intrinsic's result, whose rank flang has made room for.
    #[inline(always)]
    pub(crate) fn allocate_result(self, of: Type, rank: usize, extent: impl Fn(usize) -> u64) {
        self.change(|header| (header.rank, header.attribute) = (rank as u8, ALLOCATABLE));
        self.set_type(of);
        let data = memory::require(self.set_shape(|axis| (1, extent(axis))));
        self.change(|header| header.data = data);
    }

    /// The element at `index` in array order, which must be below the count. A scalar is every element.
    #[inline(never)]
    pub(crate) fn element(self, mut index: u64) -> Element {
        let (mut address, rank) = (self.header().data, self.rank());
        for axis in 0..rank {
            let position: u64;
            (index, position) =
                if axis + 1 == rank { (0, index) } else { divide(index, self.extent(axis)) };
            address =
                address.wrapping_offset(position as isize * self.dimension(axis).stride as isize);
        }
        // SAFETY: the descriptor is true to its data, and the index is in range.
        unsafe { Element::at(address, self.header().type_code, self.header().element_size) }
    }

    #[inline(always)]
    pub(crate) fn elements(self) -> impl Iterator<Item = Element> {
        (0..self.count()).map(move |index| self.element(index))
    }

    /// Whether the two may have bytes in common.
    pub(crate) fn overlaps(self, other: Self) -> bool {
        let span = |array: Self| {
            let start = array.header().data.addr() as i64;
            (0..array.rank()).fold(
                (start, start + array.header().element_size as i64),
                |(low, high), axis| {
                    let Dimension { extent, stride, .. } = array.dimension(axis);
                    let reach = (extent - 1).max(0) * stride;
                    (low + reach.min(0), high + reach.max(0))
                },
            )
        };
        let ((low, high), (other_low, other_high)) = (span(self), span(other));
        low < other_high && other_low < high
    }

    /// All the elements, as one line.
    pub(crate) fn whole(self) -> Line {
        Line { first: 0, step: 1, len: self.count() }
    }

    /// The elements along `axis`, at the place `index` in the array order of the other axes.
    ///
    /// In a 2 x 3 x 4 array, the line along the middle axis at place 3 is the elements 7, 9 and 11.
    #[inline(never)]
    pub(crate) fn line(self, axis: usize, index: u64) -> Line {
        let (step, len) = ((0..axis).map(|lower| self.extent(lower)).product(), self.extent(axis));
        let (outer, inner) = divide(index, step);
        Line { first: inner + outer * step * len, step, len }
    }

    /// The extent of the array's axis `index`, when `left_out` is not counted.
    pub(crate) fn extent_without(self, left_out: usize, index: usize) -> u64 {
        self.extent(index + usize::from(index >= left_out))
    }
}

/// Evenly spaced elements of an array, by their indices in array order.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    first: u64,
    step: u64,
    pub(crate) len: u64,
}

impl Line {
    pub(crate) fn index(self, position: u64) -> u64 {
        self.first + position * self.step
    }

    /// The positions in it that `mask` selects.
    #[inline(always)]
    pub(crate) fn selected(self, mask: Option<Descriptor>) -> impl Iterator<Item = u64> {
        (0..self.len)
            .filter(move |&at| mask.is_none_or(|mask| mask.element(self.index(at)).is_true()))
    }
}
