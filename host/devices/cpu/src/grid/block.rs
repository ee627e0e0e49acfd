//! Running the threads of one block on one core.
//!
//! One fiber, the lead, loops over the threads of block after block. If a thread waits for the others, it
//! keeps that fiber, and each later thread of its block gets its own. Later blocks then start with a fiber
//! for each thread, until one of them has not waited.

use std::cell::{Cell, UnsafeCell};
use std::panic::{self, AssertUnwindSafe};
use std::{io, ptr, slice};

use offramp_device_protocol::native::{ALL_PASSES, Block, ENDED, SHARED_ALIGNMENT, Seat};
use offramp_plugin::{Failure, Fault, FaultKind};
use offramp_system::arch::{FiberContext, new_fiber, switch_fiber};
use offramp_system::stacks::usable_range;
use offramp_system::stderr;

use super::rounds::{self, Round};
use super::stacks::{LeadStack, ThreadFibers};
use super::{BlockLaunch, overflow, panics};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct SharedLine([u8; SHARED_ALIGNMENT]);

/// What the scheduler and its fibers share. A kernel gets its address as that of the block.
#[repr(C)]
struct Scheduler<'a> {
    block: UnsafeCell<Block>,
    run: &'a BlockLaunch<'a>,
    /// How many blocks are left, counting the one that runs.
    left: Cell<u64>,
    /// Those of the block's threads or else the lead's alone, and then the scheduler's own.
    seats: Cell<*mut [Seat]>,
    /// The thread at which the lead first waited.
    lead: Cell<u32>,
    fault: Cell<Option<Box<Fault>>>,
    /// Whether a thread that is resumed is to unwind.
    is_cancelled: Cell<bool>,
}

/// # Safety
/// `from` must be the seat of the running code, and `to` that of a fiber that is ready to go on.
#[inline(always)]
unsafe fn switch(from: *mut Seat, to: *mut Seat) {
    // SAFETY: the caller's promise, and a seat starts with its context.
    unsafe { switch_fiber(from.cast(), to.cast()) };
}

/// The protocol's `Meet`, for a thread that cannot switch by itself.
unsafe extern "C-unwind" fn meet(block: *const Block, thread: u32, lane: u32, value: u64) -> u64 {
    // SAFETY: a kernel passes back the block that it was given, and the number of the running thread.
    unsafe {
        let scheduler: &Scheduler<'_> = &*block.cast();
        if !scheduler.is_cancelled.get() {
            let seat: *mut Seat = scheduler.seat_of(thread);
            if !scheduler.has_fibers() {
                scheduler.lead.set(thread);
            }
            ((*seat).wait, (*seat).value) = (lane, value);
            switch(seat, (*seat).next);
        }
        if scheduler.is_cancelled.get() {
            panic::resume_unwind(Box::new(()));
        }
        (*scheduler.seat_of(thread)).value
    }
}

/// Runs whole blocks until a thread has waited.
unsafe extern "C" fn run_lead(own: *mut FiberContext) -> ! {
    // SAFETY: only a scheduler starts this, for a kernel that accepts the run's values.
    unsafe {
        let scheduler: &Scheduler<'_> = &*(*own.cast::<Seat>()).block.cast();
        let blocks = || {
            while scheduler.left.get() > 0 {
                scheduler.call_kernel(0, scheduler.run.thread_count);
                if scheduler.has_fibers() || scheduler.is_cancelled.get() {
                    return;
                }
                scheduler.advance();
            }
        };
        let ran: std::thread::Result<()> = panic::catch_unwind(AssertUnwindSafe(blocks));
        scheduler.end(scheduler.seat_of(scheduler.lead.get()), ran);
        // The lead's seat is set up anew before it is used again.
        std::process::abort()
    }
}

