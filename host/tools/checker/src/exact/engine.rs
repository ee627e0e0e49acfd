//! All that exact checking knows, and what the simulator tells it.
//!
//! A process has one simulator, and so one engine. Its lock is held while a kernel runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use offramp_core::check::races::{Cell, Order, Stamp};
use offramp_core::check::shadow::state::{OPEN, QUIET, UNFILLED};
use offramp_jit::checked::{KernelStart, Notice, Span};

use super::images::CheckedImages;
use super::incidents::{Incidents, UnfilledLoad};
use super::objects::{KernelHeap, KernelObject, StackVariable};
use super::shadow::Shadow;
use super::space::{DEVICES, Space};
use crate::arena::GuardedArena;
use offramp_core::check::SourceSite;

/// What is kept for each thread of the running team.
#[derive(Clone, Default)]
pub(super) struct CheckedThread {
    /// The sites of its calls, outermost first.
    pub(super) calls: Vec<u32>,
    pub(super) variables: Vec<StackVariable>,
}

/// A kernel or a copy, for naming an access by its epoch.
pub(super) struct EpochOwner {
    pub(super) place: SourceSite,
    pub(super) epoch: u32,
    pub(super) kernel: Option<KernelStart>,
    /// The epoch at which each team began.
    pub(super) teams: Vec<u32>,
}

/// The accesses that a `nowait` region made to bytes which have since gone back to the host.
pub(super) struct Carried {
    pub(super) host: usize,
    pub(super) cells: Vec<Cell>,
}

pub(super) struct Engine {
    pub(super) shadow: Shadow,
    pub(super) order: Order,
    pub(super) space: Space,
    /// The running kernel's device, and its addresses.
    pub(super) device: usize,
    pub(super) own: Range<usize>,
    /// Counts kernels, and is never 0.
    pub(super) launch: u32,

    pub(super) arenas: [GuardedArena; DEVICES],
    pub(super) heaps: [KernelHeap; DEVICES],
    /// The variables of images and teams, and the blocks of the heaps, live or freed. By their starts.
    pub(super) objects: BTreeMap<usize, KernelObject>,
    /// By the start of each mapping on its device, its bytes on the host.
    pub(super) twins: BTreeMap<usize, Range<usize>>,
    /// The starts of those that the last kernel used.
    pub(super) used_twins: BTreeSet<usize>,
    /// The host's memory that the device runtime may use.
    pub(super) lent: Vec<Range<usize>>,
    /// The cells of granules whose bytes have been used apart, each with its granule's address.
    pub(super) splits: Vec<(usize, [Cell; 4])>,
    pub(super) carried: Vec<Carried>,

    pub(super) images: CheckedImages,
    /// The running work, after any that may run beside it.
    pub(super) work: Vec<EpochOwner>,
    pub(super) threads: Vec<CheckedThread>,
    pub(super) has_team_started: bool,
    /// The starts of the running team's shared variables.
    pub(super) shared: Vec<usize>,

    /// The last loads of unfilled bytes, which taints refer to.
    pub(super) origins: Vec<UnfilledLoad>,
    pub(super) origin_count: usize,
    pub(super) incidents: Incidents,
    /// Where an access goes in place of memory that it may not touch.
    pub(super) scratch: Box<[u128; 16]>,
}

// SAFETY: the engine is only reached through its lock, and its references are to memory of its own.
unsafe impl Send for Engine {}

pub(super) fn span([start, len]: Span) -> Range<usize> {
    start..start.saturating_add(len)
}

impl Engine {
    pub(super) fn new() -> io::Result<Self> {
        let space = Space::reserve()?;
        let arena = |device| GuardedArena::spacious(space.parts(device)[0].clone(), space.capacity);
        Ok(Self {
            shadow: Shadow::new()?,
            order: Order::default(),
            space,
            device: 0,
            own: 0..0,
            launch: 1,
            arenas: std::array::from_fn(arena),
            heaps: std::array::from_fn(|device| KernelHeap::new(space.parts(device)[1].clone())),
            objects: BTreeMap::new(),
            twins: BTreeMap::new(),
            used_twins: BTreeSet::new(),
            lent: Vec::new(),
            splits: Vec::new(),
            carried: Vec::new(),
            images: CheckedImages::default(),
            work: Vec::new(),
            threads: Vec::new(),
            has_team_started: false,
            shared: Vec::new(),
            origins: Vec::new(),
            origin_count: 0,
            incidents: Incidents::default(),
            scratch: Box::default(),
        })
    }

