//! The methods of `f32` and `f64` that `core` lacks.

use libm::Libm;

macro_rules! functions {
    (
        exact { $($exact:ident($($operand:ident),*) = $fallback:ident;)* }
        computed { $($name:ident($($other:ident),*) = $function:ident;)* }
    ) => {
        /// The math of `f32` and `f64`, for code that has no `std`. Each method is `std`'s of the same name.
        ///
        /// On the CPU, `std`'s own methods take their place. A GPU needs no vendor's library for them, and
        /// results may differ from the CPU's in the last bit.
        pub trait Float: Copy + sealed::Sealed {
            $(
                #[doc = concat!("As `f64::", stringify!($exact), "`.")]
                fn $exact(self, $($operand: Self),*) -> Self;
            )*
            $(
                #[doc = concat!("As `f64::", stringify!($name), "`.")]
                fn $name(self, $($other: Self),*) -> Self;
            )*

            /// As `f64::powi`.
            fn powi(self, exponent: i32) -> Self;

            /// As `f64::fract`.
            fn fract(self) -> Self;

            /// As `f64::sin_cos`.
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }
        }

        functions!(@for f32 { $($exact($($operand),*) = $fallback;)* } { $($name($($other),*) = $function;)* });
        functions!(@for f64 { $($exact($($operand),*) = $fallback;)* } { $($name($($other),*) = $function;)* });
    };
    (
        @for $float:ident
        { $($exact:ident($($operand:ident),*) = $fallback:ident;)* }
        { $($name:ident($($other:ident),*) = $function:ident;)* }
    ) => {
        impl sealed::Sealed for $float {}

        impl Float for $float {
            $(
                #[inline(always)]
                fn $exact(self, $($operand: Self),*) -> Self {
                    // A GPU has an instruction for each of these.
                    #[cfg(not(unix))]
                    return core::$float::math::$exact(self, $($operand),*);
                    #[cfg(unix)]
                    return Libm::<$float>::$fallback(self, $($operand),*);
                }
            )*
            $(
                #[inline]
                fn $name(self, $($other: Self),*) -> Self {
                    Libm::<$float>::$function(self, $($other),*)
                }
            )*

            #[inline]
            fn powi(self, exponent: i32) -> Self {
                let (mut power, mut square, mut left): (Self, Self, u32) =
                    (1.0, self, exponent.unsigned_abs());
                while left > 0 {
                    if left % 2 == 1 {
                        power *= square;
                    }
                    (square, left) = (square * square, left / 2);
                }
                if exponent < 0 { power.recip() } else { power }
            }

            #[inline]
            fn fract(self) -> Self {
                self - Float::trunc(self)
            }
        }
    };
}

mod sealed {
    pub trait Sealed {}
}

functions! {
    exact {
        sqrt() = sqrt;
        floor() = floor;
        ceil() = ceil;
        trunc() = trunc;
        round_ties_even() = rint;
        mul_add(factor, addend) = fma;
    }
    computed {
        round() = round;
        cbrt() = cbrt;
        hypot(other) = hypot;
        powf(exponent) = pow;
        exp() = exp;
        exp2() = exp2;
        exp_m1() = expm1;
        ln() = log;
        ln_1p() = log1p;
        log2() = log2;
        log10() = log10;
        sin() = sin;
        cos() = cos;
        tan() = tan;
        asin() = asin;
        acos() = acos;
        atan() = atan;
        atan2(other) = atan2;
        sinh() = sinh;
        cosh() = cosh;
        tanh() = tanh;
        asinh() = asinh;
        acosh() = acosh;
        atanh() = atanh;
    }
}
