//! Loops whose threads ask for one chunk at a time: dynamic, guided and runtime schedules, and `ordered`.
//!
//! A team counts iterations through all its loops. So under `nowait` its threads may be any number of
//! loops apart, with nothing to set up or to free.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_system::thread::wait;

use super::static_loops::{Iterations, MODIFIERS, STATIC, STATIC_CHUNKED};
use super::task::ImplicitTask;

const DYNAMIC: i32 = 35;
const RUNTIME: i32 = 37;
const RUNTIME_SIMD: i32 = 47;
/// Each schedule has a twin for `ordered` loops, this much higher.
const ORDERED: i32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum LoopSchedule {
    Static,
    Dynamic,
    Guided,
}

#[derive(Default)]
pub(super) struct SharedDispatch {
    /// The iterations that have been taken, of dynamic and guided loops.
    taken: AtomicU64,
    /// The iterations that have had their turn, of `ordered` loops.
    turns: AtomicU64,
}

#[derive(Clone, Copy)]
struct DispatchedLoop {
    iterations: Iterations,
    schedule: LoopSchedule,
    chunk: u64,
    /// Where it starts in the team's counts.
    taken_before: u64,
    turns_before: u64,
    /// Where this thread's next static chunk starts.
    next_static: u64,
    /// The iteration that it is in, and whether that has had its turn.
    running: u64,
    has_had_turn: bool,
}

/// One thread's view of its team's loops.
#[derive(Default)]
pub(super) struct Dispatch {
    /// The team's counts at the end of the current loop.
    ends: Cell<(u64, u64)>,
    current: Cell<Option<DispatchedLoop>>,
}

impl ImplicitTask<'_> {
    pub(super) fn begin_dispatch(&self, kind: i32, iterations: Iterations, chunk: i64) {
        let kind: i32 = kind & !MODIFIERS;
        let is_ordered: bool = kind >= STATIC_CHUNKED + ORDERED;
        let (schedule, chunk) =
            self.schedule_of(if is_ordered { kind - ORDERED } else { kind }, chunk);
        if schedule != LoopSchedule::Static
            && !self.region.has_balanced_load.load(Ordering::Relaxed)
        {
            self.region.has_balanced_load.store(true, Ordering::Relaxed);
        }

        let (trips, threads) = (iterations.count, u64::from(self.team_size()));
        let chunk: u64 = match u64::try_from(chunk) {
            _ if threads == 1 => trips,
            Ok(chunk @ 1..) => chunk,
            _ if schedule == LoopSchedule::Static => trips.div_ceil(threads),
            _ => 1,
        };
        let schedule = if threads == 1 { LoopSchedule::Static } else { schedule };

        let (taken_before, turns_before) = self.dispatch.ends.get();
        self.dispatch.ends.set((
            taken_before + if schedule == LoopSchedule::Static { 0 } else { trips },
            turns_before + if is_ordered { trips } else { 0 },
        ));
        self.dispatch.current.set(Some(DispatchedLoop {
            iterations,
            schedule,
            chunk,
            taken_before,
            turns_before,
            next_static: chunk.saturating_mul(self.number.into()),
            running: 0,
            has_had_turn: false,
        }));
    }

    fn schedule_of(&self, kind: i32, chunk: i64) -> (LoopSchedule, i64) {
        match kind {
            STATIC => (LoopSchedule::Static, 0),
            STATIC_CHUNKED => (LoopSchedule::Static, chunk),
            DYNAMIC => (LoopSchedule::Dynamic, chunk),
            RUNTIME | RUNTIME_SIMD => match self.schedule() {
                (kind, chunk) if kind & 0xFF == 1 => (LoopSchedule::Static, chunk.into()),
                (kind, chunk) if kind & 0xFF == 2 => (LoopSchedule::Dynamic, chunk.into()),
                (_, chunk) => (LoopSchedule::Guided, chunk.into()),
            },
            _ => (LoopSchedule::Guided, chunk),
        }
    }

    /// This thread's next chunk, with the loop that it is of.
    #[inline]
    pub(super) fn next_chunk(&self) -> Option<(Iterations, Range<u64>)> {
        let mut state: DispatchedLoop = self.dispatch.current.take()?;
        let (trips, threads) = (state.iterations.count, u64::from(self.team_size()));
        let cut = |first: u64, len: u64| first..first.saturating_add(len).min(trips);

        let chunk: Range<u64> = match self.team.filter(|_| state.schedule != LoopSchedule::Static) {
            None => {
                let first: u64 = state.next_static;
                state.next_static = first.saturating_add(state.chunk.saturating_mul(threads));
                cut(first, state.chunk)
            }
            Some(team) => {
                let from = |taken: u64| {
                    let first: u64 = (taken - state.taken_before).min(trips);
                    let is_guided: bool = state.schedule == LoopSchedule::Guided;
                    let share: u64 = if is_guided { (trips - first) / (2 * threads) } else { 0 };
                    cut(first, state.chunk.max(share))
                };
                let take = |taken: u64| {
                    Some(from(taken))
                        .filter(|it| !it.is_empty())
                        .map(|it| state.taken_before + it.end)
                };
                let taken = &team.dispatch.taken;
                from(taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?)
            }
        };

        if chunk.is_empty() {
            return None;
        }
        self.dispatch.current.set(Some(DispatchedLoop { running: chunk.start, ..state }));
        Some((state.iterations, chunk))
    }

    /// Waits until the iterations before this one have had their turn.
    pub(crate) fn begin_ordered(&self) {
        let (Some(team), Some(state)) = (self.team, self.dispatch.current.get()) else { return };
        let own: u64 = state.turns_before + state.running;
        let is_turn = || team.dispatch.turns.load(Ordering::Acquire) == own;
        if !is_turn() {
            team.staff();
            wait::poll(is_turn);
        }
    }

    pub(crate) fn end_ordered(&self) {
        let (Some(team), Some(state)) = (self.team, self.dispatch.current.get()) else { return };
        team.dispatch.turns.store(state.turns_before + state.running + 1, Ordering::Release);
        self.dispatch.current.set(Some(DispatchedLoop { has_had_turn: true, ..state }));
    }

    /// Ends an iteration of an `ordered` loop, which may have had no `ordered` region.
    pub(super) fn end_iteration(&self) {
        let Some(state) = self.dispatch.current.get() else { return };
        if !state.has_had_turn {
            self.begin_ordered();
            self.end_ordered();
        }
        let next = DispatchedLoop { running: state.running + 1, has_had_turn: false, ..state };
        self.dispatch.current.set(Some(next));
    }
}
