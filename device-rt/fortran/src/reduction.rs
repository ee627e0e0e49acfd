//! The intrinsics that fold an array, or each line of it, into one value.

use core::cmp::Ordering;

use crate::descriptor::{Descriptor, Line};
use crate::element::{Element, Number, Type, category};
use crate::location::find_extreme;
use crate::stop::{File, Source};

pub(crate) type Mask = Option<Descriptor>;

#[derive(Clone, Copy)]
enum Fold {
    /// It also serves `count` and `any`, since a logical is 0 or 1.
    Sum,
    /// It also serves `all`.
    Product,
    And,
    Or,
    /// It also serves `parity`.
    Xor,
    Norm,
    Extreme(Ordering),
}

impl Fold {
    /// Folds the selected elements of a line into `result`.
    #[inline(never)]
    fn apply(self, result: Element, array: Descriptor, line: Line, mask: Mask) {
        let numbers = || line.selected(mask).map(|at| array.element(line.index(at)).number());
        let bits = |start: i64, combine: fn(i64, i64) -> i64| {
            numbers().fold(start, |all, it| combine(all, it.integer))
        };
        result.set(match self {
            Self::Sum => numbers().fold(Number::default(), |sum, it| sum + it),
            Self::Product => numbers().fold(Number::from(1), |product, it| product * it),
            Self::And => bits(-1, |all, it| all & it).into(),
            Self::Or => bits(0, |all, it| all | it).into(),
            Self::Xor => bits(0, |all, it| all ^ it).into(),
            Self::Norm => {
                // Scaled by the largest, so that no square overflows.
                let largest =
                    numbers().fold(f64::MIN_POSITIVE, |largest, it| largest.max(it.real.abs()));
                let scale = largest.min(f64::MAX);
                let squares =
                    numbers().fold(0.0, |sum, it| sum + (it.real / scale) * (it.real / scale));
                (scale * libm::sqrt(squares)).into()
            }
            Self::Extreme(wanted) => {
                return match find_extreme(array, line, mask, wanted, false) {
                    Some(at) => result.copy_from(array.element(line.index(at))),
                    None => set_to_opposite(result, wanted),
                };
            }
        });
    }
}

/// The `maxval` of nothing is the least value of the type, and the `minval` the greatest.
fn set_to_opposite(result: Element, wanted: Ordering) {
    if result.text().is_some() {
        // SAFETY: the element has that many bytes.
        return unsafe {
            result.address.write_bytes(if wanted.is_gt() { 0 } else { 0xFF }, result.size())
        };
    }
    let integer = i64::MAX >> (64 - 8 * result.size().clamp(1, 8));
    let real = if result.size() == 4 { f32::MAX.into() } else { f64::MAX };
    let (integer, real) = if wanted.is_gt() { (!integer, -real) } else { (integer, real) };
    result.set(Number { integer, real, imaginary: 0.0 });
}

#[inline(always)]
pub(crate) fn check_mask(array: Descriptor, mask: Mask, source: Source) {
    source.check(
        mask.is_none_or(|mask| array.conforms_with(mask)),
        b"the mask differs from the array in shape",
    );
}

/// Lets `fill` set a value of type `T`, which must be the Fortran type `of`.
#[inline(always)]
pub(crate) fn scalar<T: Default>(of: Type, fill: impl FnOnce(Element)) -> T {
    let mut result = T::default();
    // SAFETY: each caller matches the two types.
    fill(unsafe { Element::at((&raw mut result).cast(), of.code, size_of::<T>()) });
    result
}

/// Allocates a result that lacks the dimension `dim`, and lets `fill` set each element from its line.
#[inline(always)]
pub(crate) fn for_each_line(
    (result, of): (Descriptor, Type),
    (array, dim): (Descriptor, i32),
    mask: Mask,
    source: Source,
    fill: impl Fn(Element, Line),
) {
    check_mask(array, mask, source);
    let axis = array.axis(dim, source);
    result.allocate_result(of, array.rank() - 1, |index| array.extent_without(axis, index));
    (0..result.count()).for_each(|index| fill(result.element(index), array.line(axis, index)));
}

