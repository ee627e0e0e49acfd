//! Kernels that each use one part of what a kernel can.

#![no_std]

use core::fmt::Write;

use bytemuck::{Pod, Zeroable};
use offramp::device::*;
use offramp::kernel;

#[kernel]
pub fn nothing(_: &Thread) {}

#[kernel]
pub fn locate(thread: &Thread, mut places: Disjoint<[[usize; 3]; 6]>) {
    if let Some(own) = places.own() {
        let (of_block, of_grid) = (
            (thread.block_index(), thread.block_size()),
            (thread.block_count(), thread.grid_size()),
        );
        *own =
            [thread.index(), thread.index_in_block(), of_block.0, of_block.1, of_grid.0, of_grid.1]
                .map(|Xyz { x, y, z }| [x, y, z]);
    }
}

#[kernel]
pub fn count_visits(_: &Thread, mut visits: Disjoint<u32>) {
    let size = visits.size();
    for (Xyz { x, y, z }, visit) in visits.iter_mut() {
        *visit += 1 + ((z * size.y + y) * size.x + x) as u32;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Particle {
    pub place: [f64; 3],
    pub mass: f32,
    pub tags: [u16; 2],
}

#[kernel]
pub fn echo(
    _: &Thread,
    byte: u8,
    particle: Particle,
    wide: u128,
    [first, second]: [i16; 2],
    mut particles: Disjoint<Particle>,
    mut sums: Disjoint<u128>,
) {
    *particles.own().unwrap() = particle;
    *sums.own().unwrap() = wide / u128::from(byte) + (first - second) as u128;
}

#[kernel]
pub fn tally(
    thread: &Thread,
    unsigned: &[Atomic<u32>],
    signed: &[Atomic<i64>],
    single: &[Atomic<f32>],
    double: &[Atomic<f64>],
) {
    let own = thread.index().x;
    unsigned[0].fetch_add(own as u32);
    unsigned[1].fetch_or(1 << (own % 20));
    unsigned[2].fetch_xor(own as u32);
    unsigned[3].fetch_and(!(1 << (own % 20)));
    if unsigned[4].compare_exchange(0, 1).is_ok() {
        unsigned[5].fetch_add(1);
    }
    unsigned[7].fetch_add(unsigned[6].swap(1));
    signed[0].fetch_min(-(own as i64));
    signed[1].fetch_max(own as i64 - 7);
    single[0].fetch_add(0.5);
    single[1].fetch_min(-(own as f32));
    double[0].fetch_add(own as f64);
    double[1].fetch_max(own as f64);
}

/// A running sum in each block, of any shape with up to 1,024 threads.
#[kernel]
pub fn scan(
    thread: &Thread,
    sums: &[Atomic<u32>],
    #[shared] turns: &Atomic<u64>,
    #[shared] partial: &[Atomic<u32>; 1024],
) {
    let (at, size) = (thread.index_in_block(), thread.block_size());
    let (own, count) = ((at.z * size.y + at.y) * size.x + at.x, size.x * size.y * size.z);
    let result = &sums[thread.block_index().x * count + own];
    if own == 0 {
        turns.store(0);
    }
    partial[own].store(result.load());
    for step in 0..count.next_power_of_two().ilog2() {
        thread.barrier();
        let below = own.checked_sub(1 << step).map_or(0, |below| partial[below].load());
        thread.barrier();
        partial[own].fetch_add(below);
        turns.fetch_add(1);
    }
    thread.barrier();
    assert_eq!(turns.load(), count as u64 * u64::from(count.next_power_of_two().ilog2()));
    result.store(partial[own].load());
}

/// Each thread leaves its warp's size, its lane, and what three shuffles gave it. The first warp of each
/// block takes part in none.
#[kernel]
pub fn pass_around(thread: &Thread, mut seen: Disjoint<[u64; 5]>) {
    let (own, lane) = (thread.index().x as u64, thread.lane());
    let mut shuffled: [u64; 3] = [0; 3];
    if thread.index_in_block().x >= thread.warp_size() {
        shuffled[0] = thread.shuffle(own << 40 | own, 0);
        shuffled[1] = thread.shuffle_down(own as f32, 3) as u64;
        shuffled[2] = thread.shuffle([own as u8; 5], lane ^ 1)[4].into();
    }
    let [first, above, partner] = shuffled;
    *seen.own().unwrap() = [thread.warp_size() as u64, lane as u64, first, above, partner];
}

#[kernel]
pub fn wait_in_some_blocks(thread: &Thread, runs: &[Atomic<u32>]) {
    let (at, count) = (thread.block_index(), thread.block_count());
    if at.x % 5 < 2 {
        thread.barrier();
    }
    runs[(at.z * count.y + at.y) * count.x + at.x].fetch_add(1);
}

#[kernel]
pub fn leave_early(thread: &Thread) {
    if thread.index_in_block().x != 5 {
        thread.barrier();
    }
}

macro_rules! every_function {
    ($x:ident) => {
        [
            $x.sqrt(),
            $x.floor(),
            $x.ceil(),
            $x.trunc(),
            $x.round(),
            $x.round_ties_even(),
            $x.fract(),
            $x.mul_add(3.0, 1.0),
            $x.cbrt(),
            $x.hypot(2.0),
            $x.powf(1.5),
            $x.powi(-3),
            $x.exp(),
            $x.exp2(),
            $x.exp_m1(),
            $x.ln(),
            $x.ln_1p(),
            $x.log2(),
            $x.log10(),
            $x.sin(),
            $x.cos(),
            $x.tan(),
            $x.recip().asin(),
            $x.recip().acos(),
            $x.atan(),
            $x.atan2(-2.0),
            $x.sinh(),
            $x.cosh(),
            $x.tanh(),
            $x.asinh(),
            $x.acosh(),
            $x.recip().atanh(),
            $x % 0.75,
            $x.sin_cos().1,
        ]
    };
}

pub const FUNCTIONS: usize = 34;

pub fn functions_of(single: f32, double: f64) -> [[f64; 2]; FUNCTIONS] {
    let (singles, doubles) = (every_function!(single), every_function!(double));
    core::array::from_fn(|index| [singles[index].into(), doubles[index]])
}

#[kernel]
pub fn math(thread: &Thread, inputs: &[f64], results: &[Atomic<f64>]) {
    let own = thread.index().x;
    let values = functions_of(inputs[own] as f32, inputs[own]);
    results
        .chunks(2 * FUNCTIONS)
        .nth(own)
        .unwrap()
        .iter()
        .zip(values.as_flattened())
        .for_each(|(to, &value)| to.store(value));
}

/// Uses another crate, formatting, sorting and comparison of slices.
#[kernel]
pub fn spell(thread: &Thread, expected: &[u8], mut texts: Disjoint<[u8; 16]>) {
    let mut text: heapless::String<15> = heapless::String::new();
    write!(text, "{:.2}|{:#x}", thread.index().x as f64 / 8.0, 250 + thread.index().x).unwrap();
    let own = texts.own().unwrap();
    own[..text.len()].copy_from_slice(text.as_bytes());
    own[15] = (text.as_bytes() == expected).into();
}

#[kernel]
pub fn greet(thread: &Thread, number: f32) {
    if thread.index().x == 3 {
        offramp::device::print!("100% of thread {} ", thread.index().x);
        offramp::device::println!("says {number} {:->300}", "é");
    }
}

pub const OUT_OF_BOUNDS_LINE: u32 = line!() + 4;

#[kernel]
pub fn gather(thread: &Thread, values: &[u32], mut out: Disjoint<u32>) {
    let value = values[thread.index().x];
    thread.barrier();
    assert!(value != 13, "{value} is unlucky");
    *out.own().unwrap() = value;
}

/// # Safety
/// `out` must have an element for each thread.
#[kernel]
pub unsafe fn write_reversed(thread: &Thread, mut out: Disjoint<usize>) {
    let own = thread.index().x;
    // SAFETY: the caller's promise, and each thread has an element of its own.
    unsafe { out.as_mut_ptr().add(thread.grid_size().x - 1 - own).write(own) };
}

pub mod nested {
    use offramp::device::*;

    /// It shares its name with a kernel of the module above.
    #[offramp::kernel]
    pub fn nothing(_: &Thread, mut out: Disjoint<u8>) {
        *out.own().unwrap() = 9;
    }
}

/// It is right only if all 64 threads have `filled` their slots, and it `waits`.
#[kernel]
pub fn reverse_in_block(
    thread: &Thread,
    mut values: Disjoint<u32>,
    filled: u32,
    waits: u32,
    #[shared] tile: &[Atomic<u32>; 64],
) {
    let at: usize = thread.index_in_block().x % 64;
    if (at as u32) < filled {
        tile[at].store(at as u32);
    }
    if waits != 0 {
        thread.barrier();
    }
    if let Some(own) = values.own() {
        *own = tile[63 - at].load();
    }
}

pub mod blocks;
pub mod builds;
pub mod numbers;
