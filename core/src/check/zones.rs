//! Red zones: a pattern in the bytes around an allocation, which a stray write changes.

/// The pattern of one allocation, which repeats every four bytes.
///
/// Neighbours differ in every byte, so that `b[n] = a[n]` shows. As floating-point numbers the
/// patterns are tiny and of like size, so that `b[n] += a[n]` and `b[n] += 1` show too.
#[derive(Clone, Copy)]
pub(super) struct Pattern([u8; 4]);

impl Pattern {
    pub(super) fn of(serial: u64) -> Self {
        let cycle = |first: u8, period: u64| first + (serial % period) as u8;
        Self([cycle(0x81, 101), cycle(0x85, 97), cycle(0xA1, 13), cycle(0xA4, 2)])
    }

    fn starting_at(self, address: usize) -> [u8; 4] {
        let mut word = self.0;
        word.rotate_left(address % 4);
        word
    }

    pub(super) fn paint(self, address: usize, bytes: &mut [u8]) {
        let word = self.starting_at(address);
        let (words, rest) = bytes.as_chunks_mut::<4>();
        words.fill(word);
        rest.copy_from_slice(&word[..rest.len()]);
    }

    /// The address of the first of `bytes` that is not as it was painted.
    pub(super) fn first_damage(self, address: usize, bytes: &[u8]) -> Option<usize> {
        let word = self.starting_at(address);
        // Bytes that equal themselves one period on need only their first period compared.
        let period = bytes.len().min(4);
        if bytes[..period] == word[..period] && bytes[period..] == bytes[..bytes.len() - period] {
            return None;
        }
        bytes.iter().zip(word.iter().cycle()).position(|(a, b)| a != b).map(|at| address + at)
    }
}
