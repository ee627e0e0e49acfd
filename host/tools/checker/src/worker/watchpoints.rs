//! Seeing how an unmodified kernel uses a range of memory.
//!
//! The range's pages are closed. An access faults and is written down; its page is then opened for
//! that one instruction, by single-stepping. Other threads may slip through meanwhile, so a sample
//! can miss an access, but never invents one.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{io, ptr};

use offramp_system::arch::{Interrupted, instruction};
use offramp_system::memory::{page_of, page_size, pages_of};
use offramp_system::process;
use offramp_system::shared_memory::{self, PageAccess};
use offramp_system::signal::{self, SIGSEGV, SIGTRAP, Signal};
use offramp_system::sync::Mutex;
use offramp_worker::protocol::{Frames, Sample, SampledAccess};
use offramp_worker::server::{self, Probe};

/// How many accesses a sample has, and how many to the rest of its pages it steps over.
const SAMPLED: usize = 32;
const BYSTANDERS: usize = 256;

/// The most that one instruction stores.
const WIDEST_ACCESS: usize = 64;

/// A hunt runs kernels on data that they have already changed, so they may never end.
const HUNT_SECONDS: u32 = 5;
/// Another thread may make the write while its page is open for a step, so a hunt tries again.
const HUNT_ATTEMPTS: usize = 256;
const HUNT_PATIENCE: Duration = Duration::from_secs(2);

enum Aim {
    Sample(Sample),
    /// Finds the last write near a byte before it loses this value, with its kernel.
    Hunt {
        intact: u8,
        suspect: Option<(usize, Frames)>,
    },
}

struct Watchpoint {
    mailbox: usize,
    range: Range<usize>,
    aim: Aim,
    steps_left: usize,
}

struct Watches {
    all: Vec<Watchpoint>,
    /// Moves whenever pages are opened for good.
    generation: u64,
}

/// Signal handlers take this lock. That is sound since no thread touches a closed page under it.
static WATCHES: Mutex<Watches> = Mutex::new(Watches { all: Vec::new(), generation: 0 });

/// The addresses of the device's blocks. Any other watched range is a variable in an image.
static BLOCKS: OnceLock<Range<usize>> = OnceLock::new();

thread_local! {
    /// The pages that are open for the instruction that this thread is stepping over.
    static STEPPING: Cell<[usize; 4]> = const { Cell::new([0; 4]) };
    /// The last fault that no watch explained, and the generation then.
    static UNEXPLAINED: Cell<(usize, u64)> = const { Cell::new((0, u64::MAX)) };
}

pub(crate) struct Watchpoints;

impl Probe for Watchpoints {
    fn start(blocks: Range<usize>) {
        BLOCKS.get_or_init(|| blocks);
    }

    fn sample<T>(
        mailbox: usize,
        ranges: &[Range<usize>],
        kernels: impl FnOnce() -> T,
    ) -> (T, Vec<Sample>) {
        sample(mailbox, ranges, kernels)
    }

    unsafe fn hunt(mailbox: usize, address: usize, kernels: impl Fn()) -> Option<(usize, Frames)> {
        let began = Instant::now();
        process::set_alarm(HUNT_SECONDS);
        // Threads that run side by side can keep slipping through a page that is open for another's step.
        process::keep_to_one_core();

        let mut attempts = (0..HUNT_ATTEMPTS).take_while(|_| began.elapsed() < HUNT_PATIENCE);
        // SAFETY: the caller vouches that the byte's page is open.
        attempts.find_map(|_| unsafe { hunt_once(mailbox, address, &kernels) })
    }

    fn ignore<T>(range: &Range<usize>, copy: impl FnOnce() -> T) -> T {
        let mut watches = WATCHES.lock();
        watches.generation += 1;
        for pages in watches.all.iter().map(|watch| pages_of(&watch.range)) {
            if pages.start < range.end && range.start < pages.end {
                set(pages, true);
            }
        }
        copy()
    }

