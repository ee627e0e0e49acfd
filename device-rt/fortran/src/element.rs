//! One element of an array, whose type is known only at run time.

use core::cmp::Ordering;
use core::ops::{Add, Mul};

use offramp_device::console;

use crate::character::Text;
use crate::derived::DerivedType;

/// A descriptor's codes for types.
pub(crate) mod code {
    pub(crate) const INTEGER_1: u8 = 7;
    pub(crate) const LOGICAL_2: u8 = 13;
    pub(crate) const HALF: u8 = 25;
    pub(crate) const REAL_4: u8 = 27;
    pub(crate) const REAL_8: u8 = 28;
    pub(crate) const COMPLEX_4: u8 = 34;
    pub(crate) const COMPLEX_8: u8 = 35;
    pub(crate) const LOGICAL_1: u8 = 39;
    pub(crate) const CHARACTER_1: u8 = 40;
    pub(crate) const DERIVED: u8 = 42;
    pub(crate) const CHARACTER_2: u8 = 43;
    pub(crate) const CHARACTER_4: u8 = 44;
    pub(crate) const UNSIGNED_1: u8 = 45;
    /// An unallocated `class(*)`.
    pub(crate) const OTHER: u8 = 255;
}

/// flang's categories of types.
pub(crate) mod category {
    pub(crate) const INTEGER: u8 = 0;
    pub(crate) const UNSIGNED: u8 = 1;
    pub(crate) const REAL: u8 = 2;
    pub(crate) const COMPLEX: u8 = 3;
    pub(crate) const CHARACTER: u8 = 4;
    pub(crate) const LOGICAL: u8 = 5;
}

#[derive(Clone, Copy)]
pub(crate) struct Type {
    pub(crate) code: u8,
    pub(crate) size: usize,
    pub(crate) derived: Option<&'static DerivedType>,
}

impl Type {
    /// A character type gets the length 1.
    pub(crate) fn intrinsic(category: u8, kind: u8) -> Self {
        let doublings = kind.trailing_zeros() as u8;
        // Half, bfloat, single, double, extended and quadruple precision.
        let (precision, real_size) = match kind {
            2 | 3 => (kind - 2, 2),
            4 | 8 => (doublings, kind),
            10 => (4, 16),
            _ => (6, 16),
        };
        let (code, size) = match (category, kind) {
            (category::INTEGER, _) => (code::INTEGER_1 + doublings, kind),
            (category::UNSIGNED, _) => (code::UNSIGNED_1 + doublings, kind),
            (category::REAL, _) => (code::HALF + precision, real_size),
            (category::COMPLEX, _) => (code::COMPLEX_4 - 2 + precision, 2 * real_size),
            (category::CHARACTER, 1) => (code::CHARACTER_1, 1),
            (category::CHARACTER, _) => (code::CHARACTER_2 + doublings - 1, kind),
            (_, 1) => (code::LOGICAL_1, 1),
            _ => (code::LOGICAL_2 + doublings - 1, kind),
        };
        Self { code, size: size.into(), derived: None }
    }

    pub(crate) fn integer(kind: i32) -> Self {
        Self::intrinsic(category::INTEGER, kind as u8)
    }

    /// With no description, it is `class(*)`.
    pub(crate) fn derived(derived: Option<&'static DerivedType>) -> Self {
        let (code, size) =
            derived.map_or((code::OTHER, 0), |derived| (code::DERIVED, derived.size));
        Self { code, size, derived }
    }

    pub(crate) fn has_addendum(self) -> bool {
        matches!(self.code, code::DERIVED | code::OTHER)
    }

    pub(crate) fn is_character(self) -> bool {
        character_width(self.code).is_some()
    }
}

fn character_width(code: u8) -> Option<usize> {
    match code {
        code::CHARACTER_1 => Some(1),
        code::CHARACTER_2 => Some(2),
        code::CHARACTER_4 => Some(4),
        _ => None,
    }
}

/// A value of any numeric or logical type. An integer is kept as a real too, so that mixed types add
/// and multiply with no cases, and the result's type picks its fields.
#[derive(Clone, Copy, Default)]
pub(crate) struct Number {
    pub(crate) integer: i64,
    pub(crate) real: f64,
    pub(crate) imaginary: f64,
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self { integer, real: integer as f64, imaginary: 0.0 }
    }
}

impl From<f64> for Number {
    fn from(real: f64) -> Self {
        Self { real, ..Self::default() }
    }
}

impl Add for Number {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            integer: self.integer.wrapping_add(other.integer),
            real: self.real + other.real,
            imaginary: self.imaginary + other.imaginary,
        }
    }
}

impl Mul for Number {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let integer = self.integer.wrapping_mul(other.integer);
        // An infinite real must not make a NaN of an imaginary part that is not there.
        if self.imaginary == 0.0 && other.imaginary == 0.0 {
            return Self { integer, real: self.real * other.real, imaginary: 0.0 };
        }
        Self {
            integer,
            real: self.real * other.real - self.imaginary * other.imaginary,
            imaginary: self.real * other.imaginary + self.imaginary * other.real,
        }
    }
}

/// The address of a live value of a known type.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub(crate) address: *mut u8,
    code: u8,
    size: u32,
}

