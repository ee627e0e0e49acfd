//! Expanding a non-contiguous `target update` item into its runs.
//!
//! The item's begin points at one record for each dimension, outermost first, and then one for the
//! element. clang 23 gives offsets in bytes. clang 22 and earlier give indices, with a stride that
//! is the step times the size of a row, and do not give that size.
//!
//! The base of a struct's member is the struct, so the member is found from its parent item.

use std::ops::Range;

use offramp_core::image::elf::Elf;
use offramp_core::mapping::{Dimension, MapItem, MapType, Runs};
use offramp_core::{HostAddr, HostRange};

use super::clauses;
use crate::abi::{self, Clauses, Ident, Mapper};
use crate::global;
use crate::source::Source;
use crate::stop::stop_with;

const FIRST_CLANG_WITH_BYTE_OFFSETS: u32 = 23;
const MAX_RECORDS: usize = 16;

#[repr(C)]
#[derive(Clone, Copy)]
struct Record {
    offset: usize,
    count: usize,
    stride: usize,
}

/// The items of one struct in a construct. The parent spans from the lowest member to the highest,
/// and counts a strided one as its first element alone.
pub(crate) struct Family {
    parent: Range<usize>,
    contiguous: Vec<Range<usize>>,
    strided_count: usize,
}

impl Family {
    /// The family of the item whose type is `kind`, if it is a member.
    ///
    /// # Safety
    /// The arrays must be as a compiler makes them, with `count` items.
    #[cold]
    pub(crate) unsafe fn of(clauses: &Clauses, count: usize, kind: u64) -> Option<Self> {
        let parent: usize = clauses::parent_of(kind, count)?;
        // SAFETY: the caller's promise.
        let (bases, begins, sizes, kinds) = unsafe {
            (
                abi::array(clauses.bases, count),
                abi::array(clauses.begins, count),
                abi::array(clauses.sizes, count),
                abi::array(clauses.kinds, count),
            )
        };
        let bytes = |index: usize| -> Range<usize> {
            let (start, len) = match MapType(kinds[index]).has(MapType::POINTER_AND_OBJECT) {
                true => (bases[index], size_of::<usize>()),
                false => (begins[index], sizes[index] as usize),
            };
            start..start.saturating_add(len)
        };
        let members =
            (0..count).filter(|&index| clauses::parent_of(kinds[index], count) == Some(parent));
        let (strided, contiguous): (Vec<usize>, Vec<usize>) =
            members.partition(|&index| kinds[index] & clauses::NON_CONTIGUOUS != 0);
        Some(Self {
            parent: bytes(parent),
            contiguous: contiguous.into_iter().map(bytes).collect(),
            strided_count: strided.len(),
        })
    }

    /// The strided member's first element, if an end of the parent can belong to nothing else.
    fn first_element(&self, element_size: usize) -> Option<HostAddr> {
        // An empty section moves an end of the parent by an element whose size is not given.
        if self.strided_count > 1 || self.contiguous.iter().any(Range::is_empty) {
            return None;
        }
        let ends: [usize; 2] = [self.parent.start, self.parent.end.checked_sub(element_size)?];
        let is_free = |start: &usize| {
            let end: usize = start.saturating_add(element_size);
            self.contiguous.iter().all(|member| member.end <= *start || end <= member.start)
        };
        ends.into_iter().find(is_free).map(HostAddr)
    }
}

