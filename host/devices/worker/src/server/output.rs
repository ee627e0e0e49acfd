//! Collecting what kernels print, for the host to write to the program's own streams.

use std::sync::atomic::{AtomicBool, Ordering};

use offramp_system::stdio::CStream;
use offramp_system::sync::Mutex;

use crate::protocol::Output;

/// What is kept of one launch's output.
const MAX_BYTES: usize = 1 << 30;

static PRINTED: Mutex<(Vec<Output>, usize)> = Mutex::new((Vec::new(), 0));
static IS_ANY: AtomicBool = AtomicBool::new(false);

/// Says how many of the bytes it has kept.
pub(super) fn keep(is_error: bool, bytes: &[u8]) -> usize {
    // They are copied before the lock is taken, since they may be the kernel's own, and fault.
    let text: Vec<u8> = bytes.to_vec();
    let (pieces, total) = &mut *PRINTED.lock();
    if *total + bytes.len() > MAX_BYTES {
        return 0;
    }

    *total += bytes.len();
    match pieces.last_mut().filter(|last| last.is_error == is_error) {
        Some(last) => last.text.extend(text),
        None => pieces.push(Output { is_error, text: text.into() }),
    }
    IS_ANY.store(true, Ordering::Release);
    bytes.len()
}

/// Replaces C's `stdout` and `stderr`.
///
/// # Safety
/// No other thread may be running.
pub(super) unsafe fn capture() {
    // SAFETY: the caller is the only thread.
    unsafe {
        CStream::Out.redirect(|bytes| keep(false, bytes));
        CStream::Error.redirect(|bytes| keep(true, bytes));
    }
}

/// All that has been printed since the last call.
pub(super) fn take() -> Vec<Output> {
    if !IS_ANY.load(Ordering::Acquire) {
        return Vec::new();
    }
    let mut printed = PRINTED.lock();
    IS_ANY.store(false, Ordering::Relaxed);
    std::mem::take(&mut *printed).0
}
