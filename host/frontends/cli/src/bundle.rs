//! The libraries inside a command that `cargo install` built, since Cargo installs only programs.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::private::{self, Retention};

/// Each file by its path under `lib`, then each link with its target, then a digest of them all.
type Bundle = (
    &'static [(&'static str, &'static [u8])],
    &'static [(&'static str, &'static str)],
    &'static str,
);

static BUNDLE: Bundle = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

/// The `lib` folder, written out unless it is whole, or `None` if this command has no libraries.
pub fn unpack(need: Retention) -> Option<Result<PathBuf>> {
    let (files, links, digest) = BUNDLE;
    let unpack_into = |folder: &Path| {
        let lib = folder.join(format!("{}-{digest}/lib", env!("CARGO_PKG_VERSION")));
        for (name, bytes) in files {
            write_unless_whole(&lib.join(name), bytes)?;
        }
        for (name, target) in links {
            match symlink(target, lib.join(name)) {
                Err(error)
                    if error.kind() != ErrorKind::AlreadyExists && !lib.join(name).exists() =>
                {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(lib)
    };
    (!files.is_empty())
        .then(|| private::in_folder(need, unpack_into).context("cannot unpack the libraries"))
}

/// The ranks of a job may all do this at once, so a file appears only when it is complete.
fn write_unless_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if path.metadata().is_ok_and(|found| found.len() == bytes.len() as u64) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // Not in the folder itself, where a loader of plugins or stand-ins could come upon it.
    let mut file = tempfile::NamedTempFile::new_in(folder.parent().unwrap_or(folder))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(0o755))?;
    file.into_temp_path().persist(path).map_err(|refusal| refusal.error)
}
