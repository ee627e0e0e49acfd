//! Assignment, and copying arguments in and out.
//!
//! Derived types need recursion and indirect calls, which cost a kernel registers and stack. So each
//! entry point is inlined and branches on the type first, which is usually a constant there.

use core::ptr;

use crate::descriptor::{ALLOCATABLE, Descriptor};
use crate::element::{Element, Type, code};
use crate::stop::{File, Source};
use crate::{derived, memory};

/// What the left side takes from the right when it is allocatable, besides the shape.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    Length,
    Type,
}

/// Copies the bytes of each element, or of a scalar into each.
#[inline(never)]
pub(crate) fn copy_elements(to: Descriptor, from: Descriptor) {
    (0..to.count()).for_each(|index| to.element(index).copy_from(from.element(index)));
}

/// The type to allocate the left side with, if it must be allocated anew.
#[inline(always)]
fn new_type(to: Descriptor, from: Descriptor, takes: Takes) -> Option<Type> {
    let (old, given) = (to.element_type(), from.element_type());
    let new = match takes {
        Takes::Type => given,
        Takes::Length if old.is_character() => given,
        _ => old,
    };
    let description = |of: Type| of.derived.map(ptr::from_ref);
    let is_same = (new.code, new.size, description(new)) == (old.code, old.size, description(old));
    let stays = to.is_allocated() && is_same && to.conforms_with(from);
    (to.header().attribute == ALLOCATABLE && !stays).then_some(new)
}

/// Assigns the bytes, and allocates the left side as Fortran says.
#[inline(never)]
fn assign_bytes(to: Descriptor, from: Descriptor, takes: Takes, source: Source) {
    source.check(
        from.is_allocated() || from.count() == 0,
        b"the right side of an assignment is not allocated",
    );
    if let Some(of) = new_type(to, from, takes) {
        let old = to.header().data;
        source.check(
            from.rank() == to.rank() || !old.is_null(),
            b"a scalar is assigned to an unallocated array",
        );
        let model = if from.rank() == 0 { to } else { from };
        to.set_type(of);
        let data =
            memory::require(to.set_shape(|axis| (model.lower_bound(axis), model.extent(axis))));
        to.change(|header| header.data = data);
        copy_elements(to, from);
        // SAFETY: an allocatable owns its data. It goes last, since the right side may be a part of it.
        return unsafe { memory::free(old) };
    }

    source.check(to.conforms_with(from), b"the two sides of an assignment differ in shape");
    source.check(
        to.is_allocated() || to.count() == 0,
        b"the left side of an assignment has no memory",
    );
    if !to.overlaps(from) {
        return copy_elements(to, from);
    }

    let of = from.element_type();
    let copy = memory::require(from.count() as usize * of.size);
    // SAFETY: the block has an element for each of the right side's, and is freed after its last use.
    unsafe {
        let copied = |index: u64| Element::at(copy.add(index as usize * of.size), of.code, of.size);
        (0..from.count()).for_each(|index| copied(index).copy_from(from.element(index)));
        (0..to.count()).for_each(|index| {
            to.element(index).copy_from(copied(index * from.rank().min(1) as u64))
        });
        memory::free(copy);
    }
}

/// A descriptor on the heap, of a deep copy of the data.
pub(crate) fn snapshot(original: Descriptor) -> Descriptor {
    let copy = original.duplicate();
    let data =
        memory::require(copy.set_shape(|axis| (original.lower_bound(axis), original.extent(axis))));
    copy.change(|header| header.data = data);
    copy_elements(copy, original);
    derived::deepen(copy);
    copy
}

/// # Safety
/// It must come from [`snapshot`], and not be used again.
pub(crate) unsafe fn discard(snapshot: Descriptor) {
    derived::destroy(snapshot);
    // SAFETY: the caller's promise.
    unsafe {
        memory::free(snapshot.header().data);
        memory::free(snapshot.address());
    }
}

/// The right side is copied first, since ending the left side's life may change or free it.
#[inline(never)]
fn assign_objects(to: Descriptor, from: Descriptor, takes: Takes, source: Source) {
    source.check(
        from.is_allocated() || from.count() == 0,
        b"the right side of an assignment is not allocated",
    );
    from.element_type().derived.iter().for_each(|of| of.check_assignable());
    let value = snapshot(from);
    if to.is_allocated() {
        derived::finalize(to);
        derived::destroy(to);
    }
    assign_bytes(to, value, takes, source);
    derived::deepen(to);
    // SAFETY: it was made above.
    unsafe { discard(value) };
}

#[inline(always)]
fn assign(to: Descriptor, from: Descriptor, takes: Takes, source: Source) {
    if to.header().type_code == code::DERIVED || takes == Takes::Type {
        assign_objects(to, from, takes, source);
    } else {
        assign_bytes(to, from, takes, source);
    }
}

export! {
    "Assign" => fn(to: Descriptor, from: Descriptor, file: File, line: u32) {
        assign(to, from, Takes::Length, Source(file, line))
    }
    "AssignExplicitLengthCharacter" => fn(to: Descriptor, from: Descriptor, file: File, line: u32) {
        assign_bytes(to, from, Takes::Nothing, Source(file, line))
    }
    "AssignPolymorphic" => fn(to: Descriptor, from: Descriptor, file: File, line: u32) {
        assign(to, from, Takes::Type, Source(file, line))
    }
    // The left side holds no objects yet.
    "AssignTemporary" => fn(to: Descriptor, from: Descriptor, file: File, line: u32) {
        let is_derived = from.header().type_code == code::DERIVED;
        assign_bytes(to, from, Takes::Type, Source(file, line));
        if is_derived {
            derived::deepen(to);
        }
    }

    // The copy shares the original's allocatable components, which go back with it.
    "CopyInAssign" => fn(copy: Descriptor, original: Descriptor, _: File, _: u32) {
        // SAFETY: flang has made room for a descriptor like the original's.
        let copy = unsafe { Descriptor::establish(copy.address(), original.element_type(), original.header().rank, 0) };
        copy.allocate_result(original.element_type(), original.rank(), |axis| original.extent(axis));
        copy_elements(copy, original);
    }
    "CopyOutAssign" => fn(original: Option<Descriptor>, copy: Descriptor, _: File, _: u32) {
        original.into_iter().for_each(|original| copy_elements(original, copy));
        // SAFETY: `CopyInAssign` allocated it.
        unsafe { memory::free(copy.header().data) };
    }
    "ShallowCopy" => fn(copy: Descriptor, original: Descriptor, _: File, _: u32) {
        copy.allocate_result(original.element_type(), original.rank(), |axis| original.extent(axis));
        copy_elements(copy, original);
    }
    "ShallowCopyDirect" => fn(copy: Descriptor, original: Descriptor, _: File, _: u32) {
        copy_elements(copy, original)
    }
}
