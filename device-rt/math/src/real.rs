//! The functions of real numbers.

/// Exports `libm`'s function of each name, for `double` and for `float`.
macro_rules! exports {
    ($parameters:tt -> $result:ty: $($double:ident $float:ident)*) => {$(
        exports!(@ f64, $double $parameters $result);
        exports!(@ f32, $float $parameters $result);
    )*};
    (@ $real:ty, $name:ident ($($parameter:ident: $type:ty),*) $result:ty) => {
        const _: () = {
            type Real = $real;
            #[unsafe(no_mangle)]
            extern "C" fn $name($($parameter: $type),*) -> $result {
                libm::$name($($parameter),*)
            }
        };
    };
}

exports!((x: Real) -> Real:
    acos acosf acosh acoshf asin asinf asinh asinhf atan atanf atanh atanhf cbrt cbrtf cos cosf
    cosh coshf erf erff erfc erfcf exp expf exp10 exp10f exp2 exp2f expm1 expm1f j0 j0f j1 j1f
    lgamma lgammaf log logf log10 log10f log1p log1pf log2 log2f sin sinf sinh sinhf tan tanf
    tanh tanhf tgamma tgammaf y0 y0f y1 y1f
);
exports!((x: Real, y: Real) -> Real:
    atan2 atan2f fdim fdimf fmod fmodf hypot hypotf nextafter nextafterf pow powf remainder remainderf
);
exports!((order: i32, x: Real) -> Real: jn jnf yn ynf);
exports!((x: Real, exponent: i32) -> Real: ldexp ldexpf scalbn scalbnf);
exports!((x: Real) -> i32: ilogb ilogbf);
