//! The intrinsics that rearrange an array's elements, whatever their type.

use crate::derived;
use crate::descriptor::{Descriptor, divide};
use crate::element::Element;
use crate::reduction::check_mask;
use crate::stop::{File, Source};

/// Allocates a result of the original's type, and copies into each element the one that `pick` gives for
/// its index, in array order. With none, it is zero or blank.
#[inline(always)]
fn gather(
    result: Descriptor,
    original: Descriptor,
    (rank, extent): (usize, impl Fn(usize) -> u64),
    mut pick: impl FnMut(u64) -> Option<Element>,
) {
    result.allocate_result(original.element_type(), rank, extent);
    for index in 0..result.count() {
        let slot = result.element(index);
        pick(index).map_or_else(|| slot.clear_from(0), |picked| slot.copy_from(picked));
    }
    if original.element_type().derived.is_some() {
        derived::deepen(result);
    }
}

/// What comes in at the end of a line that is shifted.
#[derive(Clone, Copy)]
enum Edge {
    WrapsAround,
    Boundary(Option<Descriptor>),
}

/// `by` gives the distance for each line.
#[inline(always)]
fn shift(result: Descriptor, array: Descriptor, axis: usize, by: impl Fn(u64) -> i64, edge: Edge) {
    let (step, len) = ((0..axis).map(|lower| array.extent(lower)).product(), array.extent(axis));
    gather(result, array, (array.rank(), |axis| array.extent(axis)), |index| {
        let (above, inner) = divide(index, step);
        let (outer, position) = divide(above, len);
        let line = inner + outer * step;
        let wanted = (position as i64).saturating_add(by(line));
        let position = match edge {
            Edge::WrapsAround => wanted.rem_euclid((len as i64).max(1)) as u64,
            Edge::Boundary(_) if (wanted as u64) < len => wanted as u64,
            Edge::Boundary(boundary) => return boundary.map(|boundary| boundary.element(line)),
        };
        Some(array.element(array.line(axis, line).index(position)))
    });
}

/// Copies the original's bytes into as many elements of the mold's type as `count`, or into a scalar.
fn transfer(result: Descriptor, original: Descriptor, mold: Descriptor, count: Option<u64>) {
    result.allocate_result(mold.element_type(), count.is_some().into(), |_| count.unwrap_or(1));
    let (mut to, mut room) =
        (result.header().data, result.count() as usize * mold.header().element_size);
    for element in original.elements() {
        let len = element.size().min(room);
        // SAFETY: the result has `room` bytes left.
        unsafe { to.copy_from_nonoverlapping(element.address, len) };
        (to, room) = (to.wrapping_add(len), room - len);
    }
}

