//! flang's loops, which pass the runtime their body as a function.
//!
//! A program that is built with `offramp flags` has these loops in its own code, where the body is inlined,
//! and calls only [`next_chunk`]. xtask's `cpu_loops.rs` writes them.

use std::ffi::c_void;
use std::ops::Range;

use crate::libomp::{self, Location};
use crate::position::{self, Worker};
use crate::{fortran, ordered};

/// A loop's trip count. Signed counts are never negative, so they share the unsigned functions.
pub(crate) trait TripCount: Copy + Into<u64> {
    fn truncate(index: u64) -> Self;
}

impl TripCount for u32 {
    fn truncate(index: u64) -> Self {
        index as Self
    }
}

impl TripCount for u64 {
    fn truncate(index: u64) -> Self {
        index
    }
}

type LoopBody<C> = extern "C" fn(C, *mut c_void);

const AMONG_TEAMS: u64 = 1;
const AMONG_THREADS: u64 = 2;

/// One thread's way through a loop. Programs are built with this layout, so it never changes.
#[repr(C)]
#[derive(Default)]
pub(crate) struct LoopCursor {
    /// The `AMONG_` bits.
    sharing: u64,
    trips: u64,
    /// 0 stands for one even block.
    team_chunk: u64,
    thread_chunk: u64,
    /// The chunk to run. This and the rest start as zeros.
    begin: u64,
    end: u64,
    /// How many chunks the team has finished, and how many the thread has of the team's current one.
    team_round: u64,
    thread_round: u64,
}

/// The chunk that `worker` has of `all` in this `round`: chunks in turn, or one even block if `chunk` is 0.
fn chunk_of(worker: Worker, all: Range<u64>, chunk: u64, round: u64) -> Option<Range<u64>> {
    let (number, count) = (u64::from(worker.number), u64::from(worker.count));
    let len: u64 = all.end - all.start;
    let (first, size) = match (chunk, round) {
        (0, 0) => {
            let (each, spare) = (len / count, len % count);
            (number * each + number.min(spare), each + u64::from(number < spare))
        }
        (0, _) => return None,
        _ => ((round * count + number).saturating_mul(chunk), chunk),
    };
    let start: u64 = all.start.saturating_add(first);
    Some(start..start.saturating_add(size).min(all.end)).filter(|chunk| !chunk.is_empty())
}

impl LoopCursor {
    fn advance(&mut self, team: Worker, thread: Worker) -> Option<Range<u64>> {
        loop {
            let block = chunk_of(team, 0..self.trips, self.team_chunk, self.team_round)?;
            if let Some(chunk) = chunk_of(thread, block, self.thread_chunk, self.thread_round) {
                self.thread_round += 1;
                return Some(chunk);
            }
            (self.team_round, self.thread_round) = (self.team_round + 1, 0);
        }
    }
}

/// Moves `cursor` to this thread's next chunk, or says that there is none.
pub(crate) extern "C" fn next_chunk(cursor: &mut LoopCursor) -> bool {
    let share = |bit: u64, worker: fn() -> Worker| {
        if cursor.sharing & bit == 0 { Worker::ALONE } else { worker() }
    };
    let (team, thread) =
        (share(AMONG_TEAMS, position::team), share(AMONG_THREADS, position::thread));
    let is_worksharing: bool = cursor.sharing == AMONG_THREADS && thread.count > 1;

    let Some(chunk) = cursor.advance(team, thread) else {
        // flang emits no barrier after the loop, and does not say whether it has `nowait`.
        if is_worksharing {
            ordered::finish_loop(cursor.trips);
            // SAFETY: this thread is in a parallel region, whose other threads all come here.
            unsafe { fortran::barrier(libomp::unknown_location(), position::global_number()) };
        }
        return false;
    };

    if is_worksharing {
        ordered::reach(chunk.start);
    }
    (cursor.begin, cursor.end) = (chunk.start, chunk.end);
    true
}

fn run<C: TripCount>(sharing: u64, body: LoopBody<C>, data: *mut c_void, counts: [C; 3]) {
    let [trips, team_chunk, thread_chunk] = counts.map(C::into);
    let mut cursor = LoopCursor { sharing, trips, team_chunk, thread_chunk, ..Default::default() };
    while next_chunk(&mut cursor) {
        (cursor.begin..cursor.end).for_each(|index| body(C::truncate(index), data));
    }
}

pub(crate) extern "C" fn for_loop<C: TripCount>(
    _ident: Location,
    body: LoopBody<C>,
    data: *mut c_void,
    trips: C,
    _threads: C,
    chunk: C,
) {
    run(AMONG_THREADS, body, data, [trips, C::truncate(0), chunk]);
}

pub(crate) extern "C" fn distribute_loop<C: TripCount>(
    _ident: Location,
    body: LoopBody<C>,
    data: *mut c_void,
    trips: C,
    chunk: C,
) {
    run(AMONG_TEAMS, body, data, [trips, chunk, C::truncate(0)]);
}

pub(crate) extern "C" fn distribute_for_loop<C: TripCount>(
    _ident: Location,
    body: LoopBody<C>,
    data: *mut c_void,
    trips: C,
    _threads: C,
    team_chunk: C,
    thread_chunk: C,
) {
    run(AMONG_TEAMS | AMONG_THREADS, body, data, [trips, team_chunk, thread_chunk]);
}

#[cfg(test)]
mod tests {
    use super::{LoopCursor, Worker};

    #[test]
    fn shares_cover_each_iteration_once() {
        let workers = |count| (0..count).map(move |number| Worker { number, count });
        for (trips, team_chunk, thread_chunk) in
            [(0, 0, 0), (2, 0, 0), (29, 0, 0), (29, 4, 0), (29, 0, 2), (29, 1, 3), (7, 100, 100)]
        {
            let mut seen: Vec<u64> = Vec::new();
            for (team, thread) in workers(3).flat_map(|team| workers(2).map(move |it| (team, it))) {
                let mut cursor =
                    LoopCursor { trips, team_chunk, thread_chunk, ..Default::default() };
                seen.extend(std::iter::from_fn(|| cursor.advance(team, thread)).flatten());
            }
            seen.sort_unstable();
            assert_eq!(seen, (0..trips).collect::<Vec<_>>(), "by {team_chunk} and {thread_chunk}");
        }
    }
}
