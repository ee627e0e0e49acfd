//! Joining what rustc writes with the glue, and freeing it from the one GPU that it was compiled for.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::command::Result;
use crate::toolchain::{RustTarget, Toolchain};

const TEAM_LOCAL_PREFIX: &str = "@__offramp_team_local.";

/// Attributes that would tie code to one GPU of its vendor, by the start of their names.
const TIED_ATTRIBUTES: [&str; 4] =
    ["target-cpu", "target-features", "uniform-work-group-size", "amdgpu-"];

/// Links the LLVM text `rust` with the vendor's glue and `more_glue`, working in `folder`. Returns the
/// text of the result, with the glue inlined.
pub fn link(
    toolchain: &Toolchain,
    vendor: RustTarget,
    folder: &Path,
    rust: &str,
    more_glue: &str,
) -> Result<String> {
    let heading: Vec<&str> = rust.lines().filter(|line| line.starts_with("target ")).collect();
    let glue = [&heading.join("\n"), vendor.glue, &team_locals(rust)?, more_glue].join("\n");
    fs::write(folder.join("glue.ll"), glue)?;
    fs::write(folder.join("rust.ll"), rust.lines().map(untie).collect::<Vec<String>>().join("\n"))?;
    toolchain.llvm(folder, "llvm-link", "rust.ll glue.ll -o linked.bc")?;
    toolchain.llvm(
        folder,
        "opt",
        "linked.bc -passes=always-inline,function(instcombine<no-verify-fixpoint>) -S",
    )
}

/// Defines each variable that the runtime's `team_local!` has declared.
fn team_locals(rust: &str) -> Result<String> {
    let mut glue = String::new();
    for declaration in rust.lines().filter(|line| line.starts_with("declare ")) {
        let Some((_, rest)) = declaration.split_once(TEAM_LOCAL_PREFIX) else { continue };
        let (name, rest) = rest.split_once('.').ok_or("a team-local's name has no size")?;
        let size: u32 =
            rest.trim_start_matches(' ').split('(').next().unwrap_or_default().parse()?;
        let variable = format!("@__offramp_{name}");
        let alignment = 1 << size.trailing_zeros().min(4);
        writeln!(
            glue,
            "{variable} = weak_odr hidden addrspace(3) global [{size} x i8] undef, align {alignment}"
        )?;
        writeln!(glue, "define ptr {TEAM_LOCAL_PREFIX}{name}.{size}() alwaysinline {{")?;
        writeln!(glue, "  ret ptr addrspacecast (ptr addrspace(3) {variable} to ptr)\n}}")?;
    }
    Ok(glue)
}

/// Drops the attributes that name one GPU.
fn untie(line: &str) -> String {
    if !line.starts_with("attributes #") {
        return line.into();
    }
    let is_tied = |word: &&str| {
        word.strip_prefix('"')
            .is_some_and(|name| TIED_ATTRIBUTES.iter().any(|tied| name.starts_with(tied)))
    };
    // An attribute group must not be empty.
    line.split(' ')
        .filter(|word| !is_tied(word))
        .collect::<Vec<&str>>()
        .join(" ")
        .replace("{ }", "{ nounwind }")
}

/// If the line defines one of the globals that the host fills in, lets the host find and change it.
pub fn expose_environment(line: &str) -> String {
    match line.split_once(" = ") {
        Some((
            name @ ("@__omp_rtl_device_environment" | "@__offramp_services" | "@__offramp_library"),
            rest,
        )) => {
            let rest = rest.trim_start_matches("dso_local ");
            let rest = rest.replacen("global", "externally_initialized global", 1);
            format!("{name} = weak protected {rest}")
        }
        _ => line.into(),
    }
}
