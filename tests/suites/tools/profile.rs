//! `offramp run --profile`.

use anyhow::Result;
use offramp_tests::{Program, Run, place_of};
use xtask::dist::Profile;

use crate::fixtures::{HABITS, habit, rows, run};

fn profile_of(name: &str) -> Result<String> {
    Ok(habit(&["--profile"], name)?.finish()?.passed()?.stderr)
}

/// Each finding, from its file's name to its count.
fn findings(report: &str) -> Vec<&str> {
    let lines = report.lines().filter_map(|line| line.strip_prefix("  waste: "));
    lines.filter_map(|line| Some(line.rsplit_once('/')?.1.rsplit_once(" (")?.0)).collect()
}

fn line_of(marker: &str) -> Result<String> {
    Ok(place_of(HABITS, marker)?.replace("habits.cpp:", ""))
}

#[test]
fn each_kernel_and_variable_has_its_calls_and_bytes() -> Result<()> {
    let (report, line) = (profile_of("map_in_loop")?, line_of("// in a loop")?);
    let kernel = format!("5 20000 20000 map_in_loop_l{line}");
    let expected = [&kernel, "5 20000 to device out", "5 20000 to host out"];
    assert_eq!(rows(&report, &format!("habits.cpp:{line}")), expected, "{report}");
    Ok(())
}

#[test]
fn each_kind_of_waste_is_found_at_its_line() -> Result<()> {
    let to_device = "`in` makes a round trip to the device and comes back unchanged, once";
    let to_host = "`out` makes a round trip to the host and goes back unchanged, 4 times";
    let by_routine = "`omp_target_memcpy` is sent again with the same bytes, 4 times";
    let cases: [(&str, &str, &[&str]); 5] = [
        ("same_block", "// a routine", &[by_routine]),
        ("same_update", "// the same update", &["`in` is sent again with the same bytes, 4 times"]),
        (
            "same_fetch",
            "// the same fetch",
            &["`out` is fetched again with the same bytes, 4 times"],
        ),
        ("read_only_tofrom", "// only reads", &[to_device]),
        ("map_in_loop", "// in a loop", &["`out` is mapped inside a loop, 5 times", to_host]),
    ];
    for (name, marker, expected) in cases {
        let (report, place) = (profile_of(name)?, place_of(HABITS, marker)?);
        let expected: Vec<String> =
            expected.iter().map(|what| format!("{place}: {what}")).collect();
        assert_eq!(findings(&report), expected, "{report}");
    }
    Ok(())
}

#[test]
fn copies_that_are_needed_are_no_waste() -> Result<()> {
    for name in ["changed_update", "update_that_undoes_a_kernel", "chunks", "many_blocks"] {
        let report = profile_of(name)?;
        assert!(report.contains("to device") && report.contains("No waste"), "{name}: {report}");
    }
    Ok(())
}

#[test]
fn a_data_region_cures_what_the_profile_finds() -> Result<()> {
    let program = Program::new("tools/drift.c").build()?;
    let wasteful = run(&["--profile"], &program)?.finish()?.passed()?;
    wasteful.said(&["`speed` is mapped inside a loop, 100 times (200.0 MiB)", "`target data`"])?;
    run(&["--profile"], &program)?.args(["keep"]).finish()?.passed()?.said(&["No waste"]).map(drop)
}

/// Most of these launches are not timed, some are on threads that have ended, and the last ones copy.
#[test]
fn short_kernels_are_counted_exactly() -> Result<()> {
    let (program, line) = (Program::new(HABITS).build()?, line_of("// many times")?);
    for build in [Profile::Release, Profile::Checked] {
        let run = Run::on(build, &program)?.env("OFFRAMP_PROFILE", " Yes ");
        let report = run.args(["many_launches"]).finish()?.passed()?.stderr;
        let expected = ["1000 4000000 to device out", &format!("21014 4000000 0 launch_l{line}")];
        assert_eq!(rows(&report, &format!("habits.cpp:{line}")), expected, "{report}");
    }
    Ok(())
}

#[test]
fn an_error_and_a_child_each_get_a_profile() -> Result<()> {
    let stopped = habit(&["--profile"], "mapping_error")?.finish()?;
    stopped.said(&["is not mapped", "read_only_tofrom_l"])?;
    let report = profile_of("forked")?;
    let parts = report.split("offramp: profile of").skip(1);
    let kernels =
        parts.map(|part| ["map_in_loop_l", "read_only_tofrom_l"].map(|k| part.contains(k)));
    assert_eq!(kernels.collect::<Vec<_>>(), [[true, false], [false, true]], "{report}");
    Ok(())
}

#[test]
fn only_a_process_with_device_code_reports() -> Result<()> {
    assert!(profile_of("nothing")?.contains("no kernel ran"));
    let stderr = run(&["--profile"], "true".as_ref())?.finish()?.stderr;
    assert!(stderr.contains("nothing was profiled") && stderr.lines().count() == 1, "{stderr}");
    assert_eq!(habit(&[], "map_in_loop")?.finish()?.passed()?.stderr, "");
    Ok(())
}

#[test]
fn names_outlive_their_library() -> Result<()> {
    let program = Program::new("cases/reload-starts-with-fresh-globals").build()?;
    let run =
        Run::on(Profile::Checked, &program)?.env("OFFRAMP_PROFILE", "1").finish()?.passed()?;
    assert!(
        run.stderr.contains("globals/lib") && !run.stderr.contains("unnamed"),
        "{}",
        run.stderr
    );
    Ok(())
}

#[test]
fn a_fortran_region_has_its_line() -> Result<()> {
    let program = Program::new("cases/fortran-parallel-loop.f90").build()?;
    let outcome = run(&["--profile"], &program)?.finish()?.passed()?;
    outcome.said(&["to host", "fortran-parallel-loop.f90:"]).map(drop)
}

#[test]
fn a_fortran_data_construct_has_its_file() -> Result<()> {
    let program = Program::new("fortran/update-moves-sections-of-resident-data.f90").build()?;
    let report = run(&["--profile"], &program)?.finish()?.passed()?.stderr;
    let update = report.lines().find(|row| row.contains("fixed(3:4)")).unwrap_or_default();
    assert!(update.ends_with("resident-data.f90:18"), "{report}");
    assert!(!report.contains("FIRModule") && !report.contains("Build with -g"), "{report}");
    Ok(())
}

#[test]
fn the_checker_and_the_profile_work_together() -> Result<()> {
    let outcome = habit(&["--check", "--profile"], "map_in_loop")?.finish()?.passed()?;
    assert_eq!(findings(&outcome.stderr).len(), 2, "{}", outcome.stderr);
    Ok(())
}

#[test]
fn a_program_without_debug_information_is_told_of_it() -> Result<()> {
    let program = Program::new("tools/drift.c").flag("-g0").build()?;
    let outcome = run(&["--profile"], &program)?.args(["keep"]).finish()?.passed()?;
    outcome.said(&["step", "_l8", "main+0x", "Build with -g"]).map(drop)
}
