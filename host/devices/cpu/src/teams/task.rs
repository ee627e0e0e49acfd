//! Where a thread of a kernel is: its team, its parallel regions and its control variables.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

use offramp_system::thread::wait::WordLock;

use super::dispatch::Dispatch;
use super::region::TargetRegion;
use super::team::Team;

thread_local! {
    static CURRENT: Cell<*const ImplicitTask<'static>> = const { Cell::new(ptr::null()) };
}

/// This thread's task, unless it is outside the kernels that this runtime runs.
///
/// # Safety
/// The result must not be kept beyond the call from the kernel that asks.
#[inline]
pub(crate) unsafe fn current<'a>() -> Option<&'a ImplicitTask<'a>> {
    // SAFETY: a task lives for as long as the cell names it.
    unsafe { CURRENT.get().cast::<ImplicitTask<'a>>().as_ref() }
}

/// A contention group: one team of a league, with all the threads that it starts.
pub(crate) struct Group<'a> {
    pub(crate) number: u32,
    pub(crate) count: u32,
    pub(super) thread_limit: u32,
    /// The bytes of `ompx_dyn_cgroup_mem`.
    pub(super) memory: *mut c_void,
    /// Guards the league's reductions, if other teams may be running.
    pub(super) lock: Option<&'a WordLock>,
}

impl Group<'_> {
    /// That of a kernel before any `teams` construct.
    pub(super) fn sole(memory: *mut c_void) -> Self {
        Self { number: 0, count: 1, thread_limit: u32::MAX, memory, lock: None }
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "only kernels read it")] [u8; 64]);

/// The storage of [`Group::memory`]. Teams that run one after another share it.
pub(super) struct GroupMemory(Vec<CacheLine>);

impl GroupMemory {
    #[inline]
    pub(super) fn new(bytes: u32) -> Self {
        Self(Vec::with_capacity((bytes as usize).div_ceil(size_of::<CacheLine>())))
    }

    #[inline]
    pub(super) fn start(&mut self) -> *mut c_void {
        if self.0.capacity() == 0 { ptr::null_mut() } else { self.0.as_mut_ptr().cast() }
    }
}

/// The control variables that a task, or one of its ancestors, has set.
#[derive(Clone, Copy, Default)]
pub(super) struct Overrides {
    pub(super) threads: Option<u32>,
    pub(super) dynamic: Option<bool>,
    pub(super) max_active_levels: Option<i32>,
    pub(super) schedule: Option<(u32, i32)>,
    pub(super) default_device: Option<i32>,
}

/// The clauses of a task's next construct. 0 stands for one that is absent.
#[derive(Clone, Copy, Default)]
pub(super) struct PushedClauses {
    pub(super) threads: u32,
    pub(super) binding: i32,
    pub(super) least_teams: u32,
    pub(super) most_teams: u32,
    pub(super) thread_limit: u32,
}

/// The cores that a task's constructs may use.
#[derive(Clone, Copy)]
pub(super) struct Allotment {
    pub(super) cores: u32,
    /// The task is on the launching thread, and the kernel has no other.
    pub(super) is_whole: bool,
}

/// One thread's part in one parallel region, or the serial part of a kernel or a team.
pub(crate) struct ImplicitTask<'a> {
    pub(super) region: &'a TargetRegion<'a>,
    pub(crate) group: &'a Group<'a>,
    /// The task that met this parallel region.
    pub(super) parent: Option<&'a ImplicitTask<'a>>,
    /// The other threads of the region, if it has any.
    pub(super) team: Option<&'a Team<'a>>,
    pub(crate) number: u32,
    pub(crate) level: u32,
    pub(super) active_level: u32,
    /// None stands for all of the region's.
    allotment: Option<Allotment>,
    pub(super) overrides: Cell<Overrides>,
    pub(super) clauses: Cell<PushedClauses>,
    /// How many `single` constructs it has met.
    pub(super) singles: Cell<u64>,
    pub(super) dispatch: Dispatch,
}

impl<'a> ImplicitTask<'a> {
    #[inline]
    pub(super) fn initial(
        region: &'a TargetRegion<'a>,
        group: &'a Group<'a>,
        allotment: Option<Allotment>,
    ) -> Self {
        Self {
            region,
            group,
            parent: None,
            team: None,
            number: 0,
            level: 0,
            active_level: 0,
            allotment,
            overrides: Cell::default(),
            clauses: Cell::default(),
            singles: Cell::new(0),
            dispatch: Dispatch::default(),
        }
    }

