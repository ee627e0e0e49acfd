//! Kernels whose instructions matter.

use offramp::device::*;
use offramp::kernel;

#[kernel]
pub fn remainders(_: &Thread, mut singles: Disjoint<[f32; 2]>, mut doubles: Disjoint<[f64; 2]>) {
    if let (Some([a, b]), Some([c, d])) = (singles.own(), doubles.own()) {
        (*a, *c) = (*a % *b, *c % *d);
    }
}

#[kernel]
pub fn approximate(_: &Thread, mut values: Disjoint<[f32; 9]>) {
    use native::*;
    if let Some([a, b, c, d, e, f, g, h, i]) = values.own() {
        (*a, *b, *c, *d, *e) = (exp2(*a), log2(*b), sin(*c), cos(*d), sqrt(*e));
        (*f, *g, *h, *i) = (rsqrt(*f), recip(*g), exp(*h), ln(*i));
    }
}

#[kernel]
pub fn halves(_: &Thread, by: f32, mut values: Disjoint<[Half; 5]>) {
    if let Some(own) = values.own() {
        let (x, y) = (own[0], Half::from_f32(by));
        *own = [x + y, x - y, x * y, x / y, if x < y { -x } else { y }];
    }
}

#[kernel(fma)]
pub fn fused(_: &Thread, a: f32, b: f32, mut values: Disjoint<f32>) {
    if let Some(value) = values.own() {
        *value = *value * a + b;
    }
}

#[kernel]
pub fn separate(_: &Thread, a: f32, b: f32, mut values: Disjoint<f32>) {
    if let Some(value) = values.own() {
        *value = *value * a + b;
    }
}

/// With a bounds check that no optimiser can drop.
#[kernel]
pub fn checked_saxpy(thread: &Thread, a: f32, x: &[f32], mut y: Disjoint<f32>) {
    if let Some(y) = y.own() {
        *y += a * x[thread.index().x];
    }
}

#[kernel]
pub fn opaque(_: &Thread, mut values: Disjoint<u32>) {
    if let Some(value) = values.own() {
        *value = core::hint::black_box(*value) + 1;
    }
}

/// Has each of the panics that a GPU reports without `core`'s formatting.
#[kernel]
pub fn fail(_: &Thread, way: u32, [a, b]: [usize; 2], values: &[usize], mut out: Disjoint<usize>) {
    *out.own().unwrap() = match way {
        0 => values[a],
        1 => values[a..b].len(),
        2 => *values.get(a).unwrap(),
        3 => a / b,
        4 => a % b,
        _ => {
            assert!(a == b);
            0
        }
    };
}
