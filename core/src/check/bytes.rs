//! A set of bytes of one mapping, and which bytes the host has old values of.

use alloc::vec::Vec;
use core::ops::Range;

/// What a library's or a stack's address may be. No floating-point number in use looks like one.
const ADDRESSES: Range<u64> = 1 << 40..1 << 47;

/// Whether these bytes may be a pointer, which would differ between the host and a device.
pub fn looks_like_an_address(word: [u8; 8]) -> bool {
    ADDRESSES.contains(&u64::from_le_bytes(word))
}

/// One bit for each offset.
#[derive(Clone, Debug, Default)]
pub struct ByteSet(Vec<u8>);

impl ByteSet {
    /// The offsets below `len`.
    pub fn all(len: usize) -> Self {
        let mut bits: Vec<u8> = alloc::vec![u8::MAX; len / 8];
        bits.extend((!len.is_multiple_of(8)).then(|| (1 << (len % 8)) - 1));
        Self(bits)
    }

    /// Whether it has no offset.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bits, from the lowest of the first byte on. Any beyond them are clear.
    pub fn bits(&self) -> &[u8] {
        &self.0
    }

    /// The first offset in `range` that a set with these `bits` has.
    pub fn first_in(bits: &[u8], range: Range<usize>) -> Option<usize> {
        let mut offset: usize = range.start;
        while offset < range.end {
            match *bits.get(offset / 8)? >> (offset % 8) {
                0 => offset = (offset / 8 + 1) * 8,
                rest => {
                    let first: usize = offset + rest.trailing_zeros() as usize;
                    return (first < range.end).then_some(first);
                }
            }
        }
        None
    }

    /// Adds those of the bytes from `start` on at which `one` and `other` differ, and that `counts`.
    pub fn add_differences(
        &mut self,
        start: usize,
        [one, other]: [&[u8]; 2],
        counts: impl Fn(usize) -> bool,
    ) {
        const STEP: usize = 64;
        for (step, (ours, theirs)) in one.chunks(STEP).zip(other.chunks(STEP)).enumerate() {
            if ours == theirs {
                continue;
            }
            let indexes = (step * STEP..).zip(ours.iter().zip(theirs));
            for (index, _) in indexes.filter(|&(index, (a, b))| a != b && counts(index)) {
                let offset: usize = start + index;
                if self.0.len() <= offset / 8 {
                    self.0.resize(offset / 8 + 1, 0);
                }
                self.0[offset / 8] |= 1 << (offset % 8);
            }
        }
    }

    /// Adds the bytes from `start` on that a kernel has given other values than the host has.
    ///
    /// A number that the host has changed since it was `seen` is the host's own, even if some of its bytes
    /// are the same as before. So is a pointer that the device has another for, as in a linked list.
    pub fn add_unfetched(
        &mut self,
        start: usize,
        [host, seen, device]: [&[u8]; 3],
        is_result: impl Fn(usize) -> bool,
    ) {
        let is_untouched: bool = host == seen;
        let is_old = |index: usize| {
            let first: usize = index.saturating_sub((start + index) % 8);
            let word: Range<usize> = first..host.len().min(index + 8 - (start + index) % 8);
            let is_address =
                |bytes: &[u8]| bytes[word.clone()].try_into().is_ok_and(looks_like_an_address);
            (is_untouched || host[word.clone()] == seen[word.clone()])
                && !(is_address(host) && is_address(device))
        };
        self.add_differences(start, [host, device], |index| is_result(index) && is_old(index));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(set: &ByteSet) -> Vec<usize> {
        (0..99).filter(|&it| ByteSet::first_in(set.bits(), it..it + 1).is_some()).collect()
    }

    #[test]
    fn a_pointer_that_each_side_has_its_own_of_is_not_unfetched() {
        let bytes = |words: [u64; 2]| words.map(u64::to_le_bytes).concat();
        let (host, device) = (bytes([0x5500_0000_0000, 0]), bytes([0x7700_0000_0000; 2]));
        let mut set = ByteSet::default();
        set.add_unfetched(0, [&host, &host, &device], |_| true);
        assert_eq!(offsets(&set), [13]);
    }

    #[test]
    fn only_results_that_the_host_has_left_alone_are_unfetched() {
        let (seen, mut host, mut device) = ([0; 24], [0; 24], [0; 24]);
        (device[3], device[9], device[20], host[15]) = (1, 1, 1, 7);
        let mut set = ByteSet::default();
        set.add_unfetched(8, [&host, &seen, &device], |index| index != 20);
        assert_eq!(offsets(&set), [11]);
        assert_eq!(ByteSet::first_in(set.bits(), 0..999), Some(11));
        assert_eq!(ByteSet::first_in(set.bits(), 0..11), None);
    }

    #[test]
    fn a_full_set_ends_at_its_length() {
        assert_eq!(offsets(&ByteSet::all(11)), (0..11).collect::<Vec<usize>>());
        assert!(ByteSet::all(0).is_empty());
    }
}
