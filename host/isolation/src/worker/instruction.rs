//! Telling a store from an update in x86-64 code. The processor reports both as writes.

/// Whether an instruction that writes to memory also uses the old value, as `add [rdi], 1` does.
/// `byte` gives its bytes, and is asked for none past its end.
///
/// `and`, `or` and `xchg` do not count, since they are how bit-fields and atomics are first set.
pub(crate) fn is_update(byte: impl Fn(usize) -> u8) -> bool {
    const LONGEST: usize = 15;
    let is_prefix = |at: &usize| matches!(byte(*at), 0x26 | 0x2E | 0x36 | 0x3E | 0x40..=0x4F | 0x64..=0x67 | 0xF0 | 0xF2 | 0xF3);
    let at = (0..LONGEST).take_while(is_prefix).count();
    let operation = || byte(at + 1) >> 3 & 7;
    match byte(at) {
        // add, adc, sbb, sub and xor from a register; shifts; not and neg
        0x00 | 0x01 | 0x10 | 0x11 | 0x18 | 0x19 | 0x28 | 0x29 | 0x30 | 0x31 => true,
        0xC0 | 0xC1 | 0xD0..=0xD3 | 0xF6 | 0xF7 => true,
        // The same from a constant
        0x80 | 0x81 | 0x83 => !matches!(operation(), 1 | 4),
        // inc and dec
        0xFE | 0xFF => operation() < 2,
        // cmpxchg and xadd
        0x0F => matches!(byte(at + 1), 0xB0 | 0xB1 | 0xC0 | 0xC1),
        _ => false,
    }
}