    fn handles(signal: &mut Signal<'_>) -> bool {
        match signal.number {
            SIGTRAP => has_stepped(&mut signal.thread),
            SIGSEGV
                if signal.is_fault() && !signal.lacks_address() && !signal.thread.is_fetch() =>
            {
                lets_through(signal.address(), &mut signal.thread)
            }
            _ => false,
        }
    }

    /// Opens every watched page for good.
    fn give_up() {
        let mut watches = WATCHES.lock();
        watches.generation += 1;
        for watch in &mut watches.all {
            watch.steps_left = 0;
            set(pages_of(&watch.range), true);
        }
    }
}

fn protect(pages: Range<usize>, is_open: bool) -> io::Result<()> {
    let access = if is_open { PageAccess::Open } else { PageAccess::Closed };
    // SAFETY: the host names only device memory, to which Rust holds no reference.
    unsafe { shared_memory::protect(pages, access) }
}

/// A page that cannot be closed is only not watched, and one that was closed here can be opened.
fn set(pages: Range<usize>, is_open: bool) {
    let _ = protect(pages, is_open);
}

/// # Safety
/// The byte's page must be open.
unsafe fn byte_at(address: usize) -> u8 {
    // SAFETY: the caller's promise.
    unsafe { ptr::with_exposed_provenance::<u8>(address).read_volatile() }
}

fn begin(mailbox: usize, range: Range<usize>, aim: Aim, steps_left: usize) {
    let mut watches = WATCHES.lock();
    set(pages_of(&range), false);
    watches.all.push(Watchpoint { mailbox, range, aim, steps_left });
}

fn end(mailbox: usize) -> Vec<Aim> {
    let mut watches = WATCHES.lock();
    watches.generation += 1;
    let ended = watches.all.extract_if(.., |watch| watch.mailbox == mailbox);
    ended.inspect(|watch| set(pages_of(&watch.range), true)).map(|watch| watch.aim).collect()
}

/// Runs `work`, and gives the first accesses to each range.
fn sample<T>(
    mailbox: usize,
    ranges: &[Range<usize>],
    work: impl FnOnce() -> T,
) -> (T, Vec<Sample>) {
    if ranges.is_empty() {
        return (work(), Vec::new());
    }
    for range in ranges {
        let sample = Sample { accesses: Vec::with_capacity(SAMPLED), is_cut_short: false };
        begin(mailbox, range.clone(), Aim::Sample(sample), SAMPLED + BYSTANDERS);
    }
    let result = work();
    let samples = end(mailbox).into_iter().map(|aim| match aim {
        Aim::Sample(sample) => sample,
        Aim::Hunt { .. } => Sample::default(),
    });
    (result, samples.collect())
}

/// Runs `work`, and gives the kernel and frames that changed the byte at `address`. The byte is put
/// back afterwards.
///
/// # Safety
/// Its page must be open.
unsafe fn hunt_once(
    mailbox: usize,
    address: usize,
    work: impl FnOnce(),
) -> Option<(usize, Frames)> {
    // SAFETY: the caller's promise.
    let intact = unsafe { byte_at(address) };
    begin(mailbox, address..address + 1, Aim::Hunt { intact, suspect: None }, usize::MAX);
    work();
    let Some(Aim::Hunt { suspect, .. }) = end(mailbox).pop() else { return None };
    // SAFETY: the page is open again.
    let left = unsafe { ptr::with_exposed_provenance_mut::<u8>(address).replace(intact) };
    suspect.filter(|_| left != intact)
}

