//! `offramp inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use offramp::internal::Runtime;
use offramp_inspect::{FileReport, printable};
use offramp_jit::Jit;
use offramp_jit::cache::Cache;
use offramp_system::stderr;
use serde_json::json;

use crate::Selection;
use crate::installation::Installation;

#[derive(Args)]
pub struct InspectOptions {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write each image into this folder
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
    /// Executables, libraries, object files, archives, offload containers, images or .hcf files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// The installation's JIT, or why there is none.
pub fn jit(installation: &Installation) -> Result<Jit, String> {
    let cache = Cache::from_environment(&stderr::warn);
    Jit::new(&installation.lib.join("offramp"), cache)
}

pub fn run(installation: &Installation, request: &InspectOptions) -> Result<ExitCode> {
    let runtime = Runtime::new(&installation.config(&request.selection.plugins)?);
    let jit = jit(installation);
    let mut files: Vec<FileReport> =
        offramp_inspect::survey(&request.files, jit.as_ref().map_err(String::as_str), &runtime);
    if let Some(folder) = &request.extract {
        offramp_inspect::extract(&mut files, folder).map_err(|why| anyhow!(printable(&why)))?;
    }

    let text: String = if request.json {
        // JSON's own escapes leave some control codes as they are.
        format!("{:#}", json!({"files": files})).lines().map(|it| printable(it) + "\n").collect()
    } else {
        let readable =
            files.iter().filter(|file| file.errors.is_empty() || !file.images.is_empty());
        readable.map(FileReport::to_string).collect::<Vec<String>>().join("\n")
    };
    let mut status: ExitCode = crate::print(&text)?;

    for file in &files {
        for error in &file.errors {
            let line: String = printable(&format!("{}: {error}", file.path.display()));
            stderr::error(format_args!("{line}"));
            status = ExitCode::from(2);
        }
    }
    Ok(status)
}
