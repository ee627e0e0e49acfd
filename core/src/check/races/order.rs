//! Which accesses happen before the running thread.

use alloc::vec::Vec;
use core::ops::Range;

use hashbrown::HashMap;

use super::graph::{Graph, Knowledge, Release};
use super::{Stamp, Touch};

/// The threads that an atomic access, a fence or a lock has to do with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SyncScope {
    /// Those of one team.
    Team,
    /// All.
    Device,
}

/// A barrier of a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TeamBarrier {
    /// The hardware's, for all its threads.
    Block,
    /// OpenMP's, for those of a parallel region. Any others are idle.
    Region,
}

/// One value for each [`SyncScope`].
type Scoped<T> = [T; 2];

#[derive(Clone, Copy, Debug, Default)]
struct ThreadClock {
    knows: Knowledge,
    /// What its relaxed loads have seen, and a fence would acquire.
    has_seen: Scoped<Knowledge>,
    /// What its last fence released, and a relaxed store would publish.
    fenced: Scoped<Knowledge>,
    last_release: u32,
    /// The barrier that it is at, if no thread has left that yet.
    waits_at: Option<TeamBarrier>,
    /// The same for its warp, with the lanes that it names.
    waits_for_lanes: u64,
}

/// What an atomic variable passes on to those who read it.
#[derive(Clone, Copy, Debug, Default)]
struct AtomicVariable {
    published: Scoped<Knowledge>,
    /// The team that the narrower of those is for.
    team: u32,
}

/// The happens-before order of all that runs on the simulator.
#[derive(Debug, Default)]
pub struct Order {
    now: Stamp,
    /// Every earlier stamp happens before this kernel.
    floor: Stamp,
    team: Stamp,
    /// The team's last barrier.
    phase: Stamp,
    kernel: u32,
    /// The epochs of the earlier work that may run beside this kernel.
    beside: Vec<Range<u32>>,
    threads: Vec<ThreadClock>,
    variables: HashMap<usize, AtomicVariable>,
    graph: Graph,
    last_covered: Option<(Knowledge, Stamp)>,
}

impl Order {
    /// Once the epoch has passed this, the caller should forget all stamps and start a new order.
    pub const OLD_AGE: u32 = 1 << 31;

    #[inline]
    pub(super) fn now(&self) -> Stamp {
        self.now
    }

    /// The stamp that an access of the running thread's would get.
    pub fn stamp(&self, touch: Touch, site: u32) -> Stamp {
        self.now.with(touch, site)
    }

    /// The present epoch.
    pub fn epoch(&self) -> u32 {
        self.now.epoch()
    }

