//! What an OMPT tool that is written in C hears. It checks ids, addresses and times itself.

use anyhow::Result;
use offramp_tests::{Program, Run};
use xtask::compilers::Clang;
use xtask::dist::Profile;

/// What `observed.c` does, on two devices and a host that is number 2.
const WORK: [&str; 25] = [
    "begin enter 0",
    "alloc 400 2>0",
    "to 400 2>0",
    "end enter 0",
    "begin target 0",
    "alloc 40 2>0",
    "to 40 2>0",
    "kernel 2",
    "delete 40 0>-1",
    "end target 0",
    "begin update-nowait 0",
    "from 20 0>2",
    "end update-nowait 0",
    "begin exit 0",
    "from 400 0>2",
    "delete 400 0>-1",
    "end exit 0",
    "alloc 40 2>0",
    "alloc 40 2>1",
    "to 40 2>0",
    "from 40 0>1",
    "associate 40 2>1",
    "disassociate 0 2>1",
    "delete 0 0>-1",
    "delete 0 1>-1",
];

fn with_tool(build: Profile, form: &str) -> Result<Run> {
    let tool = Program::new("tools/tool.c").only_flags(["-shared", "-fPIC"]).build()?;
    let program = Program::new("tools/observed.c").build()?;
    let run = Run::on(build, &program)?.env("OMP_TOOL_LIBRARIES", tool).env("TOOL_FORM", form);
    Ok(run
        .env("TOOL_PROGRAM", program)
        .env("OFFRAMP_DEVICES", "cpu")
        .env("OFFRAMP_CPU_DEVICES", "2"))
}

fn heard(mut run: Run) -> Result<String> {
    Ok(run.finish()?.passed()?.said(&["ok\n"])?.stdout)
}

fn lines<'a>(output: &'a str, prefix: &str) -> Vec<&'a str> {
    output.lines().filter_map(|line| line.strip_prefix(prefix)).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

#[test]
fn a_tool_hears_of_everything_in_both_forms_and_in_its_buffers() -> Result<()> {
    for (build, form) in [(Profile::Release, "plain"), (Profile::Checked, "emi")] {
        let output = heard(with_tool(build, form)?)?;
        assert_eq!(lines(&output, "call "), WORK);
        assert_eq!(sorted(lines(&output, "record ")), sorted(WORK.into()));
        let lives =
            ["initialize 0 cpu x86_64", "initialize 1 cpu x86_64", "finalize 0", "finalize 1"];
        assert_eq!(lines(&output, "device "), lives);
        assert_eq!(lines(&output, "image "), ["load 0", "unload 0"]);
    }
    Ok(())
}

#[test]
fn an_allocation_comes_with_its_copy_and_a_nowait_region_with_its_task() -> Result<()> {
    let program = Program::new("tools/order.c").build()?;
    Run::on(Profile::Release, &program)?.finish()?.passed().map(drop)
}

#[test]
fn the_newest_libomp_connects_too_when_it_is_preloaded() -> Result<()> {
    let libomp = Clang::V23.prefix().join("lib/libomp.so");
    let output = heard(with_tool(Profile::Release, "emi")?.env("LD_PRELOAD", libomp))?;
    assert_eq!(lines(&output, "call "), WORK);
    Ok(())
}

#[test]
fn no_record_is_lost_among_threads() -> Result<()> {
    let output = heard(with_tool(Profile::Checked, "emi")?.args(["threads"]))?;
    assert_eq!(lines(&output, "call ").len(), 200 * 7);
    assert_eq!(sorted(lines(&output, "record ")), sorted(lines(&output, "call ")));
    Ok(())
}

#[test]
fn a_tool_chooses_and_pauses_what_is_traced() -> Result<()> {
    let output =
        heard(with_tool(Profile::Release, "plain")?.args(["threads"]).env("TOOL_PAUSE", "1"))?;
    assert_eq!(lines(&output, "record "), ["kernel 1"; 100]);
    Ok(())
}
