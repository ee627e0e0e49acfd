//! Translating the host's function and virtual-table addresses for calls inside a kernel.
//!
//! Kernels read a sorted table under a sequence lock, so a call writes nothing and waits for no other call.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering, fence};

use crate::MAX_DEVICES;
use crate::shared::SharedState;

/// The device's version of `size` host bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndirectTarget {
    pub(crate) size: usize,
    pub(crate) device: usize,
}

/// The host's address, its size and the device's address.
type Row = [AtomicUsize; 3];

struct TargetTable {
    /// Odd while the rows are changing.
    version: AtomicUsize,
    len: AtomicUsize,
    /// A kernel may still be reading outgrown rows, so they are never freed. Each has twice the room.
    rows: AtomicPtr<Box<[Row]>>,
}

static TABLES: [TargetTable; MAX_DEVICES] = [const {
    TargetTable {
        version: AtomicUsize::new(0),
        len: AtomicUsize::new(0),
        rows: AtomicPtr::new(std::ptr::null_mut()),
    }
}; MAX_DEVICES];

impl TargetTable {
    #[inline]
    fn rows(&self) -> &[Row] {
        // SAFETY: the pointer is null, or a box that is never freed.
        unsafe { self.rows.load(Ordering::Acquire).as_ref() }.map_or(&[], |rows| rows)
    }
}

/// Makes `device`'s table say what `shared` does. Its lock keeps other writers, and `fork`, away.
pub(crate) fn publish(shared: &SharedState, device: usize) {
    let table: &TargetTable = &TABLES[device];
    let targets = shared.indirect_targets.range((device, 0)..=(device, usize::MAX));
    let len: usize = targets.clone().count();

    table.version.fetch_add(1, Ordering::Relaxed);
    fence(Ordering::Release);
    if table.rows().len() < len {
        let rows: Box<[Row]> = (0..len.next_power_of_two()).map(|_| Row::default()).collect();
        table.rows.store(Box::into_raw(Box::new(rows)), Ordering::Release);
    }
    for (row, (&(_, host), target)) in table.rows().iter().zip(targets) {
        let words = row.iter().zip([host, target.size, target.device]);
        words.for_each(|(word, value)| word.store(value, Ordering::Relaxed));
    }
    table.len.store(len, Ordering::Relaxed);
    table.version.fetch_add(1, Ordering::Release);
}

/// The address on `DEVICE` for `host`. Any other address is the device's already.
pub(crate) extern "C" fn lookup<const DEVICE: usize>(host: usize) -> usize {
    let table: &TargetTable = &TABLES[DEVICE];
    let read = |word: &AtomicUsize| word.load(Ordering::Relaxed);
    loop {
        let version: usize = table.version.load(Ordering::Acquire);
        let rows: &[Row] = table.rows().get(..read(&table.len)).unwrap_or_default();
        let before: &[Row] = &rows[..rows.partition_point(|[start, ..]| read(start) <= host)];
        let found = before.last().and_then(|[start, size, device]| {
            let offset: usize = host.wrapping_sub(read(start));
            (offset < read(size)).then(|| read(device).wrapping_add(offset))
        });

        fence(Ordering::Acquire);
        if version.is_multiple_of(2) && read(&table.version) == version {
            return found.unwrap_or(host);
        }
        std::thread::yield_now();
    }
}
