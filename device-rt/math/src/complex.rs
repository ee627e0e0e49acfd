//! The functions of complex numbers. Those for `float` work in `double`, and round once.
//!
//! The inverse functions use Kahan's formulas, which put the right sign on each side of a branch cut.

use core::ops::{Div, Mul};

use libm::{asinh, atan2, copysign, cosh, exp, fabs, hypot, log, log1p, sincos, sinh, sqrt};

#[derive(Clone, Copy)]
struct Complex(f64, f64);

/// Beyond this, `exp` is about to overflow.
const LARGE_EXPONENT: f64 = 700.0;

impl Mul for Complex {
    type Output = Self;

    fn mul(self, Self(c, d): Self) -> Self {
        let Self(a, b) = self;
        let product = Self(a * c - b * d, a * d + b * c);
        if !product.is_lost() || !self.is_infinite() && !Self(c, d).is_infinite() {
            return product;
        }
        // C wants an infinity times anything but zero to be an infinity.
        let (Self(a, b), Self(c, d)) = (self.direction(), Self(c, d).direction());
        Self(a * c - b * d, a * d + b * c).scaled(f64::INFINITY)
    }
}

impl Div for Complex {
    type Output = Self;

    /// The divisor is first scaled by a power of two, so that its square does not overflow.
    fn div(self, divisor: Self) -> Self {
        let over = |Self(a, b): Self, Self(c, d): Self| {
            let norm = c * c + d * d;
            Self((a * c + b * d) / norm, (b * c - a * d) / norm)
        };
        let shift = |Self(x, y): Self, by: i32| Self(libm::scalbn(x, by), libm::scalbn(y, by));
        let (_, exponent) = libm::frexp(fabs(divisor.0).max(fabs(divisor.1)));
        let quotient = shift(over(self, shift(divisor, -exponent)), -exponent);
        match () {
            _ if !quotient.is_lost() => quotient,
            _ if divisor.0 == 0.0 && divisor.1 == 0.0 => {
                self.scaled(copysign(f64::INFINITY, divisor.0))
            }
            _ if self.is_infinite() && divisor.is_finite() => {
                over(self.direction(), divisor).scaled(f64::INFINITY)
            }
            _ if divisor.is_infinite() && self.is_finite() => {
                over(self, divisor.direction()).scaled(0.0)
            }
            _ => quotient,
        }
    }
}

impl Complex {
    fn is_lost(self) -> bool {
        self.0.is_nan() && self.1.is_nan()
    }

    fn is_infinite(self) -> bool {
        self.0.is_infinite() || self.1.is_infinite()
    }

    fn is_finite(self) -> bool {
        self.0.is_finite() && self.1.is_finite()
    }

    /// A finite number that points the same way.
    fn direction(self) -> Self {
        let part = |part: f64| match () {
            _ if self.is_infinite() || part.is_nan() => copysign(part.is_infinite().into(), part),
            _ => part,
        };
        Self(part(self.0), part(self.1))
    }

    fn scaled(self, by: f64) -> Self {
        Self(self.0 * by, self.1 * by)
    }

    /// `function(i z) / i`, which turns a hyperbolic function into its circular one.
    fn turned(self, function: fn(Self) -> Self) -> Self {
        let Self(x, y) = function(Self(-self.1, self.0));
        Self(y, -x)
    }

    fn abs(self) -> f64 {
        hypot(self.0, self.1)
    }

    fn arg(self) -> f64 {
        atan2(self.1, self.0)
    }

    fn proj(self) -> Self {
        if self.is_infinite() { Self(f64::INFINITY, copysign(0.0, self.1)) } else { self }
    }

    fn sqrt(self) -> Self {
        let Self(x, y) = self;
        if y.is_infinite() || x == 0.0 && y == 0.0 {
            return Self(fabs(y), y);
        }
        // Scaled down if the sum would overflow, and up if it would lose bits.
        let scale = if fabs(x).max(fabs(y)) > 1.0 { 0.25 } else { 18014398509481984.0 };
        let root = sqrt((fabs(x * scale) + self.scaled(scale).abs()) / 2.0) / sqrt(scale);
        let other = y / (2.0 * root);
        if x >= 0.0 { Self(root, other) } else { Self(fabs(other), copysign(root, y)) }
    }

