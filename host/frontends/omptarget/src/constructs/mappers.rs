//! Calling the functions that compilers make of `declare mapper`.

use corosensei::stack::DefaultStack;
use offramp_core::mapping::{MapItem, expand_mapper};
use offramp_diagnostics::Source;

use crate::abi::Mapper;

/// flang's mappers take stack for each element's descriptors, and keep it until the array ends. An
/// array of this many bytes or more gets a stack with room for a few copies of itself.
const LARGE_ARRAY: usize = 64 << 10;
const USUAL_STACK: usize = 8 << 20;

/// Appends `item`, or what its mapper gives for it.
///
/// # Safety
/// The mapper must be the one for the item's type.
#[inline]
pub(crate) unsafe fn append(item: MapItem, mapper: Option<Mapper>, items: &mut Vec<MapItem>) {
    match mapper {
        // SAFETY: the caller's promise.
        Some(mapper) => unsafe { expand(mapper, &item, items) },
        None => items.push(item),
    }
}

/// # Safety
/// The mapper must be the one for the item's type.
#[inline(never)]
unsafe fn expand(mapper: Mapper, whole: &MapItem, items: &mut Vec<MapItem>) {
    // SAFETY: the mapper is given the same bytes, which are of its type.
    expand_mapper(whole, items, |item, items| unsafe { call_mapper(mapper, item, items) });
}

/// # Safety
/// The mapper must be the one for the item's type.
unsafe fn call_mapper(mapper: Mapper, item: &MapItem, items: &mut Vec<MapItem>) {
    let (handle, size) = (std::ptr::from_mut(items).cast(), item.range.len());
    // SAFETY: the caller's promise. The mapper only hands the handle back to `push_component` and `component_count`.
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
