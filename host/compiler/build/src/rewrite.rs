//! Changes to the functions that rustc has written for a GPU, which Rust has no way to ask for.

use crate::entries::Kernel;
use crate::toolchain::RustTarget;

/// `core`'s panics by a part of their symbols, each with the light one in `offramp-kernel` that takes its
/// place, and the types of their parameters.
const PANICS: [(&str, &str, &[&str]); 6] = [
    ("9panicking18panic_bounds_check", "index", &["i64", "i64", "ptr"]),
    ("5index16slice_index_fail", "range", &["i64", "i64", "i64", "ptr"]),
    ("9panicking5panic", "text", &["ptr", "i64", "ptr"]),
    ("6option13unwrap_failed", "unwrap", &["ptr"]),
    ("23panic_const_div_by_zero", "division", &["ptr"]),
    ("23panic_const_rem_by_zero", "remainder", &["ptr"]),
];

/// The LLVM text `rust`, with light panics, and with fusing allowed in the kernels that ask for it.
pub fn functions(vendor: RustTarget, rust: &str, kernels: &[Kernel]) -> String {
    let fusing: Vec<String> = kernels.iter().filter(|it| it.fuses).map(Kernel::code).collect();
    let (mut lines, mut rewritten) = (rust.lines(), Vec::<String>::new());

    while let Some(line) = lines.next() {
        rewritten.push(line.into());
        if !line.starts_with("define ") {
            continue;
        }
        let body = lines.by_ref().take_while(|&line| line != "}");
        if let Some(call) = light_panic(line) {
            body.for_each(drop);
            rewritten.push(format!("  {call}\n  unreachable"));
        } else if fusing.iter().any(|code| line.contains(code)) {
            rewritten.extend(body.map(allow_fusing));
        } else {
            rewritten.extend(body.map(String::from));
        }
        rewritten.push("}".into());
    }

    let text: String = rewritten.join("\n");
    if vendor.is_nvidia() {
        return text;
    }
    // The glue says why AMD's traps need a function to themselves.
    text.replace("call void @llvm.trap()", "call void @__offramp_trap()")
        + "\ndeclare void @__offramp_trap()\n"
}

/// The call that replaces the body of the function with this heading. There is none unless its parameters
/// are as expected, so another release of `core` only costs registers.
fn light_panic(heading: &str) -> Option<String> {
    let (symbol, rest) = heading.split_once(" @")?.1.split_once('(')?;
    let &(_, light, types) =
        PANICS.iter().find(|(part, ..)| symbol.contains("4core") && symbol.contains(part))?;

    // An attribute may have commas and brackets, but each parameter ends with its name.
    let mut parts = rest.split('%');
    let (mut declared, mut arguments) = (parts.next()?, Vec::<String>::new());
    for (part, of) in parts.clone().zip(types) {
        let (name, next) = part.split_once([',', ')'])?;
        declared.trim_start().starts_with(&format!("{of} ")).then_some(())?;
        arguments.push(format!("{of} %{name}"));
        declared = next;
    }
    (parts.count() == types.len()).then(|| {
        format!("call void @__offramp_panic_{light}({}) alwaysinline", arguments.join(", "))
    })
}

fn allow_fusing(line: &str) -> String {
    let operation = [" = fadd ", " = fsub ", " = fmul "].into_iter().find(|it| line.contains(it));
    operation.map_or_else(|| line.into(), |it| line.replacen(it, &format!("{it}contract "), 1))
}
