//! The `Checker` value, which its tool and its backend share.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offramp_core::check::Policy;
use offramp_diagnostics::Symbolizer;
use offramp_runtime::internal::Device;
use offramp_system::process;
use offramp_system::sync::{Mutex, MutexGuard};
use offramp_worker::{MAX_WORKERS, WorkerDevice, Workers};

use crate::devices::DeviceState;
use crate::warnings::Given;

/// The name of the plugin whose devices are checked.
pub(crate) const PLUGIN: &str = "isolated";

/// The exit status after an error.
const FAILED: i32 = 1;

pub(crate) struct Checker {
    pub(crate) workers: Arc<Workers>,
    pub(crate) symbolizer: Symbolizer,
    pub(crate) policy: Policy,
    states: [OnceLock<Mutex<DeviceState>>; MAX_WORKERS],
    given: Mutex<HashSet<Given>>,
    is_stopping: AtomicBool,
    /// Whether the program requires what a worker cannot give.
    needs_shared_memory: AtomicBool,
    before_stop: fn(),
}

impl Checker {
    pub(crate) fn new(
        workers: Arc<Workers>,
        symbolizer: Symbolizer,
        policy: Policy,
        before_stop: fn(),
    ) -> Self {
        Self {
            workers,
            symbolizer,
            policy,
            states: [const { OnceLock::new() }; _],
            given: Mutex::default(),
            is_stopping: AtomicBool::new(false),
            needs_shared_memory: AtomicBool::new(false),
            before_stop,
        }
    }

    /// The checker's index for a device, if it is checked.
    pub(crate) fn index_of(&self, device: &Device) -> Option<i32> {
        let (plugin, index) = device.origin();
        (plugin == PLUGIN).then_some(index)
    }

    pub(crate) fn device(&self, index: i32) -> &Arc<WorkerDevice> {
        self.workers.device(index).expect("the runtime uses only open devices")
    }

    /// The open devices, each with its index.
    pub(crate) fn devices(&self) -> impl Iterator<Item = (i32, &WorkerDevice)> {
        self.workers.devices()
    }

    /// The number that the program knows the device by.
    pub(crate) fn number_of(&self, index: i32) -> i32 {
        self.device(index).number()
    }

    /// The state of an open device. The lock is held across calls to its worker, which never calls back,
    /// and across nothing that could wait for the loader.
    pub(crate) fn state(&self, index: i32) -> MutexGuard<'_, DeviceState> {
        let new = || Mutex::new(DeviceState::new(Arc::clone(self.device(index))));
        self.states[index as usize].get_or_init(new).lock()
    }

    /// Whether this warning has not been given before.
    pub(crate) fn is_new(&self, given: Given) -> bool {
        self.given.lock().insert(given)
    }

    pub(crate) fn needs_shared_memory(&self) -> bool {
        self.needs_shared_memory.load(Ordering::Relaxed)
    }

    /// Gives up checking, unless a worker is open. Says whether that is new.
    pub(crate) fn give_way_to_shared_memory(&self) -> bool {
        self.devices().next().is_none() && !self.needs_shared_memory.swap(true, Ordering::Relaxed)
    }

    /// Makes this thread the one that reports an error. Any other waits here for the end.
    pub(crate) fn claim_error(&self) {
        while self.is_stopping.swap(true, Ordering::Relaxed) {
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// Ends the program after an error. Its exit handlers would only use the devices again.
    pub(crate) fn stop(&self) -> ! {
        (self.before_stop)();
        self.workers.end_now();
        process::flush_and_exit(FAILED)
    }
}
