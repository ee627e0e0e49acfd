//! `offramp run --report` and `offramp report`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use offramp_tests::{Program, Run, offramp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{habit, run};
use crate::rough;

const MIB: u64 = 1 << 20;

fn json_in(folder: &TempDir, name: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(folder.path().join(name))?)?)
}

/// The page's elements, as a browser has read them.
fn in_browser(page: &Path) -> Result<String> {
    let data = TempDir::new()?;
    let options = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --dump-dom";
    let is_root: bool = data.path().metadata()?.uid() == 0;
    let browser = Run::plain("chromium")
        .args(options.split_whitespace())
        .args(is_root.then_some("--no-sandbox"));
    let outcome = browser
        .args([format!("--user-data-dir={}", data.path().display())])
        .args([page])
        .finish()?;
    ensure!(outcome.status.success(), "{outcome:?}");
    Ok(outcome.stdout)
}

fn section<'a>(page: &'a str, id: &str) -> &'a str {
    let rest: &str =
        page.split_once(&format!("<section id=\"{id}\">")).map_or("", |(_, rest)| rest);
    rest.split_once("</section>").map_or("", |(inside, _)| inside)
}

#[test]
fn one_run_writes_json_and_a_page_that_a_browser_reads() -> Result<()> {
    let (folder, program) = (TempDir::new()?, Program::new("tools/drift.c").build()?);
    let run = run(&["--report", "a.json", "--report", "a.html"], &program)?;
    assert_eq!(run.folder(folder.path()).finish()?.passed()?.stderr, "");

    let report: Value = json_in(&folder, "a.json")?;
    let (kernel, finding) = (&report["kernels"][0], &report["findings"][0]);
    assert_eq!(
        [&kernel["name"], &kernel["calls"], &kernel["bytes_in"]],
        [&json!("step_l8"), &json!(100), &json!(400 * MIB)]
    );
    assert_eq!(
        [&finding["kind"], &finding["variables"]],
        [&json!("mapped-in-loop"), &json!(["place", "speed"])]
    );
    assert_eq!(report["findings"].as_array().map(Vec::len), Some(1));
    assert_eq!(report["processes"][0]["devices"][0]["peak_bytes"], 4 * MIB);
    let time = |name: &str| report["time"][name].as_u64().unwrap();
    assert!(time("waste_ns") > 0 && time("waste_ns") < time("copies_ns") + time("allocation_ns"));

    let page: String = in_browser(&folder.path().join("a.html"))?;
    assert!(section(&page, "kernels").contains("step_l8</td>"), "{page}");
    for part in [
        "<code>place</code> and <code>speed</code> are mapped inside",
        "<mark>    8  #pragma omp target",
    ] {
        assert!(section(&page, "findings").contains(part), "{part}: {page}");
    }
    assert_eq!(section(&page, "timelines").matches("<title>step_l8: ").count(), 100);
    assert!(section(&page, "timelines").contains("memory, up to 4.0 MiB"));
    assert!(!["<script", "src=", "href=", "url("].iter().any(|loader| page.contains(loader)));
    Ok(())
}

#[test]
fn names_stay_text_in_a_page() -> Result<()> {
    let folder = TempDir::new()?;
    let run = run(&["--report", "odd.html"], &rough::program()?)?.args(["odd"]);
    run.folder(folder.path()).finish()?.passed()?;
    let page: String = in_browser(&folder.path().join("odd.html"))?;
    assert!(section(&page, "copies").contains("&lt;/title&gt;&lt;b id=odd&gt;"), "{page}");
    assert!(!page.contains("<b id=\"odd\">"), "{page}");
    Ok(())
}

#[test]
fn ranks_merge_into_one_report() -> Result<()> {
    let folder = TempDir::new()?;
    for rank in ["0", "1"] {
        let run = habit(&["--report", "p.json"], "map_in_loop")?.env("SLURM_PROCID", rank);
        run.folder(folder.path()).finish()?.passed()?;
    }
    let merge = |options: &[&str]| {
        offramp()?
            .args(["report", "p.rank1.json", "p.rank0.json"])
            .args(options)
            .folder(folder.path())
            .finish()
    };

    assert!(merge(&["-o", "all.json", "-o", "all.html"])?.status.success());
    let all: Value = json_in(&folder, "all.json")?;
    assert_eq!([&all["kernels"][0]["calls"], &all["findings"][0]["count"]], [10, 10]);
    assert_eq!([&all["processes"][0]["rank"], &all["processes"][1]["rank"]], [0, 1]);
    assert!(
        fs::read_to_string(folder.path().join("all.html"))?.contains("device 0 (cpu) of rank 1")
    );
    assert!(merge(&[])?.stdout.starts_with("offramp: profile of main, 2 processes\n"));

    let refused =
        merge(&["all.html"])?.said(&["cannot read all.html: it is not a profile's JSON"])?;
    assert_eq!(refused.status.code(), Some(2));
    Ok(())
}

#[test]
fn a_report_that_cannot_be_written_is_named() -> Result<()> {
    habit(&["--report", "/no/such/p.json"], "chunks")?
        .finish()?
        .said(&["there is no folder /no/such"])?;
    let outcome =
        habit(&[], "chunks")?.env("OFFRAMP_PROFILE_REPORT", "/dev/full").finish()?.passed()?;
    outcome.said(&["cannot write the report /dev/full"]).map(drop)
}
