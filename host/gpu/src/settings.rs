//! The environment variables that apply to every GPU.

const DEFAULT_HEAP_SIZE: u64 = 64 << 20;

/// The heap numbers its blocks of 16 bytes with 32 bits.
const HEAP_SIZES: std::ops::RangeInclusive<u64> = 4096..=1 << 36;

/// The user's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `OMP_NUM_TEAMS`: the teams of a region with no `num_teams` clause.
    pub teams: Option<u32>,
    /// `OMP_TEAMS_THREAD_LIMIT`: the threads in a team with no `thread_limit` clause.
    pub thread_limit: Option<u32>,
    /// `LIBOMPTARGET_HEAP_SIZE`: the bytes that kernels can allocate.
    pub heap_size: u64,
    /// `LIBOMPTARGET_STACK_SIZE`: the bytes of each thread's stack on a real GPU.
    pub stack_size: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { teams: None, thread_limit: None, heap_size: DEFAULT_HEAP_SIZE, stack_size: None }
    }
}

impl Settings {
    /// Reads the environment, and warns of each bad value.
    pub fn from_environment() -> Self {
        let count = |name: &str| number(name, 1..=i32::MAX as u64).map(|count| count as u32);
        Self {
            teams: count("OMP_NUM_TEAMS"),
            thread_limit: count("OMP_TEAMS_THREAD_LIMIT"),
            heap_size: number("LIBOMPTARGET_HEAP_SIZE", HEAP_SIZES).unwrap_or(DEFAULT_HEAP_SIZE),
            stack_size: count("LIBOMPTARGET_STACK_SIZE").map(|size| size as usize),
        }
    }
}

fn number(name: &str, allowed: std::ops::RangeInclusive<u64>) -> Option<u64> {
    let value = std::env::var_os(name)?;
    let text = value.to_string_lossy();
    let number = text.trim().parse().ok().filter(|number| allowed.contains(number));
    if number.is_none() && !text.trim().is_empty() {
        let (least, most) = allowed.into_inner();
        eprintln!(
            "offramp: warning: {name}={text} is ignored: it is not a number from {least} to {most}"
        );
    }
    number
}
