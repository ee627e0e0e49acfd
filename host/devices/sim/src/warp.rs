//! A warp's lanes, and deciding when they have met at a shuffle or vote.
//!
//! A call that names its lanes waits for exactly those. One that does not takes the lanes that reach
//! it together, which the simulator must infer, since its lanes do not run in lock-step.

use std::{iter, mem};

use offramp_jit::simulated::{CONVERGED_LANES, ThreadRecord, Wait};

/// Whether something happened that could let another thread go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Headway {
    Made,
    Stalled,
}

/// Whether to go on waiting for lanes that are spinning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    Wait,
    Exhausted,
}

/// What a warp's lanes wait for. It spares the scheduler most passes over their records.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Warp {
    /// For each [`Wait`], the lanes that have it. A lane that has been woken still has the old one in its record.
    masks: [u64; Wait::Ended as usize + 1],
    /// Whether every lane made the same call last, as they nearly always do.
    is_uniform: bool,
}

/// The numbers of the lanes in a mask.
pub(crate) fn each(mut lanes: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

fn all_of(lanes: &[ThreadRecord]) -> u64 {
    u64::MAX >> (u64::BITS as usize - lanes.len())
}

/// Those of `among` whose records pass the test.
fn lanes_where(lanes: &[ThreadRecord], among: u64, test: impl Fn(&ThreadRecord) -> bool) -> u64 {
    each(among).fold(0, |found, lane| found | u64::from(test(&lanes[lane])) << lane)
}

/// Whether all wait at one call, and name the same lanes or barrier.
#[inline]
pub(crate) fn are_at_one_call(threads: &[ThreadRecord]) -> bool {
    let call = |it: &ThreadRecord| [it.wait as u64 | u64::from(it.site) << 32, it.operands[0]];
    let first: [u64; 2] = call(&threads[0]);
    let differences: [u64; 2] = threads
        .iter()
        .map(call)
        .fold([0; 2], |bits, call| [bits[0] | call[0] ^ first[0], bits[1] | call[1] ^ first[1]]);
    differences == [0; 2]
}

#[inline]
fn is_uniform(lanes: &[ThreadRecord]) -> bool {
    match lanes[0] {
        ThreadRecord { wait: Wait::Barrier, operands: [_, count, _], .. } if count != 0 => {
            are_at_one_call(lanes) && lanes.iter().all(|lane| lane.operands[1] == count)
        }
        ThreadRecord { wait: Wait::Barrier | Wait::Ballot | Wait::Shuffle, .. } => {
            are_at_one_call(lanes)
        }
        ThreadRecord { wait, .. } => lanes.iter().all(|lane| lane.wait == wait),
    }
}

impl Warp {
    /// Puts the lanes at the kernel's start.
    pub(crate) fn start(lanes: &mut [ThreadRecord]) -> Self {
        lanes.iter_mut().for_each(|lane| lane.resume_at = 0);
        let mut warp = Self::default();
        warp.masks[Wait::Nothing as usize] = all_of(lanes);
        warp
    }

    /// Reads the records of the lanes that could run, and have had their turn.
    #[inline]
    pub(crate) fn survey(&mut self, lanes: &[ThreadRecord]) -> Headway {
        let ran: u64 = self.runnable();
        let [woken, spinning @ ..] = RUNNABLE.map(|wait| mem::take(&mut self.masks[wait as usize]));
        self.is_uniform = ran == all_of(lanes) && is_uniform(lanes);
        if self.is_uniform {
            self.masks[lanes[0].wait as usize] = ran;
        } else {
            each(ran).for_each(|lane| self.masks[lanes[lane].wait as usize] |= 1 << lane);
        }

        let is_as_before = |(&wait, before): (&Wait, u64)| self.masks[wait as usize] == before;
        let is_stalled: bool = woken == 0 && RUNNABLE[1..].iter().zip(spinning).all(is_as_before);
        if is_stalled { Headway::Stalled } else { Headway::Made }
    }

    #[inline]
    pub(crate) fn with(&self, waits: &[Wait]) -> u64 {
        waits.iter().fold(0, |lanes, &wait| lanes | self.masks[wait as usize])
    }

    #[inline]
    pub(crate) fn runnable(&self) -> u64 {
        self.with(&RUNNABLE)
    }

    /// Those of `among` whose calls pass the test. It must give one answer for a uniform warp.
    #[inline]
    pub(crate) fn calling(
        &self,
        lanes: &[ThreadRecord],
        among: u64,
        test: impl Fn(&ThreadRecord) -> bool,
    ) -> u64 {
        match self.is_uniform {
            true if test(&lanes[0]) => among,
            true => 0,
            false => lanes_where(lanes, among, test),
        }
    }

    /// Ends the wait of the lanes in `group`, which are at a barrier, shuffle or vote.
    #[inline]
    pub(crate) fn wake(&mut self, group: u64) {
        for wait in [Wait::Ballot, Wait::Shuffle, Wait::Barrier] {
            self.masks[wait as usize] &= !group;
        }
        self.masks[Wait::Nothing as usize] |= group;
    }
}

const RUNNABLE: [Wait; 4] = [Wait::Nothing, Wait::Busy, Wait::Team, Wait::Anyone];
const IN_WARP: [Wait; 2] = [Wait::Ballot, Wait::Shuffle];

/// The lanes that a shuffle or vote names.
fn named(lane: &ThreadRecord) -> u64 {
    lane.operands[0]
}

/// Lets one group of waiting lanes go on, if any may.
#[inline]
pub(crate) fn release(warp: &mut Warp, lanes: &mut [ThreadRecord], patience: Patience) -> Headway {
    let group: Option<u64> = match warp.with(&IN_WARP) {
        0 => None,
        waiting if warp.is_uniform => Some(waiting),
        waiting => {
            let unnamed: u64 = lanes_where(lanes, waiting, |lane| named(lane) == CONVERGED_LANES);
            named_group(warp, lanes, unnamed)
                .or_else(|| converged_group(warp, lanes, unnamed, patience))
        }
    };
    let Some(group) = group else { return Headway::Stalled };

    answer(lanes, group, group & warp.with(&[Wait::Ballot]));
    warp.wake(group);
    Headway::Made
}

/// Answers a warp whose lanes [are at one call](are_at_one_call).
#[inline]
pub(crate) fn answer_all(lanes: &mut [ThreadRecord]) {
    let all: u64 = all_of(lanes);
    answer(lanes, all, if lanes[0].wait == Wait::Ballot { all } else { 0 });
}

/// Gives the `voters` their group's votes, and the rest of it the values that they ask for.
fn answer(lanes: &mut [ThreadRecord], group: u64, voters: u64) {
    if group == all_of(lanes) && voters == 0 {
        for lane in 0..lanes.len() {
            let source: Option<&ThreadRecord> = lanes.get(lanes[lane].operands[2] as usize);
            lanes[lane].answer = source.map_or(0, |source| source.operands[1]);
        }
        return;
    }

    let votes: u64 = lanes_where(lanes, group, |lane| lane.operands[1] != 0);
    each(voters).for_each(|lane| lanes[lane].answer = votes);
    for lane in each(group & !voters) {
        let source: u64 = lanes[lane].operands[2];
        let takes_part: bool = source < u64::BITS.into() && group >> source & 1 != 0;
        lanes[lane].answer = if takes_part { lanes[source as usize].operands[1] } else { 0 };
    }
}

fn named_group(warp: &Warp, lanes: &[ThreadRecord], unnamed: u64) -> Option<u64> {
    let alive: u64 = all_of(lanes) & !warp.with(&[Wait::Ended]);
    let mut untried: u64 = warp.with(&IN_WARP) & !unnamed;
    while let Some(first) = each(untried).next() {
        let wanted: u64 = named(&lanes[first]);
        let arrived: u64 = lanes_where(lanes, untried, |lane| named(lane) == wanted);
        if wanted & alive & !arrived == 0 {
            return Some(arrived);
        }
        untried &= !arrived;
    }
    None
}

/// Hardware finishes a branch before it goes past the join, so the earliest call goes first. Votes go
/// before shuffles: a vote is right for any group, but a shuffle needs the lanes that it reads.
fn converged_group(
    warp: &Warp,
    lanes: &[ThreadRecord],
    unnamed: u64,
    patience: Patience,
) -> Option<u64> {
    let voters: u64 = unnamed & warp.with(&[Wait::Ballot]);
    let may_yet_come: u64 = match patience {
        Patience::Exhausted => warp.with(&[Wait::Nothing]),
        // Such a lane may be waiting for a lock that one of the voters holds.
        Patience::Wait if voters != 0 => warp.runnable() & !warp.with(&[Wait::Anyone]),
        Patience::Wait => warp.runnable(),
    };
    if may_yet_come != 0 {
        return None;
    }

    let candidates: u64 = if voters != 0 { voters } else { unnamed };
    let site: u32 = each(candidates).map(|lane| lanes[lane].site).min()?;
    Some(lanes_where(lanes, unnamed, |lane| lane.site == site))
}
