//! `ctype.h`, in the C locale. glibc's header turns most calls into reads of these tables.

/// They are indexed by any `char` and by `EOF`.
const FIRST: i32 = -128;
const ENTRIES: usize = 384;

/// In the order of glibc's bits, which it keeps big-endian.
const fn classes(byte: u8) -> [bool; 12] {
    [
        byte.is_ascii_uppercase(),
        byte.is_ascii_lowercase(),
        byte.is_ascii_alphabetic(),
        byte.is_ascii_digit(),
        byte.is_ascii_hexdigit(),
        matches!(byte, b'\t'..=b'\r' | b' '),
        matches!(byte, b' '..=b'~'),
        byte.is_ascii_graphic(),
        matches!(byte, b'\t' | b' '),
        byte.is_ascii_control(),
        byte.is_ascii_punctuation(),
        byte.is_ascii_alphanumeric(),
    ]
}

const fn class_bits(character: i32) -> u16 {
    let (classes, mut bits, mut bit) = (classes(character as u8), 0u16, 0);
    while bit < classes.len() {
        bits |= (classes[bit] as u16) << bit;
        bit += 1;
    }
    bits.swap_bytes()
}

macro_rules! tests {
    ($($name:ident $class:literal)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(character: i32) -> i32 {
            classes(character as u8)[$class].into()
        }
    )*};
}

tests!(isupper 0 islower 1 isalpha 2 isdigit 3 isxdigit 4 isspace 5);
tests!(isprint 6 isgraph 7 isblank 8 iscntrl 9 ispunct 10 isalnum 11);

#[unsafe(no_mangle)]
const extern "C" fn toupper(character: i32) -> i32 {
    if matches!(character, 0x61..=0x7A) { character - 0x20 } else { character }
}

#[unsafe(no_mangle)]
const extern "C" fn tolower(character: i32) -> i32 {
    if matches!(character, 0x41..=0x5A) { character + 0x20 } else { character }
}

/// Defines a function that gives the address of a pointer to a table's entry for 0.
macro_rules! tables {
    ($($name:ident: $type:ty = $entry:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> *const *const $type {
            const TABLE: &[$type; ENTRIES] = &{
                let (mut table, mut index) = ([0; ENTRIES], 0);
                while index < ENTRIES {
                    table[index] = $entry(index as i32 + FIRST);
                    index += 1;
                }
                table
            };
            const { &TABLE.as_ptr().wrapping_add(-FIRST as usize) }
        }
    )*};
}

tables! {
    __ctype_b_loc: u16 = class_bits;
    __ctype_toupper_loc: i32 = toupper;
    __ctype_tolower_loc: i32 = tolower;
}