    fn exp(self) -> Self {
        let (Self(x, y), (sine, cosine)) = (self, sincos(self.1));
        match () {
            _ if y == 0.0 => Self(exp(x), y),
            _ if x > LARGE_EXPONENT => Self(cosine, sine).scaled(exp(x / 2.0)).scaled(exp(x / 2.0)),
            _ => Self(cosine, sine).scaled(exp(x)),
        }
    }

    fn log(self) -> Self {
        let (large, small) = (fabs(self.0).max(fabs(self.1)), fabs(self.0).min(fabs(self.1)));
        let magnitude = match self.abs() {
            // Near the unit circle, rounding the magnitude first would lose the result's digits.
            0.75..1.25 => log1p((large - 1.0) * (large + 1.0) + small * small) / 2.0,
            magnitude => log(magnitude),
        };
        Self(magnitude, self.arg())
    }

    fn pow(self, exponent: Self) -> Self {
        match (self, exponent) {
            (_, Self(0.0, 0.0)) => Self(1.0, 0.0),
            (Self(0.0, 0.0), Self(real, _)) if real > 0.0 => Self(0.0, 0.0),
            _ => (exponent * self.log()).exp(),
        }
    }

    fn powi(mut self, exponent: i64) -> Self {
        let (mut power, mut bits) = (Self(1.0, 0.0), exponent.unsigned_abs());
        while bits > 0 {
            power = if bits & 1 != 0 { power * self } else { power };
            (self, bits) = (self * self, bits >> 1);
        }
        if exponent < 0 { Self(1.0, 0.0) / power } else { power }
    }

    fn sinh(self) -> Self {
        let (Self(x, y), (sine, cosine)) = (self, sincos(self.1));
        Self(sinh(x) * cosine, if y == 0.0 { y } else { cosh(x) * sine })
    }

    fn cosh(self) -> Self {
        let (Self(x, y), (sine, cosine)) = (self, sincos(self.1));
        Self(cosh(x) * cosine, if y == 0.0 { y * copysign(1.0, x) } else { sinh(x) * sine })
    }

    fn tanh(self) -> Self {
        let (x, (sine, cosine)) = (self.0, sincos(self.1));
        if fabs(x) > LARGE_EXPONENT / 2.0 {
            return Self(copysign(1.0, x), 4.0 * sine * cosine * exp(-2.0 * fabs(x)));
        }
        let (rise, run) = (sinh(x), cosh(x));
        Self(rise * run, sine * cosine).scaled(1.0 / (rise * rise + cosine * cosine))
    }

    fn sin(self) -> Self {
        self.turned(Self::sinh)
    }

    fn cos(self) -> Self {
        Self(-self.1, self.0).cosh()
    }

    fn tan(self) -> Self {
        self.turned(Self::tanh)
    }

    /// The square roots of `1 - z` and `1 + z`.
    fn roots_about_one(self) -> (Self, Self) {
        (Self(1.0 - self.0, -self.1).sqrt(), Self(1.0 + self.0, self.1).sqrt())
    }

    fn asin(self) -> Self {
        let (Self(a, b), Self(c, d)) = self.roots_about_one();
        Self(atan2(self.0, a * c - b * d), asinh(a * d - b * c))
    }

    fn acos(self) -> Self {
        let (Self(a, b), Self(c, d)) = self.roots_about_one();
        Self(2.0 * atan2(a, c), asinh(c * b - d * a))
    }

    fn asinh(self) -> Self {
        self.turned(Self::asin)
    }

    fn acosh(self) -> Self {
        let Self(angle, magnitude) = self.acos();
        Self(fabs(magnitude), copysign(angle, self.1))
    }

    fn atanh(self) -> Self {
        let (x, y) = (fabs(self.0), self.1);
        let real = log1p(4.0 * x / ((1.0 - x) * (1.0 - x) + y * y)) / 4.0;
        Self(copysign(real, self.0), atan2(2.0 * y, (1.0 - x) * (1.0 + x) - y * y) / 2.0)
    }

