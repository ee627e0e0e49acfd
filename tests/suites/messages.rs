//! What the drop-in library prints: the log, warnings about settings, and errors.

use std::os::unix::process::ExitStatusExt;

use anyhow::Result;
use offramp_tests::{Outcome, Program, Run, place_of};
use xtask::dist::Profile;

const NARRATED: &str = "process/narrated.c";
const MISTAKES: &str = "process/mistakes.c";
const SIGABRT: Option<i32> = Some(6);

/// Each bit of `LIBOMPTARGET_INFO`, with words that only it prints for `narrated.c`.
const BITS: [(u32, &[&str]); 7] = [
    (0x1, &["target at ", "tofrom `grid`", "firstprivate `scale`"]),
    (0x2, &["found `grid`"]),
    (0x4, &["the table has 1 mappings", "the table has 0 mappings"]),
    (0x8, &[": mapping `grid`", ": unmapping `grid`"]),
    (0x10, &["launching __omp_offloading_"]),
    (0x20, &["to the device, 16 bytes", "to the host, 16 bytes"]),
    (0x40, &[", is not mapped"]),
];

fn run(program: &str) -> Result<Run> {
    Run::on(Profile::Checked, &Program::new(program).build()?)
}

/// What `narrated.c` logs with this setting, which must not change its result.
fn log_with(name: &str, value: &str) -> Result<String> {
    let outcome = run(NARRATED)?.env(name, value).finish()?.passed()?;
    assert_eq!(outcome.stdout, "12 ok\n");
    Ok(outcome.stderr)
}

#[track_caller]
fn assert_info_means(value: &str, mask: u32) -> Result<()> {
    let log = log_with("LIBOMPTARGET_INFO", value)?;
    assert!(!log.contains("warning"), "{log}");
    for (bit, parts) in BITS {
        for part in parts {
            assert_eq!(log.contains(part), mask & bit != 0, "`{part}` for `{value}` in:\n{log}");
        }
    }
    Ok(())
}

fn stop_of(mut run: Run) -> Result<Outcome> {
    let outcome = run.finish()?;
    assert_eq!(outcome.status.signal(), SIGABRT, "{outcome:?}");
    outcome.said(&["offramp: error: "])
}

fn mistake(name: &str) -> Result<Outcome> {
    stop_of(run(MISTAKES)?.args([name]))
}

#[test]
fn each_info_bit_logs_its_own_lines_in_decimal_or_hex() -> Result<()> {
    for (bit, _) in BITS {
        assert_info_means(&bit.to_string(), bit)?;
        assert_info_means(&format!("{bit:#x}"), bit)?;
    }
    assert_info_means(" 0X2A ", 0x2A)
}

#[test]
fn info_can_log_everything_or_nothing() -> Result<()> {
    for value in ["all", "ALL", "-1", "4294967295", "0xffffffff"] {
        assert_info_means(value, u32::MAX)?;
    }
    for value in ["0", ""] {
        assert_eq!(log_with("LIBOMPTARGET_INFO", value)?, "");
    }
    Ok(())
}

#[test]
fn a_log_that_cannot_be_written_changes_nothing() -> Result<()> {
    let executable = Program::new(NARRATED).build()?;
    for script in ["exec \"$0\" 2>/dev/full", "exec \"$0\" 2>&-"] {
        let shell = Run::plain("sh").args(["-c", script]).args([&executable]);
        let shell = shell.env("LD_LIBRARY_PATH", Profile::Checked.lib());
        assert_eq!(shell.env("LIBOMPTARGET_INFO", "all").finish()?.passed()?.stdout, "12 ok\n");
    }
    Ok(())
}

/// The log is far longer than a pipe holds, so most of it comes after the reader has left.
#[test]
fn a_log_whose_reader_leaves_changes_nothing() -> Result<()> {
    let script = r#"("$0" many_launches 2>&1 >&3 | head -c 1 >&2) 3>&1"#;
    let executable = Program::new("tools/habits.cpp").build()?;
    let shell = Run::plain("sh").args(["-c", script]).args([&executable]);
    let shell = shell.env("LD_LIBRARY_PATH", Profile::Checked.lib());
    assert_eq!(shell.env("LIBOMPTARGET_INFO", "16").finish()?.passed()?.stderr, "o");
    Ok(())
}

