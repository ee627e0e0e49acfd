//! Plugins in C that are built with the release's header.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use offramp_tests::{Program, Run};
use xtask::dist::Profile;

use crate::fixtures::{Scratch, cpu_program, frozen};

/// The program on the plugin alone, which is built in `scratch`.
fn on_plugin(name: &str, scratch: &Scratch, program: &Path) -> Result<Run> {
    let source = frozen(&format!("plugin/{name}.c"));
    scratch.library(&source, &format!("libofframp_plugin_{name}.so"))?;
    let run = Run::on(Profile::Release, program)?;
    Ok(run.env("OFFRAMP_PLUGIN_PATH", scratch.path("")).env("OFFRAMP_DEVICES", name))
}

#[test]
fn the_example_runs_a_program() -> Result<()> {
    on_plugin("example", &Scratch::new()?, &cpu_program()?)?.finish()?.passed().map(drop)
}

#[test]
fn optional_functions_get_their_arguments_and_nothing_past_the_table_is_read() -> Result<()> {
    let scratch = Scratch::new()?;
    on_plugin("complete", &scratch, &cpu_program()?)?.finish()?.passed()?.said(&[
        "library_added: scale of 4 bytes",
        "launch: 2 teams of 3 for 4",
        "synchronize: the queue",
        "library_removed",
    ])?;

    let program = Program::new(frozen("programs/two-devices.c")).build()?;
    let outcome = on_plugin("complete", &scratch, &program)?.finish()?.passed()?;
    assert_eq!(outcome.stdout, "42 1 11 0x40 ok\n");
    outcome.said(&["numbered: 1 as 1", "copy_between: 4 bytes from 0 to 1"]).map(drop)
}

#[test]
fn a_failure_reaches_the_user_in_the_plugins_words() -> Result<()> {
    let scratch = Scratch::new()?;
    let run = on_plugin("complete", &scratch, &cpu_program()?)?;
    let outcome = run.env("COMPLETE_FAILS", "1").finish()?;
    assert!(!outcome.status.success(), "{outcome:#?}");
    outcome.said(&["offramp: error: ", "the plugin's own reason"]).map(drop)
}

/// A header's declarations and enumerators, without comments and with single spaces.
fn declarations(header: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(header)?;
    let code = text.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, code)| code));
    let code: String = code.collect();
    let parts = code.split([';', ',', '{', '}', '\n']);
    let parts = parts.map(|part| part.split_whitespace().collect::<Vec<&str>>().join(" "));
    Ok(parts.filter(|part| !part.is_empty()).collect())
}

#[test]
fn the_installed_header_declares_all_that_it_did() -> Result<()> {
    let today = declarations(&Profile::Release.folder().join("include/offramp_plugin.h"))?;
    let mut rest = today.iter();
    for released in declarations(&frozen("plugin/offramp_plugin.h"))? {
        ensure!(rest.any(|it| *it == released), "`{released}` is gone, or has moved");
    }
    Ok(())
}