/// # Safety
/// The item must have the compiler's non-contiguous form, and `mapper` must be its type's.
#[inline(never)]
pub(crate) unsafe fn expand(
    ident: Option<&Ident>,
    item: &MapItem,
    family: Option<Family>,
    mapper: Option<Mapper>,
    items: &mut Vec<MapItem>,
) {
    if item.range.is_empty() {
        return;
    }
    // SAFETY: the caller's promise.
    let Some((element, records)) = unsafe { records_of(item) }.and_then(<[Record]>::split_last)
    else {
        stop_lost(ident, item)
    };
    let element_size = element.count.saturating_mul(element.stride);
    let base: HostAddr = match &family {
        Some(family) => {
            family.first_element(element_size).unwrap_or_else(|| stop_lost(ident, item))
        }
        None => item.base,
    };
    let has_outer_offset = records.iter().rev().skip(1).any(|record| record.offset != 0);
    let in_bytes =
        element.count > 1 || element_size == 1 && has_outer_offset && is_new_clang(ident);
    let steps = if has_outer_offset && !in_bytes { literal_steps(item) } else { Vec::new() };
    let dimensions =
        records.iter().enumerate().map(|(index, &Record { offset, count, stride })| {
            let from_inside = records.len() - 1 - index;
            let unit = match from_inside {
                _ if family.is_some() => 0,
                _ if in_bytes => 1,
                0 => element_size,
                _ => stride / steps.iter().rev().nth(from_inside).copied().unwrap_or(1),
            };
            Dimension { offset: offset.wrapping_mul(unit), count, stride }
        });
    let runs = Runs::new(dimensions, element_size).joined();
    let len = runs.run_len();
    for offset in runs {
        let range = HostRange::new(base.plus(offset), len).unwrap_or_else(|error| {
            stop_with(
                ident,
                format_args!("{} cannot be updated: {error}", Source::of_item(item.label)),
                &[],
            )
        });
        // SAFETY: the caller's promise; a run is whole elements.
        unsafe { clauses::append(MapItem { range, ..*item }, mapper, items) };
    }
}

/// The item's records, or `None` if clang has stored their address in another item's place.
///
/// The item's size is their number. But where the last dimension's length is not a constant, clang 22
/// gives that dimension's size in bytes, so the element's record must be recognised.
///
/// # Safety
/// As for [`expand`].
unsafe fn records_of(item: &MapItem) -> Option<&[Record]> {
    let start: *const Record = std::ptr::with_exposed_provenance(item.range.start().0);
    let size: usize = item.range.len();
    if start.is_null() || !start.is_aligned() {
        return None;
    }
    // SAFETY: the search reads at most one record past the last, and more of the caller's stack lies
    // there. Where clang has lost the records it reads the program's array, which the caller
    // promised is records; the search is bounded to limit the harm of that mistake.
    let record = |index: usize| -> Record { unsafe { start.add(index).read_volatile() } };
    let ends_after = |len: &usize| -> bool {
        let (last, element) = (record(len - 2), record(len - 1));
        if element.offset != 0 {
            return false;
        }
        let fits_bytes: bool = element.count == 1
            && size.is_multiple_of(element.stride)
            && last.count <= size / element.stride;
        let fits_number: bool = size == *len && (element.count == 1 || element.stride == 1);
        // In a tiny section, a dimension can fit too. The next record then divides it up.
        let has_size: bool = element.count.checked_mul(element.stride) == Some(size);
        let may_be_dimension: bool =
            size == *len + 1 || has_size && (last.count == 1 || fits_number);
        let is_dimension = || {
            let next: Record = record(*len);
            next.offset == 0 && next.count.checked_mul(next.stride) == Some(element.stride)
        };
        (fits_bytes || fits_number) && !(may_be_dimension && is_dimension())
    };
    let mut lengths = (2..=MAX_RECORDS).take_while(|len| record(len - 1).stride != 0);
    let len: usize = lengths.find(ends_after)?;
    // SAFETY: these are the compiler's records, which live until the construct returns.
    Some(unsafe { abi::array(start, len) })
}

/// Guessing would overwrite other data in silence.
fn stop_lost(ident: Option<&Ident>, item: &MapItem) -> ! {
    let name: Source = Source::of_item(item.label);
    stop_with(
        ident,
        format_args!("{name} cannot be updated: the compiler did not pass its address"),
        &["give this section a target update directive of its own".into()],
    )
}

/// The records look alike for one-byte elements, so this asks the caller's image who made it.
fn is_new_clang(ident: Option<&Ident>) -> bool {
    let library = ident.and_then(|ident| global::runtime().library_at(HostAddr::of(ident)));
    let images = library.iter().flat_map(|library| &library.images);
    let version = images.filter_map(|image| Elf::parse(image.bytes()).ok()?.clang_version()).max();
    version.is_some_and(|version| version >= FIRST_CLANG_WITH_BYTE_OFFSETS)
}

/// The step of each subscript in the item's source text, or 1 where it is not a literal.
fn literal_steps(item: &MapItem) -> Vec<usize> {
    let text = Source::of_item(item.label).name.unwrap_or_default();
    let step = |subscript: &str| -> Option<usize> {
        let (section, _) = subscript.split_once(']')?;
        section.split(':').nth(2)?.trim().parse().ok().filter(|&step| step > 0)
    };
    text.split('[').skip(1).map(|subscript| step(subscript).unwrap_or(1)).collect()
}
