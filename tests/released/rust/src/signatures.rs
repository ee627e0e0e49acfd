//! Every item of `offramp::device`, with its signature. Compiling this is the test.

#![expect(dead_code, reason = "nothing here is run")]

use core::fmt::Debug;
use core::hash::Hash;

use bytemuck::Pod;
use offramp::device::{Atomic, Disjoint, Float, Integer, Number, Thread, Xyz};

fn thread<T: Pod>() {
    let _: [fn(&Thread) -> Xyz; 6] = [
        Thread::index,
        Thread::index_in_block,
        Thread::block_index,
        Thread::block_size,
        Thread::block_count,
        Thread::grid_size,
    ];
    let _: [fn(&Thread) -> usize; 2] = [Thread::warp_size, Thread::lane];
    let _: fn(&Thread) = Thread::barrier;
    let _: [fn(&Thread, T, usize) -> T; 2] = [Thread::shuffle, Thread::shuffle_down];
}

fn xyz(Xyz { x, y, z }: Xyz) -> [usize; 3] {
    fn is_size<T: Copy + Debug + Eq + Hash + From<usize> + From<[usize; 2]> + From<[usize; 3]>>() {}
    is_size::<Xyz>();
    [x, y, z]
}

fn disjoint<'a, T: 'a>() {
    let _: fn(&Disjoint<'a, T>) -> Xyz = Disjoint::size;
    let _: for<'b> fn(&'b mut Disjoint<'a, T>) -> Option<&'b mut T> = Disjoint::own;
    let _: fn(&mut Disjoint<'a, T>) -> *mut T = Disjoint::as_mut_ptr;
}

fn iter_mut<'a, T>(slice: &'a mut Disjoint<'_, T>) -> impl Iterator<Item = (Xyz, &'a mut T)> {
    slice.iter_mut()
}

fn number<T: Number + Debug>(value: T, atomic: &Atomic<T>) -> (impl Pod, &(impl Debug + Sync)) {
    let _: fn(&Atomic<T>) -> T = Atomic::load;
    let _: fn(&Atomic<T>, T) = Atomic::store;
    let _: fn(&Atomic<T>, T, T) -> Result<T, T> = Atomic::compare_exchange;
    let _: [fn(&Atomic<T>, T) -> T; 4] =
        [Atomic::swap, Atomic::fetch_add, Atomic::fetch_min, Atomic::fetch_max];
    (value, atomic)
}

fn integer<T: Integer + Debug>() {
    let _: [fn(&Atomic<T>, T) -> T; 3] = [Atomic::fetch_and, Atomic::fetch_or, Atomic::fetch_xor];
    let _ = number::<T>;
}

fn float<T: Float>() {
    let _: &[fn(T) -> T] = &[T::sqrt, T::cbrt, T::fract, T::floor, T::ceil, T::trunc, T::round];
    let _: &[fn(T) -> T] = &[T::round_ties_even, T::exp, T::exp2, T::exp_m1];
    let _: &[fn(T) -> T] = &[T::ln, T::ln_1p, T::log2, T::log10];
    let _: &[fn(T) -> T] = &[T::sin, T::cos, T::tan, T::asin, T::acos, T::atan];
    let _: &[fn(T) -> T] = &[T::sinh, T::cosh, T::tanh, T::asinh, T::acosh, T::atanh];
    let _: &[fn(T, T) -> T] = &[T::hypot, T::powf, T::atan2];
    let _: fn(T, T, T) -> T = T::mul_add;
    let _: fn(T, i32) -> T = T::powi;
    let _: fn(T) -> (T, T) = T::sin_cos;
}

fn implementors() {
    let _ = (integer::<u32>, integer::<i32>, integer::<u64>, integer::<i64>);
    let _ = (number::<f32>, number::<f64>, float::<f32>, float::<f64>);
}