impl Fold {
    #[inline(always)]
    fn whole<T: Default>(self, of: Type, array: Descriptor, mask: Mask, source: Source) -> T {
        check_mask(array, mask, source);
        scalar(of, |result| self.apply(result, array, array.whole(), mask))
    }

    #[inline(always)]
    fn lines(
        self,
        result: (Descriptor, Type),
        along: (Descriptor, i32),
        mask: Mask,
        source: Source,
    ) {
        for_each_line(result, along, mask, source, |result, line| {
            self.apply(result, along.0, line, mask)
        });
    }
}

macro_rules! with_mask {
    ($($name:literal: $fold:expr, $types:tt;)*) => {$(
        export! {
            concat!($name, "Dim") => fn(result: Descriptor, array: Descriptor, dim: i32, file: File, line: u32, mask: Mask) {
                $fold.lines((result, array.element_type()), (array, dim), mask, Source(file, line))
            }
        }
        with_mask!(@ $name, $fold, $types);
    )*};
    (@ $name:literal, $fold:expr, numbers) => {
        with_mask!(@ $name, $fold, ["Integer1" i8, "Integer2" i16, "Integer4" i32, "Integer8" i64, "Real4" f32, "Real8" f64]);
    };
    (@ $name:literal, $fold:expr, integers) => {
        with_mask!(@ $name, $fold, ["1" i8, "2" i16, "4" i32, "8" i64]);
    };
    (@ $name:literal, $fold:expr, [$($suffix:literal $type:ty),*]) => {
        export! {$(
            concat!($name, $suffix) => fn(array: Descriptor, file: File, line: u32, _dim: i32, mask: Mask) -> $type {
                $fold.whole(array.element_type(), array, mask, Source(file, line))
            }
        )*}
    };
}

with_mask! {
    "Sum": Fold::Sum, numbers;
    "Product": Fold::Product, numbers;
    "Maxval": Fold::Extreme(Ordering::Greater), numbers;
    "Minval": Fold::Extreme(Ordering::Less), numbers;
    "IAll": Fold::And, integers;
    "IAny": Fold::Or, integers;
    "IParity": Fold::Xor, integers;
}

macro_rules! of_complexes {
    ($($name:literal $fold:ident $real:ty),*) => {
        export! {$(
            $name => fn(result: &mut [$real; 2], array: Descriptor, file: File, line: u32, _dim: i32, mask: Mask) {
                *result = Fold::$fold.whole(array.element_type(), array, mask, Source(file, line))
            }
        )*}
    };
}

of_complexes!("CppSumComplex4" Sum f32, "CppSumComplex8" Sum f64, "CppProductComplex4" Product f32, "CppProductComplex8" Product f64);

macro_rules! of_logicals {
    ($($name:literal $fold:ident),*) => {
        export! {$(
            $name => fn(array: Descriptor, file: File, line: u32, _dim: i32) -> bool {
                Fold::$fold.whole(Type::intrinsic(category::LOGICAL, 1), array, None, Source(file, line))
            }
            concat!($name, "Dim") => fn(result: Descriptor, array: Descriptor, dim: i32, file: File, line: u32) {
                Fold::$fold.lines((result, array.element_type()), (array, dim), None, Source(file, line))
            }
        )*}
    };
}

of_logicals!("All" Product, "Any" Sum, "Parity" Xor);

fn extreme_string(
    result: Descriptor,
    array: Descriptor,
    mask: Mask,
    wanted: Ordering,
    source: Source,
) {
    check_mask(array, mask, source);
    result.allocate_result(array.element_type(), 0, |_| 1);
    Fold::Extreme(wanted).apply(result.element(0), array, array.whole(), mask);
}

