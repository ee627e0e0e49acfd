//! Running the threads of one block in turns, and noticing when they never can finish.

use std::ops::Range;

use offramp_jit::simulated::{ThreadRecord, Wait};
use offramp_plugin::{Failure, Fault, FaultKind};

use crate::context::BlockContext;
use crate::crash::SimCrashReport;
use crate::fiber::{Fibers, RoundHalt};
use crate::grid::{SimLaunch, coordinates};
use crate::warp::{self, Headway, Patience, Warp};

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
    pub(crate) crash: SimCrashReport,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct BarrierCall {
    site: u32,
    id: u64,
    /// 0 means every thread of the block.
    count: u64,
    is_aligned: bool,
}

impl BarrierCall {
    #[inline]
    fn of(thread: &ThreadRecord) -> Self {
        let [id, count, is_aligned] = thread.operands;
        Self { site: thread.site, id, count, is_aligned: is_aligned != 0 }
    }
}

/// Runs one block after another, on one thread of the host.
pub(crate) struct BlockScheduler<'a> {
    run: &'a SimLaunch<'a>,
    context: &'a BlockContext<'a>,
    pub(crate) fibers: Fibers<'a>,
    warps: Vec<Warp>,
    /// Whether a barrier may have become complete since one was last looked for.
    has_arrivals: bool,
}

impl<'a> BlockScheduler<'a> {
    pub(crate) fn new(context: &'a BlockContext<'a>, fibers: Fibers<'a>) -> Self {
        let count: usize = context.thread_count().div_ceil(context.run.kernel.warp_size as usize);
        let warps: Vec<Warp> = vec![Warp::default(); count];
        Self { run: context.run, context, fibers, warps, has_arrivals: false }
    }

    /// # Safety
    /// The kernel must accept the run's parameters, and the context must have been entered.
    pub(crate) unsafe fn run_block(&mut self, number: u64) -> Result<(), EarlyStop> {
        self.context.begin_block(number);
        // SAFETY: the caller's promise.
        let finished: Result<(), EarlyStop> = unsafe {
            if self.run.kernel.never_waits() {
                self.run_stretch(0..self.context.thread_count())
            } else {
                self.finish()
            }
        };
        self.fibers.retire();
        finished
    }

    /// Each warp with its lanes' records.
    fn each_warp(&mut self) -> impl Iterator<Item = (&mut Warp, &mut [ThreadRecord])> {
        // SAFETY: no thread can run while the scheduler is borrowed.
        let threads: &mut [ThreadRecord] = unsafe { self.context.threads() };
        self.warps.iter_mut().zip(threads.chunks_mut(self.run.kernel.warp_size as usize))
    }

    /// # Safety
    /// As for [`Self::run_block`].
    unsafe fn finish(&mut self) -> Result<(), EarlyStop> {
        self.each_warp().for_each(|(warp, lanes)| *warp = Warp::start(lanes));

        let mut idle_rounds: u32 = 0;
        while self.count(&[Wait::Ended]) < self.context.thread_count()
            && self.run.stop.get().is_none()
        {
            // SAFETY: the caller's promise.
            if [unsafe { self.take_turns() }?, self.release_barrier()?].contains(&Headway::Made) {
                idle_rounds = 0;
                continue;
            }

            idle_rounds += 1;
            let may_be_freed: bool = self.count(&[Wait::Busy, Wait::Anyone]) > 0;
            if may_be_freed && idle_rounds < PATIENT_ROUNDS {
                std::thread::yield_now();
                continue;
            }

            let is_released: bool = self.each_warp().any(|(warp, lanes)| {
                warp::release(warp, lanes, Patience::Exhausted) == Headway::Made
            });
            if !is_released && !may_be_freed {
                return Err(self.deadlock());
            }
            idle_rounds = 0;
        }
        Ok(())
    }

    /// How many threads have one of these waits.
    #[inline]
    fn count(&self, waits: &[Wait]) -> usize {
        self.warps.iter().map(|warp| warp.with(waits).count_ones() as usize).sum()
    }

    fn name(&self) -> String {
        match self.run.grid.blocks {
            [_, 1, 1] => format!("team {}", self.context.block_index()[0]),
            _ => format!("block {:?}", self.context.block_index()),
        }
    }