/// Runs the thread whose seat starts with `own`, in one block after another.
unsafe extern "C" fn run_thread(own: *mut FiberContext) -> ! {
    // SAFETY: as for `run_lead`, and the scheduler has given the thread that seat.
    unsafe {
        let seat: *mut Seat = own.cast();
        let scheduler: &Scheduler<'_> = &*(*seat).block.cast();
        let thread = seat.offset_from_unsigned(scheduler.seat(0)) as u32;
        loop {
            let run = AssertUnwindSafe(|| scheduler.call_kernel(thread, thread + 1));
            scheduler.end(seat, panic::catch_unwind(run));
        }
    }
}

impl Scheduler<'_> {
    #[inline(always)]
    fn seat(&self, number: usize) -> *mut Seat {
        self.seats.get().cast::<Seat>().wrapping_add(number)
    }

    #[inline(always)]
    fn own_seat(&self) -> *mut Seat {
        self.seat(self.seats.get().len() - 1)
    }

    #[inline(always)]
    fn has_fibers(&self) -> bool {
        // SAFETY: no reference to the block outlasts a statement.
        unsafe { !(*self.block.get()).seats.is_null() }
    }

    /// The seat of the running thread.
    #[inline(always)]
    fn seat_of(&self, thread: u32) -> *mut Seat {
        // The lead's own has only the scheduler's after it.
        self.seat((thread as usize).min(self.seats.get().len() - 2))
    }

    fn index(&self) -> [u32; 3] {
        // SAFETY: no reference to the block outlasts a statement.
        unsafe { (*self.block.get()).index }
    }

    #[inline]
    fn advance(&self) {
        let [width, height, _] = self.run.blocks;
        let next: [u32; 3] = match self.index() {
            [x, y, z] if x + 1 < width => [x + 1, y, z],
            [_, y, z] if y + 1 < height => [0, y + 1, z],
            [_, _, z] => [0, 0, z + 1],
        };
        // SAFETY: no thread of the block runs now.
        unsafe { (*self.block.get()).index = next };
        self.left.set(self.left.get() - 1);
    }

    /// # Safety
    /// The kernel must accept the run's values.
    #[inline(always)]
    unsafe fn call_kernel(&self, first: u32, end: u32) {
        let BlockLaunch { kernel, values, .. } = self.run;
        // SAFETY: the caller's promise.
        unsafe { (kernel.entry)(values.as_ptr().cast(), ptr::from_ref(self).cast(), first, end) };
    }

    /// Ends a thread's part in the block. Its fiber may never be resumed.
    ///
    /// # Safety
    /// `seat` must be the running fiber's.
    #[inline(always)]
    unsafe fn end(&self, seat: *mut Seat, ran: std::thread::Result<()>) {
        // SAFETY: the caller's promise, and the next seat is ready to go on.
        unsafe {
            (*seat).wait = ENDED;
            let next: *mut Seat = match ran {
                Ok(()) if self.is_cancelled.get() => self.own_seat(),
                Ok(()) => (*seat).next,
                Err(panic) => {
                    self.note_panic((*seat).place, panic);
                    self.own_seat()
                }
            };
            switch(seat, next);
        }
    }

    #[cold]
    fn note_panic(&self, place: u32, panic: Box<dyn std::any::Any + Send>) {
        if !self.is_cancelled.get() {
            // The thread is known only if it has a fiber to itself.
            let is_known: bool = self.has_fibers() || self.run.thread_count == 1;
            let thread = is_known.then(|| [0, 10, 20].map(|shift| place >> shift & 1023));
            let fault = Fault { team: Some(self.index()), thread, ..panics::describe(&*panic) };
            self.fault.set(Some(fault.into()));
        }
    }

    /// Runs the chain of fibers from `first` on, until the last has waited or ended.
    ///
    /// # Safety
    /// Each of them must be ready to go on, and the chain must end at the scheduler's seat.
    #[inline(always)]
    unsafe fn resume(&self, first: *mut Seat) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { switch(self.own_seat(), first) };
        self.fault.take().map_or(Ok(()), |fault| Err((*fault).into()))
    }

    /// # Safety
    /// No fiber may run, and no other reference to a seat be used, while the result is.
    #[expect(clippy::mut_from_ref, reason = "the fibers share the seats, one at a time")]
    unsafe fn threads(&self) -> &mut [Seat] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.seat(0), self.seats.get().len() - 1) }
    }

    /// Starts the block's threads from `first` on, and runs all to their ends. Says whether any has waited.
    ///
    /// # Safety
    /// The kernel must accept the run's values. Those threads must be chained, and any earlier one must
    /// have ended or be waiting.
    unsafe fn finish_block(&self, first: usize) -> Result<bool, Failure> {
        // SAFETY: the caller's promise. Each round chains only threads whose waits are over.
        unsafe {
            let (mut next, mut has_waited) = (first, false);
            loop {
                if next < self.run.thread_count as usize {
                    self.resume(self.seat(next))?;
                }
                match rounds::plan(self.threads(), self.seat(0)) {
                    Round::From(first) => (next, has_waited) = (first, true),
                    Round::Finished => return Ok(has_waited),
                    Round::Stuck => return Err(self.deadlock(&rounds::describe(self.threads()))),
                }
            }
        }
    }

    #[cold]
    fn deadlock(&self, details: &str) -> Failure {
        let index: [u32; 3] = self.index();
        let report = format!("some threads of block {index:?} never reach a barrier: {details}");
        Fault { team: Some(index), ..Fault::new(FaultKind::Deadlock, report) }.into()
    }

    /// Runs the blocks that are left after the lead has come to wait, for as long as they wait too.
    ///
    /// # Safety
    /// The kernel must accept the run's values, and the lead must be waiting in its own seat.
    #[inline(never)]
    unsafe fn take_turns(&self, fibers: &mut Option<ThreadFibers>) -> Result<(), Failure> {
        // SAFETY: the caller's promise. Whatever fails, no fiber is left waiting.
        unsafe {
            let fibers: &mut ThreadFibers = match fibers {
                Some(fibers) => fibers,
                None => fibers.insert(
                    ThreadFibers::new(self.run, run_thread)
                        .map_err(|why| self.cancel(lack_of_stack(why)))?,
                ),
            };
            let (lead, thread) = (self.seat(0).read(), self.lead.get() as usize);
            self.seats.set(fibers.seats());
            (*self.block.get()).seats = self.seat(0);
            self.threads().iter_mut().for_each(|seat| seat.block = ptr::from_ref(self).cast());
            let seat: &mut Seat = &mut self.threads()[thread];
            *seat = Seat { place: seat.place, ..lead };

            // The threads up to the lead get their own fibers from the next block on.
            let start =
                |threads| rounds::start(self.threads(), self.seat(0), fibers.starts(), threads);
            let blocks = || {
                start(thread + 1..self.run.thread_count as usize);
                self.finish_block(thread + 1)?;
                self.advance();

                start(0..thread + 1);
                let mut has_waited: bool = true;
                while has_waited && self.left.get() > 0 {
                    has_waited = self.finish_block(0)?;
                    self.advance();
                }
                Ok(())
            };
            overflow::watch(self.run.kernel, fibers.stacks(), || {
                blocks().map_err(|failure| self.cancel(failure))
            })
        }
    }

    /// Ends the threads that are waiting, and gives the failure back.
    ///
    /// # Safety
    /// No fiber may be running.
    #[cold]
    unsafe fn cancel(&self, failure: Failure) -> Failure {
        // Other languages' kernels have no destructors, so their frames are just left.
        if self.run.kernel.rust_name.is_none() {
            return failure;
        }
        if cfg!(panic = "abort") {
            // Rust's frames may be borrowed from, and so must not be left without unwinding.
            stderr::error(format_args!("{failure}"));
            std::process::abort();
        }

        self.is_cancelled.set(true);
        let count: usize = self.seats.get().len() - 1;
        // SAFETY: the caller's promise. A thread that finds no next seat calls `meet`, which unwinds it.
        unsafe {
            for thread in (0..count).filter(|&thread| (*self.seat(thread)).wait != ENDED) {
                (*self.seat(thread)).next = ptr::null_mut();
                switch(self.own_seat(), self.seat(thread));
            }
        }
        failure
    }
}

