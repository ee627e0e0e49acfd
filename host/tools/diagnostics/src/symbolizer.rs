//! The source line of an address in the host's code.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use offramp_system::process::{self, ChildProcess};

/// Has an installation's worker program read debug information, so that no host need carry the code
/// for it.
#[derive(Clone, Debug)]
pub struct Symbolizer {
    program: PathBuf,
}

impl Symbolizer {
    /// For the installation whose plugins are in `folder`.
    pub fn in_folder(folder: &Path) -> Self {
        Self { program: folder.join("offramp-worker") }
    }

    /// `file:line` for the first of these addresses, each in its ELF file, that is in a program's own source.
    pub fn locate(&self, frames: &[(&Path, usize)]) -> Option<String> {
        self.ask("locate", frames)
    }

    /// The same for each of them, and for each call that was inlined at one.
    pub fn stack(&self, frames: &[(&Path, usize)]) -> Vec<String> {
        self.ask("stack", frames).unwrap_or_default().lines().map(String::from).collect()
    }

    fn ask(&self, mode: &str, frames: &[(&Path, usize)]) -> Option<String> {
        let addresses: Vec<String> =
            frames.iter().map(|(_, address)| address.to_string()).collect();
        let pairs = frames.iter().zip(&addresses);
        let pairs = pairs.flat_map(|((file, _), address)| [file.as_os_str(), address.as_ref()]);
        let arguments: Vec<&OsStr> = [mode.as_ref()].into_iter().chain(pairs).collect();

        let (mut reader, writer) = io::pipe().ok()?;
        let environment = process::environment_without_tools();
        let child =
            ChildProcess::spawn(&self.program, &arguments, environment, &[(writer.as_fd(), 1)])
                .ok()?;
        drop(writer);

        let mut line = String::new();
        let read = reader.read_to_string(&mut line);
        child.reap();
        read.ok().filter(|&len| len > 0).map(|_| line)
    }
}
