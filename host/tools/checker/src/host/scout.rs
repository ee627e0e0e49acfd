//! Seeing what the host is about to do with some bytes, without the program noticing.
//!
//! To close the program's own pages would make its system calls on them fail, and its MPI library's too.
//! So a *scout* does that: a confined copy of the process, which runs ahead until the next construct or
//! until it needs the outside world. The program waits for it, and then goes the same way itself.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Duration;
use std::{io, ptr, slice};

use offramp_core::check::ByteSet;
use offramp_system::arch::{self, Interrupted, instruction};
use offramp_system::interposer::CallStack;
use offramp_system::memory::{self, page_of, page_size, pages_of};
use offramp_system::sandbox::{self, Copied, DummyFile, SIGSYS, SharedPages};
use offramp_system::shared_memory::{self, PageAccess};
use offramp_system::signal::{self, Delivery, SIGSEGV, SIGTRAP, Signal, SignalHandler};

use super::diversions::Diversions;

/// A scout that takes this long may be waiting for a thread that it lacks.
const TIME_LIMIT: Duration = Duration::from_millis(500);

/// How many accesses to other bytes of a watched page are stepped over: for one page, and in all.
const STEPS_PER_PAGE: u32 = 2048;
const STEPS: u32 = 4096;

const SIGNAL_STACK: usize = 256 << 10;

/// What the host must not do to some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ban {
    /// Read them, unless it writes them first.
    StaleRead,
    /// Read them before it waits for its tasks.
    EarlyRead,
    /// Write them before it waits for its tasks.
    EarlyWrite,
}

pub(super) struct BannedBytes<'a> {
    pub(super) bytes: Range<usize>,
    /// Which of them, unless all.
    pub(super) set: Option<&'a ByteSet>,
    pub(super) ban: Ban,
}

/// A banned access.
#[derive(Clone, Copy)]
pub(super) struct BannedAccess {
    /// The watch's index.
    pub(super) watch: usize,
    pub(super) address: usize,
    pub(super) width: usize,
    pub(super) calls: CallStack,
}

/// What a scout leaves for the program.
struct Log {
    is_confined: bool,
    count: usize,
    sightings: [BannedAccess; 8],
}

pub(super) struct Outing {
    pub(super) sightings: Vec<BannedAccess>,
    pub(super) is_timed_out: bool,
}

/// A watch, in memory that no watch covers. It has no bytes once it is over.
struct Lookout {
    bytes: Range<usize>,
    bits: Option<&'static mut [u8]>,
    ban: Ban,
}

impl Lookout {
    fn first_in(&self, range: &Range<usize>) -> Option<usize> {
        let Range { start, end } = self.bytes;
        let common: Range<usize> = range.start.max(start)..range.end.min(end);
        match &self.bits {
            _ if common.is_empty() => None,
            Some(bits) => {
                Some(start + ByteSet::first_in(bits, common.start - start..common.end - start)?)
            }
            None => Some(common.start),
        }
    }
}

pub(super) struct Scout {
    lookouts: &'static mut [Lookout],
    log: &'static mut Log,
    dummy: Option<DummyFile>,
    /// The pages that are open for the instruction that is being stepped over.
    stepping: [usize; 4],
    /// Some pages, each with its steps.
    steps: [(usize, u32); 16],
    total_steps: u32,
}

/// Null but in a scout.
static SCOUT: AtomicPtr<Scout> = AtomicPtr::new(ptr::null_mut());

/// Runs `work` if this process is a scout, and says whether it is.
pub(super) fn with_scout(work: impl FnOnce(&mut Scout)) -> bool {
    // SAFETY: a scout has one thread. Its handler may interrupt `work`, but then only steps over an access
    // to the stack.
    unsafe { SCOUT.load(Ordering::Relaxed).as_mut() }.map(work).is_some()
}

/// Ends this process if it is a scout.
#[inline]
pub(crate) fn turn_back() {
    with_scout(|_| sandbox::end());
}

fn set(pages: Range<usize>, access: PageAccess) {
    // SAFETY: the handler opens a page again when it is touched.
    let _ = unsafe { shared_memory::protect(pages, access) };
}

impl Scout {
    fn set_all(&self, access: PageAccess) {
        let live = self.lookouts.iter().filter(|it| !it.bytes.is_empty());
        live.for_each(|lookout| set(pages_of(&lookout.bytes), access));
    }

