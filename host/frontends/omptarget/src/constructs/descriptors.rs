//! Fortran's descriptors, and what flang 22 leaves out when it maps one.
//!
//! An allocatable, a pointer or an assumed-shape array ends with three items: its descriptor or all
//! but the first word of it, that word, and the data as a pointer and object.

use std::ptr;

use offramp_core::mapping::{Dimension, MapItem, MapType, Runs};
use offramp_core::{HostAddr, HostRange};

use super::mappers;
use crate::abi::{self, Mapper};

const WORD: usize = size_of::<usize>();

/// flang 22's `CFI_VERSION`.
const VERSION: i32 = 20240719;

/// The start of a `CFI_cdesc_t`. One [`Axis`] follows for each dimension, innermost first.
#[repr(C)]
struct DescriptorHeader {
    data: usize,
    element_size: usize,
    version: i32,
    rank: u8,
    type_code: i8,
    attributes: [u8; 2],
}

#[repr(C)]
struct Axis {
    lower_bound: isize,
    extent: isize,
    byte_stride: isize,
}

pub(crate) struct ArrayDescriptor<'a> {
    header: &'a DescriptorHeader,
    axes: &'a [Axis],
}

impl<'a> ArrayDescriptor<'a> {
    /// The descriptor of `data`, if that is what the last of the `earlier` items map.
    ///
    /// # Safety
    /// The items must be a compiler's, and their bytes must be readable for `'a`.
    #[inline]
    pub(crate) unsafe fn of(data: &MapItem, earlier: &[MapItem]) -> Option<Self> {
        let [.., body, pointer] = earlier else { return None };
        let start: HostAddr = data.base;
        let has_form = data.kind.has(MapType::POINTER_AND_OBJECT)
            && (pointer.range.start(), pointer.range.len()) == (start, WORD)
            && [start, start.plus(WORD)].contains(&body.range.start())
            && !(body.kind | pointer.kind).has(MapType::LITERAL);
        let room =
            body.range.end().0.checked_sub(start.0)?.checked_sub(size_of::<DescriptorHeader>())?;
        let header: *const DescriptorHeader = ptr::with_exposed_provenance(start.0);
        if !has_form || !header.is_aligned() {
            return None;
        }

        // SAFETY: the two items cover a header and `room` more bytes, and every field is an integer.
        unsafe {
            let rank = usize::from((*header).rank);
            ((*header).version == VERSION && rank * size_of::<Axis>() <= room)
                .then(|| Self { header: &*header, axes: abi::array(header.add(1).cast(), rank) })
        }
    }

    /// Corrects the descriptor's items, which end `items`, and appends those for its `data`.
    ///
    /// # Safety
    /// The descriptor must be [`ArrayDescriptor::of`] these items, and `mapper` must be the data's.
    pub(crate) unsafe fn append(
        &self,
        mut data: MapItem,
        mapper: Option<Mapper>,
        items: &mut Vec<MapItem>,
    ) {
        // flang names only the descriptor.
        if let [.., body, pointer] = &mut items[..]
            && body.label.0 != 0
        {
            (pointer.label, data.label) = (body.label, body.label);
        }

        // SAFETY: the caller's promise.
        unsafe { correct_own_items(data.base, items) };

        let Some(size) = self.size_if_whole(&data, mapper.is_some()) else {
            // SAFETY: the caller's promise.
            return unsafe { mappers::append(data, mapper, items) };
        };
        let span: HostRange = self.span().unwrap_or(data.range);
        if span.len() == size && span.start() == data.range.start() {
            // SAFETY: the caller's promise.
            return unsafe { mappers::append(MapItem { range: span, ..data }, mapper, items) };
        }

        // flang maps `a(1:5:2)` as three adjacent elements, but its kernels follow the strides. So
        // all five get storage, and only the three move.
        let copies = MapType::TO | MapType::FROM;
        items.push(MapItem { range: span, kind: data.kind.without(copies), ..data });
        let once = MapType::POINTER_AND_OBJECT | MapType::PARAMETER | MapType::RETURN;
        let (base, kind) = (data.range.start(), data.kind.without(once));
        let runs: Runs = self.runs();
        let len: usize = runs.run_len();
        for range in runs.filter_map(|offset| HostRange::new(base.plus(offset), len).ok()) {
            // SAFETY: the caller's promise; a run is whole elements.
            unsafe { mappers::append(MapItem { base, range, kind, ..data }, mapper, items) };
        }
    }

