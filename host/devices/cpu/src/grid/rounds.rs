//! Deciding which of a block's threads go on, once all have waited or ended.
//!
//! The links of a chain are made from `base`, the address by which the fibers know the first seat.

use std::ops::Range;

use offramp_device_protocol::native::{BALLOT, ENDED, Seat, WARP_SIZE, WHOLE_BLOCK as BARRIER};
use offramp_system::arch::FiberContext;

const LANES: usize = WARP_SIZE as usize;

pub(super) enum Round {
    /// The seats are chained, from this one on.
    From(usize),
    /// All are chained for the next block.
    Finished,
    Stuck,
}

/// Chains these threads, each at the start of its fiber.
pub(super) fn start(
    seats: &mut [Seat],
    base: *mut Seat,
    starts: &[FiberContext],
    threads: Range<usize>,
) {
    for thread in threads {
        let seat: &mut Seat = &mut seats[thread];
        (seat.context, seat.wait, seat.next) =
            (starts[thread], ENDED, base.wrapping_add(thread + 1));
    }
}

/// Ends every wait that can end, and chains those threads.
#[inline]
pub(super) fn plan(seats: &mut [Seat], base: *mut Seat) -> Round {
    let (first, mut differences) = (seats[0].wait, 0);
    for (thread, seat) in seats.iter_mut().enumerate() {
        differences |= seat.wait ^ first;
        seat.next = base.wrapping_add(thread + 1);
    }
    match (differences, first) {
        (0, BARRIER) => return Round::From(0),
        (0, ENDED) => return Round::Finished,
        _ => {}
    }

    let mut next: usize = seats.len();
    for (number, warp) in seats.chunks_mut(LANES).enumerate().rev() {
        if !exchange(warp) {
            continue;
        }
        for (lane, seat) in warp.iter_mut().enumerate().rev().filter(|(_, it)| it.wait != ENDED) {
            seat.next = base.wrapping_add(next);
            next = number * LANES + lane;
        }
    }
    if next < seats.len() { Round::From(next) } else { Round::Stuck }
}

/// Answers the warp's shuffle or vote, unless some lane is at a barrier.
#[inline]
fn exchange(warp: &mut [Seat]) -> bool {
    let mut values: [u64; LANES] = [0; LANES];
    let mut has_voters: bool = false;
    for (value, seat) in values.iter_mut().zip(&*warp) {
        match seat.wait {
            BARRIER => return false,
            ENDED => {}
            wait => (*value, has_voters) = (seat.value, has_voters | (wait == BALLOT)),
        }
    }

    if has_voters {
        let votes: u64 = values.iter().rfold(0, |votes, &vote| votes << 1 | u64::from(vote != 0));
        warp.iter_mut().for_each(|seat| seat.value = votes);
    } else {
        warp.iter_mut().for_each(|seat| seat.value = values[seat.wait as usize % LANES]);
    }
    true
}

/// Where the threads of a block that is stuck are.
pub(super) fn describe(seats: &[Seat]) -> String {
    let [waiting, ended] =
        [BARRIER, ENDED].map(|wait| seats.iter().filter(|seat| seat.wait == wait).count());
    let shuffling: usize = seats.len() - waiting - ended;
    format!("{waiting} wait at it, {shuffling} wait at a shuffle, and {ended} have ended")
}