    /// The one thread of a parallel region that this task has met.
    #[inline]
    pub(super) fn only_child(&'a self) -> Self {
        Self {
            parent: Some(self),
            level: self.level + 1,
            active_level: self.active_level,
            overrides: self.overrides.clone(),
            ..Self::initial(self.region, self.group, self.allotment)
        }
    }

    /// Thread `number` of `team`, which this task has started.
    pub(super) fn member(&'a self, team: &'a Team<'a>, number: u32) -> Self {
        let cores: u32 = (self.allotment().cores / team.size).max(1);
        Self {
            team: Some(team),
            number,
            active_level: self.active_level + 1,
            allotment: Some(Allotment { cores, is_whole: false }),
            ..self.only_child()
        }
    }

    /// Runs `code` as this task.
    #[inline]
    pub(super) fn enter(&self, code: impl FnOnce()) {
        CURRENT.with(|current| {
            let outer = current.replace(ptr::from_ref(self).cast());
            code();
            current.set(outer);
        });
    }

    /// Begins a parallel region of one thread, whose code the kernel calls itself.
    pub(super) fn begin_serialized(&'a self) {
        self.clauses.take();
        CURRENT.set(Box::into_raw(Box::new(self.only_child())).cast());
    }

    /// # Safety
    /// This thread's task must be one from [`Self::begin_serialized`], and is not used again.
    pub(super) unsafe fn end_serialized() {
        // SAFETY: the caller's promise.
        let task = unsafe { Box::from_raw(CURRENT.get().cast_mut()) };
        CURRENT.set(task.parent.map_or(ptr::null(), ptr::from_ref));
    }

    #[inline]
    pub(super) fn allotment(&self) -> Allotment {
        self.allotment
            .unwrap_or_else(|| Allotment { cores: self.region.defaults().cores, is_whole: true })
    }

    #[inline]
    pub(crate) fn team_size(&self) -> u32 {
        self.team.map_or(1, |team| team.size)
    }

    /// This task, and then those that it is nested in.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &ImplicitTask<'a>> {
        std::iter::successors(Some(self), |task| task.parent)
    }

    pub(super) fn ancestor(&self, level: i32) -> Option<&ImplicitTask<'a>> {
        self.ancestors().find(|task| task.level.cast_signed() == level)
    }

    /// How many threads a parallel region with no clause asks for.
    #[inline]
    pub(super) fn max_threads(&self) -> u32 {
        let default = || match self.active_level {
            0 => self.allotment().cores.min(self.group.thread_limit),
            _ => self.region.defaults().cores,
        };
        self.overrides.get().threads.unwrap_or_else(default)
    }

    #[inline]
    pub(super) fn thread_limit(&self) -> u32 {
        self.group.thread_limit.min(self.region.defaults().thread_limit)
    }

    #[inline]
    pub(super) fn max_active_levels(&self) -> i32 {
        let set: Option<i32> = self.overrides.get().max_active_levels;
        set.unwrap_or_else(|| self.region.defaults().max_active_levels)
    }

    /// An `omp_sched_t` and a chunk size.
    pub(super) fn schedule(&self) -> (u32, i32) {
        self.overrides.get().schedule.unwrap_or_else(|| self.region.defaults().schedule)
    }

    pub(super) fn set(&self, change: impl FnOnce(&mut Overrides)) {
        let mut overrides: Overrides = self.overrides.get();
        change(&mut overrides);
        self.overrides.set(overrides);
    }

    /// `omp_set_num_threads`.
    pub(crate) fn set_threads(&self, threads: i32) {
        let most: u32 = self.region.defaults().machine.most_threads();
        self.set(|set| set.threads = Some(threads.max(1).cast_unsigned().min(most)));
    }

    /// The `num_threads` of the next parallel region.
    #[inline]
    pub(crate) fn push_threads(&self, threads: i32) {
        self.clauses.update(|clauses| PushedClauses { threads: stated(threads), ..clauses });
    }

    /// The `num_teams` and `thread_limit` of the next league.
    #[inline]
    pub(crate) fn push_teams(&self, least: i32, most: i32, thread_limit: i32) {
        let [least_teams, most_teams, thread_limit] = [least, most, thread_limit].map(stated);
        self.clauses.set(PushedClauses {
            least_teams,
            most_teams,
            thread_limit,
            ..PushedClauses::default()
        });
    }
}

fn stated(count: i32) -> u32 {
    u32::try_from(count).unwrap_or(0)
}
