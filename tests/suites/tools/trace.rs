//! `offramp run --trace` and `LIBOMPTARGET_PROFILE`.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use offramp_tests::{Outcome, Program, Run, place_of};
use serde_json::Value;
use tempfile::TempDir;
use xtask::dist::Profile;

use crate::fixtures::{HABITS, events, habit, outline};

fn trace_of(name: &str) -> Result<(bool, Vec<Value>)> {
    let folder = TempDir::new()?;
    fs::write(folder.path().join("trace.json"), "an older, longer file".repeat(1000))?;
    let outcome = habit(&["--trace", "trace.json"], name)?.folder(folder.path()).finish()?;
    Ok((outcome.status.success(), events(&folder.path().join("trace.json"))?))
}

fn kernel(function: &str, marker: &str) -> Result<String> {
    Ok(place_of(HABITS, marker)?.replace("habits.cpp:", &format!("kernel {function}_l")))
}

#[test]
fn a_construct_holds_its_copies_and_its_kernel() -> Result<()> {
    let (succeeded, events) = trace_of("map_in_loop")?;
    let kernel = format!("X {}", kernel("map_in_loop", "// in a loop")?);
    let once = [
        "i map out",
        "X to device out",
        &kernel,
        "X to host out",
        "i unmap out",
        "X construct target",
    ];
    assert!(succeeded);
    assert_eq!(outline(&events), once.repeat(5));
    let [_, _, upload, kernel, download, _, construct, ..] = &events[..] else { unreachable!() };
    let span = |event: &Value| ["ts", "dur"].map(|key| event[key].as_f64().unwrap());
    let mut time = span(construct)[0];
    for [start, duration] in [upload, kernel, download].map(span) {
        assert!(start >= time && duration > 0.0, "{events:?}");
        time = start + duration;
    }
    assert!(time <= span(construct).iter().sum());
    assert_eq!((&upload["args"]["bytes"], &upload["args"]["device"]), (&4000.into(), &0.into()));
    assert!(upload["args"]["line"].as_str().unwrap().ends_with(&place_of(HABITS, "// in a loop")?));
    Ok(())
}

/// Other programs read these, so a release may only add to them.
#[test]
fn each_event_has_the_fields_that_the_manual_lists() -> Result<()> {
    let keys = |value: &Value| {
        let keys: BTreeSet<&str> = value.as_object().unwrap().keys().map(String::as_str).collect();
        Vec::from_iter(keys).join(" ")
    };
    let mut found: BTreeSet<String> = BTreeSet::new();
    for name in ["killed_in_a_kernel", "same_block"] {
        for event in trace_of(name)?.1 {
            let [phase, category] = ["ph", "cat"].map(|key| event[key].as_str().unwrap_or("event"));
            found.insert(format!("{phase}: {}", keys(&event)));
            found.insert(format!("{category}: {}", keys(&event["args"])));
        }
    }
    let expected = [
        "B: args cat name ph pid tid ts",
        "M: args name ph pid tid ts",
        "X: args cat dur name ph pid tid ts",
        "allocate: bytes device line",
        "construct: device line",
        "event: name",
        "free: device line",
        "i: args cat name ph pid s tid ts",
        "kernel: device iterations line symbol teams threads",
        "map: bytes device line",
        "to device: bytes device line",
        "to host: bytes device line",
        "unmap: bytes device line",
    ];
    assert_eq!(Vec::from_iter(found), expected);
    Ok(())
}

