//! The real threads that teams run on.
//!
//! A launch outside any team uses the host's own OpenMP threads. So the two never spin against each other,
//! and a kernel has their stacks, places and floating-point mode. Any other launch borrows standby
//! threads, which are given the same.

use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use offramp_system::arch::FloatMode;
use offramp_system::environment;
use offramp_system::fork::PerProcess;
use offramp_system::sync::RaceCell;
use offramp_system::thread::{self, CpuMask, Loan, Surroundings};
use smallvec::SmallVec;

use super::region::TargetRegion;
use super::task::ImplicitTask;
use crate::builtins::{LEAGUE_LIMIT_VARIABLE, MIN_THREAD_LIMIT};
use crate::libomp::{self, RegionFunctions, call_closure};

/// What libomp has made of the machine and the environment.
pub(super) struct HostLimits {
    pub(super) cores: u32,
    /// The most threads in all of a league's teams, if the user has told libomp.
    pub(super) league_limit: Option<u32>,
    stack_size: usize,
    /// `OMP_PLACES`, if threads are bound.
    places: Vec<CpuMask>,
}

/// Counts through [`HostLimits::places`] for one launch.
pub(super) struct NextPlace(AtomicUsize);

impl HostLimits {
    #[inline]
    pub(super) fn get(libomp: &RegionFunctions) -> &'static Self {
        static MACHINE: RaceCell<HostLimits> = RaceCell::new();
        MACHINE.get_or_init(|| {
            let place = |place: i32| {
                let mut cpus: Vec<i32> = vec![0; (libomp.place_size)(place).max(0) as usize];
                // SAFETY: the list has room for all of the place's cores.
                unsafe { (libomp.place_cpus)(place, cpus.as_mut_ptr()) };
                CpuMask::of(cpus.into_iter().map(|cpu| cpu as usize))
            };
            let places: i32 = if (libomp.binding)() == 0 { 0 } else { (libomp.place_count)() };
            Self {
                cores: (libomp.processor_count)().max(1).cast_unsigned(),
                league_limit: environment::text(LEAGUE_LIMIT_VARIABLE)
                    .and_then(|limit| limit.parse().ok())
                    .filter(|&limit| limit > 0),
                stack_size: (libomp.stack_size)(),
                places: (0..places).map(place).collect(),
            }
        })
    }

    /// The most threads in one team.
    #[inline]
    pub(super) fn most_threads(&self) -> u32 {
        self.cores.max(MIN_THREAD_LIMIT.cast_unsigned())
    }

    pub(super) fn after_this_thread(&self, libomp: &RegionFunctions) -> NextPlace {
        let own: i32 = if self.places.is_empty() { 0 } else { (libomp.place_number)() };
        NextPlace(AtomicUsize::new((own + 1).max(0) as usize))
    }
}

impl TargetRegion<'_> {
    /// What the next standby thread of this launch is given. Unless threads are bound, it has `cpus`.
    pub(super) fn surroundings(
        &self,
        float_mode: FloatMode,
        cpus: Option<CpuMask>,
    ) -> Surroundings {
        let defaults = self.defaults();
        let HostLimits { places, stack_size, .. } = defaults.machine;
        let next: usize = defaults.next_place.0.fetch_add(1, Ordering::Relaxed);
        let place: Option<CpuMask> = next.checked_rem(places.len()).map(|index| places[index]);
        Surroundings { float_mode, cpus: place.or(cpus), stack_size: *stack_size }
    }
}

impl ImplicitTask<'_> {
    /// Whether its constructs can run on the host's own threads.
    #[inline]
    pub(super) fn has_host_threads(&self) -> bool {
        self.allotment().is_whole && !self.region.defaults().is_in_host_team
    }

    /// Calls `work` with its number and their count on up to `wanted` of the host's threads, this one first.
    /// `binding` is a `proc_bind` clause, or 0.
    ///
    /// # Safety
    /// `work` must be sound to call from other threads.
    pub(super) unsafe fn on_host_threads(
        &self,
        wanted: u32,
        binding: i32,
        work: impl Fn(u32, u32),
    ) {
        let libomp: &RegionFunctions = self.region.libomp;
        let body: &dyn Fn(usize, usize) = &|_, number| {
            // SAFETY: libomp passes the address of the thread's number.
            let number: i32 = unsafe { ptr::with_exposed_provenance::<i32>(number).read() };
            work(number.cast_unsigned(), (libomp.thread_count)().cast_unsigned());
        };

        let ident = libomp::unknown_location();
        // SAFETY: the closure outlives the fork, which returns when all threads have.
        unsafe {
            let thread: i32 = (libomp::common().global_thread_number)(ident);
            (libomp.push_threads)(ident, thread, wanted.cast_signed());
            if binding != 0 {
                (libomp.push_binding)(ident, thread, binding);
            }
            (libomp.fork_threads)(ident, 1, call_closure, &body);
        }
    }

    /// Offers `work` to up to `wanted` standby threads while this one runs `own`, which is told how many
    /// there are. None need come. Returns when all that came have finished.
    ///
    /// # Safety
    /// `work` must be sound to call from other threads.
    pub(super) unsafe fn with_helpers(&self, wanted: u32, work: &dyn Fn(), own: impl FnOnce(u32)) {
        /// The threads in such calls. If every thread of the host launches at once, none gets a helper.
        static BUSY: PerProcess<AtomicU32> = PerProcess::new();
        let defaults = self.region.defaults();
        let cores: u32 = defaults.machine.cores.max(defaults.cores);

        // Only a launching thread is new here. Any other was counted when it was borrowed.
        let itself = u32::from(self.allotment().is_whole);
        let share = |busy: u32| wanted.min(cores.saturating_sub((busy + itself).max(1)));
        let claim = |busy: u32| Some(busy + itself + share(busy));
        let (Ok(before) | Err(before)) =
            BUSY.get().fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim);
        let granted: u32 = share(before);

        let cpus: Option<CpuMask> = (granted > 0).then(CpuMask::of_this_thread).flatten();
        let borrow = |_| {
            let surroundings = self.region.surroundings(FloatMode::current(), cpus);
            // SAFETY: the caller's promise, and each loan ends below.
            unsafe { thread::lend(work, surroundings) }.ok()
        };
        let loans: SmallVec<[Loan; 16]> = (0..granted).map_while(borrow).collect();
        own(loans.len() as u32);

        loans.into_iter().for_each(Loan::recall);
        BUSY.get().fetch_sub(granted + itself, Ordering::Relaxed);
    }
}
