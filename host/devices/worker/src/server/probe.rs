//! What a worker program may add to the server, to watch its kernels.

use std::ops::Range;

use offramp_system::signal::Signal;

use crate::protocol::{Frames, Sample};

/// It has no `self`, since it works through the process's signals. `mailbox` tells apart the requests
/// that are being served at once.
pub trait Probe {
    /// The device's blocks lie in `blocks`.
    fn start(blocks: Range<usize>);

    /// Runs `kernels`, and gives the first accesses to each of `ranges`.
    fn sample<T>(
        mailbox: usize,
        ranges: &[Range<usize>],
        kernels: impl FnOnce() -> T,
    ) -> (T, Vec<Sample>);

    /// Runs `kernels` until one changes the byte at `address`, and gives that kernel and its frames.
    ///
    /// # Safety
    /// The byte must be in the device's memory, on a page that is open.
    unsafe fn hunt(mailbox: usize, address: usize, kernels: impl Fn()) -> Option<(usize, Frames)>;

    /// Runs `copy`, which uses `range` and is not a kernel.
    fn ignore<T>(range: &Range<usize>, copy: impl FnOnce() -> T) -> T;

    /// Whether the signal was the probe's own doing, and the thread may go on.
    fn handles(signal: &mut Signal<'_>) -> bool;

    /// A thread has crashed, and is about to unwind its stack.
    fn give_up();
}