    /// Ends the watches that pass the test, and the scout if that leaves none.
    pub(super) fn end_watches(&mut self, is_over: impl Fn(usize, Ban) -> bool) {
        self.set_all(PageAccess::Open);
        for (index, lookout) in self.lookouts.iter_mut().enumerate() {
            if is_over(index, lookout.ban) {
                lookout.bytes = 0..0;
            }
        }
        if self.lookouts.iter().all(|lookout| lookout.bytes.is_empty()) {
            sandbox::end();
        }
        self.set_all(PageAccess::Closed);
    }

    /// The host uses these bytes, in the instruction that was `interrupted` or else in the caller.
    pub(super) fn uses(
        &mut self,
        range: &Range<usize>,
        (reads, writes): (bool, bool),
        interrupted: Option<usize>,
    ) {
        for watch in 0..self.lookouts.len() {
            let lookout: &mut Lookout = &mut self.lookouts[watch];
            let Some(address) = lookout.first_in(range) else { continue };
            let is_banned: bool = if lookout.ban == Ban::EarlyWrite { writes } else { reads };

            if is_banned && self.log.count < self.log.sightings.len() {
                let mut calls: CallStack = [0; _];
                calls[0] = interrupted.unwrap_or(0);
                let (address, width) =
                    if range.len() <= 8 { (range.start, range.len()) } else { (address, 0) };
                self.log.sightings[self.log.count] = BannedAccess { watch, address, width, calls };
                self.log.count += 1;
                // The unwinder reads the stack, and may crash.
                self.set_all(PageAccess::Open);
                self.log.sightings[self.log.count - 1].calls = signal::backtrace(interrupted);
                self.end_watches(|index, _| index == watch);
            } else if let (Ban::StaleRead, Some(bits)) = (lookout.ban, &mut lookout.bits) {
                // To follow each store would be slow, so the rest of the page counts as written too.
                let Range { start, end } = pages_of(range);
                let offset = |address: usize| address.saturating_sub(lookout.bytes.start);
                let (first, last) = (offset(start) / 8, offset(end).div_ceil(8).min(bits.len()));
                bits[first.min(last)..last].fill(0);
            }
        }
    }

    /// Whether there is still a step to spend on this page.
    fn may_step(&mut self, page: usize) -> bool {
        let (known, steps) = &mut self.steps[page / page_size() % 16];
        *steps = if std::mem::replace(known, page) == page { *steps + 1 } else { 1 };
        self.total_steps += 1;
        *steps < STEPS_PER_PAGE && self.total_steps < STEPS
    }

    /// Says whether the fault is one of a watched page.
    fn faulted(&mut self, address: usize, thread: &mut Interrupted<'_>) -> bool {
        let page: Range<usize> = page_of(address)..page_of(address) + page_size();
        if !self
            .lookouts
            .iter()
            .any(|it| !it.bytes.is_empty() && pages_of(&it.bytes).contains(&address))
        {
            return false;
        }

        let at: usize = thread.instruction();
        // SAFETY: the instruction was fetched, so its bytes are readable.
        let code = |index: usize| unsafe { ptr::with_exposed_provenance::<u8>(at + index).read() };
        let width: u8 =
            instruction::width(code).or_else(|| instruction::vector_width(code)).unwrap_or(1);
        let writes: bool = thread.is_write();
        self.uses(
            &(address..address + usize::from(width)),
            (!writes || instruction::is_update(code), writes),
            Some(at),
        );

        set(page.clone(), PageAccess::Open);
        let is_watched: bool = self.lookouts.iter().any(|it| it.first_in(&page).is_some());
        if is_watched
            && self.may_step(page.start)
            && let Some(free) = self.stepping.iter_mut().find(|open| **open == 0)
        {
            *free = page.start;
            thread.set_single_stepping(true);
        }
        true
    }

    fn has_stepped(&mut self, thread: &mut Interrupted<'_>) -> bool {
        let pages: [usize; 4] = std::mem::take(&mut self.stepping);
        thread.set_single_stepping(false);
        for page in pages.into_iter().filter(|&page| page != 0) {
            set(page..page + page_size(), PageAccess::Closed);
        }
        pages[0] != 0
    }
}

