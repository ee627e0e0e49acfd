//! What an x86-64 instruction does to memory, beyond what a fault tells. Each function takes `byte`, which
//! gives the instruction's bytes, and is asked for none past its end.

use std::ops::RangeInclusive;

/// How many prefixes come before the opcode.
fn prefixes(byte: &impl Fn(usize) -> u8) -> usize {
    const LONGEST: usize = 15;
    let is_prefix = |at: &usize| matches!(byte(*at), 0x26 | 0x2E | 0x36 | 0x3E | 0x40..=0x4F | 0x64..=0x67 | 0xF0 | 0xF2 | 0xF3);
    (0..LONGEST).take_while(is_prefix).count()
}

/// The most bytes that it uses, if it is one of the usual instructions on a single number.
pub fn width(byte: impl Fn(usize) -> u8) -> Option<u8> {
    let at = prefixes(&byte);
    let has = |wanted: RangeInclusive<u8>| (0..at).any(|at| wanted.contains(&byte(at)));
    let word: u8 = match (has(0x48..=0x4F), has(0x66..=0x66)) {
        (true, _) => 8,
        (false, true) => 2,
        (false, false) => 4,
    };
    let float: Option<u8> = has(0xF3..=0xF3).then_some(4).or(has(0xF2..=0xF2).then_some(8));

    let opcode = byte(at);
    let byte_or_word = Some(if opcode & 1 == 0 { 1 } else { word });
    match opcode {
        // Arithmetic, comparisons, moves and shifts
        0x00..=0x3B if opcode & 7 < 4 => byte_or_word,
        0x80..=0x8B | 0xC0 | 0xC1 | 0xC6 | 0xC7 | 0xD0..=0xD3 | 0xF6 | 0xF7 | 0xFE => byte_or_word,
        // movsxd and imul
        0x63 => Some(4),
        0x69 | 0x6B => Some(word),
        // inc and dec; the rest take an address
        0xFF => Some(if byte(at + 1) >> 3 & 7 < 2 { word } else { 8 }),
        0x0F => match byte(at + 1) {
            // movzx and movsx
            0xB6 | 0xBE => Some(1),
            0xB7 | 0xBF => Some(2),
            // cmov, imul, cmpxchg and xadd
            0x40..=0x4F | 0xAF | 0xB1 | 0xC1 => Some(word),
            // SSE's conversion from an integer, comparisons, moves and arithmetic
            0x2A => float.map(|_| word),
            0x2E | 0x2F => Some(8),
            0x10 | 0x11 | 0x2C | 0x51 | 0x58..=0x5A | 0x5C..=0x5F => float,
            _ => None,
        },
        _ => None,
    }
}

/// The fewest bytes that it uses, if it is one of the usual instructions of SSE or AVX on reals or vectors.
pub fn vector_width(byte: impl Fn(usize) -> u8) -> Option<u8> {
    let at = prefixes(&byte);
    let has = |wanted: u8| (0..at).any(|at| byte(at) == wanted);
    // AVX has in two bits what SSE has in a prefix: none, 66, F3 or F2.
    let (kind, map, opcode) = match byte(at) {
        0x0F => (
            [0x66, 0xF3, 0xF2].into_iter().rposition(has).map_or(0, |it| it as u8 + 1),
            1,
            byte(at + 1),
        ),
        0xC5 => (byte(at + 1) & 3, 1, byte(at + 2)),
        0xC4 => (byte(at + 2) & 3, byte(at + 1) & 31, byte(at + 3)),
        0x62 => (byte(at + 2) & 3, byte(at + 1) & 7, byte(at + 4)),
        _ => return None,
    };
    match (map, opcode, kind) {
        (1, 0x6F | 0x7F, _) => Some(16),
        (1, 0x12 | 0x16, _) | (1, 0x7E, 2) | (1, 0x2E | 0x2F, 1) | (2, 0x19, _) => Some(8),
        (1, 0x10 | 0x11 | 0x28 | 0x29 | 0x51 | 0x54..=0x59 | 0x5C..=0x5F, 0 | 1) => Some(16),
        (1, 0x10 | 0x11 | 0x2C | 0x51 | 0x58..=0x5A | 0x5C..=0x5F, 3) => Some(8),
        // Fused multiplication has a bit for doubles.
        (2, 0x96..=0xBF, _) if byte(at + 2) & 0x80 != 0 => Some(8),
        _ => Some(4),
    }
}

/// Whether an instruction that writes to memory also uses the old value, as `add [rdi], 1` does.
/// The processor reports that as a plain write.
///
/// `xchg` does not count, since it is how an atomic is first set. Nor do `and` and `or` on one byte or with a
/// constant, since they are how a bit-field is.
pub fn is_update(byte: impl Fn(usize) -> u8) -> bool {
    let at = prefixes(&byte);
    let operation = || byte(at + 1) >> 3 & 7;
    match byte(at) {
        // add, adc, sbb, sub and xor from a register; shifts; not and neg
        0x00 | 0x01 | 0x10 | 0x11 | 0x18 | 0x19 | 0x28 | 0x29 | 0x30 | 0x31 => true,
        0xC0 | 0xC1 | 0xD0..=0xD3 | 0xF6 | 0xF7 => true,
        // or and and from a register
        0x09 | 0x21 => true,
        // Arithmetic with a constant
        0x80 | 0x81 | 0x83 => !matches!(operation(), 1 | 4),
        // inc and dec
        0xFE | 0xFF => operation() < 2,
        // cmpxchg and xadd
        0x0F => matches!(byte(at + 1), 0xB0 | 0xB1 | 0xC0 | 0xC1),
        _ => false,
    }
}
