//! The user's own folder for what the command must keep on disk: libraries, and links to them.

use std::env;
use std::fs::DirBuilder;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// How long a file is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    /// For one run, so the temporary folder serves if the home does not.
    Now,
    /// For as long as a program that is linked to it.
    Lasting,
}

/// Does `work` in the first of the user's folders where it succeeds.
pub fn in_folder<T>(need: Retention, work: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let named =
        |name: &str| offramp_system::environment::path(name).filter(|path| path.is_absolute());
    let data = named("XDG_DATA_HOME").or_else(|| Some(named("HOME")?.join(".local/share")));
    let user: u32 = offramp_system::process::user();
    let temporary = [env::temp_dir(), "/tmp".into()].map(|top| top.join(format!("offramp-{user}")));
    let temporary = temporary.into_iter().filter(|_| need == Retention::Now);
    let mut reasons: Vec<String> = Vec::new();
    for folder in data.map(|data| data.join("offramp")).into_iter().chain(temporary) {
        match claim(&folder, user).and_then(|()| work(&folder)) {
            Ok(result) => return Ok(result),
            Err(why) => reasons.push(format!("{}: {why:#}; ", folder.display())),
        }
    }
    bail!("{}set XDG_DATA_HOME to a folder of your own", reasons.concat())
}

/// Code is loaded from the folder, so no other user may be able to change it.
fn claim(folder: &Path, user: u32) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (entry, found) = (folder.symlink_metadata()?, folder.metadata()?);
    let is_private = entry.uid() == user && found.uid() == user && found.mode() & 0o022 == 0;
    ensure!(is_private, "another user can change it");
    Ok(())
}

/// Whether a shell, the loader and a compiler's `-Wl` all take the path as it is.
fn is_plain(path: &Path) -> bool {
    let is_special = |byte: &u8| byte.is_ascii_whitespace() || b":,$".contains(byte);
    !path.as_os_str().as_bytes().iter().any(is_special)
}

/// The folder, or a link to it if its path has a space or the like.
pub fn plain_path(target: &Path, need: Retention) -> Result<PathBuf> {
    if is_plain(target) {
        return Ok(target.into());
    }
    let mut digest = DefaultHasher::new();
    target.hash(&mut digest);
    let link = in_folder(need, |folder| {
        ensure!(is_plain(folder), "its path has one too");
        let link = folder.join(format!("link-{:016x}", digest.finish()));
        match symlink(target, &link) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => ensure!(link.read_link()? == target, "{} leads elsewhere", link.display()),
        }
        Ok(link)
    });
    link.with_context(|| {
        format!(
            "{} has a space, colon, comma or $, and no link to it can be made",
            target.display()
        )
    })
}
