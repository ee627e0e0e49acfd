//! Running the threads of one block in turns, and noticing when they never can finish.

use offramp_plugin::{Failure, Fault, FaultKind};
use offramp_system::stacks::StackLoan;

use crate::crash::CrashReport;
use crate::fiber::{BarrierCall, Fiber, FiberState, Headway, Spin};
use crate::grid::{SimLaunch, coordinates};
use crate::warp::{self, Patience};

/// How many rounds a shuffle waits for lanes that are spinning and getting nowhere.
const PATIENT_ROUNDS: u32 = 4096;

/// Why a kernel ended early.
#[derive(Clone, Debug)]
pub(crate) enum EarlyStop {
    Crashed(Box<CrashedThread>),
    Failed(Failure),
}

/// A thread that trapped, or raised a signal.
#[derive(Clone, Debug)]
pub(crate) struct CrashedThread {
    /// Such as `thread 3 of team 1`.
    pub(crate) name: String,
    pub(crate) team: [u32; 3],
    pub(crate) thread: [u32; 3],
    pub(crate) crash: CrashReport,
}

/// # Safety
/// The kernel must accept the run's parameters.
pub(crate) unsafe fn run(
    run: &SimLaunch<'_>,
    index: [u32; 3],
    stacks: &mut StackLoan<'_>,
) -> Result<(), EarlyStop> {
    let mut block = BlockScheduler { run, index, fibers: Vec::new() };
    let started = (0..run.grid.threads.iter().product()).try_for_each(|number| {
        // SAFETY: the caller's promise; the fiber is retired below.
        unsafe { Fiber::new(run, index, number, stacks) }.map(|fiber| block.fibers.push(fiber))
    });
    let started = started.map_err(|why| {
        EarlyStop::Failed(Failure::new(format_args!(
            "there is no memory for a thread's stack: {why}"
        )))
    });

    let finished = started.and_then(|()| block.finish());
    block.fibers.into_iter().for_each(|fiber| fiber.retire(stacks));
    finished
}

struct BlockScheduler<'a> {
    run: &'a SimLaunch<'a>,
    index: [u32; 3],
    fibers: Vec<Fiber>,
}

