//! Explaining the names that device code uses and nothing defines.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

/// A feature that kernels lack: the starts of its symbols, what the user wrote, and what to do.
type Feature = (&'static [&'static str], &'static str, &'static str);

/// The first that matches is taken.
const FEATURES: &[Feature] = &[
    (
        &["_FortranAioBeginInternal"],
        "`read` or `write` on a character variable",
        "convert the values on the host",
    ),
    (&["_FortranAioOutputNamelist"], "namelist output", "print the variables in a list"),
    (
        &["_FortranAio"],
        "Fortran input or file I/O",
        "do it on the host, and map the data; `print` and formatted `write` work",
    ),
    (
        &[
            "_FortranAGet",
            "_FortranAArgument",
            "_FortranAExecute",
            "_FortranADate",
            "_FortranAPause",
            "_FortranASleep",
        ],
        "an intrinsic that asks the operating system",
        "call it before the target region, and pass the result in",
    ),
    (
        &["_FortranAfe", "_FortranASupport", "_FortranASetUnderflow"],
        "IEEE flags or modes",
        "test the values, as with `ieee_is_nan`",
    ),
    (&["_FortranAReduce", "_FortranACppReduce"], "`reduce` of this type", "write it as a loop"),
    (
        &["_FortranA"],
        "an intrinsic or a kind that a GPU lacks",
        "use kinds of up to 8 bytes, or call it on the host",
    ),
    (
        &[
            "fopen",
            "fclose",
            "fread",
            "fgets",
            "fgetc",
            "getc",
            "fseek",
            "ftell",
            "stdin",
            "scanf",
            "fscanf",
            "__isoc99_",
        ],
        "input or file I/O",
        "do it on the host, and map the data; `printf` and `fprintf` work",
    ),
    (
        &["sprintf", "snprintf", "vsprintf", "vsnprintf", "__sprintf", "__snprintf"],
        "formatting into a string",
        "use `printf`, or format on the host",
    ),
    (
        &["atoi", "atol", "atof", "strtol", "strtou", "strtod", "strtof"],
        "parsing a number",
        "parse it on the host, and pass the result in",
    ),
    (
        &["rand", "srand", "drand48", "lrand48"],
        "C's random numbers",
        "give each thread its own generator, as from `<random>`",
    ),
    (&["time", "clock", "gettimeofday"], "the system's clock", "use `omp_get_wtime`"),
    (
        &["__cxa_", "__gxx_personality", "_Unwind_"],
        "a C++ exception",
        "return an error, or use `assert`",
    ),
    (
        &["__dynamic_cast", "_ZTI", "_ZTVN10__cxxabiv"],
        "`dynamic_cast` or `typeid`",
        "use a virtual function",
    ),
    (
        &["_ZSt4cout", "_ZSt4cerr", "_ZNSo", "_ZSt4endl", "_ZStls", "_ZSt16__ostream"],
        "a C++ stream",
        "use `printf`",
    ),
    (
        &["_ZSt", "_ZNSt", "_ZNKSt"],
        "a part of libstdc++ that is not in its headers",
        "use `std::vector`, `std::array` or `std::string_view`",
    ),
    (
        &["__kmpc_task_allow_completion", "omp_fulfill_event"],
        "a task with `detach`",
        "order the tasks with `depend`",
    ),
    (&["__kmpc_threadprivate"], "a `threadprivate` variable", "use a `private` clause"),
    (
        &["omp_", "ompx_", "kmp_", "__kmpc_", "__tgt_"],
        "a part of OpenMP that only the host has",
        "use it outside the target region",
    ),
];

/// A name as its language writes it.
fn readable(symbol: &str) -> String {
    // flang's `_QMsolverPadvance` is `advance` in the module `solver`.
    if let Some(parts) = symbol.strip_prefix("_Q") {
        let names: Vec<&str> =
            parts.split(|c: char| c.is_ascii_uppercase()).filter(|it| !it.is_empty()).collect();
        return names.join("::");
    }
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let bare = symbol.strip_prefix("_FortranA").unwrap_or(symbol);
    parsed.and_then(|parsed| parsed.demangle().ok()).unwrap_or_else(|| bare.into())
}

/// A line for each feature that the symbols stand for, and one for those that are the program's own.
/// Each line starts with a line break.
pub fn explain<'a>(symbols: impl IntoIterator<Item = &'a str>) -> String {
    let mut groups: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for symbol in symbols {
        // A C function is matched whole, or with one more letter, so that `time_step` is the program's.
        let matches = |start: &&str| {
            let is_prefix = start.starts_with('_') || start.ends_with('_');
            symbol
                .strip_prefix(*start)
                .is_some_and(|rest| is_prefix || matches!(rest, "" | "l" | "ll" | "char"))
        };
        let feature = FEATURES.iter().position(|(starts, ..)| starts.iter().any(matches));
        groups.entry(feature.unwrap_or(FEATURES.len())).or_default().push(readable(symbol));
    }

    let line = |(feature, mut names): (usize, Vec<String>)| {
        names.sort();
        names.dedup();
        let names = names.join("`, `");
        match FEATURES.get(feature) {
            Some((_, what, advice)) => format!("\n  {what} (`{names}`): {advice}"),
            None => format!(
                "\n  `{names}`: put each definition under `declare target`, in a file that is built with the same flags"
            ),
        }
    };
    groups.into_iter().map(line).collect()
}
