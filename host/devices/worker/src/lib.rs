//! Devices whose kernels run in a worker process, with an address space of its own.
//!
//! Each device has one worker, which loads an ordinary plugin and does with it what the host asks.
//! [`protocol`] is what the two say, and knows nothing of how it travels; [`local`] carries it through
//! shared memory. [`Isolated`] is the plugin, which the checker supervises. Nothing here is a stable
//! interface.

mod arena;
mod device;
pub mod frames;
mod images;
pub mod inner;
pub mod local;
mod memory;
mod plugin;
mod process;
pub mod protocol;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use device::{Device, Posted, Trouble};
pub use plugin::{Isolated, MAX_DEVICES, Supervisor, call_of, device, devices};
pub use process::{end_workers, give_way_to_exit, locate_in_file};

/// The size of a page, which is what can be protected.
pub const PAGE: usize = 4096;

/// The whole pages that hold `range`.
pub fn pages_of(range: &Range<usize>) -> Range<usize> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

/// Locks `mutex`. A panic has been reported already, and its data is no worse than none.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