#[test]
fn logging_everything_leaves_hard_programs_passing() -> Result<()> {
    for program in [
        "cases/attached-pointer-survives-updates.c",
        "cases/kernels-in-library-constructor-and-destructor",
        "cases/reload-starts-with-fresh-globals",
        "fortran/allocatable-components-are-attached.f90",
        "mapping/nested-mappers-copy-the-whole-tree.c",
    ] {
        let run = run(program)?.env("LIBOMPTARGET_INFO", "all");
        run.env("LIBOMPTARGET_DEBUG", "1").finish()?.passed()?.said(&["launching"])?;
    }
    Ok(())
}

/// Reading a name for the log takes a lock in glibc that `fork` does not release.
#[test]
fn logging_does_not_hang_the_child_of_a_fork() -> Result<()> {
    let executable =
        Program::new("libraries/child-launches-after-a-fork-amid-launches.c").build()?;
    let shell = Run::plain("sh").args(["-c", "exec \"$0\" 2>/dev/null"]).args([&executable]);
    let shell = shell.env("LD_LIBRARY_PATH", Profile::Release.lib());
    shell.env("LIBOMPTARGET_INFO", "all").finish()?.passed().map(drop)
}

#[test]
fn a_bad_value_gets_one_warning_and_the_default() -> Result<()> {
    let settings: [(&str, &[&str]); 6] = [
        ("LIBOMPTARGET_INFO", &["loud", "0x", "0x1g", "4294967296"]),
        ("LIBOMPTARGET_DEBUG", &["loud", "-1"]),
        ("LIBOMPTARGET_MAP_FORCE_ATOMIC", &["2"]),
        ("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", &["perhaps"]),
        ("OMP_TARGET_OFFLOAD", &["sometimes"]),
        ("OFFRAMP_CPU_DEVICES", &["many", "0", "-1", "100000"]),
    ];
    for (name, values) in settings {
        for value in values {
            let log = log_with(name, value)?;
            let ours: Vec<&str> = log.lines().filter(|line| line.starts_with("offramp")).collect();
            let warning = format!("offramp: warning: {name}={value} ");
            assert!(matches!(ours[..], [line] if line.starts_with(&warning)), "{warning}: {log}");
        }
    }
    Ok(())
}

#[test]
fn a_plugin_or_folder_that_is_not_there_gets_a_warning() -> Result<()> {
    let log = log_with("OFFRAMP_DEVICES", "abacus,cpu")?;
    assert!(log.starts_with("offramp: warning: OFFRAMP_DEVICES names `abacus`"), "{log}");
    let log = log_with("OFFRAMP_PLUGIN_PATH", "relative")?;
    assert!(log.starts_with("offramp: warning: the plugin folder relative is ignored"), "{log}");
    Ok(())
}

#[test]
fn a_good_value_gets_no_warning() -> Result<()> {
    for (name, value) in [
        ("LIBOMPTARGET_DEBUG", "off"),
        ("LIBOMPTARGET_MAP_FORCE_ATOMIC", "False"),
        ("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", "1"),
        ("OMP_TARGET_OFFLOAD", "DEFAULT"),
        ("OFFRAMP_CPU_DEVICES", "1"),
        ("OFFRAMP_DEVICES", " CPU ,"),
        ("OFFRAMP_PLUGIN_PATH", " /usr : "),
    ] {
        assert_eq!(log_with(name, value)?, "", "{name}={value}");
    }
    Ok(())
}

/// The names in capitals that start like a variable's and lie between two of `quote`.
fn variables_in(text: &str, quote: char) -> Vec<String> {
    let starts =
        ["OFFRAMP_", "LIBOMPTARGET_", "OMP_", "ACPP_", "HIPSYCL_", "CUDA_", "ROCM_", "XDG_"];
    let is_name = |word: &&str| word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let is_ours = |word: &&str| starts.iter().any(|start| word.starts_with(start));
    let words = text.split(quote).filter(|word| !word.ends_with('_'));
    words.filter(is_name).filter(is_ours).map(String::from).collect()
}

#[test]
fn the_manual_lists_every_variable_and_a_blank_one_is_unset() -> Result<()> {
    let root = xtask::shell::root();
    let listed = variables_in(&std::fs::read_to_string(root.join("docs/environment.md"))?, '`');
    let mut grep = std::process::Command::new("grep");
    grep.current_dir(root).args(["-rh", "--include=*.rs", "--exclude-dir=build", "_", "host"]);
    let used = variables_in(&xtask::shell::output(&mut grep)?, '"');
    assert!(used.len() > 30);
    let is_listed = |name: &&String| listed.contains(&name.trim_end_matches("_ALL").into());
    assert_eq!(used.iter().find(|name| !is_listed(name)), None);
    // libomp has its own opinion of OpenMP's.
    for name in listed.iter().filter(|name| !name.starts_with("OMP_")) {
        assert_eq!(log_with(name, " \t")?, "", "{name}");
    }
    Ok(())
}

