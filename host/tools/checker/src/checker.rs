//! The `Checker` value, which its tool and its backends share.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offramp_plugin::Failure;
use offramp_runtime::internal::{Backend, Device};
use offramp_system::sync::{Mutex, MutexGuard};
use offramp_system::{fork, process};
use offramp_worker::{MAX_WORKERS, WorkerDevice, Workers};

use crate::devices::DeviceState;
use crate::exact::{self, Simulated};
use crate::host::HostWatch;
use crate::memory::CheckedMemory;
use crate::report::{Findings, Lines};
use crate::warnings::Given;

/// The name of the plugin whose devices are sampled.
pub(crate) const PLUGIN: &str = "isolated";

/// The name of the one whose devices are checked exactly.
pub(crate) const SIMULATOR: &str = "sim";

/// The checker's index for the simulator's first device. The workers' come before it.
pub(crate) const FIRST_SIMULATED: i32 = MAX_WORKERS as i32;

const DEVICES: usize = MAX_WORKERS + exact::DEVICES;

pub(crate) struct Checker {
    pub(crate) workers: Arc<Workers>,
    /// Set once the simulator has started, unless it runs unchecked.
    pub(crate) simulated: OnceLock<Simulated>,
    pub(crate) lines: Lines,
    pub(crate) findings: Findings,
    pub(crate) host: HostWatch,
    states: [OnceLock<Arc<Mutex<DeviceState>>>; DEVICES],
    numbers: [AtomicI32; DEVICES],
    given: Mutex<HashSet<Given>>,
    has_devices: AtomicBool,
    is_stopping: AtomicBool,
    /// Whether the program requires what no checked device can give.
    needs_shared_memory: AtomicBool,
    before_stop: fn(),
}

impl Checker {
    pub(crate) fn new(workers: Arc<Workers>, lines: Lines, before_stop: fn()) -> Arc<Self> {
        Arc::new(Self {
            workers,
            simulated: OnceLock::new(),
            lines,
            findings: Findings::from_environment(),
            host: HostWatch::new(),
            states: [const { OnceLock::new() }; _],
            numbers: [const { AtomicI32::new(0) }; _],
            given: Mutex::default(),
            has_devices: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
            needs_shared_memory: AtomicBool::new(false),
            before_stop,
        })
    }

    /// Numbers a device that has started, and says whether it is checked.
    pub(crate) fn has_started(&self, device: &Device) -> bool {
        let index: i32 = match device.origin() {
            (PLUGIN, index) => index,
            (SIMULATOR, index) if self.simulated.get().is_some() => FIRST_SIMULATED + index,
            _ => return false,
        };
        self.numbers[index as usize].store(device.number() as i32, Ordering::Relaxed);
        self.has_devices.store(true, Ordering::Relaxed);
        true
    }

    /// The checker's index for a device that is being used, if it is checked.
    pub(crate) fn index_of(&self, device: &Device) -> Option<i32> {
        match device.origin() {
            // If it cannot be opened, the runtime is about to say so.
            (PLUGIN, index) => self.open(index).ok().map(|()| index),
            (SIMULATOR, index) => self.simulated.get().map(|_| FIRST_SIMULATED + index),
            _ => None,
        }
    }

    /// Gives a device its memory, unless it has that. Until then the child of a `fork` can still use it.
    pub(crate) fn open(&self, index: i32) -> Result<(), Failure> {
        match self.workers.device(index) {
            Ok(device) if device.is_ours() => Ok(()),
            Ok(_) => Err(Failure::new(
                "it cannot be used in the child of a fork, since the parent has used it",
            )),
            Err(_) => {
                self.workers.open(index)?;
                self.device(index).set_number(self.number_of(index));
                Ok(())
            }
        }
    }

    /// The worker of a device that has one.
    pub(crate) fn device(&self, index: i32) -> &Arc<WorkerDevice> {
        self.workers.device(index).expect("a device is opened before it is used")
    }

    /// The simulator, if this is one of its devices.
    pub(crate) fn simulated(&self, index: i32) -> Option<&Simulated> {
        self.simulated.get().filter(|_| index >= FIRST_SIMULATED)
    }

    /// The devices that this process has used, and can still use.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = i32> {
        let used = (0..).zip(&self.states).filter(|(_, state)| state.get().is_some());
        used.map(|(index, _)| index)
            .filter(|&it| it >= FIRST_SIMULATED || self.device(it).is_ours())
    }

    /// The addresses that a device's blocks come from.
    pub(crate) fn addresses(&self, index: i32) -> Range<usize> {
        match self.simulated(index) {
            Some(simulated) => simulated.space.of_device((index - FIRST_SIMULATED) as usize),
            None => self.device(index).addresses().clone(),
        }
    }

    /// The number that the program knows the device by.
    pub(crate) fn number_of(&self, index: i32) -> i32 {
        self.numbers[index as usize].load(Ordering::Relaxed)
    }

    /// The state of an open device. The lock is held across calls to its worker, which never calls back,
    /// and across nothing that could wait for the loader or for the simulator's lock.
    pub(crate) fn state(&self, index: i32) -> MutexGuard<'_, DeviceState> {
        let new = || match self.simulated(index) {
            Some(simulated) => {
                // The child of a `fork` goes on with a simulated device.
                let state = Arc::new(Mutex::new(DeviceState::new(CheckedMemory::Simulated(
                    simulated.space,
                ))));
                fork::guard_shared(&state);
                state
            }
            None => Arc::new(Mutex::new(DeviceState::new(CheckedMemory::Worker(Arc::clone(
                self.device(index),
            ))))),
        };
        self.states[index as usize].get_or_init(new).lock()
    }

    /// Whether this has not been reported before.
    pub(crate) fn is_new(&self, given: Given) -> bool {
        self.given.lock().insert(given)
    }

    pub(crate) fn needs_shared_memory(&self) -> bool {
        self.needs_shared_memory.load(Ordering::Relaxed)
    }

    /// Gives up checking, unless a device is open. Says whether that is new.
    pub(crate) fn give_way_to_shared_memory(&self) -> bool {
        !self.has_devices.load(Ordering::Relaxed)
            && !self.needs_shared_memory.swap(true, Ordering::Relaxed)
    }

    /// Makes this thread the one that ends the program. Any other waits here for the end.
    pub(crate) fn claim_error(&self) {
        while self.is_stopping.swap(true, Ordering::Relaxed) {
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// Ends the program after an error. Its exit handlers would only use the devices again.
    pub(crate) fn stop(&self) -> ! {
        let status: Option<i32> = self.findings.conclude();
        (self.before_stop)();
        self.workers.end_now();
        process::flush_and_exit(status.unwrap_or(Findings::FAILED))
    }
}
