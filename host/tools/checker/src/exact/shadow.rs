//! The shadow of every address that a kernel may use.
//!
//! A table has an entry for each 4 MiB of the address space, and a chunk behind that entry has six bytes
//! for each of the program's. Both take memory only where they are touched.

use std::ops::Range;
use std::{io, ptr, slice};

use offramp_core::check::races::Cell;
use offramp_system::{arch, memory};

const CHUNK_BYTES: usize = 4 << 20;
const ENTRIES: usize = (1 << arch::ADDRESS_BITS) / CHUNK_BYTES;

/// The bytes that share a [`Cell`].
pub(super) const GRANULE: usize = 4;

/// The bytes that are compared with the host's at once.
pub(super) const STRETCH: usize = 1 << 10;

/// Less than this is quicker to overwrite than to give back to the system.
const WORTH_DISCARDING: usize = 1 << 20;

#[repr(C)]
pub(super) struct Chunk {
    pub(super) cells: [Cell; CHUNK_BYTES / GRANULE],
    pub(super) states: [u8; CHUNK_BYTES],
    /// What the host's copy held when it was last looked at.
    pub(super) seen: [u8; CHUNK_BYTES],
    /// The last launch that has compared each stretch.
    pub(super) compared: [u32; CHUNK_BYTES / STRETCH],
}

/// Where `address` is in its chunk.
#[inline(always)]
pub(super) fn offset_of(address: usize) -> usize {
    address % CHUNK_BYTES
}

/// `range`, cut at each multiple of `unit`.
pub(super) fn cut(range: Range<usize>, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let piece = move |start: usize| {
        (start < range.end).then(|| start..range.end.min((start / unit + 1).saturating_mul(unit)))
    };
    std::iter::successors(piece(range.start), move |last| piece(last.end))
}

/// Sets these to zeros.
fn erase<T: Copy + Default>(items: &mut [T]) {
    if size_of_val(items) < WORTH_DISCARDING {
        return items.fill(T::default());
    }
    // SAFETY: the items are part of a chunk, which is private memory, and zeros are a value of each type there.
    unsafe { memory::zero(items.as_mut_ptr().cast(), size_of_val(items)) };
}

pub(super) struct Shadow {
    table: &'static mut [Option<&'static mut Chunk>; ENTRIES],
    used: Vec<usize>,
}

impl Shadow {
    pub(super) fn new() -> io::Result<Self> {
        let table: usize = memory::map_zeros(ENTRIES * size_of::<usize>())?;
        // SAFETY: the memory is new and lasts for ever, and zeros are `None`.
        let table = unsafe { &mut *ptr::with_exposed_provenance_mut(table) };
        Ok(Self { table, used: Vec::new() })
    }

    #[inline(always)]
    pub(super) fn chunk(&mut self, address: usize) -> Option<&mut Chunk> {
        self.table.get_mut(address / CHUNK_BYTES)?.as_deref_mut()
    }

    pub(super) fn state(&self, address: usize) -> u8 {
        let chunk = self.table.get(address / CHUNK_BYTES).and_then(Option::as_deref);
        chunk.map_or(0, |chunk| chunk.states[offset_of(address)])
    }

    /// Calls `work` for each part of `range` that has a chunk, with its first address and its offsets there.
    pub(super) fn each(
        &mut self,
        range: Range<usize>,
        mut work: impl FnMut(&mut Chunk, usize, Range<usize>),
    ) {
        for piece in cut(range, CHUNK_BYTES) {
            let offset: usize = offset_of(piece.start);
            if let Some(chunk) = self.chunk(piece.start) {
                work(chunk, piece.start, offset..offset + piece.len());
            }
        }
    }

    /// The bits that all of these bytes have, and those that any has.
    pub(super) fn survey(&mut self, range: Range<usize>) -> (u8, u8) {
        let (mut all, mut any, mut count) = (u8::MAX, 0, 0);
        self.each(range.clone(), |chunk, _, offsets| {
            count += offsets.len();
            for &state in &chunk.states[offsets] {
                (all, any) = (all & state, any | state);
            }
        });
        (if count == range.len() { all } else { 0 }, any)
    }

    /// Gives every byte this state. It fails only if there is no room for a chunk.
    pub(super) fn paint(&mut self, range: Range<usize>, state: u8) -> io::Result<()> {
        for piece in cut(range, CHUNK_BYTES) {
            let (index, offset) = (piece.start / CHUNK_BYTES, offset_of(piece.start));
            let entry = self.table.get_mut(index).ok_or(io::ErrorKind::InvalidInput)?;
            let chunk: &mut Chunk = match entry {
                Some(chunk) => chunk,
                None => {
                    let address: usize = memory::map_zeros(size_of::<Chunk>())?;
                    // A scout has no use for the cells, and a fork would have to go through their pages.
                    // SAFETY: the memory is new, and zeros are cells with no accesses.
                    unsafe {
                        memory::wipe_on_fork(address..address + std::mem::offset_of!(Chunk, states))
                    };
                    self.used.push(index);
                    // SAFETY: the memory is new and lasts for ever, and zeros are a chunk.
                    entry.insert(unsafe { &mut *ptr::with_exposed_provenance_mut(address) })
                }
            };
            chunk.states[offset..offset + piece.len()].fill(state);
        }
        Ok(())
    }

    /// Forgets the accesses to these bytes.
    pub(super) fn forget(&mut self, range: Range<usize>) {
        self.each(range, |chunk, _, offsets| {
            erase(&mut chunk.cells[offsets.start / GRANULE..offsets.end.div_ceil(GRANULE)]);
        });
    }

    pub(super) fn forget_all(&mut self) {
        for index in self.used.clone() {
            self.forget(index * CHUNK_BYTES..(index + 1) * CHUNK_BYTES);
        }
    }

    /// Makes these bytes ones that no kernel may touch.
    pub(super) fn close(&mut self, range: Range<usize>) {
        self.each(range, |chunk, _, offsets| erase(&mut chunk.states[offsets]));
    }

    /// Closes a block, and gives back what its shadow takes.
    pub(super) fn discard(&mut self, range: Range<usize>) {
        self.close(range.clone());
        if range.len() >= WORTH_DISCARDING {
            self.forget(range.clone());
            self.each(range, |chunk, _, offsets| erase(&mut chunk.seen[offsets]));
        }
    }
}

/// # Safety
/// The process must have these bytes, and nothing else may change them while the result is used.
pub(super) unsafe fn bytes_at<'a>(address: usize, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), len) }
}
