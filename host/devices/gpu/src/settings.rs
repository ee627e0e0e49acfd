//! The environment variables that apply to GPUs.

use std::ops::RangeInclusive;

use offramp_device_protocol::LibraryEnvironment;
use offramp_system::environment::{self, number};
use offramp_system::{device_variables, stderr};

use crate::fortran::HostLibrary;

const DEFAULT_HEAP_SIZE: usize = 64 << 20;

/// Version 0.1.0 of the device runtime numbers its blocks of 16 bytes with 32 bits.
const HEAP_SIZES: RangeInclusive<u64> = 4096..=1 << 36;

const TEAMS: &str = "OMP_NUM_TEAMS";
const TEAM_THREADS: &str = "OMP_TEAMS_THREAD_LIMIT";
const THREAD_LIMIT: &str = "OMP_THREAD_LIMIT";

/// The user's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuSettings {
    /// `OMP_NUM_TEAMS`: the teams of a region with no `num_teams` clause.
    pub teams: Option<u32>,
    /// `OMP_TEAMS_THREAD_LIMIT`: the threads in a team with no `thread_limit` clause.
    pub thread_limit: Option<u32>,
    /// `LIBOMPTARGET_HEAP_SIZE`: the bytes that kernels can allocate.
    pub heap_size: Option<usize>,
    /// `LIBOMPTARGET_STACK_SIZE`: the bytes of each thread's stack on a real GPU.
    pub stack_size: Option<usize>,
    /// `LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT`: how far a short loop's blocks may shrink.
    pub fewest_threads: Option<u32>,
}

impl GpuSettings {
    /// Reads the environment, and warns of each bad value.
    pub fn from_environment() -> Self {
        let count = |name: &str| number(name, 1..=i32::MAX as u64).map(|count| count as u32);
        Self {
            teams: count(TEAMS),
            thread_limit: count(TEAM_THREADS),
            heap_size: size("LIBOMPTARGET_HEAP_SIZE", HEAP_SIZES),
            stack_size: size("LIBOMPTARGET_STACK_SIZE", 1..=i32::MAX as u64),
            fewest_threads: count("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT"),
        }
    }

    /// These settings, with what the environment says for the device `number`.
    #[must_use]
    pub fn for_device(self, number: u32) -> Self {
        device_variables::warn_of_others(number, "a GPU", &[TEAMS, TEAM_THREADS, THREAD_LIMIT]);
        let count = |name: &str| device_variables::count(name, number).map(i32::cast_unsigned);
        // A team is all the threads that `OMP_THREAD_LIMIT` counts together.
        let limits = [count(TEAM_THREADS).or(self.thread_limit), count(THREAD_LIMIT)];
        Self {
            teams: count(TEAMS).or(self.teams),
            thread_limit: limits.into_iter().flatten().min(),
            ..self
        }
    }

    /// What an image's libraries are told, on a device whose heap is at this address.
    pub fn library(&self, heap: usize, fortran: Option<&HostLibrary>) -> LibraryEnvironment {
        LibraryEnvironment {
            heap: heap as u64,
            heap_size: self.heap_bytes() as u64,
            max_teams: self.teams.unwrap_or(0),
            teams_thread_limit: self.thread_limit.unwrap_or(0),
            fortran_library: fortran.map_or(0, HostLibrary::number),
        }
    }

    /// The size of a heap that Offramp allocates.
    pub fn heap_bytes(&self) -> usize {
        self.heap_size.unwrap_or(DEFAULT_HEAP_SIZE)
    }
}

/// A number of bytes, with a warning unless it is in `allowed`.
fn size(name: &str, allowed: RangeInclusive<u64>) -> Option<usize> {
    let expected = format!("a number from {} to {}", allowed.start(), allowed.end());
    let parse = |text: &str| environment::size(text).filter(|size| allowed.contains(size));
    environment::setting(name, &expected, parse, &stderr::warn).map(|size| size as usize)
}