    /// Gives a turn to each thread that can run, in as few stretches as there are gaps between them.
    ///
    /// # Safety
    /// As for [`Self::run_block`].
    unsafe fn run_round(&mut self) -> Result<(), EarlyStop> {
        let size = self.run.kernel.warp_size as usize;
        let mut stretch: Range<usize> = 0..0;
        for index in 0..self.warps.len() {
            let mut lanes: u64 = self.warps[index].runnable();
            while lanes != 0 {
                let first: u32 = lanes.trailing_zeros();
                let start: usize = index * size + first as usize;
                if start != stretch.end {
                    // SAFETY: the caller's promise.
                    unsafe { self.run_stretch(std::mem::replace(&mut stretch, start..start)) }?;
                }
                stretch.end += (lanes >> first).trailing_ones() as usize;
                // The carry clears the lowest run of ones.
                lanes &= lanes.wrapping_add(1 << first);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.run_stretch(stretch) }
    }

    /// Runs the whole block from wait to wait for as long as all its threads make the same call, as they
    /// mostly do. There is then nothing to decide or to report, so the warps' masks are left alone.
    ///
    /// # Safety
    /// As for [`Self::run_block`].
    unsafe fn run_in_step(&mut self) -> Result<(), EarlyStop> {
        loop {
            // SAFETY: the caller's promise. No thread runs while the records are in use.
            let threads: &mut [ThreadRecord] = unsafe {
                self.run_stretch(0..self.context.thread_count())?;
                self.context.threads()
            };
            if !warp::are_at_one_call(threads) || self.run.stop.get().is_some() {
                return Ok(());
            }

            match threads[0].wait {
                Wait::Barrier if BarrierCall::of(&threads[0]).count == 0 => {}
                Wait::Ballot | Wait::Shuffle => {
                    threads
                        .chunks_mut(self.run.kernel.warp_size as usize)
                        .for_each(warp::answer_all);
                }
                _ => return Ok(()),
            }
        }
    }

    /// Gives every thread that can run a turn, and then lets the lanes go on that have met in their warp.
    ///
    /// # Safety
    /// As for [`Self::run_block`].
    unsafe fn take_turns(&mut self) -> Result<Headway, EarlyStop> {
        let is_in_step: bool = self.run.kernel.thread_loop.is_some()
            && self.count(&[Wait::Nothing]) == self.context.thread_count();
        // SAFETY: the caller's promise.
        unsafe { if is_in_step { self.run_in_step() } else { self.run_round() } }?;

        let (mut has_moved, mut has_arrivals) = (self.context.has_changed_memory(), false);
        for (warp, lanes) in self.each_warp().filter(|(warp, _)| warp.runnable() != 0) {
            let ran: u64 = warp.runnable();
            has_moved |= warp.survey(lanes) == Headway::Made;
            has_arrivals |= ran & warp.with(&[Wait::Barrier, Wait::Ended]) != 0;
            while warp::release(warp, lanes, Patience::Wait) == Headway::Made {
                has_moved = true;
            }
        }
        self.has_arrivals |= has_arrivals;
        Ok(if has_moved { Headway::Made } else { Headway::Stalled })
    }

    /// # Safety
    /// As for [`Self::run_block`].
    unsafe fn run_stretch(&mut self, threads: Range<usize>) -> Result<(), EarlyStop> {
        if threads.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.fibers.take_turns(threads) }.map_err(|halt| self.halted(halt))
    }

    #[cold]
    fn halted(&self, halt: RoundHalt) -> EarlyStop {
        let number: usize = self.context.current();
        match halt {
            RoundHalt::Crashed => EarlyStop::Crashed(Box::new(CrashedThread {
                name: format!("thread {number} of {}", self.name()),
                team: self.context.block_index(),
                thread: coordinates(number as u64, self.run.grid.threads),
                crash: self.context.crash(),
            })),
            RoundHalt::Lacking(intrinsic) => EarlyStop::Failed(Failure::new(format_args!(
                "it calls `{intrinsic}`, which the simulator lacks"
            ))),
            RoundHalt::NoStack(why) => EarlyStop::Failed(Failure::new(format_args!(
                "there is no memory for a thread's stack: {why}"
            ))),
        }
    }