#[cold]
fn unsupported() -> ! {
    console::fail(&[
        b"on a GPU, this intrinsic takes integers of up to 8 bytes, and reals of 4 or 8",
    ])
}

impl Element {
    /// # Safety
    /// `address` must have `size` bytes, aligned for this type, for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn at(address: *mut u8, code: u8, size: usize) -> Self {
        Self { address, code, size: size as u32 }
    }

    pub(crate) fn size(self) -> usize {
        self.size as usize
    }

    /// Whether it is an integer or a logical.
    pub(crate) fn is_integral(self) -> bool {
        self.code < code::HALF || self.code == code::LOGICAL_1
    }

    pub(crate) fn is_logical(self) -> bool {
        self.code == code::LOGICAL_1 || (code::LOGICAL_2..code::LOGICAL_2 + 3).contains(&self.code)
    }

    pub(crate) fn text(self) -> Option<Text> {
        // SAFETY: the element has that many bytes.
        character_width(self.code)
            .map(|width| unsafe { Text::of_bytes(self.address, self.size(), width) })
    }

    #[inline(always)]
    fn read<T>(self) -> T {
        // SAFETY: each caller has matched `T` to the element's type.
        unsafe { self.address.cast::<T>().read() }
    }

    #[inline(always)]
    fn write<T>(self, value: T) {
        // SAFETY: each caller has matched `T` to the element's type.
        unsafe { self.address.cast::<T>().write(value) };
    }

    pub(crate) fn integer(self) -> i64 {
        match self.size {
            1 => self.read::<i8>().into(),
            2 => self.read::<i16>().into(),
            4 => self.read::<i32>().into(),
            8 => self.read(),
            _ => unsupported(),
        }
    }

    pub(crate) fn is_true(self) -> bool {
        self.integer() != 0
    }

    #[inline(never)]
    pub(crate) fn number(self) -> Number {
        let [real, imaginary]: [f64; 2] = match self.code {
            _ if self.is_logical() => return i64::from(self.is_true()).into(),
            _ if self.is_integral() => return self.integer().into(),
            code::REAL_4 => [self.read::<f32>().into(), 0.0],
            code::REAL_8 => [self.read(), 0.0],
            code::COMPLEX_4 => self.read::<[f32; 2]>().map(f64::from),
            code::COMPLEX_8 => self.read(),
            _ => unsupported(),
        };
        Number { integer: 0, real, imaginary }
    }

    #[inline(never)]
    pub(crate) fn set(self, Number { integer, real, imaginary }: Number) {
        let integer = if self.is_logical() { (integer != 0).into() } else { integer };
        match (self.code, self.size) {
            (code::REAL_4, _) => self.write(real as f32),
            (code::REAL_8, _) => self.write(real),
            (code::COMPLEX_4, _) => self.write([real as f32, imaginary as f32]),
            (code::COMPLEX_8, _) => self.write([real, imaginary]),
            _ if !self.is_integral() => unsupported(),
            (_, 1) => self.write(integer as i8),
            (_, 2) => self.write(integer as i16),
            (_, 4) => self.write(integer as i32),
            (_, 8) => self.write(integer),
            _ => self.write(i128::from(integer)),
        }
    }

    /// Copies the bytes. A shorter string is padded with blanks, and a longer string or type is cut.
    #[inline(never)]
    pub(crate) fn copy_from(self, other: Self) {
        let len = self.size().min(other.size());
        // SAFETY: both have that many bytes. Whole words are much quicker than a GPU's loop over bytes.
        unsafe {
            if (len | self.address.addr() | other.address.addr()).is_multiple_of(4) {
                let (to, from) = (self.address.cast::<u32>(), other.address.cast::<u32>());
                (0..len / 4).for_each(|index| to.add(index).write(from.add(index).read()));
            } else {
                self.address.copy_from_nonoverlapping(other.address, len);
            }
        }
        self.clear_from(len);
    }

    /// Fills it with blanks or zeros, from this byte on.
    #[inline(never)]
    pub(crate) fn clear_from(self, first: usize) {
        let width = character_width(self.code).unwrap_or(0);
        for index in first..self.size() {
            let byte = if width > 0 && index & (width - 1) == 0 { b' ' } else { 0 };
            // SAFETY: the element has that many bytes.
            unsafe { self.address.add(index).write(byte) };
        }
    }

    /// The order of two numbers or strings. A NaN has none, nor have complex numbers that differ.
    #[inline(never)]
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        if let Some((text, other)) = self.text().zip(other.text()) {
            return Some(text.compare(other));
        }
        let (left, right) = (self.number(), other.number());
        if self.is_integral() && other.is_integral() {
            return Some(left.integer.cmp(&right.integer));
        }
        // Fortran converts an integer to the real's own precision.
        let is_single =
            |it: Self| it.is_integral() || matches!(it.code, code::REAL_4 | code::COMPLEX_4);
        let rounded = |real: f64| {
            if is_single(self) && is_single(other) { (real as f32).into() } else { real }
        };
        rounded(left.real)
            .partial_cmp(&rounded(right.real))
            .filter(|_| left.imaginary == right.imaginary)
    }
}
