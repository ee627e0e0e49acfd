//! `allocate`, `deallocate`, `move_alloc` and pointer assignment.

use core::ptr;

use crate::assign::copy_elements;
use crate::derived::{self, DerivedType};
use crate::descriptor::{ALLOCATABLE, Descriptor, Dimension, POINTER};
use crate::element::{Element, Type, category, code};
use crate::memory;
use crate::stop::{File, Source};

/// A value of `stat=`, which is the host's too, and its message.
struct Failure(i32, &'static [u8]);

const NOT_ALLOCATED: Failure = Failure(11, b"it is not allocated");
const ALLOCATED: Failure = Failure(12, b"it is allocated already");
const NO_MEMORY: Failure = Failure(19, b"the device's heap is full; raise LIBOMPTARGET_HEAP_SIZE");
const SAME_VARIABLE: Failure = Failure(109, b"`move_alloc` was given one variable twice");

/// Where a statement wants to hear of a failure: whether it has `stat=`, and its `errmsg=`.
#[derive(Clone, Copy)]
struct Report(bool, Option<Descriptor>, Source);

impl Report {
    #[cold]
    fn of(self, Failure(status, message): Failure) -> i32 {
        let Self(has_status, variable, source) = self;
        source.check(has_status, message);
        // SAFETY: the message is only read.
        let message =
            unsafe { Element::at(message.as_ptr().cast_mut(), code::CHARACTER_1, message.len()) };
        variable.into_iter().for_each(|variable| variable.element(0).copy_from(message));
        status
    }
}

#[inline(never)]
fn allocate_bytes(variable: Descriptor, report: Report) -> i32 {
    if variable.header().attribute == ALLOCATABLE && variable.is_allocated() {
        return report.of(ALLOCATED);
    }
    let data = memory::malloc(
        variable.set_shape(|axis| (variable.lower_bound(axis), variable.extent(axis))),
    );
    variable.change(|header| header.data = data);
    if data.is_null() { report.of(NO_MEMORY) } else { 0 }
}

#[inline(always)]
fn allocate(variable: Descriptor, value: Option<Descriptor>, report: Report) -> i32 {
    let is_derived = variable.header().type_code == code::DERIVED;
    let status = allocate_bytes(variable, report);
    match value {
        _ if status != 0 => {}
        None if is_derived => derived::initialize(variable),
        None => {}
        Some(value) => {
            report.2.check(variable.conforms_with(value), b"`source=` has another shape");
            copy_elements(variable, value);
            if is_derived {
                derived::deepen(variable);
            }
        }
    }
    status
}

#[inline(always)]
fn deallocate(variable: Descriptor, report: Report) -> i32 {
    if !variable.is_allocated() {
        return report.of(NOT_ALLOCATED);
    }
    if variable.header().type_code == code::DERIVED {
        derived::finalize(variable);
        derived::destroy(variable);
    }
    // SAFETY: Fortran lets only what `allocate` gave be deallocated.
    unsafe { memory::free(variable.header().data) };
    variable.change(|header| header.data = ptr::null_mut());
    0
}

/// Gives a variable that has no data its type, ahead of an `allocate`. An allocated one is left for
/// that to refuse.
fn prepare(variable: Descriptor, of: Type, rank: u32, attribute: u8) {
    if attribute == POINTER || !variable.is_allocated() {
        variable.change(|header| {
            (header.data, header.rank, header.attribute) = (ptr::null_mut(), rank as u8, attribute)
        });
        variable.set_type(of);
    }
}

/// Defines the calls that allocatables and pointers both have.
macro_rules! for_attribute {
    ($prefix:literal, $attribute:expr, $init:literal, $suffix:literal) => {
        export! {
            concat!($init, "Intrinsic", $suffix) => fn(variable: Descriptor, category: u32, kind: u32, rank: u32, _: i32) {
                prepare(variable, Type::intrinsic(category as u8, kind as u8), rank, $attribute)
            }
            concat!($init, "Character", $suffix) => fn(variable: Descriptor, len: i64, kind: u32, rank: u32, _: i32) {
                let of = Type::intrinsic(category::CHARACTER, kind as u8);
                prepare(variable, Type { size: of.size * len.max(0) as usize, ..of }, rank, $attribute)
            }
            concat!($init, "Derived", $suffix) => fn(variable: Descriptor, of: &'static DerivedType, rank: u32, _: i32) {
                prepare(variable, Type::derived(Some(of)), rank, $attribute)
            }
            concat!($prefix, "ApplyMold") => fn(variable: Descriptor, mold: Descriptor, rank: u32) {
                prepare(variable, mold.element_type(), rank, $attribute);
                if !variable.is_allocated() {
                    variable.set_shape(|axis| (mold.lower_bound(axis), mold.extent(axis)));
                }
            }
            concat!($prefix, "SetBounds") => fn(variable: Descriptor, axis: u32, lower: i64, upper: i64) {
                if $attribute == POINTER || !variable.is_allocated() {
                    let extent = upper.saturating_sub(lower).saturating_add(1).max(0);
                    variable.set_dimension(axis as usize, Dimension { lower, extent, stride: 0 });
                }
            }
            concat!($prefix, "AllocateSource") => fn(
                variable: Descriptor, value: Descriptor, has_status: bool, message: Option<Descriptor>, file: File, line: u32,
            ) -> i32 {
                allocate(variable, Some(value), Report(has_status, message, Source(file, line)))
            }
            concat!($prefix, "Deallocate") => fn(
                variable: Descriptor, has_status: bool, message: Option<Descriptor>, file: File, line: u32,
            ) -> i32 {
                deallocate(variable, Report(has_status, message, Source(file, line)))
            }
            concat!($prefix, "DeallocatePolymorphic") => fn(
                variable: Descriptor, declared: Option<&'static DerivedType>, has_status: bool,
                message: Option<Descriptor>, file: File, line: u32,
            ) -> i32 {
                let status = deallocate(variable, Report(has_status, message, Source(file, line)));
                variable.set_type(Type::derived(declared));
                status
            }
        }
    };
}

for_attribute!("Allocatable", ALLOCATABLE, "AllocatableInit", "ForAllocate");
for_attribute!("Pointer", POINTER, "PointerNullify", "");

/// Points at the target's elements in array order, under new bounds: a 2 x rank array.
fn remap(pointer: Descriptor, target: Descriptor, bounds: Descriptor, of: Type, source: Source) {
    let mut stride = if target.rank() == 1 {
        target.dimension(0).stride
    } else {
        target.header().element_size as i64
    };
    pointer.change(|header| {
        (header.data, header.rank) = (target.header().data, bounds.extent(1) as u8)
    });
    pointer.set_type(of);
    for axis in 0..pointer.rank() {
        let [lower, upper] = [0, 1].map(|end| bounds.element(2 * axis as u64 + end).integer());
        let extent = (upper - lower + 1).max(0);
        pointer.set_dimension(axis, Dimension { lower, extent, stride });
        stride *= extent;
    }
    source
        .check(pointer.count() <= target.count(), b"the pointer has more elements than its target");
}

export! {
    "AllocatableAllocate" => fn(
        variable: Descriptor, _stream: *const (), has_status: bool, message: Option<Descriptor>, file: File, line: u32,
        _copier: *const (),
    ) -> i32 {
        allocate(variable, None, Report(has_status, message, Source(file, line)))
    }
    "PointerAllocate" => fn(
        variable: Descriptor, has_status: bool, message: Option<Descriptor>, file: File, line: u32, _copier: *const (),
    ) -> i32 {
        allocate(variable, None, Report(has_status, message, Source(file, line)))
    }
    "MoveAlloc" => fn(
        to: Descriptor, from: Descriptor, declared: Option<&'static DerivedType>, has_status: bool,
        message: Option<Descriptor>, file: File, line: u32,
    ) -> i32 {
        let report = Report(has_status, message, Source(file, line));
        if to.is_allocated() && to.header().data == from.header().data {
            return report.of(SAME_VARIABLE);
        }
        if to.is_allocated() {
            deallocate(to, report);
        }
        if from.is_allocated() {
            to.point_at(from);
            from.change(|header| header.data = ptr::null_mut());
            declared.into_iter().for_each(|declared| from.set_type(Type::derived(Some(declared))));
        }
        0
    }

    "PointerAssociateScalar" => fn(pointer: Descriptor, target: *mut u8) { pointer.change(|header| header.data = target) }
    "PointerAssociate" => fn(pointer: Descriptor, target: Descriptor) { pointer.point_at(target) }
    "PointerAssociateLowerBounds" => fn(pointer: Descriptor, target: Descriptor, bounds: Descriptor) {
        pointer.point_at(target);
        for (axis, lower) in bounds.elements().enumerate() {
            pointer.set_dimension(axis, Dimension { lower: lower.integer(), ..target.dimension(axis) });
        }
    }
    "PointerAssociateRemapping" => fn(pointer: Descriptor, target: Descriptor, bounds: Descriptor, file: File, line: u32) {
        remap(pointer, target, bounds, target.element_type(), Source(file, line))
    }
    "PointerAssociateRemappingMonomorphic" => fn(
        pointer: Descriptor, target: Descriptor, bounds: Descriptor, file: File, line: u32,
    ) {
        let of = if target.element_type().is_character() { target } else { pointer }.element_type();
        remap(pointer, target, bounds, of, Source(file, line))
    }
    "PointerIsAssociatedWith" => fn(pointer: Descriptor, target: Option<Descriptor>) -> bool {
        let Some(target) = target else { return pointer.is_allocated() };
        let is_same = |axis: usize| target.extent(axis) == 1 || pointer.dimension(axis).stride == target.dimension(axis).stride;
        let has_bytes = target.is_allocated() && target.count() > 0 && target.header().element_size > 0;
        has_bytes
            && pointer.header().data == target.header().data
            && pointer.rank() == target.rank()
            && pointer.conforms_with(target)
            && (0..target.rank()).all(is_same)
    }
}