impl Watchpoint {
    /// Writes down an access to one of its pages, which is open now.
    fn note(&mut self, address: usize, thread: &Interrupted<'_>) {
        self.steps_left -= 1;
        let (writes, instruction) = (thread.is_write(), thread.instruction());
        match &mut self.aim {
            Aim::Sample(sample) => {
                if self.range.contains(&address) {
                    // SAFETY: the instruction was fetched, so its bytes are readable.
                    let code = |at: usize| unsafe { byte_at(instruction + at) };
                    let reads = !writes || instruction::is_update(code);
                    let known =
                        (self.range.end - address).min(page_size() - address % page_size()).min(4);
                    // SAFETY: the known bytes are in the open page.
                    let before =
                        std::array::from_fn(|at| unsafe { byte_at(address + at.min(known - 1)) });
                    let frames = if reads {
                        signal::backtrace(Some(instruction))
                    } else {
                        Frames::default()
                    };
                    sample.accesses.push(SampledAccess {
                        address,
                        reads,
                        writes,
                        width: instruction::width(code),
                        before,
                        known: known as u8,
                        frames,
                    });
                }

                sample.is_cut_short = sample.accesses.len() == SAMPLED || self.steps_left == 0;
                if sample.is_cut_short {
                    self.steps_left = 0;
                    // The pages at its ends may be another watch's too, and open at their next fault.
                    let whole =
                        self.range.start.next_multiple_of(page_size())..page_of(self.range.end);
                    set(whole.start..whole.end.max(whole.start), true);
                }
            }
            // SAFETY: the byte is in the open page.
            Aim::Hunt { intact, .. } if unsafe { byte_at(self.range.start) } != *intact => {
                self.steps_left = 0
            }
            Aim::Hunt { suspect, .. } => {
                if writes && (address..address + WIDEST_ACCESS).contains(&self.range.start) {
                    *suspect = Some((
                        server::kernel_of(self.mailbox),
                        signal::backtrace(Some(instruction)),
                    ));
                }
            }
        }
    }
}

/// Runs `work`, which may unwind. The unwinder follows pointers among an image's data, such as the one
/// to C++'s personality routine, and a fault in this handler would be fatal. So the pages that a variable
/// shares with other data are open meanwhile, and then those still watched, but for `kept`, are closed.
fn with_images_open(all: &mut [Watchpoint], kept: &[usize], work: impl FnOnce(&mut [Watchpoint])) {
    fn shared_pages(watch: &Watchpoint) -> impl Iterator<Item = usize> {
        let is_variable = BLOCKS.get().is_some_and(|blocks| !blocks.contains(&watch.range.start));
        let pages = pages_of(&watch.range);
        is_variable.then(|| [pages.start, pages.end - page_size()]).into_iter().flatten()
    }
    all.iter().flat_map(shared_pages).for_each(|page| set(page..page + page_size(), true));
    work(all);
    let watched = all.iter().filter(|watch| watch.steps_left > 0).flat_map(shared_pages);
    watched
        .filter(|page| !kept.contains(page))
        .for_each(|page| set(page..page + page_size(), false));
}

/// Handles a fault at `address`. Says whether the thread may try its instruction again.
fn lets_through(address: usize, thread: &mut Interrupted<'_>) -> bool {
    let Watches { all, generation } = &mut *WATCHES.lock();
    let covers = |watch: &&mut Watchpoint| pages_of(&watch.range).contains(&address);
    let page = page_of(address);
    if !all.iter_mut().any(|watch| covers(&watch))
        || protect(page..page + page_size(), true).is_err()
    {
        // Its watch may have ended since the fault, so it is real only if it comes again.
        return UNEXPLAINED.replace((address, *generation)) != (address, *generation);
    }

    let mut is_watched = false;
    let mut stepping = STEPPING.get();
    let [first, second, third, fourth] = stepping;
    with_images_open(all, &[page, first, second, third, fourth], |all| {
        for watch in all.iter_mut().filter(covers).filter(|watch| watch.steps_left > 0) {
            watch.note(address, thread);
            is_watched |= watch.steps_left > 0;
        }
    });

    if is_watched && let Some(free) = stepping.iter_mut().find(|open| **open == 0 || **open == page)
    {
        *free = page;
        STEPPING.set(stepping);
        thread.set_single_stepping(true);
    }
    true
}

/// Handles a trap. Says whether it was the end of a step.
fn has_stepped(thread: &mut Interrupted<'_>) -> bool {
    let stepping = STEPPING.take();
    if stepping[0] == 0 {
        return false;
    }
    thread.set_single_stepping(false);
    let watches = WATCHES.lock();
    for page in stepping {
        if watches.all.iter().any(|it| it.steps_left > 0 && pages_of(&it.range).contains(&page)) {
            set(page..page + page_size(), false);
        }
    }
    true
}
