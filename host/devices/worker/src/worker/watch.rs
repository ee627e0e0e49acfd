//! Seeing how an unmodified kernel uses a range of memory.
//!
//! The range's pages are closed. An access faults and is written down; its page is then opened for
//! that one instruction, by single-stepping. Other threads may slip through meanwhile, so a sample
//! can miss an access, but never invents one.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, OnceLock};

use offramp_isolation::frames::Interrupted;
use offramp_isolation::protocol::{Access, Frames, Sample};
use offramp_isolation::{PAGE, lock, pages_of};
use rustix::mm::{MprotectFlags, mprotect};

use crate::{faults, instruction};

/// How many accesses a sample has, and how many to the rest of its pages it steps over.
const SAMPLED: usize = 32;
const BYSTANDERS: usize = 256;

/// The most that one instruction stores.
const WIDEST_ACCESS: usize = 64;

const TRAP_FLAG: i64 = 0x100;

enum Aim {
    Sample(Sample),
    /// Finds the last write near a byte before it loses this value, with its kernel.
    Hunt {
        intact: u8,
        suspect: Option<(usize, Frames)>,
    },
}

struct Watch {
    mailbox: usize,
    range: Range<usize>,
    aim: Aim,
    steps_left: usize,
}

struct Watches {
    all: Vec<Watch>,
    /// Moves whenever pages are opened for good.
    generation: u64,
}

/// Signal handlers take this lock. That is sound since no thread touches a closed page under it.
static WATCHES: Mutex<Watches> = Mutex::new(Watches { all: Vec::new(), generation: 0 });

/// The addresses of the device's blocks. Any other watched range is a variable in an image.
pub(crate) static BLOCKS: OnceLock<Range<usize>> = OnceLock::new();

thread_local! {
    /// The pages that are open for the instruction that this thread is stepping over.
    static STEPPING: Cell<[usize; 4]> = const { Cell::new([0; 4]) };
    /// The last fault that no watch explained, and the generation then.
    static UNEXPLAINED: Cell<(usize, u64)> = const { Cell::new((0, u64::MAX)) };
}

pub(crate) fn protect(pages: Range<usize>, is_open: bool) -> rustix::io::Result<()> {
    let access =
        if is_open { MprotectFlags::READ | MprotectFlags::WRITE } else { MprotectFlags::empty() };
    // SAFETY: the host names only device memory, to which Rust holds no reference.
    unsafe { mprotect(ptr::with_exposed_provenance_mut(pages.start), pages.len(), access) }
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
    let mut watches = lock(&WATCHES);
    set(pages_of(&range), false);
    watches.all.push(Watch { mailbox, range, aim, steps_left });
}

fn end(mailbox: usize) -> Vec<Aim> {
    let mut watches = lock(&WATCHES);
    watches.generation += 1;
    let ended = watches.all.extract_if(.., |watch| watch.mailbox == mailbox);
    ended.inspect(|watch| set(pages_of(&watch.range), true)).map(|watch| watch.aim).collect()
}

/// Runs `work`, and gives the first accesses to each range.
pub(crate) fn sample<T>(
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
pub(crate) unsafe fn hunt(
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

/// Runs `work` with any watched pages of `range` open, for a copy.
pub(crate) fn looking_away<T>(range: &Range<usize>, work: impl FnOnce() -> T) -> T {
    let mut watches = lock(&WATCHES);
    watches.generation += 1;
    for pages in watches.all.iter().map(|watch| pages_of(&watch.range)) {
        if pages.start < range.end && range.start < pages.end {
            set(pages, true);
        }
    }
    work()
}

impl Watch {
    /// Writes down an access to one of its pages, which is open now.
    fn note(&mut self, address: usize, thread: &mut Interrupted<'_>) {
        self.steps_left -= 1;
        let (writes, instruction) = (thread.is_write(), thread.instruction());
        match &mut self.aim {
            Aim::Sample(sample) => {
                if self.range.contains(&address) {
                    // SAFETY: the instruction was fetched, so its bytes are readable.
                    let code = |at: usize| unsafe { byte_at(instruction + at) };
                    let reads = !writes || instruction::is_update(code);
                    let known = (self.range.end - address).min(PAGE - address % PAGE).min(4);
                    // SAFETY: the known bytes are in the open page.
                    let before =
                        std::array::from_fn(|at| unsafe { byte_at(address + at.min(known - 1)) });
                    let frames = if reads { thread.frames() } else { Frames::default() };
                    sample.accesses.push(Access {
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
                        self.range.start.next_multiple_of(PAGE)..self.range.end / PAGE * PAGE;
                    set(whole.start..whole.end.max(whole.start), true);
                }
            }
            // SAFETY: the byte is in the open page.
            Aim::Hunt { intact, .. } if unsafe { byte_at(self.range.start) } != *intact => {
                self.steps_left = 0
            }
            Aim::Hunt { suspect, .. } => {
                if writes && (address..address + WIDEST_ACCESS).contains(&self.range.start) {
                    *suspect = Some((faults::kernel_of(self.mailbox), thread.frames()));
                }
            }
        }
    }
}

/// Runs `work`, which may unwind. The unwinder follows pointers among an image's data, such as the one
/// to C++'s personality routine, and a fault in this handler would be fatal. So the pages that a variable
/// shares with other data are open meanwhile, and then those still watched, but for `kept`, are closed.
fn with_images_open(all: &mut [Watch], kept: &[usize], work: impl FnOnce(&mut [Watch])) {
    fn shared_pages(watch: &Watch) -> impl Iterator<Item = usize> {
        let is_variable = BLOCKS.get().is_some_and(|blocks| !blocks.contains(&watch.range.start));
        let pages = pages_of(&watch.range);
        is_variable.then(|| [pages.start, pages.end - PAGE]).into_iter().flatten()
    }
    all.iter().flat_map(shared_pages).for_each(|page| set(page..page + PAGE, true));
    work(all);
    let watched = all.iter().filter(|watch| watch.steps_left > 0).flat_map(shared_pages);
    watched.filter(|page| !kept.contains(page)).for_each(|page| set(page..page + PAGE, false));
}

/// Opens every watched page for good, so that a thread that is ending the worker can unwind.
pub(crate) fn give_up() {
    let mut watches = lock(&WATCHES);
    watches.generation += 1;
    for watch in &mut watches.all {
        watch.steps_left = 0;
        set(pages_of(&watch.range), true);
    }
}

/// Handles a fault at `address`. Says whether the thread may try its instruction again.
pub(crate) fn lets_through(address: usize, thread: &mut Interrupted<'_>) -> bool {
    let Watches { all, generation } = &mut *lock(&WATCHES);
    let covers = |watch: &&mut Watch| pages_of(&watch.range).contains(&address);
    let page = address / PAGE * PAGE;
    if !all.iter_mut().any(|watch| covers(&watch)) || protect(page..page + PAGE, true).is_err() {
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
        *thread.register(libc::REG_EFL) |= TRAP_FLAG;
    }
    true
}

/// Handles a trap. Says whether it was the end of a step.
pub(crate) fn has_stepped(thread: &mut Interrupted<'_>) -> bool {
    let stepping = STEPPING.take();
    if stepping[0] == 0 {
        return false;
    }
    *thread.register(libc::REG_EFL) &= !TRAP_FLAG;
    let watches = lock(&WATCHES);
    for page in stepping {
        if watches.all.iter().any(|it| it.steps_left > 0 && pages_of(&it.range).contains(&page)) {
            set(page..page + PAGE, false);
        }
    }
    true
}
