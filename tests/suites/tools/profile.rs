//! `offramp run --profile`.

use anyhow::Result;
use offramp_tests::{Program, Run, place_of};
use xtask::dist::Profile;

use crate::fixtures::{HABITS, habit, rows, run};

fn profile_of(name: &str) -> Result<String> {
    Ok(habit(&["--profile"], name)?.finish()?.passed()?.stderr)
}

/// Each finding, from its file's name to its count.
fn findings(report: &str) -> Vec<String> {
    let unwrapped: String = report.replace("\n         ", " ");
    let lines = unwrapped.lines().filter_map(|line| line.strip_prefix("  waste: "));
    lines.filter_map(|line| Some(line.rsplit_once(" (")?.0.into())).collect()
}

fn line_of(marker: &str) -> Result<String> {
    Ok(place_of(HABITS, marker)?.replace("habits.cpp:", ""))
}

#[test]
fn each_kernel_and_variable_has_its_calls_and_bytes() -> Result<()> {
    let (report, line) = (profile_of("map_in_loop")?, line_of("// in a loop")?);
    let kernel = format!("5 19.5 KiB 19.5 KiB map_in_loop_l{line}");
    let expected = [&kernel, "5 19.5 KiB to device out", "5 19.5 KiB to host out"];
    assert_eq!(rows(&report, &format!("habits.cpp:{line}")), expected, "{report}");
    Ok(())
}

#[test]
fn each_kind_of_waste_is_found_at_its_line() -> Result<()> {
    let unused = "`in` is sent, and then replaced or unmapped before any kernel runs, once";
    let cases: [(&str, &str, &str); 8] = [
        (
            "same_block",
            "// a routine",
            "`omp_target_memcpy` is sent again with the same bytes, 4 times",
        ),
        ("same_update", "// the same update", "`in` is sent again with the same bytes, 4 times"),
        (
            "same_fetch",
            "// the same fetch",
            "`out` is fetched with the bytes of the last copy, 4 times",
        ),
        (
            "snapshots_by_update",
            "// a snapshot",
            "`out` is fetched with the bytes of the last copy, once",
        ),
        (
            "read_only_tofrom",
            "// only reads",
            "`in` is sent to the device and brought back unchanged, once",
        ),
        ("map_in_loop", "// in a loop", "`out` is mapped inside a loop, 5 times"),
        ("unused_mapping", "// for nothing", "`in` is mapped while no kernel runs, once"),
        ("unused_copy", "// too early", unused),
    ];
    for (name, marker, expected) in cases {
        let (report, place) = (profile_of(name)?, place_of(HABITS, marker)?);
        assert_eq!(findings(&report), [format!("{place}: {expected}")], "{report}");
    }
    Ok(())
}

#[test]
fn copies_that_are_needed_are_no_waste() -> Result<()> {
    for name in
        ["changed_update", "update_that_undoes_a_kernel", "chunks", "many_blocks", "device_pointer"]
    {
        let report = profile_of(name)?;
        assert!(report.contains("to device") && report.contains("No waste"), "{name}: {report}");
    }
    Ok(())
}

#[test]
fn what_kernels_write_later_is_never_said_to_be_only_read() -> Result<()> {
    for name in ["snapshots_by_update", "snapshots_by_map"] {
        assert!(!profile_of(name)?.contains("map it `to`"), "{name}");
    }
    Ok(())
}

#[test]
fn it_opens_with_the_time_and_fits_a_terminal() -> Result<()> {
    let report: String = profile_of("many_kernels")?;
    let shares = report.lines().skip(2).zip(["kernels", "copies", "allocation", "the rest"]).map(
        |(line, part)| {
            assert!(line.trim_start().starts_with(part), "{report}");
            line.rsplit(' ').next().unwrap().trim_end_matches('%').parse::<f64>().unwrap()
        },
    );
    assert!((shares.sum::<f64>() - 100.0).abs() < 0.3, "{report}");
    assert!(report.contains("Device memory peaked at 644 B, on device 0 (cpu)"), "{report}");
    assert!(report.contains("and 4 more, with "), "{report}");
    assert!(report.lines().all(|line| line.chars().count() <= 100), "{report}");
    Ok(())
}

#[test]
fn fortran_has_its_own_names() -> Result<()> {
    let program = Program::new("tools/solver.f90").build()?;
    let report: String = run(&["--profile"], &program)?.finish()?.passed()?.stderr;
    let rows: Vec<String> = rows(&report, "solver.f90:15");
    for row in [" solver::advance_l15", "7.8 KiB to host field", "7.9 KiB to device mesh%heat"] {
        assert!(rows.iter().any(|found| found.ends_with(row)), "{row}: {report}");
    }
    Ok(())
}

#[test]
fn a_data_region_cures_what_the_profile_finds() -> Result<()> {
    let program = Program::new("tools/drift.c").build()?;
    let wasteful = run(&["--profile"], &program)?.finish()?.passed()?;
    wasteful.said(&[
        "`place` and `speed` are mapped inside a loop, 100 times (400.0 MiB, ",
        "`target data`",
    ])?;
    run(&["--profile"], &program)?.args(["keep"]).finish()?.passed()?.said(&["No waste"]).map(drop)
}

/// Most of these launches are not timed, some are on threads that have ended, and the last ones copy.
#[test]
fn short_kernels_are_counted_exactly() -> Result<()> {
    let (program, line) = (Program::new(HABITS).build()?, line_of("// many times")?);
    for build in [Profile::Release, Profile::Checked] {
        let run = Run::on(build, &program)?.env("OFFRAMP_PROFILE", " Yes ");
        let report = run.args(["many_launches"]).finish()?.passed()?.stderr;
        let expected = ["1000 3.8 MiB to device out", &format!("21014 3.8 MiB 0 B launch_l{line}")];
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
    assert!(run.stderr.contains(" lib") && !run.stderr.contains("unnamed"), "{}", run.stderr);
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
    assert_eq!(findings(&outcome.stderr).len(), 1, "{}", outcome.stderr);
    Ok(())
}

#[test]
fn a_program_without_debug_information_is_told_of_it() -> Result<()> {
    let program = Program::new("tools/drift.c").flag("-g0").build()?;
    let outcome = run(&["--profile"], &program)?.args(["keep"]).finish()?.passed()?;
    outcome.said(&["step", "_l8", "main+0x", "Build with -g"]).map(drop)
}
