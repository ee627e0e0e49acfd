//! Deciding when the lanes of a warp have met at a shuffle or vote.
//!
//! A call that names its lanes waits for exactly those. One that does not takes the lanes that reach
//! it together, which the simulator must infer, since its lanes do not run in lock-step.

use offramp_jit::simulated::CONVERGED_LANES;

use crate::fiber::{Fiber, Meeting, Spin, State};

/// Whether to go on waiting for lanes that are spinning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    Wait,
    Exhausted,
}

fn lanes_where(warp: &[Fiber], test: impl Fn(&State) -> bool) -> u64 {
    warp.iter()
        .enumerate()
        .fold(0, |lanes, (lane, fiber)| lanes | u64::from(test(&fiber.state)) << lane)
}

fn meeting_of(fiber: &Fiber) -> Option<Meeting> {
    if let State::InWarp(meeting) = fiber.state { Some(meeting) } else { None }
}

/// Lets one group of waiting lanes go on, if any may. Says whether it did.
pub(crate) fn release(warp: &mut [Fiber], patience: Patience) -> bool {
    let Some(group) = named_group(warp).or_else(|| converged_group(warp, patience)) else {
        return false;
    };
    let mut values: [u64; 64] = [0; 64];
    for (lane, fiber) in warp.iter().enumerate().filter(|(lane, _)| group >> lane & 1 != 0) {
        values[lane] = meeting_of(fiber).map_or(0, |meeting| meeting.value);
    }
    let votes = values
        .iter()
        .enumerate()
        .fold(0, |votes, (lane, &value)| votes | u64::from(value != 0) << lane);
    for (_, fiber) in warp.iter_mut().enumerate().filter(|(lane, _)| group >> lane & 1 != 0) {
        let source = meeting_of(fiber).and_then(|meeting| meeting.source);
        fiber.state = State::Ready(
            source.map_or(votes, |source| values.get(source as usize).copied().unwrap_or(0)),
        );
    }
    true
}

fn named_group(warp: &[Fiber]) -> Option<u64> {
    let alive = lanes_where(warp, |state| *state != State::Ended);
    let mut tried: u64 = 0;
    for (lane, fiber) in warp.iter().enumerate() {
        let Some(Meeting { lanes, .. }) =
            meeting_of(fiber).filter(|it| it.lanes != CONVERGED_LANES && tried >> lane & 1 == 0)
        else {
            continue;
        };
        let arrived = lanes_where(
            warp,
            |state| matches!(state, State::InWarp(other) if other.lanes == lanes),
        );
        if lanes & alive & !arrived == 0 {
            return Some(arrived);
        }
        tried |= arrived;
    }
    None
}

/// Hardware finishes a branch before it goes past the join, so the earliest call goes first. Votes go
/// before shuffles: a vote is right for any group, but a shuffle needs the lanes that it reads.
fn converged_group(warp: &[Fiber], patience: Patience) -> Option<u64> {
    let unnamed =
        warp.iter().filter_map(meeting_of).filter(|meeting| meeting.lanes == CONVERGED_LANES);
    let first = unnamed.min_by_key(|meeting| (meeting.source.is_some(), meeting.site))?;
    let may_yet_come = |state: &State| match state {
        State::Ready(_) => true,
        // It may be waiting for a lock that one of the voters holds.
        State::Spinning(Spin::ForAnyone) if first.source.is_none() => false,
        State::Spinning(_) => patience == Patience::Wait,
        _ => false,
    };
    let is_there = |state: &State| matches!(state, State::InWarp(other) if (other.site, other.lanes) == (first.site, CONVERGED_LANES));
    (lanes_where(warp, may_yet_come) == 0).then(|| lanes_where(warp, is_there))
}