impl BlockScheduler<'_> {
    fn finish(&mut self) -> Result<(), EarlyStop> {
        let mut idle_rounds: u32 = 0;
        while self.count(|state| *state != FiberState::Ended) > 0 && self.run.stop.get().is_none() {
            if [self.take_turns()?, self.release_barrier()?].contains(&Headway::Made) {
                idle_rounds = 0;
                continue;
            }

            idle_rounds += 1;
            let may_be_freed = self
                .count(|state| matches!(state, FiberState::Spinning(Spin::Busy | Spin::ForAnyone)))
                > 0;
            if may_be_freed && idle_rounds < PATIENT_ROUNDS {
                std::thread::yield_now();
                continue;
            }

            let mut warps = self.fibers.chunks_mut(self.run.warp_size as usize);
            let is_released: bool =
                warps.any(|warp| warp::release(warp, Patience::Exhausted) == Headway::Made);
            if !is_released && !may_be_freed {
                return Err(self.deadlock());
            }
            idle_rounds = 0;
        }
        Ok(())
    }

    fn count(&self, test: impl Fn(&FiberState) -> bool) -> usize {
        self.fibers.iter().filter(|fiber| test(&fiber.state)).count()
    }

    fn name(&self) -> String {
        match self.run.grid.blocks {
            [_, 1, 1] => format!("team {}", self.index[0]),
            _ => format!("block {:?}", self.index),
        }
    }

    /// Gives every thread that can run a turn.
    fn take_turns(&mut self) -> Result<Headway, EarlyStop> {
        let size = self.run.warp_size as usize;
        let mut headway = Headway::Stalled;
        for first in (0..self.fibers.len()).step_by(size) {
            let lanes = first..self.fibers.len().min(first + size);
            for number in lanes.clone() {
                let fiber = &mut self.fibers[number];
                let can_run: bool =
                    matches!(fiber.state, FiberState::Ready(_) | FiberState::Spinning(_));
                if can_run && fiber.resume() == Headway::Made {
                    headway = Headway::Made;
                }
                match fiber.state {
                    FiberState::Crashed => return Err(self.crashed(number)),
                    FiberState::Lacking(name) => {
                        return Err(lacking(&FiberState::lacking_name(name)));
                    }
                    _ => {}
                }
            }

            while warp::release(&mut self.fibers[lanes.clone()], Patience::Wait) == Headway::Made {
                headway = Headway::Made;
            }
        }
        Ok(headway)
    }

    #[cold]
    fn crashed(&self, number: usize) -> EarlyStop {
        EarlyStop::Crashed(Box::new(CrashedThread {
            name: format!("thread {number} of {}", self.name()),
            team: self.index,
            thread: coordinates(number as u64, self.run.grid.threads),
            crash: self.fibers[number].crash(),
        }))
    }

    /// A fault whose report ends with `what` the block's threads never reach, and the details.
    fn never_reach(&self, what: &str, details: &str) -> EarlyStop {
        let report = format!("some threads of {} never reach {what}: {details}", self.name());
        let fault = Fault { team: Some(self.index), ..Fault::new(FaultKind::Deadlock, report) };
        EarlyStop::Failed(fault.into())
    }

    fn release_barrier(&mut self) -> Result<Headway, EarlyStop> {
        let barrier_of = |fiber: &Fiber| {
            if let FiberState::AtBarrier(barrier) = fiber.state { Some(barrier) } else { None }
        };
        let ended = self.count(|state| *state == FiberState::Ended);

        let mut tried: u64 = 0;
        for number in 0..self.fibers.len() {
            let Some(barrier) =
                barrier_of(&self.fibers[number]).filter(|it| tried >> (it.id % 64) & 1 == 0)
            else {
                continue;
            };
            tried |= 1 << (barrier.id % 64);

            let is_there = |state: &FiberState| matches!(state, FiberState::AtBarrier(other) if other.id == barrier.id);
            let needed =
                if barrier.count == 0 { self.fibers.len() - ended } else { barrier.count as usize };
            if self.count(is_there) >= needed {
                self.check_arrivals(barrier, ended)?;
                self.fibers
                    .iter_mut()
                    .filter(|fiber| is_there(&fiber.state))
                    .for_each(|fiber| fiber.state = FiberState::Ready(0));
                return Ok(Headway::Made);
            }
        }
        Ok(Headway::Stalled)
    }

    /// Hardware would let these threads through, and leave the program to compute nonsense.
    fn check_arrivals(&self, barrier: BarrierCall, ended: usize) -> Result<(), EarlyStop> {
        let here = self.count(|state| *state == FiberState::AtBarrier(barrier));
        let elsewhere = self.fibers.len() - ended - here;
        let is_wrong =
            ended > 0 && !self.run.may_end_early || elsewhere > 0 && !self.run.may_meet_apart;
        if !(barrier.is_aligned && is_wrong) {
            return Ok(());
        }
        let details =
            format!("{here} wait at it, {elsewhere} wait at another, and {ended} have ended");
        Err(self.never_reach("a barrier", &details))
    }

    fn deadlock(&self) -> EarlyStop {
        let in_warp = self.count(|state| matches!(state, FiberState::InWarp(_)));
        let in_region = self.count(|state| *state == FiberState::Spinning(Spin::ForTeam));
        let (what, waiting) = match (in_warp, in_region) {
            (1.., _) => ("a shuffle or barrier of their warp", in_warp),
            (_, 1..) => ("a barrier", in_region),
            _ => ("a barrier", self.count(|state| matches!(state, FiberState::AtBarrier(_)))),
        };
        self.never_reach(what, &format!("{waiting} wait at it for ever"))
    }
}

#[cold]
fn lacking(intrinsic: &str) -> EarlyStop {
    EarlyStop::Failed(Failure::new(format_args!(
        "it calls `{intrinsic}`, which the simulator lacks"
    )))
}
