//! `OFFRAMP_JIT_KEEP`: showing the user the code that the JIT makes for a GPU, beside its bitcode.
//!
//! A compilation gets a folder whose name is the first 32 digits of its code's BLAKE3 hash. It has
//! `code`, the image as `0.bc`, and the image's providers from `1.bc` on.

use std::path::Path;
use std::{fs, io, iter};

use offramp_system::{environment, stderr};

use crate::{Compilation, Target};

/// Names the folder to keep compilations in.
const VARIABLE: &str = "OFFRAMP_JIT_KEEP";

pub(crate) fn keep_if_asked(compilation: &Compilation<'_>, code: &[u8]) {
    if let Target::Gpu(_) = compilation.target
        && let Some(root) = environment::path(VARIABLE)
        && let Err(why) = keep(&root, compilation, code)
    {
        stderr::warn(format_args!("{VARIABLE}={} cannot be written: {why}", root.display()));
    }
}

fn keep(root: &Path, compilation: &Compilation<'_>, code: &[u8]) -> io::Result<()> {
    let folder = root.join(&blake3::hash(code).to_hex()[..32]);
    if folder.exists() {
        return Ok(());
    }

    fs::create_dir_all(root)?;
    let draft = tempfile::tempdir_in(root)?;
    fs::write(draft.path().join("code"), code)?;
    let providers = compilation.providers.iter().map(|provider| &provider[..]);
    for (index, bitcode) in iter::once(compilation.image).chain(providers).enumerate() {
        fs::write(draft.path().join(format!("{index}.bc")), bitcode)?;
    }

    // Another process may have been quicker.
    fs::rename(draft.path(), &folder).or_else(|why| if folder.exists() { Ok(()) } else { Err(why) })
}
