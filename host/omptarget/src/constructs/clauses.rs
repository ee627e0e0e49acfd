//! Decoding a construct's arrays into items, with mappers and strided sections expanded.

use std::ffi::c_void;

use offramp_core::mapping::{Label, MapItem, MapType};
use offramp_core::{HostAddr, HostRange};

use super::strided;
use crate::abi::{Clauses, Ident, Mapper};
use crate::source::Source;
use crate::stop::stop_with;

pub(crate) const NON_CONTIGUOUS: u64 = 1 << 44;

/// The bits that say what to do. The rest name a parent item, which the table has no use for: it
/// finds parents by address, and the field overflows on large arrays.
const TYPE_BITS: u64 = 0xFFFF;

#[inline]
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
        Err(error) => {
            let advice = "check the section's length".into();
            stop_with(
                ident,
                format_args!("{} cannot be mapped: {error}", Source::of_item(label)),
                &[advice],
            )
        }
    };
    MapItem { base: HostAddr(base), range, kind, label }
}

/// Appends the construct's `count` items to `items`.
///
/// # Safety
/// The arrays must be as a compiler makes them.
#[inline]
pub(crate) unsafe fn decode(
    ident: Option<&Ident>,
    count: usize,
    clauses: &Clauses,
    items: &mut Vec<MapItem>,
) {
    items.reserve(count);
    for index in 0..count {
        // SAFETY: the compiler emits `count` of each, live until the construct returns.
        unsafe {
            let (base, begin) = (*clauses.bases.add(index), *clauses.begins.add(index));
            let (size, kind) = (*clauses.sizes.add(index), *clauses.kinds.add(index));
            let name = if clauses.names.is_null() { 0 } else { *clauses.names.add(index) };
            let mapper = if clauses.mappers.is_null() { None } else { *clauses.mappers.add(index) };
            let item = item(ident, base, begin, size, kind, name);
            match mapper {
                _ if kind & NON_CONTIGUOUS != 0 => {
                    let family = strided::Family::of(clauses, count, kind);
                    strided::expand(ident, &item, family, mapper, items);
                }
                Some(mapper) => expand_mapper(mapper, &item, items),
                None => items.push(item),
            }
        }
    }
}

/// Appends the items that `mapper` gives for `whole`.
///
/// # Safety
/// The mapper must be the one for the item's type.
#[inline(never)]
pub(crate) unsafe fn expand_mapper(mapper: Mapper, whole: &MapItem, items: &mut Vec<MapItem>) {
    if whole.kind.has(MapType::PRIVATE | MapType::LITERAL | MapType::ATTACH) {
        return items.push(*whole);
    }
    let (first, yields_address) = (items.len(), MapType::PARAMETER | MapType::RETURN);
    let (begin, size) = (whole.range.start(), whole.range.len() as i64);
    let kind = whole.kind.without(yields_address);
    // SAFETY: the caller's promise. The mapper only hands the handle back to the two functions below.
    unsafe {
        mapper(std::ptr::from_mut(items).cast(), whole.base.0, begin.0, size, kind.0, whole.label.0)
    };
    // The compiler's mapper passes on the map type, but not the modifiers.
    let modifiers = MapType::ALWAYS | MapType::DELETE | MapType::HOLD | MapType::CLOSE;
    for item in &mut items[first..] {
        // flang marks each element as a parameter, though the kernel takes only the whole.
        item.kind = item.kind.without(yields_address) | MapType(kind.0 & modifiers.0);
        if item.label == Label::default() {
            item.label = whole.label;
        }
    }
    if let Some(item) = items.get_mut(first) {
        item.kind = item.kind | MapType(kind.0 & MapType::PRESENT.0);
    }
    if whole.kind.has(yields_address) {
        let kept =
            yields_address | MapType::POINTER_AND_OBJECT | MapType::HOLD | MapType::NULL_IF_ABSENT;
        items.push(MapItem {
            range: HostRange::at(begin),
            kind: MapType(whole.kind.0 & kept.0),
            ..*whole
        });
    }
}

/// # Safety
/// `handle` must be the one that a running mapper was given.
pub(crate) unsafe extern "C" fn push_component(
    handle: *mut c_void,
    base: usize,
    begin: usize,
    size: i64,
    kind: u64,
    name: usize,
) {
    // SAFETY: the caller's promise.
    unsafe { &mut *handle.cast::<Vec<MapItem>>() }.push(item(None, base, begin, size, kind, name));
}

/// # Safety
/// As for [`push_component`].
pub(crate) unsafe extern "C" fn component_count(handle: *mut c_void) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { &*handle.cast::<Vec<MapItem>>() }.len() as i64
}
