//! Questions about an object's shape and type.

use core::ptr;

use crate::derived::DerivedType;
use crate::descriptor::{Descriptor, Dimension};
use crate::element::{Element, Type, code};
use crate::stop::{File, Source};

/// Writes an integer of this kind for each axis.
fn for_each_axis(result: *mut u8, array: Descriptor, kind: i32, answer: impl Fn(usize) -> i64) {
    let of = Type::integer(kind);
    for axis in 0..array.rank() {
        // SAFETY: flang has made room for the greatest rank.
        unsafe { Element::at(result.add(axis * of.size), of.code, of.size) }
            .set(answer(axis).into());
    }
}

export! {
    "Size" => fn(array: Descriptor, _: File, _: u32) -> i64 {
        // The last extent of an assumed-size array is -1, and Fortran wants it in the product.
        (0..array.rank()).map(|axis| array.dimension(axis).extent).product()
    }
    "SizeDim" => fn(array: Descriptor, dim: i32, file: File, line: u32) -> i64 {
        array.dimension(array.axis(dim, Source(file, line))).extent
    }
    "LboundDim" => fn(array: Descriptor, dim: i32, file: File, line: u32) -> i64 {
        array.lower_bound(array.axis(dim, Source(file, line)))
    }
    "Shape" => fn(result: *mut u8, array: Descriptor, kind: i32, _: File, _: u32) {
        for_each_axis(result, array, kind, |axis| array.dimension(axis).extent)
    }
    "Lbound" => fn(result: *mut u8, array: Descriptor, kind: i32, _: File, _: u32) {
        for_each_axis(result, array, kind, |axis| array.lower_bound(axis))
    }
    "Ubound" => fn(result: *mut u8, array: Descriptor, kind: i32, _: File, _: u32) {
        for_each_axis(result, array, kind, |axis| array.lower_bound(axis) + array.dimension(axis).extent - 1)
    }

    "IsContiguous" => fn(array: Descriptor) -> bool { array.is_contiguous_up_to(array.rank()) }
    "IsContiguousUpTo" => fn(array: Descriptor, rank: u32) -> bool { array.is_contiguous_up_to(rank as usize) }
    "IsAssumedSize" => fn(array: Descriptor) -> bool { array.dimension(array.rank().wrapping_sub(1)).extent == -1 }

    // It passes an array of assumed rank on, with lower bounds kept (0), of ones (1) or of zeros (2).
    "CopyAndUpdateDescriptor" => fn(
        to: Descriptor, from: Descriptor, declared: Option<&'static DerivedType>, attribute: u8, bounds: i32,
    ) {
        let of = declared.map_or(from.element_type(), |_| Type::derived(declared));
        // SAFETY: flang has made room for the greatest rank, and for an addendum if the type has one.
        let to = unsafe { Descriptor::establish(to.address(), of, from.header().rank, attribute) };
        to.point_at(from);
        to.set_type(of);
        for axis in (0..to.rank()).filter(|_| bounds != 0) {
            to.set_dimension(axis, Dimension { lower: (bounds == 1).into(), ..from.dimension(axis) });
        }
    }

    "ClassIs" => fn(object: Descriptor, ancestor: &DerivedType) -> bool {
        object.element_type().derived.is_some_and(|of| of.extends(ancestor))
    }
    "SameTypeAs" => fn(first: Descriptor, second: Descriptor) -> bool {
        let identity = |it: Descriptor| (it.header().type_code, it.element_type().derived.map(ptr::from_ref));
        identity(first) == identity(second) && first.header().type_code != code::OTHER
    }
    "ExtendsTypeOf" => fn(object: Descriptor, mold: Descriptor) -> bool {
        let (of, ancestor) = (object.element_type(), mold.element_type());
        match of.derived.zip(ancestor.derived) {
            Some((of, ancestor)) => of.extends(ancestor),
            None => ancestor.code == code::OTHER || ancestor.code == of.code,
        }
    }
}
