//! Decoding a construct's arrays into items, with mappers and strided sections expanded.

use std::ffi::c_void;

use offramp_core::mapping::{MapItem, MapType};

use super::descriptors::ArrayDescriptor;
use super::items::{NON_CONTIGUOUS, item, parent_of};
use super::mappers::append;
use super::strided;
use crate::abi::{Clauses, Ident, Mapper};

/// Appends the construct's `count` items to `items`. A strided section has `drain` look at them now and then.
///
/// # Safety
/// The arrays must be as a compiler makes them.
#[inline]
pub(crate) unsafe fn decode(
    ident: Option<&Ident>,
    count: usize,
    clauses: &Clauses,
    items: &mut Vec<MapItem>,
    drain: &mut dyn FnMut(&mut Vec<MapItem>),
) {
    items.reserve(count);
    for index in 0..count {
        // SAFETY: the compiler emits `count` of each, live until the construct returns.
        unsafe {
            let (base, begin) = (*clauses.bases.add(index), *clauses.begins.add(index));
            let (size, kind) = (*clauses.sizes.add(index), *clauses.kinds.add(index));
            let name = if clauses.names.is_null() { 0 } else { *clauses.names.add(index) };
            let mapper = if clauses.mappers.is_null() { None } else { *clauses.mappers.add(index) };
            let is_simple =
                mapper.is_none() && kind & (NON_CONTIGUOUS | MapType::POINTER_AND_OBJECT.0) == 0;
            if is_simple {
                // Made in its place: a copy would wait for the stores that it reads back.
                items.push(item(ident, base, begin, size, kind, name));
                continue;
            }

            let item = item(ident, base, begin, size, kind, name);
            if kind & NON_CONTIGUOUS != 0 {
                let family = strided::Family::of(clauses, count, kind);
                strided::expand(ident, &item, family, mapper, items, drain);
            } else if item.kind.has(MapType::POINTER_AND_OBJECT) {
                append_pointee(item, mapper, items);
            } else if mapper.is_none() || !is_piece_of_parent(clauses, index) {
                append(item, mapper, items);
            }
        }
    }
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

/// Appends a pointer and object, whose pointer may be in a Fortran descriptor.
///
/// # Safety
/// The items must be a compiler's, and the mapper must be the one for the item's type.
#[inline(never)]
unsafe fn append_pointee(item: MapItem, mapper: Option<Mapper>, items: &mut Vec<MapItem>) {
    // SAFETY: the caller's promise.
    unsafe {
        match ArrayDescriptor::of(&item, items) {
            Some(descriptor) => descriptor.append(item, mapper, items),
            None => append(item, mapper, items),
        }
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
    let item = || item(None, base, begin, size, kind, name);
    // SAFETY: the caller's promise, and a mapper pushes what a compiler has made.
    unsafe {
        let items = &mut *handle.cast::<Vec<MapItem>>();
        match MapType(kind).has(MapType::POINTER_AND_OBJECT) {
            true => append_pointee(item(), None, items),
            false => items.push(item()),
        }
    }
}

/// # Safety
/// As for [`push_component`].
pub(crate) unsafe extern "C" fn component_count(handle: *mut c_void) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { &*handle.cast::<Vec<MapItem>>() }.len() as i64
}