    /// Begins the work of the call at `place`. Unless there are `others`, no earlier access matters any more.
    pub(super) fn begin(
        &mut self,
        device: usize,
        place: SourceSite,
        others: Option<Vec<Range<u32>>>,
    ) {
        if others.is_none() {
            self.work.clear();
            self.carried.clear();
            for (granule, _) in self.splits.drain(..) {
                self.shadow.forget(granule..granule + 1);
            }
            if self.order.epoch() > Order::OLD_AGE {
                self.shadow.forget_all();
                self.order = Order::default();
            }
        }

        (self.device, self.own) = (device, self.space.of_device(device));
        self.order.begin(others.unwrap_or_default());
        self.work.push(EpochOwner {
            place,
            epoch: self.order.epoch(),
            kernel: None,
            teams: Vec::new(),
        });
    }

    pub(super) fn kernel(&self) -> Option<&KernelStart> {
        self.work.last()?.kernel.as_ref()
    }

    /// The work that made an access, and the number of its team.
    pub(super) fn work_of(&self, stamp: Stamp) -> Option<(&EpochOwner, usize)> {
        let after: usize = self.work.partition_point(|work| work.epoch <= stamp.epoch());
        let work: &EpochOwner = self.work.get(after.checked_sub(1)?)?;
        Some((work, work.teams.partition_point(|&epoch| epoch <= stamp.epoch()).saturating_sub(1)))
    }

    #[inline]
    pub(super) fn thread(&mut self) -> &mut CheckedThread {
        &mut self.threads[self.order.thread() as usize]
    }

    #[inline]
    pub(super) fn notice(&mut self, notice: &Notice<'_>) {
        match *notice {
            Notice::Turn(thread) => self.order.switch_to(thread),
            Notice::Lend(memory) if !self.lent.contains(&span(memory)) => {
                self.lent.push(span(memory))
            }
            Notice::Lend(_) => {}
            Notice::Start(kernel) => self.start_kernel(kernel),
            Notice::Team => self.start_team(),
            Notice::End => self.end_kernel(),
        }
    }

    fn start_kernel(&mut self, kernel: &KernelStart) {
        self.launch = self.launch.checked_add(1).unwrap_or(1);
        self.incidents.start_kernel();
        if let Some(work) = self.work.last_mut() {
            work.kernel = Some(*kernel);
        }
        // An image's destructors may run on any device, and each is a kernel of its own.
        (self.device, self.own) =
            (kernel.device as usize, self.space.of_device(kernel.device as usize));
        if self.work.last().is_some_and(|work| !work.teams.is_empty()) {
            self.order.begin([]);
        }

        let count: usize = kernel.threads.iter().product::<u32>() as usize;
        self.threads.resize(count.max(1), CheckedThread::default());
        let [environment, records] = kernel.scratch.map(span);
        self.open(environment, OPEN);
        self.open(records, OPEN | UNFILLED);
    }

    fn start_team(&mut self) {
        self.end_team();
        self.order.begin_team(self.threads.len() as u32);
        self.has_team_started = false;
        if let Some(work) = self.work.last_mut() {
            work.teams.push(self.order.epoch());
        }
    }

    /// A thread that was abandoned leaves its variables behind.
    fn end_team(&mut self) {
        for thread in &mut self.threads {
            thread.calls.clear();
            thread.variables.drain(..).for_each(|variable| self.shadow.close(variable.bytes));
        }
    }

    fn end_kernel(&mut self) {
        self.end_team();
        for start in std::mem::take(&mut self.shared) {
            self.remove_object(start);
        }
        for memory in self.kernel().map(|kernel| kernel.scratch).into_iter().flatten() {
            self.shadow.close(span(memory));
        }
    }

    /// Gives bytes a new life, in which no earlier access matters.
    pub(super) fn open(&mut self, bytes: Range<usize>, state: u8) {
        if self.shadow.paint(bytes.clone(), state).is_err() {
            // Unchecked is better than wrongly refused.
            self.lent.push(bytes);
        } else if state & QUIET == 0 {
            self.shadow.forget(bytes);
        }
    }
}
