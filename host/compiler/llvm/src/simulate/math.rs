//! What stands for the vendors' math functions in the simulator.

/// The functions that C's library has for both `double` and, with an `f`, `float`.
const IN_LIBM: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 \
    exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb j0 j1 jn ldexp lgamma llrint llround log \
    log10 log1p log2 logb modf nearbyint nextafter pow remainder remquo rint round scalbn sin sinh sqrt tan \
    tanh tgamma trunc y0 y1 yn";

/// NVIDIA's names that glibc has under another.
const RENAMED: [(&str, &str); 12] = [
    ("abs", "abs"),
    ("llabs", "llabs"),
    ("sincos", "sincos"),
    ("sincosf", "sincosf"),
    ("isnand", "isnan"),
    ("isnanf", "isnanf"),
    ("isfinited", "finite"),
    ("finitef", "finitef"),
    ("isinfd", "isinf"),
    ("isinff", "isinff"),
    ("signbitd", "__signbit"),
    ("signbitf", "__signbitf"),
];

/// The function of the host's C library that does the same.
pub fn host_name(name: &str) -> Option<String> {
    let is_in_libm = |name: &str| IN_LIBM.split(' ').any(|known| known == name);
    if let Some(name) = name.strip_prefix("__nv_") {
        let name = name.trim_start_matches("fast_");
        let renamed = RENAMED.iter().find(|(theirs, _)| *theirs == name).map(|(_, ours)| *ours);
        let is_same = is_in_libm(name) || name.strip_suffix('f').is_some_and(is_in_libm);
        return renamed.or(is_same.then_some(name)).map(String::from);
    }
    let (name, width) =
        name.strip_prefix("__ocml_")?.trim_start_matches("native_").rsplit_once('_')?;
    let suffix = [("f64", ""), ("f32", "f")].into_iter().find(|(known, _)| *known == width)?.1;
    is_in_libm(name).then(|| format!("{name}{suffix}"))
}

/// Definitions of the functions that C's library lacks, as `sim.` and their name.
pub fn definitions() -> String {
    let mut text = String::new();
    for (ty, width, f) in [("double", "f64", ""), ("float", "f32", "f")] {
        let mut define = |names: &[String], parameters: &str, body: &str| {
            for name in names {
                text +=
                    &format!("define {ty} @sim.{name}({parameters}) {{\n{body}\nret {ty} %r\n}}\n");
            }
        };
        define(
            &[format!("__nv_rsqrt{f}"), format!("__ocml_rsqrt_{width}")],
            &format!("{ty} %x"),
            &format!("%s = call {ty} @llvm.sqrt.{width}({ty} %x)\n%r = fdiv {ty} 1.0, %s"),
        );
        define(
            &[format!("__nv_powi{f}"), format!("__ocml_pown_{width}")],
            &format!("{ty} %x, i32 %n"),
            &format!(
                "%e = sitofp i32 %n to {ty}\n%r = call {ty} @llvm.pow.{width}({ty} %x, {ty} %e)"
            ),
        );
        define(
            &[format!("__nv_fast_fdivide{f}")],
            &format!("{ty} %x, {ty} %y"),
            &format!("%r = fdiv {ty} %x, %y"),
        );
        define(
            &[format!("__ocml_sincos_{width}")],
            &format!("{ty} %x, ptr addrspace(5) %cosine"),
            &format!(
                "%c = call {ty} @llvm.cos.{width}({ty} %x)\nstore {ty} %c, ptr addrspace(5) %cosine\n\
                 %r = call {ty} @llvm.sin.{width}({ty} %x)"
            ),
        );
    }

    for (name, ty, intrinsic) in [
        ("min", "i32", "smin"),
        ("max", "i32", "smax"),
        ("llmin", "i64", "smin"),
        ("llmax", "i64", "smax"),
    ] {
        text += &format!(
            "define {ty} @sim.__nv_{name}({ty} %x, {ty} %y) {{\n\
             %r = call {ty} @llvm.{intrinsic}.{ty}({ty} %x, {ty} %y)\nret {ty} %r\n}}\n"
        );
    }
    text
}
