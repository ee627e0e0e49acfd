//! Where the heap's blocks start and end, in one mark for each 16 bytes. Nothing here allocates or waits.

use std::ops::Range;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use offramp_system::interposer::CallStack;
use offramp_system::{arch, memory, signal};

/// The C library aligns blocks to this, so no two share a mark.
const UNIT: usize = 16;
const UNITS_PER_TABLE: usize = 4 << 20;

const STARTS: u8 = 0x80;
/// The low four bits then say which of the unit's bytes is the last.
const ENDS: u8 = 0x40;
const WATCHED: u8 = 0x20;
const FREED: u8 = 0x10;

struct MarkTable {
    marks: [AtomicU8; UNITS_PER_TABLE],
    watched: AtomicUsize,
}

static TABLES: [AtomicPtr<MarkTable>; (1 << arch::ADDRESS_BITS) / UNIT / UNITS_PER_TABLE] =
    [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// The last watched units to be freed, the newest first, each with where.
static FREES: Mutex<[(usize, CallStack); 16]> = Mutex::new([(0, [0; _]); _]);

fn table(unit: usize) -> Option<&'static MarkTable> {
    // SAFETY: a table is never freed.
    unsafe { TABLES.get(unit / UNITS_PER_TABLE)?.load(Acquire).as_ref() }
}

fn mark(unit: usize) -> Option<&'static AtomicU8> {
    table(unit).map(|table| &table.marks[unit % UNITS_PER_TABLE])
}

fn read(unit: usize) -> u8 {
    mark(unit).map_or(0, |mark| mark.load(Relaxed))
}

fn make_mark(unit: usize) -> Option<&'static AtomicU8> {
    mark(unit).or_else(|| {
        let slot: &AtomicPtr<MarkTable> = TABLES.get(unit / UNITS_PER_TABLE)?;
        let new = ptr::with_exposed_provenance_mut(memory::map_zeros(size_of::<MarkTable>()).ok()?);
        // The loser of a race wastes only addresses.
        let _ = slot.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire);
        mark(unit)
    })
}

pub(crate) fn add(start: usize, size: usize) {
    let last: usize = start + size.max(1) - 1;
    if let Some((first, end)) = make_mark(start / UNIT).zip(make_mark(last / UNIT)) {
        first.fetch_or(STARTS, Relaxed);
        end.fetch_or(ENDS | (last % UNIT) as u8, Relaxed);
    }
}

/// Forgets the block that has this `room`, and gives its size if it was known.
pub(crate) fn remove(room: &Range<usize>) -> Option<usize> {
    let first: usize = room.start / UNIT;
    (read(first) & STARTS != 0).then_some(())?;
    let last: usize = (first..room.end.div_ceil(UNIT)).rfind(|&unit| read(unit) & ENDS != 0)?;
    let end: u8 = mark(last)?.fetch_and(STARTS | WATCHED | FREED, Relaxed);
    mark(first)?.fetch_and(!STARTS, Relaxed);
    Some(last * UNIT + usize::from(end) % UNIT + 1 - room.start)
}

/// These bytes are no longer the program's.
pub(crate) fn freed(room: Range<usize>) {
    let mut unit: usize = room.start / UNIT;
    while unit < room.end.div_ceil(UNIT) {
        let end: usize = room.end.div_ceil(UNIT).min((unit + 1).next_multiple_of(UNITS_PER_TABLE));
        if table(unit).is_some_and(|table| table.watched.load(Relaxed) > 0) {
            (unit..end)
                .filter(|&unit| read(unit) & (WATCHED | FREED) == WATCHED)
                .for_each(note_free);
        }
        unit = end;
    }
}

#[cold]
fn note_free(unit: usize) {
    mark(unit).map(|mark| mark.fetch_or(FREED, Relaxed));
    let calls: CallStack = signal::backtrace(None);
    if let Ok(mut frees) = FREES.try_lock() {
        frees.rotate_right(1);
        frees[0] = (unit, calls);
    }
}

pub(crate) extern "C" fn watch(address: usize, is_on: bool) {
    let unit: usize = address / UNIT;
    let Some((mark, table)) = make_mark(unit).zip(table(unit)) else { return };
    if mark.fetch_and(!(WATCHED | FREED), Relaxed) & WATCHED != 0 {
        table.watched.fetch_sub(1, Relaxed);
    }
    if is_on && mark.fetch_or(WATCHED, Relaxed) & WATCHED == 0 {
        table.watched.fetch_add(1, Relaxed);
    }
}

pub(crate) extern "C" fn was_freed(address: usize, calls: &mut CallStack) -> bool {
    let unit: usize = address / UNIT;
    let is_freed: bool = read(unit) & FREED != 0;
    if is_freed && let Ok(frees) = FREES.try_lock() {
        *calls = frees.iter().find(|(freed, _)| *freed == unit).map_or([0; _], |it| it.1);
    }
    is_freed
}

pub(crate) extern "C" fn leaves_block(start: usize, len: usize, block: &mut [usize; 2]) -> bool {
    let end: usize = start.saturating_add(len);
    let end_of = |unit: usize| unit * UNIT + usize::from(read(unit)) % UNIT + 1;
    let is_crossed = |&unit: &usize| {
        let mark: u8 = read(unit);
        mark & STARTS != 0 && unit * UNIT > start || mark & ENDS != 0 && end_of(unit) < end
    };
    let Some(crossed) = (start / UNIT..end.div_ceil(UNIT)).find(is_crossed) else { return false };

    // Another thread may free the block meanwhile, so each search has a limit.
    let has = |bit: u8| move |&unit: &usize| read(unit) & bit != 0;
    let first =
        (0..=crossed).rev().take(memory::physical_bytes() as usize / UNIT).find(has(STARTS));
    let last = (crossed..).take(memory::physical_bytes() as usize / UNIT).find(has(ENDS));
    let Some((first, last)) = first.zip(last) else { return false };
    *block = [first * UNIT, end_of(last) - first * UNIT];
    true
}
