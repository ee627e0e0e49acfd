//! Splitting a `printf` format, which the device does to copy the arguments and the host to print
//! them.

/// The C type of a conversion's argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// `%%`, or a conversion that is not known.
    None,
    /// `int` or anything narrower.
    Int,
    /// Any 64-bit integer, or a pointer.
    Long,
    /// `double`.
    Double,
    /// A C string.
    String,
}

impl Argument {
    /// What the conversion that ends with `letter` takes.
    #[inline(always)]
    pub fn of(letter: u8, is_long: bool) -> Self {
        match letter {
            b'd' | b'i' | b'u' | b'x' | b'X' | b'o' if is_long => Self::Long,
            b'd' | b'i' | b'u' | b'x' | b'X' | b'o' | b'c' => Self::Int,
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => Self::Double,
            b'p' | b'n' => Self::Long,
            b's' => Self::String,
            _ => Self::None,
        }
    }
}

/// A byte between a `%` and the conversion's letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    /// A width or precision that is an argument.
    Star,
    /// A length of 64 bits.
    Long,
    /// The start of the precision.
    Point,
    /// A digit of the width or precision.
    Digit,
    /// A flag, or a shorter length.
    Other,
}

impl Modifier {
    /// Nothing for a byte that ends the conversion.
    #[inline(always)]
    pub fn of(byte: u8) -> Option<Self> {
        match byte {
            b'*' => Some(Self::Star),
            b'l' | b'z' | b'j' | b't' | b'L' => Some(Self::Long),
            b'.' => Some(Self::Point),
            b'0'..=b'9' => Some(Self::Digit),
            b'-' | b'+' | b' ' | b'#' | b'\'' | b'h' => Some(Self::Other),
            _ => None,
        }
    }
}

/// One `%` and what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion<'a> {
    /// From the `%` to the conversion's letter.
    pub text: &'a [u8],
    /// How many `int` arguments come first, for a `*` as width or precision.
    pub stars: usize,
    /// The argument that is printed.
    pub argument: Argument,
}

/// A part of a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Bytes to print as they are.
    Text(&'a [u8]),
    /// A conversion.
    Conversion(Conversion<'a>),
}

/// The parts of the format that it holds, which has no NUL.
#[derive(Clone, Debug)]
pub struct Pieces<'a>(pub &'a [u8]);

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    fn next(&mut self) -> Option<Piece<'a>> {
        let (&first, rest) = self.0.split_first()?;
        if first != b'%' {
            let len = self.0.iter().take_while(|&&byte| byte != b'%').count();
            return self.0.split_off(..len).map(Piece::Text);
        }
        let (mut len, mut stars, mut is_long) = (1, 0, false);
        let mut argument = Argument::None;
        for &byte in rest {
            len += 1;
            match Modifier::of(byte) {
                Some(Modifier::Star) => stars += 1,
                Some(Modifier::Long) => is_long = true,
                Some(_) => {}
                None => {
                    argument = Argument::of(byte, is_long);
                    break;
                }
            }
        }
        Some(Piece::Conversion(Conversion { text: self.0.split_off(..len)?, stars, argument }))
    }
}
