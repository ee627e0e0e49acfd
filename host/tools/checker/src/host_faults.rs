//! The host's own faults: a touch of device memory, and the checker's reads of memory that is gone.

use std::sync::{Arc, OnceLock};

use offramp_system::arch;
use offramp_system::signal::{self, Delivery, SIGSEGV, Signal, SignalAction, SignalHandler};
use offramp_worker::protocol::Frames;

use crate::checker::Checker;
use crate::errors;

/// A process has one handler, so only its first checker explains faults.
static CHECKER: OnceLock<Arc<Checker>> = OnceLock::new();

/// The program's own action, which gets every other fault.
static PREVIOUS: OnceLock<SignalAction> = OnceLock::new();

struct HostFaults;

impl SignalHandler for HostFaults {
    fn handle(signal: &mut Signal<'_>) {
        if arch::recover(signal) {
            return;
        }

        let address: usize = signal.address();
        if signal.is_fault()
            && let Some(checker) = CHECKER.get()
            && let Some(owner) = errors::owner_of(checker, address)
        {
            let frames: Frames = signal::backtrace(Some(signal.thread.instruction()));
            errors::host_touches(checker, owner, address, signal.thread.is_write(), &frames);
        }
        PREVIOUS.get().into_iter().for_each(|previous| previous.pass_on(signal));
    }
}

/// Installs the handler, once.
pub(crate) fn catch(checker: &Arc<Checker>) {
    // The first backtrace loads a library, which a signal handler must not.
    let _: Frames = signal::backtrace(None);
    CHECKER.get_or_init(|| Arc::clone(checker));
    // SAFETY: the handler recovers, ends the program or passes the signal on, and no library that
    // holds a checker is unloaded.
    PREVIOUS.get_or_init(|| unsafe { signal::install::<HostFaults>(SIGSEGV, Delivery::AsBefore) });
}
