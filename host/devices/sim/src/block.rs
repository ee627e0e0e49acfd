//! Running the threads of one block in turns, and noticing when they never can finish.

use crate::crash::Crash;
use crate::fiber::{Barrier, Fiber, Spin, Stacks, State};
use crate::grid::Run;
use crate::warp::{self, Patience};

/// How many rounds a shuffle waits for lanes that are spinning and getting nowhere.
const PATIENT_ROUNDS: u32 = 4096;

/// Why a kernel ended early.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// The thread with this description trapped, or raised a signal.
    Crash(String, Crash),
    Fault(String),
}

/// # Safety
/// The kernel must accept the run's parameters.
pub(crate) unsafe fn run(run: &Run<'_>, index: [u32; 3], stacks: &mut Stacks) -> Result<(), Stop> {
    let mut block = Block { run, index, fibers: Vec::new() };
    let started = (0..run.grid.threads.iter().product()).try_for_each(|number| {
        // SAFETY: the caller's promise; the fiber is retired below.
        unsafe { Fiber::new(run, index, number, stacks) }.map(|fiber| block.fibers.push(fiber))
    });
    let started = started
        .map_err(|why| Stop::Fault(format!("there is no memory for a thread's stack: {why}")));
    let finished = started.and_then(|()| block.finish());
    block.fibers.into_iter().for_each(|fiber| fiber.retire(stacks));
    finished
}

struct Block<'a> {
    run: &'a Run<'a>,
    index: [u32; 3],
    fibers: Vec<Fiber>,
}

impl Block<'_> {
    fn finish(&mut self) -> Result<(), Stop> {
        let mut idle_rounds: u32 = 0;
        while self.count(|state| *state != State::Ended) > 0 && self.run.stop.get().is_none() {
            if self.take_turns()? | self.release_barrier()? {
                idle_rounds = 0;
                continue;
            }
            idle_rounds += 1;
            let may_be_freed = self
                .count(|state| matches!(state, State::Spinning(Spin::Busy | Spin::ForAnyone)))
                > 0;
            if may_be_freed && idle_rounds < PATIENT_ROUNDS {
                std::thread::yield_now();
                continue;
            }
            let mut warps = self.fibers.chunks_mut(self.run.warp_size as usize);
            if !warps.any(|warp| warp::release(warp, Patience::Exhausted)) && !may_be_freed {
                return Err(self.deadlock());
            }
            idle_rounds = 0;
        }
        Ok(())
    }

    fn count(&self, test: impl Fn(&State) -> bool) -> usize {
        self.fibers.iter().filter(|fiber| test(&fiber.state)).count()
    }

    fn name(&self) -> String {
        match self.run.grid.blocks {
            [_, 1, 1] => format!("team {}", self.index[0]),
            _ => format!("block {:?}", self.index),
        }
    }

    /// Gives every thread that can run a turn, and says whether any got anywhere.
    fn take_turns(&mut self) -> Result<bool, Stop> {
        let (mut has_moved, size) = (false, self.run.warp_size as usize);
        for first in (0..self.fibers.len()).step_by(size) {
            let lanes = first..self.fibers.len().min(first + size);
            for number in lanes.clone() {
                let fiber = &mut self.fibers[number];
                if matches!(fiber.state, State::Ready(_) | State::Spinning(_)) {
                    has_moved |= fiber.resume();
                }
                match fiber.state {
                    State::Crashed => {
                        let crash = fiber.crash();
                        return Err(Stop::Crash(
                            format!("thread {number} of {}", self.name()),
                            crash,
                        ));
                    }
                    State::Lacking(name) => {
                        return Err(Stop::Fault(format!(
                            "it calls `{}`, which the simulator lacks",
                            State::lacking_name(name)
                        )));
                    }
                    _ => {}
                }
            }
            while warp::release(&mut self.fibers[lanes.clone()], Patience::Wait) {
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    fn release_barrier(&mut self) -> Result<bool, Stop> {
        let barrier_of = |fiber: &Fiber| {
            if let State::AtBarrier(barrier) = fiber.state { Some(barrier) } else { None }
        };
        let ended = self.count(|state| *state == State::Ended);
        let mut tried: u64 = 0;
        for number in 0..self.fibers.len() {
            let Some(barrier) =
                barrier_of(&self.fibers[number]).filter(|it| tried >> (it.id % 64) & 1 == 0)
            else {
                continue;
            };
            tried |= 1 << (barrier.id % 64);
            let is_there =
                |state: &State| matches!(state, State::AtBarrier(other) if other.id == barrier.id);
            let needed =
                if barrier.count == 0 { self.fibers.len() - ended } else { barrier.count as usize };
            if self.count(is_there) >= needed {
                self.check_arrivals(barrier, ended)?;
                self.fibers
                    .iter_mut()
                    .filter(|fiber| is_there(&fiber.state))
                    .for_each(|fiber| fiber.state = State::Ready(0));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Hardware would let these threads through, and leave the program to compute nonsense.
    fn check_arrivals(&self, barrier: Barrier, ended: usize) -> Result<(), Stop> {
        let here = self.count(|state| *state == State::AtBarrier(barrier));
        let elsewhere = self.fibers.len() - ended - here;
        let is_wrong =
            ended > 0 && !self.run.may_end_early || elsewhere > 0 && !self.run.may_meet_apart;
        if !(barrier.is_aligned && is_wrong) {
            return Ok(());
        }
        Err(Stop::Fault(format!(
            "some threads of {} never reach a barrier: {here} wait at it, {elsewhere} wait at another, and {ended} have ended",
            self.name()
        )))
    }

    fn deadlock(&self) -> Stop {
        let in_warp = self.count(|state| matches!(state, State::InWarp(_)));
        let in_region = self.count(|state| *state == State::Spinning(Spin::ForTeam));
        let (what, waiting) = match (in_warp, in_region) {
            (1.., _) => ("a shuffle or barrier of their warp", in_warp),
            (_, 1..) => ("a barrier", in_region),
            _ => ("a barrier", self.count(|state| matches!(state, State::AtBarrier(_)))),
        };
        Stop::Fault(format!(
            "some threads of {} never reach {what}: {waiting} wait at it for ever",
            self.name()
        ))
    }
}
