//! Decoding one item of a construct.

use std::fmt::Display;

use offramp_core::mapping::{Label, MapItem, MapType};
use offramp_core::{HostAddr, HostRange};
use offramp_diagnostics::Source;

use crate::abi::Ident;
use crate::stop::stop_with;

pub(crate) const NON_CONTIGUOUS: u64 = 1 << 44;
const MEMBER_OF_SHIFT: u32 = 48;

/// The bits that say what to do. The rest name a parent item, which the table has no use for: it
/// finds parents by address, and the field overflows on large arrays.
const TYPE_BITS: u64 = 0xFFFF;

#[inline(always)]
pub(crate) fn item(
    ident: Option<&Ident>,
    base: usize,
    begin: usize,
    size: i64,
    kind: u64,
    name: usize,
) -> MapItem {
    let (kind, label) = (MapType(kind & TYPE_BITS), Label(name));
    let range = match HostRange::new(HostAddr(begin), size as usize) {
        Ok(range) => range,
        // A literal's begin is a value too.
        Err(_) if kind.has(MapType::LITERAL) => HostRange::default(),
        Err(error) => stop_for_range(ident, label, error),
    };

    let is_absent = base == 0 && !range.is_empty() && is_absent_argument(kind, label);
    let range = if is_absent { HostRange::default() } else { range };
    MapItem { base: HostAddr(base), range, kind, label }
}

#[cold]
fn stop_for_range(ident: Option<&Ident>, label: Label, error: impl Display) -> ! {
    let advice = "check the section's length".into();
    stop_with(
        ident,
        format_args!("{} cannot be mapped: {error}", Source::of_item(label)),
        &[advice],
    )
}

/// Whether an item with a null base is an optional argument, which flang maps even when it is absent.
#[inline]
fn is_absent_argument(kind: MapType, label: Label) -> bool {
    !kind.has(MapType::LITERAL | MapType::PRIVATE) && Source::is_from_flang(label)
}

/// The index of the item that one of type `kind` is a member of, if that is below `count`.
pub(crate) fn parent_of(kind: u64, count: usize) -> Option<usize> {
    ((kind >> MEMBER_OF_SHIFT) as usize).checked_sub(1).filter(|&index| index < count)
}
