//! `cargo xtask package`: one archive that works from wherever it is unpacked.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use offramp_system::arch::TRIPLE;

use crate::dist::{self, Profile};
use crate::shell::{self, root, target};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run() -> Result<()> {
    dist::build(Profile::Release)?;
    println!("wrote {}", archive()?.display());
    Ok(())
}

/// Packs what [`dist::build`] has made, and returns the archive.
pub fn archive() -> Result<PathBuf> {
    let folder = target("package");
    let name = format!("offramp-{VERSION}-{TRIPLE}");
    let (top, archive) = (folder.join(&name), folder.join(format!("{name}.tar.gz")));
    shell::empty_folder(&folder)?;
    shell::output(Command::new("cp").arg("-a").arg(Profile::Release.folder()).arg(&top))?;
    // These links lead to the vendors' files on this machine.
    fs::remove_dir_all(top.join("lib/offramp/toolkits"))?;

    let (command, share) = (top.join("bin/offramp"), top.join("share"));
    shell::output(Command::new(command).arg("--write-manuals").arg(&share))?;
    let manual = share.join("doc/offramp");
    fs::create_dir_all(&manual)?;
    let pages = ["README.md", "docs"].map(|page| root().join(page));
    shell::output(Command::new("cp").arg("-r").args(pages).arg(manual))?;

    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--mode=u+rw,go=rX"]);
    shell::output(tar.arg("--file").arg(&archive).arg("--directory").arg(&folder).arg(&name))?;
    fs::remove_dir_all(top)?;
    Ok(archive)
}