fn lack_of_stack(why: io::Error) -> Failure {
    Failure::new(format_args!("there is no memory for a thread's stack: {why}"))
}

/// The block at `index`, before any thread has waited.
fn block_of(run: &BlockLaunch<'_>, index: [u32; 3], shared: *mut u8, pass: u64) -> Block {
    Block {
        index,
        count: run.blocks,
        size: run.threads,
        shared,
        meet,
        seats: ptr::null_mut(),
        pass,
    }
}

/// How often the grid repeats over the data, if the kernel is one grid-stride loop.
///
/// # Safety
/// The kernel must be Rust's, and accept the run's values.
#[inline]
pub(super) unsafe fn count_passes(run: &BlockLaunch<'_>) -> Option<u64> {
    let mut block: Block = block_of(run, [0; 3], ptr::null_mut(), ALL_PASSES);
    // SAFETY: the caller's promise, and no thread runs.
    unsafe { (run.kernel.entry)(run.values.as_ptr().cast(), &raw mut block, 0, 0) };
    Some(block.pass).filter(|&passes| passes != ALL_PASSES)
}

/// One core's part in a launch.
pub(super) struct BlockRunner<'a> {
    run: &'a BlockLaunch<'a>,
    shared: Vec<SharedLine>,
    lead_stack: LeadStack,
    fibers: Option<ThreadFibers>,
}

