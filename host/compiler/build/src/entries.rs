//! Giving each `#[kernel]` an entry point, which takes its packed arguments as one parameter.

use std::fmt::Write;

use crate::command::Result;
use crate::toolchain::RustTarget;

/// A kernel exports its code under the first, and an array as large as its arguments under the second.
const CODE_PREFIX: &str = "__offramp_kernel.";
const PACKED_PREFIX: &str = "@\"__offramp_packed.";

/// The names of the kernels in the LLVM text `rust`, and the glue that defines them.
pub fn glue(vendor: RustTarget, rust: &str) -> Result<(Vec<String>, String)> {
    let mut names: Vec<String> = Vec::new();
    let mut glue =
        String::from("@__offramp_shared = external addrspace(3) global [0 x i8], align 16\n");
    for float in ["float", "double"] {
        writeln!(
            glue,
            "define {float} @__offramp_atomic_add_{float}(ptr %at, {float} %value) alwaysinline {{"
        )?;
        writeln!(
            glue,
            "  %old = atomicrmw fadd ptr %at, {float} %value monotonic\n  ret {float} %old\n}}"
        )?;
    }

    let (convention, pointer, passing, flatten) = match vendor.triple.starts_with("nvptx") {
        true => ("ptx_kernel", "ptr", "byval", "bitcast"),
        false => ("amdgpu_kernel", "ptr addrspace(4)", "byref", "addrspacecast"),
    };
    for definition in rust.lines().filter_map(|line| line.strip_prefix(PACKED_PREFIX)) {
        let (path, size) = path_and_size(definition).ok_or_else(|| {
            format!("rustc wrote a kernel's record in an unknown way: {definition}")
        })?;
        if path.contains('\\') {
            return Err(format!("a GPU needs the path of the kernel {path} to be ASCII").into());
        }
        // PTX allows no colon in a name.
        let name = path.replace("::", "$");
        let code = format!("@\"{CODE_PREFIX}{path}\"");
        writeln!(
            glue,
            "declare void {code}(ptr, ptr)\n\
             define protected {convention} void @\"{name}\"({pointer} {passing}([{size} x i8]) align 16 %packed) convergent nounwind {{\n  \
             %flat = {flatten} {pointer} %packed to ptr\n  \
             call void {code}(ptr %flat, ptr addrspacecast (ptr addrspace(3) @__offramp_shared to ptr)) alwaysinline convergent\n  \
             ret void\n}}"
        )?;
        names.push(name);
    }

    Ok((names, glue))
}

fn path_and_size(definition: &str) -> Option<(&str, usize)> {
    let (path, rest) = definition.split_once('"')?;
    Some((path, rest.split_once('[')?.1.split_once(" x i8]")?.0.parse().ok()?))
}
