//! The guide, the Fortran page and the CI job do what they say.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offramp_tests::{Outcome, Run, programs_folder};
use tempfile::TempDir;
use xtask::dist::Profile;
use xtask::shell::{root, target};

/// The language and the text of each of a page's blocks.
fn blocks(page: &str) -> Result<Vec<(String, String)>> {
    let text: String = fs::read_to_string(root().join("docs").join(page))?;
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    Ok(fenced.map(|(language, text)| (language.into(), text.into())).collect())
}

fn shell(script: &str, folder: &Path) -> Result<Outcome> {
    let path = format!("{}/bin:{}", Profile::Release.folder().display(), std::env::var("PATH")?);
    let run = Run::within("300", "bash").args(["-ec", script]).folder(folder).env("PATH", path);
    run.env("OMP_TARGET_OFFLOAD", "mandatory")
        .env("OFFRAMP_CACHE_DIR", target("test-cache"))
        .finish()
}

fn patched(source: &str, diff: &str) -> Result<String> {
    let side = |other: char| -> String {
        diff.lines()
            .filter(|it| !it.starts_with(other))
            .map(|it| format!("{}\n", &it[1..]))
            .collect()
    };
    ensure!(source.contains(&side('+')), "this does not apply:\n{diff}");
    Ok(source.replacen(&side('+'), &side('-'), 1))
}

#[test]
fn the_guide_prints_what_it_shows() -> Result<()> {
    let folder = TempDir::new()?;
    let mut source: String = fs::read_to_string(programs_folder().join("guide/smooth.c"))?;
    let (mut script, mut outputs) = (String::new(), 0);

    // The first block builds Offramp. Each output is that of all the later commands so far.
    for (language, text) in blocks("guide.md")?.into_iter().skip(1) {
        match &*language {
            "c" => assert!(source.contains(&text), "{text}"),
            "sh" => script += &text,
            "diff" => source = patched(&source, &text)?,
            _ => {
                fs::write(folder.path().join("smooth.c"), &source)?;
                let Outcome { stdout, stderr, .. } = shell(&script, folder.path())?;
                let printed: String = stdout + &stderr;
                for line in text.lines().filter(|line| line.trim() != "...") {
                    assert!(printed.contains(line), "`{line}` is not in:\n{printed}");
                }
                outputs += 1;
            }
        }
    }
    assert_eq!(outputs, 4);
    Ok(())
}

/// Runs a page's first block with a test program under the name `copy`.
fn first_block(page: &str, program: &str, copy: &str) -> Result<(Outcome, TempDir)> {
    let folder = TempDir::new()?;
    fs::copy(programs_folder().join(program), folder.path().join(copy))?;
    let (_, script) = blocks(page)?.into_iter().next().context("the page has no block")?;
    Ok((shell(&script, folder.path())?, folder))
}

#[test]
fn the_ci_job_passes_a_correct_program_and_fails_a_race() -> Result<()> {
    let (outcome, folder) =
        first_block("ci.md", "checking/exact/correct-double-buffering.c", "app.c")?;
    outcome.passed()?;
    for report in ["sm_90.json", "sm_90.sarif", "gfx942.json", "gfx942.sarif"] {
        serde_json::from_slice::<serde_json::Value>(&fs::read(folder.path().join(report))?)?;
    }

    let (outcome, folder) = first_block("ci.md", "guide/smooth.c", "app.c")?;
    assert_eq!(outcome.status.code(), Some(99), "{outcome:?}");
    assert!(fs::read_to_string(folder.path().join("sm_90.sarif"))?.contains("race on `change`"));
    Ok(())
}

#[test]
fn the_fortran_page_builds_checks_and_profiles() -> Result<()> {
    let (outcome, _) = first_block("fortran.md", "checking/stencil.f90", "app.f90")?;
    outcome.passed()?.said(&["exactly: no findings", "offramp: profile of app"]).map(drop)
}
