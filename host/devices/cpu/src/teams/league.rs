//! The `teams` construct.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use offramp_system::clock;
use offramp_system::thread::wait::WordLock;

use super::task::{Allotment, Group, GroupMemory, ImplicitTask, PushedClauses};
use crate::builtins::MIN_TEAM_LIMIT;

/// More teams than this for each core would only cost time.
const TEAMS_PER_CORE: u32 = 4;

/// How many threads a league may have in all, for each team that it may have.
const THREADS_PER_TEAM: u32 = 32;

struct League<'a, F> {
    launcher: &'a ImplicitTask<'a>,
    teams: u32,
    thread_limit: u32,
    /// Each team's.
    allotment: Allotment,
    lock: WordLock,
    body: F,
}

impl ImplicitTask<'_> {
    /// Calls `body` as the initial task of each team, and returns when all have.
    ///
    /// # Safety
    /// `body` must be sound to call from other threads.
    #[inline]
    pub(crate) unsafe fn fork_league(&self, body: impl Fn()) {
        let (region, whole) = (self.region, self.allotment());
        let (teams, thread_limit) = self.league_size(self.clauses.take());
        let allotment = match teams {
            1 => whole,
            _ => Allotment { cores: (whole.cores / teams).max(1), is_whole: false },
        };
        let lock = WordLock::default();
        let league = League { launcher: self, teams, thread_limit, allotment, lock, body };

        if teams.min(whole.cores) == 1 {
            league.run(0..teams, None);
        } else {
            // SAFETY: the caller's promise.
            unsafe { league.run_timed() };
        }

        let has_balanced: bool = region.has_balanced_load.load(Ordering::Relaxed);
        if region.history.balances_load.load(Ordering::Relaxed) != has_balanced {
            region.history.balances_load.store(has_balanced, Ordering::Relaxed);
        }
    }

    /// The number of teams, and the most threads in each.
    fn league_size(&self, clauses: PushedClauses) -> (u32, u32) {
        let (region, cores) = (self.region, self.allotment().cores);
        let setting = |own: Option<i32>, host: extern "C" fn() -> i32| {
            u32::try_from(own.unwrap_or_else(|| host())).ok().filter(|&count| count > 0)
        };

        // A team for each core needs no barrier, but must have a loop to share. With few iterations the
        // work is probably in an inner loop, and one team's threads can share that.
        let by_default = || {
            let trips: u64 = region.shape.trip_count;
            let is_shared = trips.saturating_mul(2) > u64::from(cores)
                && !region.history.balances_load.load(Ordering::Relaxed);
            // Standby threads may come late or share a core, and with smaller teams the others make up for it.
            let is_uneven: bool = cores > 1 && !self.has_host_threads();
            let teams: u32 = if is_uneven { cores * TEAMS_PER_CORE } else { cores };
            if is_shared { trips.min(teams.into()) as u32 } else { 1 }
        };
        let asked: u32 = match clauses.most_teams {
            0 => setting(region.controls.teams.get(), region.libomp.max_teams)
                .unwrap_or_else(by_default),
            most => most.min(cores.max(clauses.least_teams)),
        };
        let machine = region.defaults().machine;
        let most_teams: u32 =
            (TEAMS_PER_CORE * machine.cores.max(cores)).max(MIN_TEAM_LIMIT.cast_unsigned());
        let most_threads: u32 = machine.league_limit.unwrap_or(most_teams * THREADS_PER_TEAM);
        let teams: u32 = asked.min(most_teams).min(most_threads);

        let limit: u32 = match clauses.thread_limit {
            0 => setting(region.controls.team_threads.get(), region.libomp.team_threads)
                .unwrap_or(u32::MAX),
            limit => limit,
        };
        (teams, limit.min(most_threads / teams))
    }
}

impl<F: Fn()> League<'_, F> {
    /// Runs these teams one after another.
    #[inline]
    fn run(&self, numbers: impl Iterator<Item = u32>, lock: Option<&WordLock>) {
        let Self { launcher, teams: count, thread_limit, allotment, .. } = *self;
        let mut memory = GroupMemory::new(launcher.region.shape.group_memory);
        for number in numbers {
            let group = Group { number, count, thread_limit, memory: memory.start(), lock };
            let task = ImplicitTask::initial(launcher.region, &group, Some(allotment));
            task.overrides.set(launcher.overrides.get());
            task.enter(&self.body);
        }
    }

    /// Runs all the teams, on this thread alone if that has been quicker.
    ///
    /// # Safety
    /// As for [`ImplicitTask::fork_league`].
    #[inline]
    unsafe fn run_timed(&self) {
        let region = self.launcher.region;
        let cutoff = &region.history.cutoffs[usize::from(!self.launcher.has_host_threads())];
        let (trips, start) = (region.shape.trip_count, clock::now());

        let Some(allowance) = cutoff.serial_allowance(trips) else {
            // SAFETY: the caller's promise.
            unsafe { self.spread(0..self.teams) };
            return cutoff.record_parallel(trips, clock::now() - start);
        };

        // This run may be longer than the others, so the clock is read after teams 1, 8, 64 and so on.
        let (mut done, mut next_look) = (0, 1);
        while next_look + 1 < self.teams {
            self.run(done..next_look, None);
            (done, next_look) = (next_look, next_look * 8);
            if (clock::now() - start) * u64::from(self.teams) > allowance * u64::from(done) {
                // SAFETY: the caller's promise.
                unsafe { self.spread(done..self.teams) };
                done = self.teams;
                break;
            }
        }
        self.run(done..self.teams, None);
        cutoff.record_serial(clock::now() - start);
    }

    /// # Safety
    /// As for [`ImplicitTask::fork_league`].
    #[inline(never)]
    unsafe fn spread(&self, teams: Range<u32>) {
        let (first, count) = (teams.start, teams.end - teams.start);
        let workers: u32 = count.min(self.launcher.allotment().cores);

        if self.launcher.has_host_threads() {
            // Each thread has the same teams at every launch, and so the same data in its cache.
            let work = |worker: u32, workers: u32| {
                let bound = |worker: u32| first + worker * count / workers;
                self.run(bound(worker)..bound(worker + 1), Some(&self.lock));
            };
            // SAFETY: the caller's promise. The launcher's task does not change meanwhile.
            unsafe { self.launcher.on_host_threads(workers, 0, work) };
        } else {
            let next = AtomicU32::new(first);
            let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|n| teams.contains(n));
            let work = || self.run(std::iter::from_fn(claim), Some(&self.lock));
            // SAFETY: as above.
            unsafe { self.launcher.with_helpers(workers - 1, &work, |_| work()) };
        }
    }
}