    /// A fault whose report ends with `what` the block's threads never reach, and the details.
    fn never_reach(&self, what: &str, details: &str) -> EarlyStop {
        let report = format!("some threads of {} never reach {what}: {details}", self.name());
        let team = Some(self.context.block_index());
        EarlyStop::Failed(Fault { team, ..Fault::new(FaultKind::Deadlock, report) }.into())
    }

    /// How many threads wait at a barrier whose call passes the test.
    fn count_at(&mut self, test: impl Fn(BarrierCall) -> bool) -> usize {
        let there = self.each_warp().map(|(warp, lanes)| lanes_at(warp, lanes, &test));
        there.map(|lanes| lanes.count_ones() as usize).sum()
    }

    /// The call of the first thread that waits at a barrier whose number is not in the mask `tried`.
    fn next_barrier(&mut self, tried: u64) -> Option<BarrierCall> {
        self.each_warp().find_map(|(warp, lanes)| {
            let calls =
                warp::each(warp.with(&[Wait::Barrier])).map(|it| BarrierCall::of(&lanes[it]));
            calls.into_iter().find(|call| tried >> (call.id % 64) & 1 == 0)
        })
    }

    fn release_barrier(&mut self) -> Result<Headway, EarlyStop> {
        if !self.has_arrivals {
            return Ok(Headway::Stalled);
        }
        let (waiting, ended) = (self.count(&[Wait::Barrier]), self.count(&[Wait::Ended]));

        let mut tried: u64 = 0;
        while let Some(barrier) = self.next_barrier(tried) {
            tried |= 1 << (barrier.id % 64);
            let needed: usize = match barrier.count {
                0 => self.context.thread_count() - ended,
                count => count as usize,
            };
            if waiting < needed {
                continue;
            }

            let here: usize = self.count_at(|call| call == barrier);
            let is_there = |call: BarrierCall| call.id == barrier.id;
            if here >= needed || self.count_at(is_there) >= needed {
                self.check_arrivals(barrier, here, ended)?;
                for (warp, lanes) in self.each_warp() {
                    let group: u64 = match here == waiting {
                        true => warp.with(&[Wait::Barrier]),
                        false => lanes_at(warp, lanes, &is_there),
                    };
                    warp.wake(group);
                }
                return Ok(Headway::Made);
            }
        }
        self.has_arrivals = false;
        Ok(Headway::Stalled)
    }

    /// Hardware would let these threads through, and leave the program to compute nonsense.
    fn check_arrivals(
        &self,
        barrier: BarrierCall,
        here: usize,
        ended: usize,
    ) -> Result<(), EarlyStop> {
        let elsewhere: usize = self.context.thread_count() - ended - here;
        let is_wrong: bool =
            ended > 0 && !self.run.may_end_early || elsewhere > 0 && !self.run.may_meet_apart;
        if !(barrier.is_aligned && is_wrong) {
            return Ok(());
        }
        let details =
            format!("{here} wait at it, {elsewhere} wait at another, and {ended} have ended");
        Err(self.never_reach("a barrier", &details))
    }

    fn deadlock(&self) -> EarlyStop {
        let in_warp: usize = self.count(&[Wait::Ballot, Wait::Shuffle]);
        let in_region: usize = self.count(&[Wait::Team]);
        let (what, waiting) = match (in_warp, in_region) {
            (1.., _) => ("a shuffle or barrier of their warp", in_warp),
            (_, 1..) => ("a barrier", in_region),
            _ => ("a barrier", self.count(&[Wait::Barrier])),
        };
        self.never_reach(what, &format!("{waiting} wait at it for ever"))
    }
}

/// The lanes that wait at a barrier whose call passes the test.
#[inline]
fn lanes_at(warp: &Warp, lanes: &[ThreadRecord], test: &impl Fn(BarrierCall) -> bool) -> u64 {
    warp.calling(lanes, warp.with(&[Wait::Barrier]), |lane| test(BarrierCall::of(lane)))
}