impl<'a> BlockRunner<'a> {
    #[inline]
    pub(super) fn new(run: &'a BlockLaunch<'a>) -> Result<Self, Failure> {
        let lines: usize = run.shared_bytes.div_ceil(SHARED_ALIGNMENT);
        let mut shared: Vec<SharedLine> = Vec::new();
        shared.try_reserve_exact(lines).map_err(|_| Failure::OutOfMemory)?;
        shared.resize(lines, SharedLine([0; SHARED_ALIGNMENT]));
        Ok(Self { run, shared, lead_stack: LeadStack::take(), fibers: None })
    }

    /// Runs `count` blocks, from `first` on.
    ///
    /// # Safety
    /// The kernel must accept the run's values.
    #[inline]
    pub(super) unsafe fn run_blocks(&mut self, first: [u32; 3], count: u64) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        panics::quietly(|| unsafe {
            match self.run.passes {
                None => self.run_pass(first, count, ALL_PASSES),
                Some(passes) => (0..passes).try_for_each(|pass| self.run_pass(first, count, pass)),
            }
        })
    }

    /// # Safety
    /// As for [`BlockRunner::run_blocks`].
    #[inline]
    unsafe fn run_pass(&mut self, first: [u32; 3], count: u64, pass: u64) -> Result<(), Failure> {
        let Self { run, shared, lead_stack, fibers } = self;
        let stack = lead_stack.get().map_err(lack_of_stack)?;
        let mut seats: [Seat; 2] = [Seat::default(); 2];
        let seats: *mut [Seat] = &raw mut seats;
        let scheduler = Scheduler {
            block: block_of(run, first, shared.as_mut_ptr().cast(), pass).into(),
            run,
            left: Cell::new(count),
            seats: Cell::new(seats),
            lead: Cell::new(0),
            fault: Cell::new(None),
            is_cancelled: Cell::new(false),
        };

        // SAFETY: the caller's promise. The lead has ended whenever the loop comes round, so its stack is free.
        overflow::watch(run.kernel, slice::from_ref(stack), || unsafe {
            while scheduler.left.get() > 0 {
                scheduler.seats.set(seats);
                (*scheduler.block.get()).seats = ptr::null_mut();
                let context: FiberContext = new_fiber(run_lead, usable_range(stack).end);
                scheduler.seat(0).write(Seat {
                    context,
                    next: scheduler.own_seat(),
                    block: (&raw const scheduler).cast(),
                    ..Seat::default()
                });

                scheduler.resume(scheduler.seat(0))?;
                if (*scheduler.seat(0)).wait != ENDED {
                    scheduler.take_turns(fibers)?;
                }
            }
            Ok(())
        })
    }
}