    fn atan(self) -> Self {
        self.turned(Self::atanh)
    }
}

/// Rust cannot pass a complex number as the compilers do. So each function is exported with its parts
/// apart, under a name that gives its shape, and the build writes the real entry point around that.
///
/// A shape has the result and then the parameters: `c` is complex, `r` real, and `i` and `l` are integers.
macro_rules! exports {
    ($($shape:literal $parameters:tt: $body:expr => $($double:literal $float:literal),*;)*) => {$($(
        exports!(@ f64, $shape, $double, $parameters, $body);
        exports!(@ f32, $shape, $float, $parameters, $body);
    )*)*};
    (@ $real:ty, $shape:literal, $name:literal, ($($parameter:ident: $type:ty),*), $body:expr) => {
        const _: () = {
            #[allow(dead_code, reason = "only some functions have a second complex parameter")]
            type Real = $real;
            #[unsafe(export_name = concat!("__offramp_complex.", $name, ".", $shape, ".", stringify!($real)))]
            extern "C" fn export(result: &mut [$real; 2], x: $real, y: $real, $($parameter: $type),*) {
                let Complex(x, y) = $body(Complex(x.into(), y.into()), $($parameter.into()),*);
                *result = [x as $real, y as $real];
            }
        };
    };
}

// flang calls the `__ocml` names for AMD, with types that AMD's library does not have them with.
exports! {
    "rc" (): |z: Complex| Complex(z.abs(), 0.0) => "cabs" "cabsf", "__ocml_cabs_f64" "__ocml_cabs_f32";
    "rc" (): |z: Complex| Complex(z.arg(), 0.0) => "carg" "cargf";
    "rc" (): |z: Complex| z => "creal" "crealf";
    "rc" (): |z: Complex| Complex(z.1, 0.0) => "cimag" "cimagf";
    "cc" (): |z: Complex| Complex(z.0, -z.1) => "conj" "conjf";
    "cc" (): Complex::proj => "cproj" "cprojf";
    "cc" (): Complex::sqrt => "csqrt" "csqrtf", "__ocml_csqrt_f64" "__ocml_csqrt_f32";
    "cc" (): Complex::exp => "cexp" "cexpf", "__ocml_cexp_f64" "__ocml_cexp_f32";
    "cc" (): Complex::log => "clog" "clogf", "__ocml_clog_f64" "__ocml_clog_f32";
    "cc" (): Complex::sin => "csin" "csinf", "__ocml_csin_f64" "__ocml_csin_f32";
    "cc" (): Complex::cos => "ccos" "ccosf", "__ocml_ccos_f64" "__ocml_ccos_f32";
    "cc" (): Complex::tan => "ctan" "ctanf", "__ocml_ctan_f64" "__ocml_ctan_f32";
    "cc" (): Complex::tanh => "ctanh" "ctanhf", "__ocml_ctanh_f64" "__ocml_ctanh_f32";
    "cc" (): Complex::sinh => "csinh" "csinhf";
    "cc" (): Complex::cosh => "ccosh" "ccoshf";
    "cc" (): Complex::asin => "casin" "casinf";
    "cc" (): Complex::acos => "cacos" "cacosf";
    "cc" (): Complex::atan => "catan" "catanf";
    "cc" (): Complex::asinh => "casinh" "casinhf";
    "cc" (): Complex::acosh => "cacosh" "cacoshf";
    "cc" (): Complex::atanh => "catanh" "catanhf";
    "ccc" (c: Real, d: Real): |z: Complex, c, d| z.pow(Complex(c, d)) => "cpow" "cpowf";
    "crrrr" (c: Real, d: Real): |z: Complex, c, d| z * Complex(c, d) => "__muldc3" "__mulsc3";
    "crrrr" (c: Real, d: Real): |z: Complex, c, d| z / Complex(c, d) => "__divdc3" "__divsc3";
    "cci" (n: i32): Complex::powi => "_FortranAzpowi" "_FortranAcpowi";
    "ccl" (n: i64): Complex::powi => "_FortranAzpowk" "_FortranAcpowk";
}
