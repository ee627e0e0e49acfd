//! Floats of 16 bits.

use core::cmp::Ordering;
use core::{fmt, ops};

use bytemuck::{Pod, Zeroable};
#[cfg(unix)]
use half::f16;

/// IEEE's `binary16`, since stable Rust has no `f16`. A GPU computes with its own instructions, and the CPU
/// in `f32`, which rounds to the same results.
///
/// It has the bits of the `half` crate's `f16`, so `bytemuck::cast` converts between the two.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Half(u16);

// SAFETY: it is a `u16`.
unsafe impl Zeroable for Half {}

// SAFETY: it is a `u16`.
unsafe impl Pod for Half {}

/// What its arithmetic is done in.
#[cfg(unix)]
type Working = f32;
#[cfg(not(unix))]
type Working = f16;

impl Half {
    /// The nearest to `value`, with ties to even.
    #[inline(always)]
    pub fn from_f32(value: f32) -> Self {
        #[cfg(unix)]
        return Self(f16::from_f32(value).to_bits());
        #[cfg(not(unix))]
        return Self((value as f16).to_bits());
    }

    /// The same number.
    #[inline(always)]
    pub fn to_f32(self) -> f32 {
        #[cfg(unix)]
        return f16::from_bits(self.0).to_f32();
        #[cfg(not(unix))]
        return f16::from_bits(self.0) as f32;
    }

    #[inline(always)]
    fn working(self) -> Working {
        #[cfg(unix)]
        return self.to_f32();
        #[cfg(not(unix))]
        return f16::from_bits(self.0);
    }

    #[inline(always)]
    fn rounded(value: Working) -> Self {
        #[cfg(unix)]
        return Self::from_f32(value);
        #[cfg(not(unix))]
        return Self(value.to_bits());
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident, $assigning:ident $assign:ident;)*) => {$(
        impl ops::$operator for Half {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::rounded(ops::$operator::$method(self.working(), other.working()))
            }
        }

        impl ops::$assigning for Half {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = ops::$operator::$method(*self, other);
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div, DivAssign div_assign;
}

impl ops::Neg for Half {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(self.0 ^ 0x8000)
    }
}

impl PartialEq for Half {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.working() == other.working()
    }
}

impl PartialOrd for Half {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.working().partial_cmp(&other.working())
    }
}

impl fmt::Debug for Half {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f32().fmt(f)
    }
}
