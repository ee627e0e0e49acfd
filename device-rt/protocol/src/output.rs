//! The records in a console.
//!
//! Each starts with four bytes: its whole length in three, and its [`Kind`] in the last. All numbers
//! are little-endian.

/// The bytes in front of a record's body.
pub const HEADER_BYTES: usize = 4;

/// What a record holds.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// For `stdout`: a `printf` format with its NUL, and then each argument, a string with its NUL and
    /// any other as eight bytes.
    FormatOut,
    /// The same for `stderr`.
    FormatError,
    /// Bytes for `stdout`.
    BytesOut,
    /// Bytes for `stderr`.
    BytesError,
    /// One Fortran statement: `LibraryEnvironment::fortran_library` in eight bytes, and then its steps.
    /// Each is a [`Step`], four bytes of an operand, the length of its data in four, and the data.
    Fortran,
}

impl Kind {
    /// The first bytes of a record of `len` bytes in all, which must fit in a console.
    pub fn header(self, len: usize) -> [u8; HEADER_BYTES] {
        (len as u32 | (self as u32) << 24).to_le_bytes()
    }

    /// The kind and the whole length that a record starts with.
    pub fn of(header: [u8; HEADER_BYTES]) -> Option<(Self, usize)> {
        use Kind::*;
        let kinds = [FormatOut, FormatError, BytesOut, BytesError, Fortran];
        let len = u32::from_le_bytes(header) as usize & 0xFF_FFFF;
        Some((*kinds.get(usize::from(header[3]))?, len))
    }
}

/// A part of a Fortran statement. The first two of a statement are its place and how it begins.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The operand is the line, and the data is the file's name.
    Place,
    /// List-directed output. The operand is the unit.
    List,
    /// Formatted output. The operand is the unit, and the data is the format.
    Formatted,
    /// `flush`. The operand is the unit.
    Flush,
    /// The statement has `iostat=` or `err=`, so an error must not stop the program.
    Tolerate,
    /// The operand is an index in [`SPECIFIERS`], and the data is the value.
    Specifier,
    /// Elements of an intrinsic type. The operand is [`item_operand`].
    Items,
}

impl Step {
    /// The step with this number.
    pub fn of(number: u8) -> Option<Self> {
        use Step::*;
        [Place, List, Formatted, Flush, Tolerate, Specifier, Items]
            .get(usize::from(number))
            .copied()
    }
}

/// The specifiers of a `write`, by the names that flang's library gives them.
pub const SPECIFIERS: [&str; 5] = ["Advance", "Decimal", "Delim", "Round", "Sign"];

/// A descriptor's type code in the low byte, under the bytes of one element.
pub fn item_operand(type_code: u8, element_size: usize) -> u32 {
    u32::from(type_code) | (element_size as u32) << 8
}
