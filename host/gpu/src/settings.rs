//! The environment variables that apply to every GPU.

use std::ops::RangeInclusive;

use offramp_system::environment::{self, number};
use offramp_system::stderr;

const DEFAULT_HEAP_SIZE: usize = 64 << 20;

/// The heap numbers its blocks of 16 bytes with 32 bits.
const HEAP_SIZES: RangeInclusive<u64> = 4096..=1 << 36;

/// The user's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// `OMP_NUM_TEAMS`: the teams of a region with no `num_teams` clause.
    pub teams: Option<u32>,
    /// `OMP_TEAMS_THREAD_LIMIT`: the threads in a team with no `thread_limit` clause.
    pub thread_limit: Option<u32>,
    /// `LIBOMPTARGET_HEAP_SIZE`: the bytes that kernels can allocate.
    pub heap_size: Option<usize>,
    /// `LIBOMPTARGET_STACK_SIZE`: the bytes of each thread's stack on a real GPU.
    pub stack_size: Option<usize>,
}

impl Settings {
    /// Reads the environment, and warns of each bad value.
    pub fn from_environment() -> Self {
        let count = |name: &str| number(name, 1..=i32::MAX as u64).map(|count| count as u32);
        Self {
            teams: count("OMP_NUM_TEAMS"),
            thread_limit: count("OMP_TEAMS_THREAD_LIMIT"),
            heap_size: size("LIBOMPTARGET_HEAP_SIZE", HEAP_SIZES),
            stack_size: size("LIBOMPTARGET_STACK_SIZE", 1..=i32::MAX as u64),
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
