//! The project as a git repository, for tests that depend on it or install from it as a user would.

use std::fs;
use std::process::Command;

use anyhow::Result;
use xtask::shell::{self, root, target};

/// The URL of a repository whose one commit is the working tree. Unchanged files make the same commit,
/// so cargo can reuse what it built from it.
pub fn repository_url() -> Result<String> {
    let folder = target("repository.git");
    fs::create_dir_all(&folder)?;
    let lock = fs::File::create(target("repository.lock"))?;
    lock.lock()?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(root()).env("GIT_DIR", &folder).env_remove("GIT_INDEX_FILE");
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Offramp").env(format!("GIT_{role}_EMAIL"), "");
            git.env(format!("GIT_{role}_DATE"), "2000-01-01T00:00:00Z");
        }
        shell::output(git.args(arguments)).map(|printed| printed.trim().to_owned())
    };
    git(&["init", "--quiet", "--bare", "--initial-branch=main"])?;
    git(&["--work-tree=.", "add", "--all"])?;
    let commit = git(&["commit-tree", &git(&["write-tree"])?, "-m", "The working tree"])?;
    git(&["update-ref", "HEAD", &commit])?;
    Ok(format!("file://{}", folder.display()))
}
