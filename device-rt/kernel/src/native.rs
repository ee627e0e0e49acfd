//! The GPUs' own approximations of `f32`'s math, each of which is one or two instructions.
//!
//! Their accuracy is the vendor's. They may take subnormal numbers for zero, and the sine and the cosine
//! lose accuracy beyond ±π. The CPU and the simulator compute them in full.

use core::f32::consts::{LN_2, LOG2_E};

macro_rules! instructions {
    ($($(#[$about:meta])* $name:ident($x:ident) = $exact:expr;)*) => {$(
        $(#[$about])*
        #[inline(always)]
        pub fn $name($x: f32) -> f32 {
            #[cfg(unix)]
            return $exact;
            // Rust cannot ask for an approximation, so the build supplies it.
            #[cfg(not(unix))]
            {
                unsafe extern "C" {
                    #[link_name = concat!("__offramp_native_", stringify!($name))]
                    safe fn approximate(x: f32) -> f32;
                }
                approximate($x)
            }
        }
    )*};
}

instructions! {
    /// 2 to the power of `x`.
    exp2(x) = libm::exp2f(x);
    /// The logarithm to base 2.
    log2(x) = libm::log2f(x);
    /// The sine of `x` radians.
    sin(x) = libm::sinf(x);
    /// The cosine of `x` radians.
    cos(x) = libm::cosf(x);
    /// The square root.
    sqrt(x) = libm::sqrtf(x);
    /// One over the square root.
    rsqrt(x) = libm::sqrtf(x).recip();
    /// One over `x`.
    recip(x) = x.recip();
}

/// e to the power of `x`.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    exp2(x * LOG2_E)
}

/// The natural logarithm.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    log2(x) * LN_2
}
