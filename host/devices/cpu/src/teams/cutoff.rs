//! Learning whether a kernel is so short that other threads only slow it down.
//!
//! Its teams are logical, so the launching thread may run them all. Now and then a short kernel is tried
//! that way, with some credit. Each such run adds the time that it saved, or takes what it lost, and the
//! trial lasts while there is credit left. Threads that race here spoil a figure, and nothing else.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Beyond this many nanoseconds, waking threads is a small part of the time.
const LONGEST: u64 = 200_000;

/// The most credit, in parallel runs.
const CREDIT: u64 = 8;

/// How many parallel runs are timed before a trial, at least and at most.
const LEAST_PAUSE: u64 = 8;
const MOST_PAUSE: u64 = 1 << 14;

/// A trial that ends sooner has failed, and the next waits longer.
const FAIR_TRIAL: u64 = 256;

/// After this many serial runs, the parallel time is taken again. The first trials are short, since new
/// threads are slow until they have cores of their own. Each that ends well is followed by one twice as long.
const SHORTEST_TRIAL: u64 = 32;
const LONGEST_TRIAL: u64 = 1 << 13;

#[derive(Default)]
pub(super) struct Cutoff {
    /// The usual nanoseconds of a parallel run.
    parallel: AtomicU64,
    /// The trip count of those runs.
    trips: AtomicU64,
    /// Nanoseconds, while a trial is on.
    credit: AtomicU64,
    /// Since the trial began or ended.
    runs: AtomicU64,
    pause: AtomicU64,
    trial: AtomicU64,
}

impl Cutoff {
    /// If this run is to be serial, the most nanoseconds that it may be on course to take.
    #[inline]
    pub(super) fn serial_allowance(&self, trips: u64) -> Option<u64> {
        let credit: u64 = self.credit.load(Relaxed);
        (credit > 0 && trips <= self.trips.load(Relaxed))
            .then(|| credit + self.parallel.load(Relaxed))
    }

    pub(super) fn record_parallel(&self, trips: u64, nanoseconds: u64) {
        // A longer loop says nothing of the one on trial.
        if self.credit.load(Relaxed) > 0 {
            return;
        }

        // It falls quickly and rises slowly, since a run is often delayed and never hurried.
        let (usual, known_trips) = (self.parallel.load(Relaxed), self.trips.load(Relaxed));
        let usual: u64 = if usual == 0 || trips.abs_diff(known_trips) > known_trips / 2 {
            nanoseconds
        } else if nanoseconds < usual {
            nanoseconds + (usual - nanoseconds) / 4
        } else {
            usual + (nanoseconds - usual).min(usual) / 8
        };
        self.parallel.store(usual, Relaxed);
        self.trips.store(trips, Relaxed);

        if self.count_run() >= self.pause.load(Relaxed).max(LEAST_PAUSE) && usual < LONGEST {
            self.runs.store(0, Relaxed);
            self.credit.store(CREDIT * usual, Relaxed);
        }
    }

    #[inline]
    pub(super) fn record_serial(&self, nanoseconds: u64) {
        let parallel: u64 = self.parallel.load(Relaxed);
        let credit: u64 = (self.credit.load(Relaxed) + parallel).saturating_sub(nanoseconds);
        let runs: u64 = self.count_run();
        let trial: u64 = self.trial.load(Relaxed).max(SHORTEST_TRIAL);
        if credit > 0 && runs < trial {
            return self.credit.store(credit.min(CREDIT * parallel), Relaxed);
        }

        let longer: u64 = (4 * self.pause.load(Relaxed)).clamp(FAIR_TRIAL, MOST_PAUSE);
        let has_failed: bool = credit == 0 && runs < FAIR_TRIAL;
        self.pause.store(if has_failed { longer } else { LEAST_PAUSE }, Relaxed);
        if credit > 0 {
            self.trial.store((2 * trial).min(LONGEST_TRIAL), Relaxed);
        }
        self.runs.store(0, Relaxed);
        self.credit.store(0, Relaxed);
    }

    #[inline]
    fn count_run(&self) -> u64 {
        let runs: u64 = self.runs.load(Relaxed) + 1;
        self.runs.store(runs, Relaxed);
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::Cutoff;

    /// The mean time of many runs, each of which has a trip count, a serial time and a parallel time.
    fn mean(run: impl Fn(u64) -> (u64, u64, u64)) -> u64 {
        let cutoff = Cutoff::default();
        let time = |(trips, serial, parallel)| match cutoff.serial_allowance(trips) {
            Some(_) => (cutoff.record_serial(serial), serial).1,
            None => (cutoff.record_parallel(trips, parallel), parallel).1,
        };
        (0..100_000).map(run).map(time).sum::<u64>() / 100_000
    }

    #[test]
    fn a_kernel_comes_close_to_the_better_of_its_two_times() {
        for (serial, parallel) in [(300, 1_000), (1_100, 1_000), (5_000, 3_000), (640_000, 10_000)]
        {
            let (mean, best) = (mean(|_| (64, serial, parallel)), serial.min(parallel));
            assert!(mean <= best + best / 20, "{mean} for {serial} and {parallel}");
        }
    }

    #[test]
    fn threads_that_were_slow_at_first_are_soon_used_again() {
        let cutoff = Cutoff::default();
        let is_serial = |index: &u64| {
            let is_serial = cutoff.serial_allowance(0).is_some();
            match is_serial {
                true => cutoff.record_serial(80_000),
                false => cutoff.record_parallel(0, if *index < 50 { 150_000 } else { 40_000 }),
            }
            is_serial
        };
        assert!((0..1_000).filter(is_serial).count() < 150);
    }

    #[test]
    fn long_loops_stay_parallel_among_short_ones() {
        let run =
            |index| if index % 2 == 0 { (1 << 20, 900_000, 300_000) } else { (8, 100, 1_000) };
        assert!(mean(run) <= (300_000 + 110) / 2);
    }

    #[test]
    fn a_kernel_that_grows_with_the_same_trip_count_goes_back_to_its_threads() {
        let run = |index| if index < 1_000 { (0, 100, 1_000) } else { (0, 8_000_000, 1_000_000) };
        assert!(mean(run) < 1_000_000);
    }
}
