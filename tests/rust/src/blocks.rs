//! Kernels that own rows, share memory and combine their threads' values.

use offramp::device::*;
use offramp::kernel;

/// Joins two runs of numbers if the second follows the first, so that any wrong order shows.
fn join([start, end, breaks]: [u32; 3], [next, last, more]: [u32; 3]) -> [u32; 3] {
    [start, last, breaks + more + u32::from(end + 1 != next)]
}

fn number(thread: &Thread) -> usize {
    let (at, size) = (thread.index_in_block(), thread.block_size());
    (at.z * size.y + at.y) * size.x + at.x
}

/// Each thread leaves the reduction and the scan of its warp's numbers, and then of its block's.
#[kernel]
pub fn combine(
    thread: &Thread,
    results: &[SharedCell<[[u32; 3]; 4]>],
    #[shared] scratch: &Scratch<[u32; 3]>,
) {
    let (size, at) = (thread.block_size(), number(thread));
    let own: [u32; 3] = [at as u32, at as u32, 0];
    results[thread.block_index().x * size.x * size.y * size.z + at].set([
        thread.warp_reduce(own, join),
        thread.warp_scan(own, join),
        thread.block_reduce(own, scratch, join),
        thread.block_scan(own, scratch, join),
    ]);
}

#[kernel]
pub fn vote(thread: &Thread, mut seen: Disjoint<[u64; 8]>) {
    let (own, lane) = (thread.index().x as u64, thread.lane());
    *seen.own().unwrap() = [
        thread.warp_size() as u64,
        thread.ballot(lane.is_multiple_of(3)),
        thread.any(own == 70).into(),
        thread.all(own != 70).into(),
        thread.all(true).into(),
        thread.any(false).into(),
        thread.shuffle_up(own, 2),
        thread.shuffle_xor(own, 5),
    ];
}

/// The last block to finish adds up what all have written.
#[kernel]
pub fn sum_in_last_block(thread: &Thread, parts: &[Atomic<u32>], state: &[Atomic<u32>]) {
    parts[thread.index().x].store(thread.index().x as u32);
    thread.block_fence();
    thread.device_fence();
    if state[0].fetch_add(1) as usize == parts.len() - 1 {
        thread.device_fence();
        state[1].store(parts.iter().map(Atomic::load).sum());
    }
}

/// Each owner adds a thousand times its thread's index, and one more than the place.
#[kernel]
pub fn sign(
    thread: &Thread,
    mut of_threads: Rows<u32>,
    #[per_block] mut of_blocks: Rows<u32>,
    #[per_block] mut for_blocks: Disjoint<u32>,
    #[per_warp] mut for_warps: Disjoint<u32>,
) {
    let mark = |place: usize| (1000 * thread.index().x + place + 1) as u32;
    for (place, row) in of_threads.iter_mut().chain(of_blocks.iter_mut()) {
        row.iter_mut().for_each(|value| *value += mark(place));
    }
    for (place, value) in for_blocks.iter_mut().chain(for_warps.iter_mut()) {
        *value += mark(place.x);
    }
}

/// Reverses a block's values through one shared slice, and adds its bytes through another.
#[kernel(instances(<[u16; 3]>, <[f64; 2]>), max_threads = 128, min_blocks = 2)]
pub fn reverse<T: Pod>(
    thread: &Thread,
    mut values: Disjoint<T>,
    mut lengths: Disjoint<[usize; 3]>,
    #[shared] bytes: &[SharedCell<u8>],
    #[shared] fixed: &SharedCell<[u8; 3]>,
    #[shared] staged: &[SharedCell<T>],
) {
    let (at, own) = (thread.index_in_block().x, values.own().unwrap());
    staged[at].set(*own);
    if at == 0 {
        fixed.set([1, 2, 3]);
        bytes.iter().for_each(|byte| byte.set(1));
    }
    thread.barrier();
    // SAFETY: the barrier follows every write.
    *own = unsafe { SharedCell::as_plain(staged) }[staged.len() - 1 - at];
    let ones: usize = bytes.iter().map(|byte| usize::from(byte.get())).sum();
    *lengths.own().unwrap() = [ones, fixed.get()[2].into(), staged.len()];
}

/// One grid-stride loop, which leaves the thread that has come to each element, and how many it had before.
#[kernel]
pub fn trace_strides(thread: &Thread, turns: &[Atomic<u32>], mut visits: Disjoint<[u32; 2]>) {
    for (_, visit) in visits.iter_mut() {
        let (at, size) = (thread.index(), thread.grid_size());
        let own: usize = (at.z * size.y + at.y) * size.x + at.x;
        *visit = [own as u32, turns[own].fetch_add(1)];
    }
}

/// Loops whose turns depend on each other.
#[kernel]
pub fn stride_until(_: &Thread, mut values: Disjoint<u32>) {
    for (_, value) in values.iter_mut() {
        if *value == 0 {
            break;
        }
        *value += 1;
    }
}

#[kernel]
pub fn stride_counting(_: &Thread, mut count: u32, mut values: Disjoint<u32>) {
    for (_, value) in values.iter_mut() {
        count += 1;
        *value = count;
    }
}

#[kernel]
pub fn stride_shuffling(thread: &Thread, mut values: Disjoint<u32>) {
    for (_, value) in values.iter_mut() {
        *value = thread.shuffle_xor(*value, 1);
    }
}
