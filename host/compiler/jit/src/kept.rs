//! Keeping the code that the JIT makes for a GPU beside the bitcode that it came from.
//!
//! A compilation gets a folder that is named after its code. It has `code`, the image as `0.bc`, and
//! the image's providers from `1.bc` on.

use std::path::{Path, PathBuf};
use std::{fs, io};

use offramp_system::environment;

use crate::{Compilation, Target};

/// Names the folder to keep compilations in.
pub const VARIABLE: &str = "OFFRAMP_JIT_KEEP";

fn folder_of(root: &Path, code: &[u8]) -> PathBuf {
    root.join(&blake3::hash(code).to_hex()[..32])
}

/// Records under `root` that `code` came from `bitcode`.
pub fn store(root: &Path, code: &[u8], bitcode: &[&[u8]]) -> io::Result<()> {
    let folder = folder_of(root, code);
    if folder.exists() {
        return Ok(());
    }
    fs::create_dir_all(root)?;
    let draft = tempfile::tempdir_in(root)?;
    fs::write(draft.path().join("code"), code)?;
    for (index, bytes) in bitcode.iter().enumerate() {
        fs::write(draft.path().join(format!("{index}.bc")), bytes)?;
    }
    // Another process may have been quicker.
    fs::rename(draft.path(), &folder).or_else(|why| if folder.exists() { Ok(()) } else { Err(why) })
}

/// The bitcode that `code` came from, or none if it was not kept.
pub fn bitcode_of(root: &Path, code: &[u8]) -> Vec<Vec<u8>> {
    let folder = folder_of(root, code);
    (0..).map_while(|index: usize| fs::read(folder.join(format!("{index}.bc"))).ok()).collect()
}

pub(crate) fn store_if_asked(compilation: &Compilation<'_>, code: &[u8]) {
    let root = environment::path(VARIABLE);
    let (Some(root), Target::Gpu(_)) = (root, &compilation.target) else { return };
    let providers = compilation.providers.iter().map(|provider| &provider[..]);
    let bitcode: Vec<&[u8]> = [compilation.image].into_iter().chain(providers).collect();
    if let Err(why) = store(&root, code, &bitcode) {
        offramp_system::stderr::warn(format_args!(
            "{VARIABLE}={} cannot be written: {why}",
            root.display()
        ));
    }
}
