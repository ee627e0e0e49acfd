//! Deciding when the lanes of a warp have met at a shuffle or vote.
//!
//! A call that names its lanes waits for exactly those. One that does not takes the lanes that reach
//! it together, which the simulator must infer, since its lanes do not run in lock-step.

use offramp_jit::simulated::CONVERGED_LANES;

use crate::fiber::{Fiber, FiberState, Headway, Spin, WarpCall};

/// Whether to go on waiting for lanes that are spinning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    Wait,
    Exhausted,
}

fn lanes_where(warp: &[Fiber], test: impl Fn(&FiberState) -> bool) -> u64 {
    warp.iter()
        .enumerate()
        .fold(0, |lanes, (lane, fiber)| lanes | u64::from(test(&fiber.state)) << lane)
}

fn call_of(fiber: &Fiber) -> Option<WarpCall> {
    if let FiberState::InWarp(call) = fiber.state { Some(call) } else { None }
}

/// Lets one group of waiting lanes go on, if any may.
pub(crate) fn release(warp: &mut [Fiber], patience: Patience) -> Headway {
    let Some(group) = named_group(warp).or_else(|| converged_group(warp, patience)) else {
        return Headway::Stalled;
    };

    let mut values: [u64; 64] = [0; 64];
    for (lane, fiber) in warp.iter().enumerate().filter(|(lane, _)| group >> lane & 1 != 0) {
        values[lane] = call_of(fiber).map_or(0, |call| call.value);
    }
    let votes = values
        .iter()
        .enumerate()
        .fold(0, |votes, (lane, &value)| votes | u64::from(value != 0) << lane);

    for (_, fiber) in warp.iter_mut().enumerate().filter(|(lane, _)| group >> lane & 1 != 0) {
        let source = call_of(fiber).and_then(|call| call.source);
        fiber.state = FiberState::Ready(
            source.map_or(votes, |source| values.get(source as usize).copied().unwrap_or(0)),
        );
    }
    Headway::Made
}

fn named_group(warp: &[Fiber]) -> Option<u64> {
    let alive = lanes_where(warp, |state| *state != FiberState::Ended);
    let mut tried: u64 = 0;
    for (lane, fiber) in warp.iter().enumerate() {
        let Some(WarpCall { lanes, .. }) =
            call_of(fiber).filter(|it| it.lanes != CONVERGED_LANES && tried >> lane & 1 == 0)
        else {
            continue;
        };
        let arrived = lanes_where(
            warp,
            |state| matches!(state, FiberState::InWarp(other) if other.lanes == lanes),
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
    let unnamed = warp.iter().filter_map(call_of).filter(|call| call.lanes == CONVERGED_LANES);
    let first = unnamed.min_by_key(|call| (call.source.is_some(), call.site))?;
    let may_yet_come = |state: &FiberState| match state {
        FiberState::Ready(_) => true,
        // It may be waiting for a lock that one of the voters holds.
        FiberState::Spinning(Spin::ForAnyone) if first.source.is_none() => false,
        FiberState::Spinning(_) => patience == Patience::Wait,
        _ => false,
    };
    let is_there = |state: &FiberState| matches!(state, FiberState::InWarp(other) if (other.site, other.lanes) == (first.site, CONVERGED_LANES));
    (lanes_where(warp, may_yet_come) == 0).then(|| lanes_where(warp, is_there))
}
