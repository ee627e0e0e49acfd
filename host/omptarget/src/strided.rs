//! Expanding a non-contiguous `target update` item into its runs.
//!
//! The item's begin points at one record for each dimension, outermost first, and then one for the
//! element. clang 23 gives offsets in bytes. clang 22 and earlier give indices, with a stride that
//! is the step times the size of a row, and do not give that size.

use offramp_core::image::elf::Elf;
use offramp_core::mapping::{Dimension, MapItem, Runs};
use offramp_core::{HostAddr, HostRange};

use crate::abi::{self, Ident, Mapper};
use crate::source::Source;
use crate::stop::stop_with;
use crate::{clauses, global};

const FIRST_CLANG_WITH_BYTE_OFFSETS: u32 = 23;

#[repr(C)]
#[derive(Clone, Copy)]
struct Record {
    offset: usize,
    count: usize,
    stride: usize,
}

/// # Safety
/// The item must have the compiler's non-contiguous form, and `mapper` must be its type's.
#[inline(never)]
pub(crate) unsafe fn expand(
    ident: Option<&Ident>,
    item: &MapItem,
    mapper: Option<Mapper>,
    items: &mut Vec<MapItem>,
) {
    let start = std::ptr::with_exposed_provenance::<Record>(item.range.start().0);
    // SAFETY: the caller's promise: the size is the number of records.
    let Some((element, records)) = unsafe { abi::array(start, item.range.len()) }.split_last()
    else {
        return;
    };
    let element_size = element.count.saturating_mul(element.stride);
    let has_outer_offset = records.iter().rev().skip(1).any(|record| record.offset != 0);
    let in_bytes =
        element.count > 1 || element_size == 1 && has_outer_offset && is_new_clang(ident);
    let steps = if has_outer_offset && !in_bytes { literal_steps(item) } else { Vec::new() };
    let dimensions =
        records.iter().enumerate().map(|(index, &Record { offset, count, stride })| {
            let from_inside = records.len() - 1 - index;
            let unit = match from_inside {
                _ if in_bytes => 1,
                0 => element_size,
                _ => stride / steps.iter().rev().nth(from_inside).copied().unwrap_or(1),
            };
            Dimension { offset: offset.wrapping_mul(unit), count, stride }
        });
    let runs = Runs::new(dimensions, element_size).joined();
    let len = runs.run_len();
    for offset in runs {
        let range = HostRange::new(item.base.plus(offset), len).unwrap_or_else(|error| {
            stop_with(
                ident,
                format_args!("{} cannot be updated: {error}", Source::of_item(item.label)),
                &[],
            )
        });
        let run = MapItem { range, ..*item };
        match mapper {
            // SAFETY: the caller's promise; a run is whole elements.
            Some(mapper) => unsafe { clauses::expand_mapper(mapper, &run, items) },
            None => items.push(run),
        }
    }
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