export! {
    "Cshift" => fn(result: Descriptor, array: Descriptor, by: Descriptor, dim: i32, file: File, line: u32) {
        shift(result, array, array.axis(dim, Source(file, line)), |line| by.element(line).integer(), Edge::WrapsAround)
    }
    "CshiftVector" => fn(result: Descriptor, array: Descriptor, by: i64, _: File, _: u32) {
        shift(result, array, 0, |_| by, Edge::WrapsAround)
    }
    "Eoshift" => fn(
        result: Descriptor, array: Descriptor, by: Descriptor, boundary: Option<Descriptor>, dim: i32, file: File, line: u32,
    ) {
        let axis = array.axis(dim, Source(file, line));
        shift(result, array, axis, |line| by.element(line).integer(), Edge::Boundary(boundary))
    }
    "EoshiftVector" => fn(result: Descriptor, array: Descriptor, by: i64, boundary: Option<Descriptor>, _: File, _: u32) {
        shift(result, array, 0, |_| by, Edge::Boundary(boundary))
    }

    "Transpose" => fn(result: Descriptor, matrix: Descriptor, _: File, _: u32) {
        gather(result, matrix, (2, |axis| matrix.extent(1 - axis)), |index| {
            let (row, column) = divide(index, matrix.extent(1));
            Some(matrix.element(row + column * matrix.extent(0)))
        })
    }
    "Spread" => fn(result: Descriptor, array: Descriptor, dim: i32, copies: i64, file: File, line: u32) {
        let (new, copies) = ((dim as usize).wrapping_sub(1), copies.max(0) as u64);
        Source(file, line).check(new <= array.rank(), b"`dim` is not one of the result's dimensions");
        let step = (0..new).map(|lower| array.extent(lower)).product();
        let extent = |axis: usize| if axis == new { copies } else { array.extent(axis - usize::from(axis > new)) };
        gather(result, array, (array.rank() + 1, extent), |index| {
            let (above, inner) = divide(index, step);
            Some(array.element(inner + divide(above, copies).0 * step))
        })
    }

    "Pack" => fn(result: Descriptor, array: Descriptor, mask: Descriptor, vector: Option<Descriptor>, file: File, line: u32) {
        check_mask(array, Some(mask), Source(file, line));
        let (count, mut selected) = (array.whole().selected(Some(mask)).count() as u64, array.whole().selected(Some(mask)));
        let len = vector.map_or(count, Descriptor::count);
        Source(file, line).check(len >= count, b"the `vector` of a `pack` is too short");
        gather(result, array, (1, |_| len), |index| {
            selected.next().map(|at| array.element(at)).or_else(|| Some(vector?.element(index)))
        })
    }
    "Unpack" => fn(result: Descriptor, vector: Descriptor, mask: Descriptor, field: Descriptor, file: File, line: u32) {
        let (source, mut packed) = (Source(file, line), vector.elements());
        source.check(mask.conforms_with(field), b"the mask differs from the field in shape");
        gather(result, vector, (mask.rank(), |axis| mask.extent(axis)), |index| match mask.element(index).is_true() {
            true => packed.next().or_else(|| source.fail(b"the `vector` of an `unpack` is too short")),
            false => Some(field.element(index)),
        })
    }

    "Reshape" => fn(
        result: Descriptor, array: Descriptor, shape: Descriptor, pad: Option<Descriptor>, order: Option<Descriptor>,
        file: File, line: u32,
    ) {
        let (source, rank, given) = (Source(file, line), shape.count() as usize, array.count());
        let axis_at = |turn: usize| order.map_or(turn, |order| (order.element(turn as u64).integer() as usize).wrapping_sub(1));
        source.check(shape.elements().all(|extent| extent.integer() >= 0), b"`reshape` was given a negative extent");
        source.check((0..rank).all(|axis| (0..rank).any(|turn| axis_at(turn) == axis)), b"`order` is not a permutation");

        gather(result, array, (rank, |axis| shape.element(axis as u64).integer() as u64), |index| {
            // The element's place when the axes vary in the given order.
            let place = (0..rank).rev().map(axis_at).fold(0, |place, axis| {
                let step = (0..axis).map(|lower| result.extent(lower)).product();
                place * result.extent(axis) + divide(divide(index, step).0, result.extent(axis)).1
            });
            match pad.filter(|pad| pad.count() > 0) {
                _ if place < given => Some(array.element(place)),
                Some(pad) => Some(pad.element(divide(place - given, pad.count()).1)),
                None => source.fail(b"`reshape` has too few elements, and no `pad`"),
            }
        })
    }

    "Transfer" => fn(result: Descriptor, original: Descriptor, mold: Descriptor, _: File, _: u32) {
        let bytes = original.count() * original.header().element_size as u64;
        let count = bytes.div_ceil((mold.header().element_size as u64).max(1));
        transfer(result, original, mold, (mold.rank() > 0).then_some(count))
    }
    "TransferSize" => fn(result: Descriptor, original: Descriptor, mold: Descriptor, _: File, _: u32, count: i64) {
        transfer(result, original, mold, Some(count.max(0) as u64))
    }
}