#[test]
fn names_stay_text() -> Result<()> {
    let names = outline(&trace_of("odd_names")?.1);
    assert!(names.contains(&r#"X to device größe[0:sizeof "\"\\"]"#.into()), "{names:?}");
    Ok(())
}

#[test]
fn a_trace_is_whole_however_the_program_dies() -> Result<()> {
    let earlier = format!("X {}", kernel("read_only_tofrom", "// only reads")?);
    let fatal = format!("B {}", kernel("killed_in_a_kernel", "// fatal")?);
    let endings = [
        ("abort", "X construct target"),
        ("mapping_error", "B construct update"),
        ("killed_in_a_kernel", &fatal),
    ];
    for (name, last) in endings {
        let (succeeded, events) = trace_of(name)?;
        let names = outline(&events);
        assert!(!succeeded && names.contains(&earlier), "{names:?}");
        assert_eq!(names.last().unwrap(), last);
    }
    Ok(())
}

#[test]
fn threads_share_a_trace_and_a_child_has_its_own() -> Result<()> {
    let (folder, program) = (TempDir::new()?, Program::new(HABITS).build()?);
    let kernels_by_file = |name: &str| -> Result<Vec<usize>> {
        let run = Run::on(Profile::Checked, &program)?.folder(folder.path()).args([name]);
        let run = run.env("LIBOMPTARGET_PROFILE", " Trace.json ");
        run.env("OFFRAMP_PROFILE", "1").finish()?.passed()?;
        assert!(folder.path().join("Trace.json").exists());
        let count = |events: Vec<Value>| events.iter().filter(|e| e["cat"] == "kernel").count();
        let files = folder.path().read_dir()?.map(|file| events(&file?.path()).map(count));
        let mut counts: Vec<usize> = files.collect::<Result<_>>()?;
        counts.sort_unstable();
        Ok(counts)
    };
    assert_eq!(kernels_by_file("many_launches")?, [21014]);
    assert_eq!(kernels_by_file("forked")?, [1, 5]);
    Ok(())
}

#[test]
fn a_trace_can_go_to_a_pipe() -> Result<()> {
    let outcome = habit(&["--trace", "/dev/stderr"], "same_block")?.finish()?.passed()?;
    let whole: Value = serde_json::from_str(&outcome.stderr)?;
    let names = outline(whole["traceEvents"].as_array().unwrap());
    let copies = ["X to device omp_target_memcpy"; 5];
    assert_eq!(
        names,
        [&["X allocate omp_target_alloc"][..], &copies, &["X free omp_target_free"]].concat()
    );
    Ok(())
}

/// Runs a script in which `$0` is the program, and whose descriptor 3 gets the trace.
fn piped(script: &str) -> Result<Outcome> {
    let shell = Run::plain("sh").args(["-c", script]).args([Program::new(HABITS).build()?]);
    let shell = shell.env("LD_LIBRARY_PATH", Profile::Release.lib());
    shell.env("LIBOMPTARGET_PROFILE", "/dev/fd/3").finish()
}

#[test]
fn a_reader_that_leaves_ends_the_trace_and_not_the_program() -> Result<()> {
    let outcome = piped(r#""$0" many_launches 3>&1 >&2 | head -c 1"#)?;
    outcome.said(&["cannot write the trace /dev/fd/3: Broken pipe", "\nok\n"]).map(drop)
}

#[test]
fn a_child_stays_out_of_its_parents_pipe() -> Result<()> {
    let outcome = piped(r#""$0" forked 3>&1 >&2"#)?.said(&["another process is writing"])?;
    let whole: Value = serde_json::from_str(&outcome.stdout)?;
    let events = whole["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["cat"] == "kernel").count(), 1);
    Ok(())
}

#[test]
fn a_trace_that_cannot_be_written_is_reported() -> Result<()> {
    let refused = habit(&["--trace", "/no/such/trace.json"], "chunks")?.finish()?;
    assert_eq!(refused.said(&["there is no folder /no/such"])?.status.code(), Some(2));
    for file in ["/no/such/trace.json", "/dev/full"] {
        let outcome = habit(&[], "chunks")?.env("LIBOMPTARGET_PROFILE", file).finish()?.passed()?;
        assert_eq!(outcome.said(&["cannot write the trace", file])?.stderr.lines().count(), 1);
    }
    Ok(())
}

#[test]
fn a_limit_on_file_size_ends_the_trace_and_not_the_program() -> Result<()> {
    let (folder, program) = (TempDir::new()?, Program::new(HABITS).build()?);
    let limited = Run::plain("prlimit").args(["--fsize=1000000"]).args([&program]);
    let limited = limited.args(["many_launches"]).env("LD_LIBRARY_PATH", Profile::Release.lib());
    let file = folder.path().join("trace.json");
    limited.env("LIBOMPTARGET_PROFILE", &file).finish()?.passed()?.said(&["`ulimit -f`"])?;
    assert!(events(&file)?.len() > 1000);
    Ok(())
}
