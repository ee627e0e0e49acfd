//! `dot_product` and `matmul`, of any two types.

use crate::descriptor::{Descriptor, Line, divide};
use crate::element::{Number, Type, category};
use crate::reduction::scalar;
use crate::stop::{File, Source};

#[inline(never)]
fn sum_of_products(
    (left, row): (Descriptor, Line),
    (right, column): (Descriptor, Line),
    conjugates: bool,
) -> Number {
    (0..row.len).fold(Number::default(), |sum, at| {
        let factor = left.element(row.index(at)).number();
        let factor =
            if conjugates { Number { imaginary: -factor.imaginary, ..factor } } else { factor };
        sum + factor * right.element(column.index(at)).number()
    })
}

#[inline(always)]
fn dot_product<T: Default>(of: Type, left: Descriptor, right: Descriptor, source: Source) -> T {
    source.check(left.count() == right.count(), b"the vectors of a `dot_product` differ in size");
    scalar(of, |result| {
        result.set(sum_of_products((left, left.whole()), (right, right.whole()), true))
    })
}

macro_rules! dot_products {
    ($($name:literal $category:ident $type:ty),*) => {
        export! {$(
            concat!("DotProduct", $name) => fn(left: Descriptor, right: Descriptor, file: File, line: u32) -> $type {
                dot_product(Type::intrinsic(category::$category, size_of::<$type>() as u8), left, right, Source(file, line))
            }
        )*}
    };
}

dot_products!("Integer1" INTEGER i8, "Integer2" INTEGER i16, "Integer4" INTEGER i32, "Integer8" INTEGER i64);
dot_products!("Real4" REAL f32, "Real8" REAL f64, "Logical" LOGICAL bool);

export! {
    "CppDotProductComplex4" => fn(result: &mut [f32; 2], left: Descriptor, right: Descriptor, file: File, line: u32) {
        *result = dot_product(Type::intrinsic(category::COMPLEX, 4), left, right, Source(file, line))
    }
    "CppDotProductComplex8" => fn(result: &mut [f64; 2], left: Descriptor, right: Descriptor, file: File, line: u32) {
        *result = dot_product(Type::intrinsic(category::COMPLEX, 8), left, right, Source(file, line))
    }
}

/// The category and kind of a product. An integer takes on a real's kind, and otherwise the larger wins.
const fn promoted(left: (u8, u8), right: (u8, u8)) -> (u8, u8) {
    let (low, high) = if left.0 <= right.0 { (left, right) } else { (right, left) };
    let is_converted = low.0 == category::INTEGER && high.0 != category::INTEGER;
    (high.0, if is_converted || high.1 > low.1 { high.1 } else { low.1 })
}

#[inline(never)]
fn matmul(
    result: Descriptor,
    (category, kind): (u8, u8),
    [left, right]: [Descriptor; 2],
    transposes: bool,
    source: Source,
) {
    // A vector on the left is one row, and on the right one column.
    let summed = usize::from(left.rank() == 2 && !transposes);
    let (rows, columns) = (left.extent(1 - summed), right.extent(1));
    source.check(
        left.extent(summed) == right.extent(0),
        b"the arrays of a `matmul` do not fit together",
    );

    let rank = left.rank() + right.rank() - 2;
    let extent = |axis: usize| if axis == 0 && left.rank() == 2 { rows } else { columns };
    result.allocate_result(Type::intrinsic(category, kind), rank, extent);
    for index in 0..result.count() {
        let (column, row) = divide(index, rows);
        result.element(index).set(sum_of_products(
            (left, left.line(summed, row)),
            (right, right.line(0, column)),
            false,
        ));
    }
}

/// flang has an entry point for each pair of types.
macro_rules! pairs {
    (among $($type:tt)*) => { pairs!(with [$($type)*] $($type)*); };
    (with $all:tt $($left:tt)*) => { $(pairs!(of $left $all);)* };
    (of ($name:literal $category:ident $kind:literal) [$(($other:literal $other_category:ident $other_kind:literal))*]) => {
        export! {$(
            concat!("Matmul", $name, $kind, $other, $other_kind) => fn(
                result: Descriptor, left: Descriptor, right: Descriptor, file: File, line: u32,
            ) {
                let of = promoted((category::$category, $kind), (category::$other_category, $other_kind));
                matmul(result, of, [left, right], false, Source(file, line))
            }
            concat!("MatmulTranspose", $name, $kind, $other, $other_kind) => fn(
                result: Descriptor, left: Descriptor, right: Descriptor, file: File, line: u32,
            ) {
                let of = promoted((category::$category, $kind), (category::$other_category, $other_kind));
                matmul(result, of, [left, right], true, Source(file, line))
            }
        )*}
    };
}

pairs! {
    among
    ("Integer" INTEGER 1) ("Integer" INTEGER 2) ("Integer" INTEGER 4) ("Integer" INTEGER 8)
    ("Real" REAL 4) ("Real" REAL 8) ("Complex" COMPLEX 4) ("Complex" COMPLEX 8)
}
pairs!(among ("Logical" LOGICAL 1) ("Logical" LOGICAL 2) ("Logical" LOGICAL 4) ("Logical" LOGICAL 8));
