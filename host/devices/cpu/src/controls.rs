//! Each device's own values for OpenMP's control variables. Where it has none, libomp's hold.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use offramp_system::device_variables::{self, count, setting};
use offramp_system::environment::boolean;

use crate::MAX_DEVICES;
use crate::libomp::RegionFunctions;

const VARIABLES: [&str; 7] = [
    "OMP_NUM_TEAMS",
    "OMP_TEAMS_THREAD_LIMIT",
    "OMP_THREAD_LIMIT",
    "OMP_NUM_THREADS",
    "OMP_DYNAMIC",
    "OMP_MAX_ACTIVE_LEVELS",
    "OMP_SCHEDULE",
];

/// A count that kernels can set.
#[derive(Default)]
pub(crate) struct SettableCount(AtomicI32);

impl SettableCount {
    pub(crate) fn get(&self) -> Option<i32> {
        Some(self.0.load(Ordering::Relaxed)).filter(|&count| count > 0)
    }

    pub(crate) fn set(&self, count: i32) {
        if count > 0 {
            self.0.store(count, Ordering::Relaxed);
        }
    }
}

#[derive(Default)]
pub(crate) struct Controls {
    /// The teams of a league with no `num_teams` clause.
    pub(crate) teams: SettableCount,
    /// The threads of a team with no `thread_limit` clause.
    pub(crate) team_threads: SettableCount,
    pub(crate) thread_limit: Option<i32>,
    pub(crate) threads: Option<i32>,
    pub(crate) dynamic: Option<bool>,
    pub(crate) max_active_levels: Option<i32>,
    /// An `omp_sched_t` and a chunk size.
    pub(crate) schedule: Option<(u32, i32)>,
}

static CONTROLS: [OnceLock<Controls>; MAX_DEVICES] = [const { OnceLock::new() }; MAX_DEVICES];

/// Reads the variables for `device`, which the program knows as `number`, unless that has been done.
pub(crate) fn read(device: usize, number: u32) {
    CONTROLS[device].get_or_init(|| Controls::from_environment(number));
}

pub(crate) fn of(device: usize) -> &'static Controls {
    CONTROLS[device].get_or_init(Controls::default)
}

impl Controls {
    fn from_environment(number: u32) -> Self {
        device_variables::warn_of_others(number, "a CPU device", &VARIABLES);
        let [teams, team_threads, thread_limit, threads, dynamic, levels, schedule] = VARIABLES;
        let settable = |name: &str| SettableCount(count(name, number).unwrap_or(0).into());
        let level = |text: &str| text.parse().ok().filter(|&level: &i32| level >= 0);
        Self {
            teams: settable(teams),
            team_threads: settable(team_threads),
            thread_limit: count(thread_limit, number),
            threads: count(threads, number),
            dynamic: setting(dynamic, number, "a boolean", boolean),
            max_active_levels: setting(levels, number, "a number of levels", level),
            schedule: setting(schedule, number, "a schedule such as `dynamic,4`", parse_schedule),
        }
    }

    /// Whether [`Controls::apply`] changes anything.
    pub(crate) fn has_task_settings(&self) -> bool {
        self.threads.is_some()
            || self.dynamic.is_some()
            || self.max_active_levels.is_some()
            || self.schedule.is_some()
    }

    /// Whether a `teams` construct with no clause differs from the host's.
    pub(crate) fn shapes_leagues(&self) -> bool {
        self.teams.get().or(self.team_threads.get()).or(self.most_threads()).is_some()
    }

    /// The most threads that a team's parallel regions start by default.
    pub(crate) fn most_threads(&self) -> Option<i32> {
        self.threads.into_iter().chain(self.thread_limit).min()
    }

    /// Gives the calling thread the values that libomp keeps for each task.
    pub(crate) fn apply(&self, libomp: &RegionFunctions) {
        if let Some(threads) = self.threads {
            crate::builtins::set_threads(threads);
        }
        if let Some(dynamic) = self.dynamic {
            (libomp.set_dynamic)(dynamic.into());
        }
        if let Some(levels) = self.max_active_levels {
            (libomp.set_max_active_levels)(levels);
        }
        if let Some((kind, chunk)) = self.schedule {
            (libomp.set_schedule)(kind, chunk);
        }
    }
}

/// Parses `[modifier:]kind[,chunk]`.
fn parse_schedule(text: &str) -> Option<(u32, i32)> {
    const KINDS: [(&str, u32); 4] = [("static", 1), ("dynamic", 2), ("guided", 3), ("auto", 4)];
    const MONOTONIC: u32 = 1 << 31;

    let (modifier, rest) = text.split_once(':').unwrap_or(("nonmonotonic", text));
    let modifier: u32 = match modifier.trim() {
        "monotonic" => MONOTONIC,
        "nonmonotonic" => 0,
        _ => return None,
    };
    let (name, chunk) = match rest.split_once(',') {
        Some((name, chunk)) => (name, chunk.trim().parse().ok().filter(|&chunk| chunk > 0)?),
        None => (rest, 0),
    };
    let (_, kind) = KINDS.into_iter().find(|(known, _)| *known == name.trim())?;
    Some((kind | modifier, chunk))
}
