//! The installation's files, and what its libraries export.

use std::fs;

use anyhow::Result;
use offramp_tests::Run;
use xtask::compilers::llvm_tool;
use xtask::dist::Profile;
use xtask::shell;

use crate::fixtures::{frozen, keeps_every_line, succeeded};

#[test]
fn the_package_has_every_file() -> Result<()> {
    let listing = succeeded(Run::plain("tar").args(["-tf"]).args([xtask::package::archive()?]))?;
    let below_the_top = listing.stdout.lines().filter_map(|path| path.split_once('/'));
    let files: Vec<String> = below_the_top.map(|(_, path)| path.into()).collect();
    keeps_every_line("files.txt", &files)
}

#[test]
fn every_name_of_the_drop_in_leads_to_one_file() -> Result<()> {
    let file = |ending: &str| Profile::Release.lib().join(format!("libomptarget.{ending}"));
    for ending in ["so", "so.16", "so.19.1", "so.23.1"] {
        assert_eq!(file(ending).canonicalize()?, file("so.22.1").canonicalize()?);
    }
    Ok(())
}

/// A library's lines of `symbols.txt`.
fn exports(library: &str) -> Result<Vec<String>> {
    let mut readelf = llvm_tool("llvm-readelf");
    readelf.args(["--dynamic-table", "--dyn-syms", "--version-info"]);
    let listing = shell::output(readelf.arg(Profile::Release.folder().join(library)))?;

    let export = |line: &str| match line.split_whitespace().collect::<Vec<&str>>()[..] {
        [_, "(SONAME)", .., name] => Some(format!("soname {}", name.trim_matches(['[', ']']))),
        [_, "Rev:", .., "Name:", name] => Some(format!("version {name}")),
        [_, _, _, "FUNC", "GLOBAL" | "WEAK", _, section, name] if section != "UND" => {
            Some(format!("function {name}"))
        }
        _ => None,
    };
    Ok(listing.lines().filter_map(export).map(|export| format!("{library} {export}")).collect())
}

#[test]
fn every_library_has_its_soname_versions_and_symbols() -> Result<()> {
    let released = fs::read_to_string(frozen("symbols.txt"))?;
    let mut libraries: Vec<&str> =
        released.lines().filter_map(|line| line.split(' ').next()).collect();
    libraries.dedup();
    let today: Vec<Vec<String>> = libraries.into_iter().map(exports).collect::<Result<_>>()?;
    keeps_every_line("symbols.txt", &today.concat())
}
