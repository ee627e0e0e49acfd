//! Decoding a construct's arrays into items, with mappers and strided sections expanded.

use std::ffi::c_void;

use corosensei::stack::DefaultStack;
use offramp_core::mapping::{Label, MapItem, MapType};
use offramp_core::{HostAddr, HostRange};

use super::descriptors::Descriptor;
use super::strided;
use crate::abi::{Clauses, Ident, Mapper};
use crate::source::Source;
use crate::stop::stop_with;

pub(crate) const NON_CONTIGUOUS: u64 = 1 << 44;
const MEMBER_OF_SHIFT: u32 = 48;

/// The bits that say what to do. The rest name a parent item, which the table has no use for: it
/// finds parents by address, and the field overflows on large arrays.
const TYPE_BITS: u64 = 0xFFFF;

/// flang's mappers take stack for each element's descriptors, and keep it until the array ends. An
/// array of this many bytes or more gets a stack with room for a few copies of itself.
const LARGE_ARRAY: usize = 64 << 10;
const USUAL_STACK: usize = 8 << 20;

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
    let is_absent = base == 0 && !range.is_empty() && is_absent_argument(kind, label);
    let range = if is_absent { HostRange::default() } else { range };
    MapItem { base: HostAddr(base), range, kind, label }
}

/// Whether an item with a null base is an optional argument, which flang maps even when it is absent.
#[inline]
fn is_absent_argument(kind: MapType, label: Label) -> bool {
    !kind.has(MapType::LITERAL | MapType::PRIVATE) && Source::is_from_flang(label)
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
            if kind & NON_CONTIGUOUS != 0 {
                let family = strided::Family::of(clauses, count, kind);
                strided::expand(ident, &item, family, mapper, items);
            } else if item.kind.has(MapType::POINTER_AND_OBJECT) {
                append_pointee(item, mapper, items);
            } else if mapper.is_none() || !is_piece_of_parent(clauses, index) {
                append(item, mapper, items);
            }
        }
    }
}

/// The index of the item that one of type `kind` is a member of, if that is below `count`.
pub(crate) fn parent_of(kind: u64, count: usize) -> Option<usize> {
    ((kind >> MEMBER_OF_SHIFT) as usize).checked_sub(1).filter(|&index| index < count)
}

/// Whether the item is only some bytes of its parent, with the parent's mapper.
///
/// When a region names a component, flang also lists the bytes before it and those after it. The
/// mapper has covered them, and would take them for an array and run off its end.
///
/// # Safety
/// The arrays must be as a compiler makes them, with a mapper for the item at `index`.
#[cold]
unsafe fn is_piece_of_parent(clauses: &Clauses, index: usize) -> bool {
    // SAFETY: the caller's promise, and the parent is an earlier item.
    unsafe {
        let mapper = |index: usize| (*clauses.mappers.add(index)).map(|it| it as usize);
        let size = |index: usize| *clauses.sizes.add(index);
        parent_of(*clauses.kinds.add(index), index)
            .is_some_and(|parent| mapper(parent) == mapper(index) && size(index) < size(parent))
    }
}

/// Appends `item`, or what its mapper gives for it.
///
/// # Safety
/// The mapper must be the one for the item's type.
#[inline]
pub(crate) unsafe fn append(item: MapItem, mapper: Option<Mapper>, items: &mut Vec<MapItem>) {
    match mapper {
        // SAFETY: the caller's promise.
        Some(mapper) => unsafe { expand_mapper(mapper, &item, items) },
        None => items.push(item),
    }
}

/// Appends a pointer and object, whose pointer may be in a Fortran descriptor.
///
/// # Safety
/// The items must be a compiler's, and the mapper must be the one for the item's type.
#[inline(never)]
unsafe fn append_pointee(item: MapItem, mapper: Option<Mapper>, items: &mut Vec<MapItem>) {
    // SAFETY: the caller's promise.
    unsafe {
        match Descriptor::of(&item, items) {
            Some(descriptor) => descriptor.append(item, mapper, items),
            None => append(item, mapper, items),
        }
    }
}

