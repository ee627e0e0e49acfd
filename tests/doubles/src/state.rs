//! What the driver knows, and what every call goes through.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::devices::FakeDevice;
use crate::memory::FakeMemory;
use crate::modules::{FakeFunction, FakeModule};
use crate::streams::FakeStream;

pub type CallResult<T = ()> = Result<T, i32>;

pub const INVALID_VALUE: i32 = 1;
pub const OUT_OF_MEMORY: i32 = 2;
pub const DEINITIALIZED: i32 = 4;
pub const NO_DEVICE: i32 = 100;
pub const NO_BINARY_FOR_GPU: i32 = 209;
pub const INVALID_PTX: i32 = 218;
pub const NOT_FOUND: i32 = 500;
pub const NOT_READY: i32 = 600;
pub const ILLEGAL_ADDRESS: i32 = 700;
pub const PEER_ALREADY_ENABLED: i32 = 704;
pub const LAUNCH_FAILED: i32 = 719;
pub const UNKNOWN: i32 = 999;

pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.parse().ok()
}

pub fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

/// Ends the process, since a caller might hide an error.
pub fn broken(rule: impl Display) -> ! {
    eprintln!("double: broken rule: {rule}");
    // SAFETY: the process ends.
    unsafe { libc::_exit(99) }
}

pub fn require(holds: bool, rule: &str) {
    if !holds {
        broken(rule);
    }
}

thread_local! {
    pub static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

#[derive(Default)]
pub struct DoubleState {
    pub is_hip: bool,
    /// LLVM's runtime launches from threads that have no context.
    pub serves_llvm: bool,
    /// The process that initialised the driver.
    pub process: Option<u32>,
    pub is_shut_down: bool,
    pub devices: Vec<FakeDevice>,
    pub memory: FakeMemory,
    pub streams: BTreeMap<usize, FakeStream>,
    /// Each event, with its time once its stream has come to it.
    pub events: BTreeMap<usize, Option<std::time::Instant>>,
    pub modules: BTreeMap<usize, Arc<FakeModule>>,
    pub functions: BTreeMap<usize, FakeFunction>,
    pub has_run_a_kernel: bool,
    pub has_overlapped: bool,
    /// When a kernel was first held back for others to join it.
    pub held_since: Option<std::time::Instant>,
    /// The error that this call is to return.
    injected: Option<i32>,
    calls: usize,
    handles: usize,
}

pub fn state() -> MutexGuard<'static, DoubleState> {
    static STATE: std::sync::LazyLock<Mutex<DoubleState>> =
        std::sync::LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(|_| broken("the double panicked"))
}

/// Counts and logs a call, and decides whether it can go on.
pub fn begin(name: &str) -> CallResult<MutexGuard<'static, DoubleState>> {
    let mut state = state();
    state.is_hip = name.starts_with("hip");
    state.calls += 1;
    if is_set("DOUBLE_LOG") {
        eprintln!("call {name}");
    }

    if state.is_shut_down {
        return Err(DEINITIALIZED);
    }
    let needs_no_init = name.ends_with("Init") || name.ends_with("GetVersion");
    require(needs_no_init || state.process.is_some(), "the driver is initialised first");
    require(
        state.process.is_none_or(|it| it == std::process::id()),
        "a child of a fork has no driver",
    );

    state.injected = None;
    if setting("DOUBLE_FAIL") == Some(state.calls) {
        eprintln!("double: failing {name}");
        state.injected = Some(setting("DOUBLE_ERROR").unwrap_or(UNKNOWN));
        // These take effect even so, or else a failure would count as the caller's leak or its race.
        let gives_up =
            ["Free", "Destroy", "Unload", "Synchronize"].iter().any(|it| name.contains(it));
        if !gives_up {
            state.outcome()?;
        }
    }
    Ok(state)
}

impl DoubleState {
    /// The injected error, if this call has one.
    pub fn outcome(&mut self) -> CallResult {
        self.injected.take().map_or(Ok(()), Err)
    }

    pub fn new_handle(&mut self) -> usize {
        self.handles += 1;
        0xD0B1_0000_0000 + self.handles * 16
    }

    /// The thread's device, unless a fault has ruined it.
    pub fn current(&self) -> CallResult<usize> {
        let device = CURRENT.get().or((self.is_hip || self.serves_llvm).then_some(0));
        let device = device.unwrap_or_else(|| broken("a context is current"));
        if self.devices[device].has_faulted { Err(LAUNCH_FAILED) } else { Ok(device) }
    }

    /// Streams, events, modules and blocks.
    pub fn live(&self) -> usize {
        self.streams.len() + self.events.len() + self.modules.len() + self.memory.block_count()
    }
}