#[test]
fn each_routine_that_fails_says_why() -> Result<()> {
    let source = "routines/bad-pointers-and-shapes-give-errors.c";
    let outcome = run(source)?.finish()?.passed()?;
    let outcome =
        outcome.said(&["the element size is 0", "associate_ptr: device 4 is the host"])?;
    assert_eq!(outcome.stderr.matches("offramp: warning: omp_target_").count(), 13, "{outcome:?}");
    Ok(())
}

#[test]
fn a_strided_update_never_guesses_in_silence() -> Result<()> {
    let update = |debugging: &str, form: &str| {
        let executable = Program::new("process/steps.c").flag(debugging).build()?;
        anyhow::Ok(Run::on(Profile::Checked, &executable)?.args([form]))
    };
    for (debugging, form, moved) in [
        ("-g", "column", "from 1,1 4 ok\n"),
        ("-g", "literal", "from 1,1 4 ok\n"),
        ("-g", "single", "from 1,0 1 ok\n"),
        ("-g0", "interior", "from 1,1 16 ok\n"),
    ] {
        let Outcome { stdout, stderr, .. } = update(debugging, form)?.finish()?;
        assert_eq!((&*stdout, &*stderr), (moved, ""), "{form}");
    }
    for (form, doubt) in [("column", "step"), ("literal", "step"), ("single", "dimensions")] {
        let outcome = update("-g0", form)?.finish()?.passed()?.said(&[doubt, "build with -g"])?;
        assert_eq!(outcome.stderr.matches("offramp: warning").count(), 1, "{outcome:?}");
    }
    stop_of(update("-g", "named")?)?.said(&["`a[1:2:TWO][1:2]`", "step as a number"]).map(drop)
}

#[test]
fn an_unknown_argument_version_is_refused_by_name() -> Result<()> {
    for version in ["0", "4", "6"] {
        let outcome = stop_of(run("process/argument-version.c")?.args([version]))?;
        outcome.said(&[&format!("kernel argument version {version} is not supported")])?;
    }
    Ok(())
}

#[test]
fn absent_data_is_named_with_its_declaration_its_use_and_a_cure() -> Result<()> {
    let (declared, used) = (place_of(MISTAKES, "declared")?, place_of(MISTAKES, "/* absent")?);
    let parts = ["`pressure`", &declared, "present modifier", &used, "in main", "map all of it"];
    assert_eq!(mistake("absent")?.said(&parts)?.stdout, "buffered");
    Ok(())
}

#[test]
fn a_c_expression_is_not_taken_for_a_fortran_file() -> Result<()> {
    let declared = place_of(MISTAKES, "member declared")?;
    mistake("member")?.said(&["`cells[argc / 2].f` (declared at", &declared]).map(drop)
}

#[test]
fn an_overlap_names_both_sections() -> Result<()> {
    let used = place_of(MISTAKES, "/* overlap")?;
    let parts = ["error: `pressure[8:32]`", "overlaps `pressure[0:16]`", &used, "cannot grow"];
    mistake("overlap")?.said(&parts).map(drop)
}

#[test]
fn a_construct_that_cannot_allocate_stops_and_says_for_what() -> Result<()> {
    let (used, bytes) = (place_of(MISTAKES, "/* huge")?, format!("{} bytes", 8u64 << 47));
    mistake("huge")?.said(&["device 0 has no memory left for `grid[", &bytes, &used]).map(drop)
}

#[test]
fn an_error_without_debug_information_says_how_to_get_names() -> Result<()> {
    let executable = Program::new(MISTAKES).flag("-g0").build()?;
    let outcome = stop_of(Run::on(Profile::Checked, &executable)?.args(["absent"]))?;
    outcome.said(&["an unnamed item", "build with -g"]).map(drop)
}

#[test]
fn an_error_from_flang_names_the_variable_and_its_line() -> Result<()> {
    let source = "process/mistake.f90";
    let executable = Program::new(source).flag("-fopenmp-version=51").build()?;
    let parts = ["error: `pressure` (declared at", &place_of(source, "! declared")?, "present"];
    let outcome = stop_of(Run::on(Profile::Checked, &executable)?)?.said(&parts)?;
    assert!(!outcome.stderr.contains("build with -g"), "{}", outcome.stderr);
    Ok(())
}
