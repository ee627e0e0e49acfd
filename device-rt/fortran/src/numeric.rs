//! The elemental intrinsics on numbers that flang leaves to its library.

use core::f64::consts::FRAC_2_SQRT_PI;

use crate::descriptor::Descriptor;
use crate::element::{Element, Type, category};
use crate::stop::{File, Source};

fn erfc_scaled(x: f64) -> f64 {
    if x < 10.0 {
        // The square is split so that its rounding error is not magnified.
        let head = f64::from_bits(x.to_bits() & !0x7FF_FFFF);
        return libm::erfc(x) * libm::exp(head * head) * libm::exp((x - head) * (x + head));
    }
    // Further out, `erfc` underflows, and its continued fraction converges in a few terms.
    let fraction = (1..=16u8).rev().fold(x, |tail, term| x + f64::from(term) / 2.0 / tail);
    FRAC_2_SQRT_PI / 2.0 / fraction
}

macro_rules! for_kind {
    ($kind:literal, $real:ty, $frexp:ident, $scalbn:ident, $fmod:ident, $next:ident) => {
        const _: () = {
            const DIGITS: i32 = <$real>::MANTISSA_DIGITS as i32;

            fn scale(x: $real, by: i64) -> $real {
                libm::$scalbn(x, by.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
            }

            fn fraction(x: $real) -> $real {
                if x.is_finite() { libm::$frexp(x).0 } else { <$real>::NAN }
            }

            fn remainder(x: $real, by: $real, source: Source) -> $real {
                source.check(by != 0.0, b"the divisor of a `mod` or `modulo` is zero");
                libm::$fmod(x, by)
            }

            export! {
                concat!("Exponent", $kind, "_4") => fn(x: $real) -> i32 { if x.is_finite() { libm::$frexp(x).1 } else { i32::MAX } }
                concat!("Exponent", $kind, "_8") => fn(x: $real) -> i64 { if x.is_finite() { libm::$frexp(x).1.into() } else { i64::MAX } }
                concat!("Fraction", $kind) => fn(x: $real) -> $real { fraction(x) }
                concat!("Scale", $kind) => fn(x: $real, by: i64) -> $real { scale(x, by) }
                concat!("SetExponent", $kind) => fn(x: $real, exponent: i64) -> $real { scale(fraction(x), exponent) }
                concat!("RRSpacing", $kind) => fn(x: $real) -> $real { scale(fraction(x).abs(), DIGITS.into()) }
                concat!("Spacing", $kind) => fn(x: $real) -> $real {
                    let spacing = if x == 0.0 { 0.0 } else { scale(1.0, (libm::$frexp(x).1 - DIGITS).into()) };
                    if x.is_finite() { spacing.max(<$real>::MIN_POSITIVE) } else { <$real>::NAN }
                }
                concat!("Nearest", $kind) => fn(x: $real, is_up: bool) -> $real {
                    libm::$next(x, if is_up { <$real>::INFINITY } else { <$real>::NEG_INFINITY })
                }
                concat!("ModReal", $kind) => fn(x: $real, by: $real, file: File, line: u32) -> $real {
                    remainder(x, by, Source(file, line))
                }
                concat!("ModuloReal", $kind) => fn(x: $real, by: $real, file: File, line: u32) -> $real {
                    match remainder(x, by, Source(file, line)) {
                        0.0 => <$real>::copysign(0.0, by),
                        left if (left < 0.0) != (by < 0.0) => left + by,
                        left => left,
                    }
                }
                concat!("ErfcScaled", $kind) => fn(x: $real) -> $real { erfc_scaled(x.into()) as $real }
                concat!("FPow", $kind, "i") => fn(x: $real, n: i32) -> $real { libm::pow(x.into(), n.into()) as $real }
                concat!("FPow", $kind, "k") => fn(x: $real, n: i64) -> $real { libm::pow(x.into(), n as f64) as $real }

                concat!("BesselJn_", $kind) => fn(
                    result: Descriptor, first: i32, last: i32, x: $real, _: $real, _: $real, _: File, _: u32,
                ) {
                    tabulate(result, $kind, first, last, |order| libm::jn(order, x.into()))
                }
                concat!("BesselYn_", $kind) => fn(
                    result: Descriptor, first: i32, last: i32, x: $real, _: $real, _: $real, _: File, _: u32,
                ) {
                    tabulate(result, $kind, first, last, |order| libm::yn(order, x.into()))
                }
                concat!("BesselJnX0_", $kind) => fn(result: Descriptor, first: i32, last: i32, _: File, _: u32) {
                    tabulate(result, $kind, first, last, |order| (order == 0).into())
                }
                concat!("BesselYnX0_", $kind) => fn(result: Descriptor, first: i32, last: i32, _: File, _: u32) {
                    tabulate(result, $kind, first, last, |_| f64::NEG_INFINITY)
                }
            }
        };
    };
}

for_kind!(4, f32, frexpf, scalbnf, fmodf, nextafterf);
for_kind!(8, f64, frexp, scalbn, fmod, nextafter);

fn tabulate(result: Descriptor, kind: u8, first: i32, last: i32, function: impl Fn(i32) -> f64) {
    let count = (i64::from(last) - i64::from(first) + 1).max(0) as u64;
    result.allocate_result(Type::intrinsic(category::REAL, kind), 1, |_| count);
    result.elements().zip(first..=last).for_each(|(slot, order)| slot.set(function(order).into()));
}

/// An integer argument of any kind, or 0 if it is absent.
fn optional(address: *mut u8, kind: i32) -> i64 {
    let of = Type::integer(kind);
    // SAFETY: flang passes an integer of that kind, or null.
    if address.is_null() { 0 } else { unsafe { Element::at(address, of.code, of.size) }.integer() }
}

export! {
    "SelectedIntKind" => fn(_: File, _: u32, digits: *mut u8, kind: i32) -> i32 {
        let fits = |&(_, range): &(i32, i64)| optional(digits, kind) <= range;
        [(1, 2), (2, 4), (4, 9), (8, 18), (16, 38)].into_iter().find(fits).map_or(-1, |(kind, _)| kind)
    }
    "SelectedLogicalKind" => fn(_: File, _: u32, bits: *mut u8, kind: i32) -> i32 {
        [1, 2, 4, 8].into_iter().find(|&bytes| optional(bits, kind) <= i64::from(bytes) * 8).unwrap_or(-1)
    }
    // It answers for the host, whose kinds the program's types have.
    "SelectedRealKind" => fn(
        _: File, _: u32, precision: *mut u8, precision_kind: i32, range: *mut u8, range_kind: i32, radix: *mut u8, radix_kind: i32,
    ) -> i32 {
        const KINDS: [(i32, i64, i64); 5] = [(2, 3, 4), (3, 2, 37), (4, 6, 37), (8, 15, 307), (10, 18, 4931)];
        let (precision, range) = (optional(precision, precision_kind), optional(range, range_kind));
        match KINDS.into_iter().find(|&(_, digits, reach)| precision <= digits && range <= reach) {
            _ if !radix.is_null() && optional(radix, radix_kind) != 2 => -5,
            Some((kind, ..)) => kind,
            None => -(i32::from(precision > 18) + 2 * i32::from(range > 4931)),
        }
    }

    // A GPU has no flags for floating-point exceptions. flang raises them in `nearest`.
    "MapException" => fn(exceptions: u32) -> u32 { exceptions }
    "feraiseexcept" => fn(_exceptions: u32) {}
}
