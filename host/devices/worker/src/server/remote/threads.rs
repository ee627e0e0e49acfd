//! Which thread reads the next request.
//!
//! Waking a thread costs as much as a round trip, so the first executor reads a request and runs it
//! itself. If it is away for long, the relief thread reads in its place, and gives each request to the
//! first executor that is idle. So a program that does one thing at a time keeps one warm thread.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use offramp_system::sync::{Condvar, Mutex};

use super::responder::{Next, Responder, Turn};
use super::work::Executor;
use crate::protocol::Undelivered;
use crate::server::kernels;
use crate::transport::MAILBOXES;
use crate::transport::frame::{FrameHeader, FrameReceiver};

/// A request waits for at most two of these behind another.
const TICK: Duration = Duration::from_millis(1);
/// After so many ticks with no request, the relief thread sleeps until there is one.
const IDLE_TICKS: u32 = 100;

/// The receiver, and the header that has just come from it.
type Assignment = (Box<dyn FrameReceiver>, FrameHeader);

#[derive(Clone, Copy, PartialEq, Eq)]
enum ServerActivity {
    Idle,
    Busy,
    Replying,
}

#[derive(Default)]
struct Roster {
    /// The receiver, while no thread is reading.
    unattended: Option<Box<dyn FrameReceiver>>,
    /// How many times it has been put there.
    turns: u64,
    executors: Vec<(ServerActivity, Sender<Assignment>)>,
    is_relief_asleep: bool,
    /// Whether requests overlap, so that the next should not wait for a tick.
    is_urgent: bool,
}

pub(super) struct Threads {
    responder: &'static Responder,
    /// Ends the process, because the host has left or is lost.
    end: fn(Result<(), Undelivered>) -> !,
    roster: Mutex<Roster>,
    changed: Condvar,
}

struct ExecutorTurn {
    threads: &'static Threads,
    index: usize,
    receiver: Option<Box<dyn FrameReceiver>>,
}

impl Turn for ExecutorTurn {
    fn receiver(&mut self) -> Result<&mut dyn FrameReceiver, Undelivered> {
        let receiver = self.receiver.as_mut().ok_or(Undelivered::Malformed)?;
        Ok(&mut **receiver)
    }

    fn end(&mut self) {
        let Some(receiver) = self.receiver.take() else { return };
        let mut roster = self.threads.roster.lock();
        roster.unattended = Some(receiver);
        roster.turns += 1;
        roster.is_urgent = self.index > 0;
        if roster.is_urgent || std::mem::take(&mut roster.is_relief_asleep) {
            self.threads.changed.notify_one();
        }
    }

    fn will_reply(&mut self) {
        self.threads.roster.lock().executors[self.index].0 = ServerActivity::Replying;
    }
}

impl Threads {
    /// Becomes the relief thread.
    ///
    /// # Safety
    /// The images that the host sends are run.
    pub(super) unsafe fn serve(
        responder: &'static Responder,
        mut receiver: Box<dyn FrameReceiver>,
        end: fn(Result<(), Undelivered>) -> !,
    ) -> ! {
        let (roster, changed) = (Mutex::default(), Condvar::new());
        let this: &Self = Box::leak(Box::new(Self { responder, end, roster, changed }));
        loop {
            let header: FrameHeader = receiver.header().unwrap_or_else(|why| end(Err(why)));
            this.assign((receiver, header));
            receiver = this.await_neglect();
        }
    }

    /// Waits until the receiver has lain for a whole tick, and takes it.
    fn await_neglect(&self) -> Box<dyn FrameReceiver> {
        let mut roster = self.roster.lock();
        let (mut seen, mut idle_ticks): (Option<u64>, u32) = (None, 0);
        loop {
            let is_unchanged: bool = seen.replace(roster.turns) == Some(roster.turns);
            let is_due: bool = is_unchanged || roster.is_urgent;
            if let Some(receiver) = roster.unattended.take_if(|_| is_due) {
                return receiver;
            }

            idle_ticks = if is_unchanged { idle_ticks + 1 } else { 0 };
            roster.is_relief_asleep = idle_ticks > IDLE_TICKS;
            roster = match roster.is_relief_asleep {
                true => self.changed.wait(roster),
                false => self.changed.wait_timeout(roster, TICK),
            };
        }
    }

    fn assign(&'static self, assignment: Assignment) {
        const STEPS_PER_TICK: u32 = 16;
        let mut roster = self.roster.lock();
        for step in 0.. {
            // The host may ask again before the thread that has answered it is back. That thread is
            // worth a short wait, but no more: its reply may be held up until this request is read.
            let is_patient: bool = step < STEPS_PER_TICK;
            let is_near = |it: ServerActivity| {
                it == ServerActivity::Idle || it == ServerActivity::Replying && is_patient
            };
            let count: usize = roster.executors.len();
            match roster.executors.iter_mut().find(|(activity, _)| is_near(*activity)) {
                Some((activity @ ServerActivity::Idle, inbox)) => {
                    *activity = ServerActivity::Busy;
                    // An executor never ends, so its inbox is open.
                    return drop(inbox.send(assignment));
                }
                None if count < MAILBOXES => {
                    let (inbox, assignments) = mpsc::channel();
                    roster.executors.push((ServerActivity::Idle, inbox));
                    kernels::spawn(move || self.execute(count, &assignments));
                }
                _ => roster = self.changed.wait_timeout(roster, TICK / STEPS_PER_TICK),
            }
        }
    }

    fn execute(&'static self, index: usize, assignments: &Receiver<Assignment>) {
        let mut executor = Executor::new(index);
        for (mut receiver, mut header) in assignments {
            loop {
                let mut turn = ExecutorTurn { threads: self, index, receiver: Some(receiver) };
                // SAFETY: the caller of `serve` vouches for the images.
                match unsafe { self.responder.respond(&mut executor, header, &mut turn) } {
                    Ok(Next::GoOn) => turn.end(),
                    ending => (self.end)(ending.map(drop)),
                }

                let Some(taken) = self.next_turn(index) else { break };
                receiver = taken;
                header = receiver.header().unwrap_or_else(|why| (self.end)(Err(why)));
            }
        }
    }

    /// Gives the first executor the receiver back, if no one has taken it. Otherwise this one is idle.
    fn next_turn(&self, index: usize) -> Option<Box<dyn FrameReceiver>> {
        let mut roster = self.roster.lock();
        let receiver = roster.unattended.take_if(|_| index == 0);
        roster.executors[index].0 =
            if receiver.is_some() { ServerActivity::Busy } else { ServerActivity::Idle };
        receiver
    }
}