    /// The running thread.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.now.thread()
    }

    fn tick(&mut self) -> Stamp {
        let Some(epoch) = self.epoch().checked_add(1) else {
            // With no epochs left, the rest of the kernel counts as ordered.
            self.floor = Stamp(u64::MAX);
            return self.now;
        };
        self.now = Stamp::at(epoch, self.thread());
        Stamp::at(epoch, 0)
    }

    /// Begins a kernel or a copy, which comes after all earlier work but that of the epochs `beside`.
    pub fn begin(&mut self, beside: impl IntoIterator<Item = Range<u32>>) {
        self.beside.clear();
        self.beside.extend(beside);
        self.variables.clear();
        self.graph.clear();
        self.last_covered = None;
        self.begin_team(1);

        self.kernel = self.epoch();
        let first = self.beside.iter().map(|epochs| epochs.start).fold(self.kernel, u32::min);
        self.floor = Stamp::at(first, 0);
    }

    /// Begins a team, with its thread 0 running.
    pub fn begin_team(&mut self, threads: u32) {
        self.team = self.tick();
        (self.phase, self.now) = (self.team, self.team);
        self.threads.clear();
        self.threads.resize(threads.clamp(1, Stamp::THREADS) as usize, ThreadClock::default());
    }

    /// Gives a thread of the team its turn.
    #[inline]
    pub fn switch_to(&mut self, thread: u32) {
        self.now = Stamp::at(self.epoch(), thread.min(self.threads.len() as u32 - 1));
    }

    fn me(&mut self) -> &mut ThreadClock {
        let number = self.thread() as usize;
        &mut self.threads[number]
    }

    /// Whether it is of an earlier kernel, is this thread's own, or lies before the team's last barrier.
    #[inline(always)]
    pub(super) fn is_plainly_before(&self, stamp: Stamp) -> bool {
        stamp.0 < self.floor.0
            || stamp.0 >= self.team.0 && (stamp.0 < self.phase.0 || stamp.thread() == self.thread())
    }

    #[inline]
    pub(super) fn is_of_this_team(&self, stamp: Stamp) -> bool {
        stamp.0 >= self.team.0
    }

    pub(super) fn is_before_the_kernel(&self, stamp: Stamp) -> bool {
        stamp.epoch() < self.kernel && !self.beside.iter().any(|it| it.contains(&stamp.epoch()))
    }

    /// Whether it is of this team, and its thread has since published it.
    #[inline(always)]
    pub(super) fn has_released_since(&self, stamp: Stamp) -> bool {
        self.is_of_this_team(stamp)
            && (self.threads.get(stamp.thread() as usize))
                .is_some_and(|thread| thread.last_release >= stamp.epoch())
    }

    pub(super) fn is_before(&mut self, stamp: Stamp) -> bool {
        if stamp.epoch() < self.kernel {
            return self.is_before_the_kernel(stamp);
        }
        let knows: Knowledge = self.me().knows;
        // A loop over an array asks the same for each element.
        let question = Some((knows, Stamp::at(stamp.epoch(), stamp.thread())));
        let is_before: bool = self.last_covered == question || self.graph.covers(knows, stamp);
        if is_before {
            self.last_covered = question;
        }
        is_before || self.is_plainly_before(stamp)
    }

    /// Publishes all that these threads have done so far.
    fn release(&mut self, first_thread: u32, lanes: u64, knows: Knowledge) -> Knowledge {
        let (team, phase, epoch) = (self.team.epoch(), self.phase.epoch(), self.epoch());
        self.tick();
        let release = Release { team, phase, epoch, first_thread, lanes };
        self.graph.add(release, [knows, Knowledge::NONE])
    }

    fn release_own(&mut self) -> Knowledge {
        self.me().last_release = self.epoch();
        let knows: Knowledge = self.me().knows;
        self.release(self.thread(), 1, knows)
    }

    fn learn(&mut self, news: Knowledge) {
        let knows: Knowledge = self.me().knows;
        self.me().knows = self.graph.join(knows, news);
    }

    /// The running thread has come to a barrier of its team.
    pub fn arrive(&mut self, barrier: TeamBarrier) {
        self.me().waits_at = Some(barrier);
    }

    /// The running thread has left that barrier. The first to do so lets all through.
    pub fn depart(&mut self) {
        let Some(barrier) = self.me().waits_at else { return };
        let there = self.threads.iter_mut().filter(|thread| thread.waits_at == Some(barrier));
        let count: usize = there.fold(0, |count, thread| {
            thread.waits_at = None;
            count + 1
        });

        // A nested region of one thread has barriers too.
        if count > 1 || barrier == TeamBarrier::Block {
            let graph: &mut Graph = &mut self.graph;
            let all =
                self.threads.iter().fold(Knowledge::NONE, |all, it| graph.join(all, it.knows));
            self.threads.iter_mut().for_each(|thread| thread.knows = all);
            self.phase = self.tick();
        }
    }

    /// The running thread has come to a barrier of these lanes of its warp.
    pub fn arrive_in_warp(&mut self, lanes: u64) {
        self.me().waits_for_lanes = lanes;
    }

    /// The running thread has left that barrier.
    pub fn depart_in_warp(&mut self, warp_size: u32) {
        let named: u64 = self.me().waits_for_lanes;
        if named == 0 {
            return;
        }
        let first: usize = (self.thread() - self.thread() % warp_size) as usize;
        let warp: Range<usize> = first..self.threads.len().min(first + warp_size as usize);

        let (mut lanes, mut all, mut last) = (0, Knowledge::NONE, Knowledge::NONE);
        for (lane, thread) in self.threads[warp.clone()].iter().enumerate() {
            if thread.waits_for_lanes == named {
                lanes |= 1 << lane;
                if core::mem::replace(&mut last, thread.knows) != thread.knows {
                    all = self.graph.join(all, thread.knows);
                }
            }
        }

        let last_release: u32 = self.epoch();
        let knows: Knowledge = self.release(first as u32, lanes, all);
        for thread in self.threads[warp].iter_mut().filter(|it| it.waits_for_lanes == named) {
            *thread = ThreadClock { knows, last_release, waits_for_lanes: 0, ..*thread };
        }
    }

    /// The running thread passes a fence.
    pub fn fence(&mut self, acquires: bool, releases: bool, scope: SyncScope) {
        if acquires {
            for seen in self.me().has_seen.into_iter().take(scope as usize + 1) {
                self.learn(seen);
            }
        }
        if releases {
            let released: Knowledge = self.release_own();
            self.me().fenced[..=scope as usize].fill(released);
        }
    }

    /// The running thread has read the atomic variable at `address`.
    pub fn atomic_load(&mut self, address: usize, acquires: bool, scope: SyncScope) {
        let Some(&AtomicVariable { published, team }) = self.variables.get(&address) else {
            return;
        };
        let first = usize::from(team != self.team.epoch());
        for (index, news) in published.into_iter().enumerate().take(scope as usize + 1).skip(first)
        {
            if acquires {
                self.learn(news);
            } else {
                let seen: Knowledge = self.me().has_seen[index];
                self.me().has_seen[index] = self.graph.join(seen, news);
            }
        }
    }

    /// The running thread has written the atomic variable at `address`. One that `updates` it passes on
    /// what it held, too.
    pub fn atomic_store(
        &mut self,
        address: usize,
        releases: bool,
        updates: bool,
        scope: SyncScope,
    ) {
        let mut own: Scoped<Knowledge> = self.me().fenced;
        if releases {
            own = [self.release_own(); 2];
        }
        own[scope as usize + 1..].fill(Knowledge::NONE);
        if own == [Knowledge::NONE; 2] && (updates || self.variables.is_empty()) {
            return;
        }

        let team: u32 = self.team.epoch();
        let variable: &mut AtomicVariable = self.variables.entry(address).or_default();
        let [for_team, for_device] = if updates { variable.published } else { Default::default() };
        let for_team = if variable.team == team { for_team } else { Knowledge::NONE };
        let published = [self.graph.join(for_team, own[0]), self.graph.join(for_device, own[1])];
        *variable = AtomicVariable { published, team };
    }
}
