//! Places in a test program's source.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::programs_folder;

/// `file:line` for the first line that has `marker`, in the source at `path` under `programs/`.
pub fn place_of(path: &str, marker: &str) -> Result<String> {
    let text: String = fs::read_to_string(programs_folder().join(path))?;
    let index: Option<usize> = text.lines().position(|line| line.contains(marker));
    let index: usize = index.with_context(|| format!("{path} has no `{marker}`"))?;
    Ok(format!("{}:{}", Path::new(path).file_name().unwrap_or_default().display(), index + 1))
}
