//! A spin lock.

use core::sync::atomic::{AtomicU32, Ordering};

use offramp_device_protocol::DEVICE_PAUSE;

use crate::target;

/// All zero bytes are an open lock.
///
/// Every access is an exchange. Where only a team's main thread takes a lock, LLVM's OpenMP optimiser
/// forgets the other teams, and drops a plain store that opens it.
#[repr(transparent)]
#[derive(Default)]
pub struct SpinLock(AtomicU32);

impl SpinLock {
    /// An open lock.
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Takes the lock if it is open.
    #[inline(always)]
    pub fn try_lock(&self) -> bool {
        // Any other value counts as open, so that a lock which nobody initialised does not hang.
        self.0.swap(1, Ordering::Acquire) != 1
    }

    /// Lanes in lock-step must not contend here: the one that wins cannot go on before the others.
    #[inline(always)]
    pub fn lock(&self) {
        while !self.try_lock() {
            target::pause::<DEVICE_PAUSE>();
        }
    }

    /// Opens the lock.
    #[inline(always)]
    pub fn unlock(&self) {
        self.0.swap(0, Ordering::Release);
    }

    /// Runs `work` under the lock. Lanes in lock-step may contend, since the winner works inside the
    /// loop, and the vote keeps the optimiser from moving that out.
    #[inline(always)]
    pub fn with(&self, mut work: impl FnMut()) {
        let mut is_waiting = true;
        loop {
            if is_waiting && self.try_lock() {
                work();
                self.unlock();
                is_waiting = false;
            }
            if !target::any_in_lock_step(is_waiting) {
                return;
            }
            target::pause::<DEVICE_PAUSE>();
        }
    }
}