    /// The bytes in all the elements, if `data` names them all and not a section.
    fn size_if_whole(&self, data: &MapItem, has_mapper: bool) -> Option<usize> {
        let mut extents = self.axes.iter().map(|axis| usize::try_from(axis.extent).ok());
        let count: usize = extents.try_fold(1, |count: usize, it| count.checked_mul(it?))?;
        let size: usize = count.checked_mul(self.header.element_size)?;

        // flang counts a string whose length is not a constant as one character, and a polymorphic
        // scalar as its declared type. A mapper knows only that type.
        let named: usize = data.range.len();
        let is_short = !has_mapper
            && (self.axes.is_empty() && named < size
                || self.character_size().and_then(|it| it.checked_mul(count)) == Some(named));
        let starts_at_first = data.range.start().0 == self.header.data;
        (starts_at_first && named > 0 && size > 0 && (named == size || is_short)).then_some(size)
    }

    fn character_size(&self) -> Option<usize> {
        // `CFI_type_char`, `CFI_type_char16_t` and `CFI_type_char32_t`.
        match self.header.type_code {
            40 => Some(1),
            43 => Some(2),
            44 => Some(4),
            _ => None,
        }
    }

    /// From the lowest element to the highest. The array must not be empty.
    fn span(&self) -> Option<HostRange> {
        let (mut start, mut len) = (self.header.data, self.header.element_size);
        for axis in self.axes {
            let reach: isize = (axis.extent - 1).checked_mul(axis.byte_stride)?;
            start = start.checked_add_signed(reach.min(0))?;
            len = len.checked_add(reach.unsigned_abs())?;
        }
        HostRange::new(HostAddr(start), len).ok()
    }

    /// Offsets from the first element, which wrap where a stride is negative.
    fn runs(&self) -> Runs {
        let dimensions = self.axes.iter().rev().map(|axis| Dimension {
            offset: 0,
            count: axis.extent.cast_unsigned(),
            stride: axis.byte_stride.cast_unsigned(),
        });
        Runs::new(dimensions, self.header.element_size).joined()
    }
}

/// # Safety
/// The last two items must be a compiler's, for the descriptor at `start`.
unsafe fn correct_own_items(start: HostAddr, items: &mut [MapItem]) {
    let [.., body, pointer] = items else { return };

    // A mapper drops `to` under `alloc` and `from`, but the device needs the bounds all the same.
    if body.kind.has(MapType::ALWAYS) && !body.kind.has(MapType::TO | MapType::FROM) {
        body.kind = body.kind | MapType::TO;
    }
    // The host's pointer may have other bounds by now.
    for item in [&mut *body, &mut *pointer] {
        item.kind = item.kind.without(MapType::FROM) | MapType::DESCRIPTOR;
    }

    // The table tells a component from a variable by whether the descriptor is the whole entry.
    if body.kind.has(MapType::DELETE) {
        body.range = body.range.hull(pointer.range);
    }

    // Kernels reach a `link` variable through the pointer at its base, which flang does not attach.
    let base: *const usize = ptr::with_exposed_provenance(pointer.base.0);
    // SAFETY: the base is that pointer, or else the start of the variable that holds the descriptor.
    if pointer.base != start && unsafe { base.read_unaligned() } == start.0 {
        pointer.kind = pointer.kind | MapType::POINTER_AND_OBJECT;
    }
}