export! {
    "Count" => fn(array: Descriptor, file: File, line: u32, _dim: i32) -> i64 {
        Fold::Sum.whole(Type::integer(8), array, None, Source(file, line))
    }
    "CountDim" => fn(result: Descriptor, array: Descriptor, dim: i32, kind: i32, file: File, line: u32) {
        Fold::Sum.lines((result, Type::integer(kind)), (array, dim), None, Source(file, line))
    }
    "Norm2_4" => fn(array: Descriptor, file: File, line: u32, _dim: i32) -> f32 {
        Fold::Norm.whole(array.element_type(), array, None, Source(file, line))
    }
    "Norm2_8" => fn(array: Descriptor, file: File, line: u32, _dim: i32) -> f64 {
        Fold::Norm.whole(array.element_type(), array, None, Source(file, line))
    }
    "Norm2Dim" => fn(result: Descriptor, array: Descriptor, dim: i32, file: File, line: u32) {
        Fold::Norm.lines((result, array.element_type()), (array, dim), None, Source(file, line))
    }
    "MaxvalCharacter" => fn(result: Descriptor, array: Descriptor, file: File, line: u32, mask: Mask) {
        extreme_string(result, array, mask, Ordering::Greater, Source(file, line))
    }
    "MinvalCharacter" => fn(result: Descriptor, array: Descriptor, file: File, line: u32, mask: Mask) {
        extreme_string(result, array, mask, Ordering::Less, Source(file, line))
    }
}

/// `reduce`, over a line of an array of `T`.
#[inline(always)]
fn reduce<T: Copy>(
    (array, line, mask): (Descriptor, Line, Mask),
    identity: Option<&T>,
    source: Source,
    operation: impl Fn(T, T) -> T,
) -> T {
    // SAFETY: flang picks the entry point by the array's type.
    let values = line
        .selected(mask)
        .map(|at| unsafe { array.element(line.index(at)).address.cast::<T>().read() });
    let result = values.reduce(operation).or(identity.copied());
    result.unwrap_or_else(|| source.fail(b"`reduce` has no elements and no `identity`"))
}

macro_rules! reductions_by {
    ($($name:literal $type:ty),*) => {$(
        reductions_by!(@ $name, $type, "Ref", &$type, &);
        reductions_by!(@ $name, $type, "Value", $type,);
    )*};
    (@ $name:literal, $type:ty, $passing:literal, $operand:ty, $($borrow:tt)?) => {
        export! {
            concat!("Reduce", $name, $passing) => fn(
                array: Descriptor, operation: extern "C" fn($operand, $operand) -> $type, file: File, line: u32, _dim: i32,
                mask: Mask, identity: Option<&$type>, _is_ordered: bool,
            ) -> $type {
                check_mask(array, mask, Source(file, line));
                reduce((array, array.whole(), mask), identity, Source(file, line), |x, y| operation($($borrow)? x, $($borrow)? y))
            }
            concat!("Reduce", $name, "Dim", $passing) => fn(
                result: Descriptor, array: Descriptor, operation: extern "C" fn($operand, $operand) -> $type, file: File,
                line: u32, dim: i32, mask: Mask, identity: Option<&$type>, _is_ordered: bool,
            ) {
                let source = Source(file, line);
                for_each_line((result, array.element_type()), (array, dim), mask, source, |result, line| {
                    let value = reduce((array, line, mask), identity, source, |x, y| operation($($borrow)? x, $($borrow)? y));
                    // SAFETY: the result has the array's type.
                    unsafe { result.address.cast::<$type>().write(value) };
                });
            }
        }
    };
}

reductions_by!("Integer1" i8, "Integer2" i16, "Integer4" i32, "Integer8" i64, "Real4" f32, "Real8" f64);
reductions_by!("Logical1" i8, "Logical2" i16, "Logical4" i32, "Logical8" i64);
