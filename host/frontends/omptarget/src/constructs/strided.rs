//! Expanding a non-contiguous `target update` item into its runs.
//!
//! The item's begin points at one record for each dimension, outermost first, and then one for the
//! element. clang 23 gives offsets in bytes. clang 22 and earlier give indices, with a stride that
//! is the step times the size of a row, and do not give that size.
//!
//! The base of a struct's member is the struct, so the member is found from its parent item.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::image::elf::Elf;
use offramp_core::mapping::{Dimension, MapItem, MapType, Runs};
use offramp_core::{HostAddr, HostRange};
use offramp_diagnostics::Source;
use offramp_system::stderr;

use super::subscripts::{self, SubscriptStep};
use super::{items, mappers};
use crate::abi::{self, Clauses, Ident, Mapper};
use crate::global;
use crate::stop::stop_with;

const FIRST_CLANG_WITH_BYTE_OFFSETS: u32 = 23;
const MAX_RECORDS: usize = 16;

/// How many runs are worth updating at once.
const BATCH: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy)]
struct SectionRecord {
    offset: usize,
    count: usize,
    stride: usize,
}

impl SectionRecord {
    /// For the last record, the size of an element.
    fn size(&self) -> usize {
        self.count.saturating_mul(self.stride)
    }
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
        let parent: usize = items::parent_of(kind, count)?;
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
            (0..count).filter(|&index| items::parent_of(kinds[index], count) == Some(parent));
        let (strided, contiguous): (Vec<usize>, Vec<usize>) =
            members.partition(|&index| kinds[index] & items::NON_CONTIGUOUS != 0);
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
    drain: &mut dyn FnMut(&mut Vec<MapItem>),
) {
    if item.range.is_empty() {
        return;
    }
    let steps: Option<Vec<SubscriptStep>> =
        Source::of_item(item.label).name.and_then(|text| subscripts::steps(&text));
    // SAFETY: the caller's promise.
    let records = unsafe { records_of(ident, item, steps.as_ref().map(Vec::len)) };
    let Some((element, records)) = records.and_then(<[SectionRecord]>::split_last) else {
        stop_lost(ident, item)
    };
    let element_size = element.size();

    // A member's first element is known, so its offsets are not needed.
    let (base, offsets): (HostAddr, Vec<usize>) = match &family {
        Some(family) => (
            family.first_element(element_size).unwrap_or_else(|| stop_lost(ident, item)),
            vec![0; records.len()],
        ),
        None => (item.base, byte_offsets(ident, item, (element, records), steps.as_deref())),
    };

    let dimensions = (records.iter().zip(offsets))
        .map(|(&SectionRecord { count, stride, .. }, offset)| Dimension { offset, count, stride });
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
        unsafe { mappers::append(MapItem { range, ..*item }, mapper, items) };
        if items.len() >= BATCH {
            drain(items);
        }
    }
}

/// The distance from the start of each dimension to its first selected element.
fn byte_offsets(
    ident: Option<&Ident>,
    item: &MapItem,
    (element, records): (&SectionRecord, &[SectionRecord]),
    steps: Option<&[SubscriptStep]>,
) -> Vec<usize> {
    let mut offsets: Vec<usize> = records.iter().map(|record| record.offset).collect();
    let has_outer_offset = offsets.iter().rev().skip(1).any(|&offset| offset != 0);
    if element.count > 1 || element.size() == 1 && has_outer_offset && is_new_clang(ident) {
        return offsets;
    }

    // A row holds at least the bytes that the inner dimensions reach. In `a[1:4][1:8]` of
    // `int a[][10]` that is 36 of a stride of 40, so the step can only be 1.
    let mut reach: usize = element.size();
    for (index, record) in records.iter().enumerate().rev() {
        let is_step_needed = record.offset != 0 && record.stride / 2 >= reach;
        let row: usize = match steps.map(|steps| steps[index]) {
            _ if index == records.len() - 1 => element.size(),
            Some(SubscriptStep::Known(step)) => record.stride / step,
            _ if !is_step_needed => record.stride,
            Some(SubscriptStep::Unknown) => stop_for_step(ident, item),
            None => {
                static HAS_WARNED: AtomicBool = AtomicBool::new(false);
                warn_of_guess(&HAS_WARNED, "the step of its rows, which is taken to be 1");
                record.stride
            }
        };
        offsets[index] = record.offset.wrapping_mul(row);
        let extent: usize = record.count.saturating_sub(1).saturating_mul(record.stride);
        reach = reach.saturating_add(offsets[index]).saturating_add(extent);
    }
    offsets
}

/// The item's records, or `None` if clang has stored their address in another item's place. `rank` is
/// the number of dimensions in its source text.
///
/// The item's size is the number of records. But where the last dimension's length is not a constant,
/// clang 22 gives that dimension's size in bytes. With no text, the first record that could be the
/// element's must be taken for it, since there may be none after it.
///
/// # Safety
/// As for [`expand`].
unsafe fn records_of<'a>(
    ident: Option<&Ident>,
    item: &'a MapItem,
    rank: Option<usize>,
) -> Option<&'a [SectionRecord]> {
    let start: *const SectionRecord = std::ptr::with_exposed_provenance(item.range.start().0);
    let size: usize = item.range.len();
    if start.is_null() || !start.is_aligned() {
        return None;
    }

    for len in 2..=rank.map_or(MAX_RECORDS, |rank| rank + 1) {
        // SAFETY: there are at least two records, and the loop ends at the last, which always passes
        // `may_end`. Where clang has lost them, the program's own section is here in their place.
        let records: &[SectionRecord] = unsafe { abi::array(start, len) };
        let (last, element) = (records[len - 2], records[len - 1]);
        if element.stride == 0 {
            return None;
        }
        let fits_number = size == len && (element.count == 1 || element.stride == 1);
        let fits_bytes = element.count == 1
            && size.is_multiple_of(element.stride)
            && last.count <= size / element.stride;
        let may_end = element.offset == 0 && (fits_number || fits_bytes);
        if !may_end || rank.is_some_and(|rank| len <= rank) {
            continue;
        }

        // With both lengths 1, `b[i:n:2]` has the records of the first two of `a[i:m][0:n]`. So has
        // `b[i:3:2]` of bytes those of `a[i:3][0:1]`. The start `i` counts elements or else rows.
        let may_go_on = size == len + 1 || size == element.stride && last.count == 1;
        if rank.is_none() && !fits_number && may_go_on {
            if is_new_clang(ident) {
                continue;
            }
            if last.offset != 0 && last.stride != element.stride {
                static HAS_WARNED: AtomicBool = AtomicBool::new(false);
                warn_of_guess(
                    &HAS_WARNED,
                    "its number of dimensions, which is taken to be the least",
                );
            }
        }
        return Some(records);
    }
    None
}

fn warn_of_guess(has_warned: &AtomicBool, what: &str) {
    if !has_warned.swap(true, Ordering::Relaxed) {
        stderr::warn(format_args!(
            "a target update of a strided section may move the wrong elements: the compiler did not \
             pass {what}\n  build with -g, or with clang 23"
        ));
    }
}

fn stop_for_step(ident: Option<&Ident>, item: &MapItem) -> ! {
    let name: Source = Source::of_item(item.label);
    stop_with(
        ident,
        format_args!("{name} cannot be updated: the compiler did not pass the step of its rows"),
        &["write the step as a number, or build with clang 23".into()],
    )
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
