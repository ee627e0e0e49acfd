//! Which parts of a device's heap are in use.
//!
//! The heap is a bitmap, and then the units that its bits stand for. Freeing only clears bits, so the
//! memory then serves any size. Nothing takes a lock, because lanes that run in lock-step cannot wait
//! for each other, and a thread that loses a race moves on to another word.
//!
//! A small block lies within one word, and a large one takes whole words. They grow from opposite ends,
//! so that a few small blocks do not cut up the room for large ones.

use core::sync::atomic::{AtomicU64, Ordering};

/// The bytes that one bit stands for.
pub const UNIT: u64 = 32;

const WORD: u64 = u64::BITS as u64;

/// A search of the whole heap is repeated this often while other threads get in its way.
const SEARCHES: u32 = 4;

/// The words in the bitmap of a heap of this size. Its units start at [`bitmap_bytes`].
pub fn word_count(heap_size: u64) -> u64 {
    heap_size.saturating_sub(UNIT) / (WORD * UNIT + size_of::<u64>() as u64)
}

/// The bytes at the start of the heap that must be zero.
pub fn bitmap_bytes(heap_size: u64) -> u64 {
    (word_count(heap_size) * size_of::<u64>() as u64).next_multiple_of(UNIT)
}

/// Who is allocating. Threads that ask for one size at once each try a place of their own first.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// The thread's number in its grid.
    pub number: u64,
    /// The threads in the grid.
    pub count: u64,
}

/// A heap's bitmap.
#[derive(Clone, Copy, Debug)]
pub struct Bitmap<'a>(pub &'a [AtomicU64]);

/// Why a place could not be had.
#[derive(Clone, Copy)]
enum Miss {
    /// This word, counted as the search counts, is in use.
    Taken(u64),
    /// Another thread claimed part of the place at the same moment.
    Raced(u64),
}

fn run_of(units: u64) -> u64 {
    u64::MAX >> ((WORD - units) % WORD)
}

impl Bitmap<'_> {
    /// Marks `units` neighbouring units, and gives the number of the first.
    pub fn claim(self, units: u64, caller: Caller) -> Option<u64> {
        let (words, units) = (self.0.len() as u64, units.max(1));
        let (span, per_word) = (units.div_ceil(WORD), (WORD / units).max(1));
        let slots = words.checked_div(span).filter(|&places| places > 0)? * per_word;
        let claim_at = |word: u64, shift: u64| {
            if span == 1 {
                self.claim_bits(word, units, shift)
            } else {
                self.claim_words(word, span)
            }
        };

        // Each probe looks in a larger part of the heap, so the part in use stays compact.
        let (mut window, mut seed) = (caller.count.max(1), caller.number);
        let first_word: u64 = loop {
            let slot = seed % window.min(slots).max(1);
            let word = slot / per_word * span;
            if let Ok(unit) = claim_at(word, slot % per_word * units) {
                return Some(unit);
            }
            if window >= slots {
                break word;
            }
            window += window / 4 + 1;
            seed = self.mix(seed, word, span);
        };

        let mut searches: u32 = 0;
        let (mut passed, mut has_raced) = (0, false);
        while searches < SEARCHES {
            let word = (first_word + passed) % words.max(1);
            let obstacle = match claim_at(word, 0) {
                Ok(unit) => return Some(unit),
                Err(Miss::Taken(obstacle)) => obstacle,
                Err(Miss::Raced(obstacle)) => {
                    has_raced = true;
                    obstacle
                }
            };
            passed += obstacle + 1 - word;
            // A free run may reach back past the word that the search began at.
            if passed >= words + span {
                searches = if has_raced { searches + 1 } else { SEARCHES };
                (passed, has_raced) = (0, false);
            }
        }
        None
    }

    /// Clears what [`Bitmap::claim`] marked.
    pub fn release(self, first: u64, units: u64) {
        let mask = if units > WORD { u64::MAX } else { run_of(units) << (first % WORD) };
        for word in self.0.iter().skip((first / WORD) as usize).take(units.div_ceil(WORD) as usize)
        {
            word.fetch_and(!mask, Ordering::Release);
        }
    }

    /// The next probe. It depends on the heap's contents, so that one thread's many allocations do not
    /// all follow one path.
    fn mix(self, seed: u64, word: u64, span: u64) -> u64 {
        let nearby = if span == 1 { self.0.get(word as usize) } else { self.counted_down(word) };
        let contents = nearby.map_or(0, |word| word.load(Ordering::Relaxed));
        let mixed = (seed ^ contents).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        mixed ^ mixed >> 29
    }

    /// Takes `units` bits of one word, from `shift` up if they are free.
    fn claim_bits(self, index: u64, units: u64, shift: u64) -> Result<u64, Miss> {
        let word = self.0.get(index as usize).ok_or(Miss::Taken(index))?;

        // A bit stays set in `starts` while the `known` bits from it up are all free.
        let (mut starts, mut known) = (!word.load(Ordering::Relaxed), 1);
        while known < units {
            let step = known.min(units - known);
            starts &= starts >> step;
            known += step;
        }
        if starts == 0 {
            return Err(Miss::Taken(index));
        }

        let shift = if starts >> shift & 1 != 0 { shift } else { starts.trailing_zeros().into() };
        let mask = run_of(units) << shift;
        let before = word.fetch_or(mask, Ordering::Acquire);
        if before & mask == 0 {
            return Ok(index * WORD + shift);
        }
        word.fetch_and(!mask | before, Ordering::Relaxed);
        Err(Miss::Raced(index))
    }

    fn counted_down(&self, index: u64) -> Option<&AtomicU64> {
        self.0.get((self.0.len() as u64).checked_sub(index + 1)? as usize)
    }

    /// Takes `span` whole words, the first of which is `index` from the heap's end.
    fn claim_words(self, index: u64, span: u64) -> Result<u64, Miss> {
        let (words, wanted) = (self.0.len() as u64, index..index + span);
        let lowest = words.checked_sub(wanted.end).ok_or(Miss::Taken(words - 1))?;
        let is_free =
            |at: u64| self.counted_down(at).is_some_and(|word| word.load(Ordering::Relaxed) == 0);
        if let Some(taken) = wanted.clone().rev().find(|&at| !is_free(at)) {
            return Err(Miss::Taken(taken));
        }

        let take = |word: &AtomicU64| {
            word.compare_exchange(0, u64::MAX, Ordering::Acquire, Ordering::Relaxed).is_ok()
        };
        let Some(lost) = wanted.clone().find(|&at| !self.counted_down(at).is_some_and(take)) else {
            return Ok(lowest * WORD);
        };
        self.release((words - lost) * WORD, (lost - index) * WORD);
        Err(Miss::Raced(lost))
    }
}