impl SignalHandler for Scout {
    fn handle(signal: &mut Signal<'_>) {
        if signal.number == SIGSEGV && arch::recover(signal) {
            return;
        }
        let mut may_go_on: bool = false;
        with_scout(|scout| {
            may_go_on = match (signal.number, scout.dummy) {
                (SIGSEGV, _) => {
                    !signal.thread.is_fetch() && scout.faulted(signal.address(), &mut signal.thread)
                }
                (SIGTRAP, _) => scout.has_stepped(&mut signal.thread),
                (_, Some(dummy)) => sandbox::pretend(signal, dummy, |_, bytes| {
                    // Unwinding from the interrupted call would take a system call, which cannot nest.
                    scout.uses(&bytes, (true, false), None);
                }),
                _ => false,
            }
        });
        if !may_go_on {
            sandbox::end();
        }
    }
}

/// Room for `count` of `T` that is not on C's heap, whose pages may be closed.
fn room_for<T>(count: usize) -> io::Result<*mut T> {
    memory::map_zeros(size_of::<T>() * count + 1).map(ptr::with_exposed_provenance_mut)
}

/// # Safety
/// This must be the copy, and `shared` must have room for a [`Log`].
unsafe fn set_out(
    watches: &[BannedBytes<'_>],
    shared: &SharedPages,
    diversions: &Diversions,
) -> io::Result<()> {
    let bit_bytes: usize =
        watches.iter().filter_map(|watch| watch.set).map(|set| set.bits().len()).sum();
    let (lookouts, mut spare) = (room_for::<Lookout>(watches.len())?, room_for::<u8>(bit_bytes)?);
    let (scout, stack) = (room_for::<Scout>(1)?, room_for::<u8>(SIGNAL_STACK)?.addr());

    // SAFETY: the memory is new and lasts as long as the copy, and each part is filled before it is used.
    // The handler ends the copy unless it knows the signal.
    unsafe {
        for (index, BannedBytes { bytes, set, ban }) in watches.iter().enumerate() {
            let bits = set.map(ByteSet::bits).map(|bits| {
                let copy: &mut [u8] = slice::from_raw_parts_mut(spare, bits.len());
                copy.copy_from_slice(bits);
                spare = spare.add(bits.len());
                copy
            });
            lookouts.add(index).write(Lookout { bytes: bytes.clone(), bits, ban: *ban });
        }
        let lookouts: &mut [Lookout] = slice::from_raw_parts_mut(lookouts, watches.len());
        let log: &mut Log = &mut *ptr::with_exposed_provenance_mut(shared.start());
        scout.write(Scout {
            lookouts,
            log,
            dummy: None,
            stepping: [0; _],
            steps: [(0, 0); _],
            total_steps: 0,
        });
        SCOUT.store(scout, Ordering::Relaxed);

        signal::set_stack(Some(stack..stack + SIGNAL_STACK));
        for number in [SIGSEGV, SIGTRAP, SIGSYS] {
            signal::install::<Scout>(number, Delivery::OnSignalStack);
        }
        (*scout).dummy = Some(sandbox::confine(shared, TIME_LIMIT)?);
        (*scout).log.is_confined = true;
        diversions.apply();
        (*scout).set_all(PageAccess::Closed);
    }
    Ok(())
}

/// Sends a scout, and waits for it. In the scout this gives nothing, and the caller must then return to
/// the program without taking a lock.
pub(super) fn send(
    watches: &[BannedBytes<'_>],
    diversions: &Diversions,
) -> io::Result<Option<Outing>> {
    let shared = SharedPages::new(size_of::<Log>())?;
    // SAFETY: the copy is confined, or else ends, before it leaves this function.
    let Copied::Ended { is_timed_out } = (unsafe { sandbox::run_copy() })? else {
        // SAFETY: this is the copy.
        unsafe { set_out(watches, &shared, diversions) }.unwrap_or_else(|_| sandbox::end());
        std::mem::forget(shared);
        return Ok(None);
    };

    // SAFETY: zeros are a log, and the scout has ended.
    let log: &Log = unsafe { &*ptr::with_exposed_provenance(shared.start()) };
    if !log.is_confined {
        return Err(io::Error::other("a copy of the process cannot be confined"));
    }
    let sightings = log.sightings.iter().take(log.count).filter(|it| it.watch < watches.len());
    Ok(Some(Outing { sightings: sightings.copied().collect(), is_timed_out }))
}