/// Appends the items that `mapper` gives for `whole`.
///
/// # Safety
/// The mapper must be the one for the item's type.
#[inline(never)]
unsafe fn expand_mapper(mapper: Mapper, whole: &MapItem, items: &mut Vec<MapItem>) {
    if whole.kind.has(MapType::PRIVATE | MapType::LITERAL | MapType::ATTACH) {
        return items.push(*whole);
    }
    let (first, yields_address) = (items.len(), MapType::PARAMETER | MapType::RETURN);
    let kind = whole.kind.without(yields_address);
    // SAFETY: the caller's promise.
    unsafe { call_mapper(mapper, &MapItem { kind, ..*whole }, items) };
    let components: &mut [MapItem] = &mut items[first..];

    // flang marks each element as a parameter, though the kernel takes only the whole. It does not
    // name the components.
    let is_flangs = components.iter().any(|item| item.kind.has(MapType::PARAMETER));
    // The compiler's mapper passes on the map type, but not the modifiers.
    let modifiers = MapType::ALWAYS | MapType::DELETE | MapType::HOLD | MapType::CLOSE;
    let mut inherited = MapType(kind.0 & modifiers.0);
    if kind.has(MapType::IMPLICIT) {
        inherited = inherited | MapType::IMPLICIT | MapType::ONE_PIECE;
    }
    for item in &mut *components {
        item.kind = item.kind.without(yields_address) | inherited;
        if is_flangs || item.label == Label::default() {
            item.label = whole.label;
        }
    }
    if let Some(item) = components.first_mut() {
        item.kind = item.kind | MapType(kind.0 & MapType::PRESENT.0);
    }

    if whole.kind.has(yields_address) {
        // The first component spans the members. If only some were mapped, their copy is the variable's.
        let span = components.first().map(|item| item.range);
        let span = span.filter(|&span| kind.has(MapType::IMPLICIT) && whole.range.covers(span));
        let kept = yields_address
            | MapType::POINTER_AND_OBJECT
            | MapType::HOLD
            | MapType::NULL_IF_ABSENT
            | MapType::IMPLICIT;
        items.push(MapItem {
            range: span.unwrap_or(HostRange::at(whole.range.start())),
            kind: MapType(whole.kind.0 & kept.0),
            ..*whole
        });
    }
}

/// # Safety
/// The mapper must be the one for the item's type.
unsafe fn call_mapper(mapper: Mapper, item: &MapItem, items: &mut Vec<MapItem>) {
    let (handle, size) = (std::ptr::from_mut(items).cast(), item.range.len());
    // SAFETY: the caller's promise. The mapper only hands the handle back to the two functions below.
    let call = || unsafe {
        mapper(handle, item.base.0, item.range.start().0, size as i64, item.kind.0, item.label.0)
    };
    let needs_stack = size >= LARGE_ARRAY && Source::is_from_flang(item.label);
    let room: usize = size.saturating_mul(2).saturating_add(USUAL_STACK);
    match needs_stack.then(|| DefaultStack::new(room)) {
        Some(Ok(stack)) => corosensei::on_stack(stack, call),
        // The thread's own stack may still be enough.
        Some(Err(_)) | None => call(),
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
    let item: MapItem = item(None, base, begin, size, kind, name);
    // SAFETY: the caller's promise, and a mapper pushes what a compiler has made.
    unsafe {
        let items = &mut *handle.cast::<Vec<MapItem>>();
        match item.kind.has(MapType::POINTER_AND_OBJECT) {
            true => append_pointee(item, None, items),
            false => items.push(item),
        }
    }
}

/// # Safety
/// As for [`push_component`].
pub(crate) unsafe extern "C" fn component_count(handle: *mut c_void) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { &*handle.cast::<Vec<MapItem>>() }.len() as i64
}
