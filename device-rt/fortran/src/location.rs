//! `maxloc`, `minloc` and `findloc`.

use core::cmp::Ordering;

use crate::descriptor::{Descriptor, Line, divide};
use crate::element::Type;
use crate::reduction::{Mask, check_mask, for_each_line};
use crate::stop::{File, Source};

/// The position of the first or last element that is the `wanted` way from all others. A NaN is chosen
/// only if there is nothing else.
#[inline(never)]
pub(crate) fn find_extreme(
    array: Descriptor,
    line: Line,
    mask: Mask,
    wanted: Ordering,
    is_back: bool,
) -> Option<u64> {
    let element = |at: u64| array.element(line.index(at));
    let is_nan = |at: u64| element(at).compare(element(at)).is_none();
    line.selected(mask).reduce(|best, at| {
        let is_better = match element(at).compare(element(best)) {
            Some(order) => order == wanted || is_back && order.is_eq(),
            None => is_nan(best) && (is_back || !is_nan(at)),
        };
        if is_better { at } else { best }
    })
}

#[inline(never)]
fn find_value(
    array: Descriptor,
    line: Line,
    mask: Mask,
    value: Descriptor,
    is_back: bool,
) -> Option<u64> {
    let is_it = |&at: &u64| {
        array.element(line.index(at)).compare(value.element(0)) == Some(Ordering::Equal)
    };
    let mut found = line.selected(mask).filter(is_it);
    if is_back { found.last() } else { found.next() }
}

/// The subscripts of what `find` finds in the whole array, or zeros.
#[inline(always)]
fn locate(
    (result, kind): (Descriptor, i32),
    array: Descriptor,
    mask: Mask,
    source: Source,
    find: impl Fn(Line) -> Option<u64>,
) {
    check_mask(array, mask, source);
    result.allocate_result(Type::integer(kind), 1, |_| array.rank() as u64);
    let mut rest = find(array.whole());
    for (axis, subscript) in result.elements().enumerate() {
        let parts = rest.map(|index| divide(index, array.extent(axis)));
        subscript.set(parts.map_or(0, |(_, position)| position as i64 + 1).into());
        rest = parts.map(|(outer, _)| outer);
    }
}

#[inline(always)]
fn locate_in_lines(
    (result, kind): (Descriptor, i32),
    along: (Descriptor, i32),
    mask: Mask,
    source: Source,
    find: impl Fn(Line) -> Option<u64>,
) {
    for_each_line((result, Type::integer(kind)), along, mask, source, |subscript, line| {
        subscript.set(find(line).map_or(0, |position| position as i64 + 1).into());
    });
}

macro_rules! extremes {
    ($name:literal, $wanted:expr) => {
        extremes!($name, $wanted, "Integer1" "Integer2" "Integer4" "Integer8" "Real4" "Real8" "Character");
    };
    ($name:literal, $wanted:expr, $($type:literal)*) => {
        export! {
            concat!($name, "Dim") => fn(
                result: Descriptor, array: Descriptor, kind: i32, dim: i32, file: File, line: u32, mask: Mask, is_back: bool,
            ) {
                let find = |line| find_extreme(array, line, mask, $wanted, is_back);
                locate_in_lines((result, kind), (array, dim), mask, Source(file, line), find)
            }
            $(concat!($name, $type) => fn(
                result: Descriptor, array: Descriptor, kind: i32, file: File, line: u32, mask: Mask, is_back: bool,
            ) {
                locate((result, kind), array, mask, Source(file, line), |line| find_extreme(array, line, mask, $wanted, is_back))
            })*
        }
    };
}

extremes!("Maxloc", Ordering::Greater);
extremes!("Minloc", Ordering::Less);

export! {
    "Findloc" => fn(
        result: Descriptor, array: Descriptor, value: Descriptor, kind: i32, file: File, line: u32, mask: Mask, is_back: bool,
    ) {
        locate((result, kind), array, mask, Source(file, line), |line| find_value(array, line, mask, value, is_back))
    }
    "FindlocDim" => fn(
        result: Descriptor, array: Descriptor, value: Descriptor, kind: i32, dim: i32, file: File, line: u32, mask: Mask,
        is_back: bool,
    ) {
        let find = |line| find_value(array, line, mask, value, is_back);
        locate_in_lines((result, kind), (array, dim), mask, Source(file, line), find)
    }
}
