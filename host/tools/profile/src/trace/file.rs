//! A file of events that is whole JSON after every write, so that no kind of death can spoil it and
//! no signal handler is needed. Each write adds events over the last one's ending, and a new ending.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};

use offramp_system::stderr::write_unsignalled;
use offramp_system::{process, rank};

pub(super) struct TraceFile {
    file: File,
    pub(super) path: PathBuf,
    /// A pipe cannot be overwritten, so it gets an ending only at the end.
    is_stream: bool,
    /// Where the ending starts.
    settled: u64,
    len: u64,
    /// Writing past this would kill the program.
    most_len: u64,
}

/// `trace.json` with `tag` before its extension.
fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut name: OsString = path.file_stem().unwrap_or_default().into();
    name.push(format!(".{tag}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

impl TraceFile {
    /// Opens `path`, with the rank in its name, and the process id if another process is writing it.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let open =
            |path: &Path| File::options().write(true).create(true).truncate(false).open(path);
        let is_stream = path.metadata().is_ok_and(|found| !found.is_file());
        let mut path: PathBuf = match rank::in_job() {
            Some(rank) if !is_stream => tagged(path, &format!("rank{rank}")),
            _ => path.into(),
        };

        let mut file = open(&path)?;
        let is_taken = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        // A second trace in a pipe would spoil the first, and there is no name to vary.
        if file.metadata()?.file_type().is_fifo() && is_taken(&file) {
            return Err(io::Error::other("another process is writing to that pipe"));
        }
        if !is_stream {
            if is_taken(&file) {
                path = tagged(&path, &std::process::id().to_string());
                file = open(&path)?;
            }
            file.set_len(0)?;
        }
        Ok(Self { file, path, is_stream, settled: 0, len: 0, most_len: process::file_size_limit() })
    }

    /// Appends `text`, which this empties, and follows it with `ending`.
    pub(super) fn write(&mut self, text: &mut String, ending: &str) -> io::Result<()> {
        let added = text.len() as u64;
        let written = if self.is_stream {
            write_unsignalled(&self.file, text)
        } else {
            text.push_str(ending);
            let stale = self.len.saturating_sub(self.settled + text.len() as u64);
            text.extend((0..stale).map(|_| ' '));
            self.write_after_settled(text)
        };
        text.clear();
        written.inspect(|()| self.settled += added)
    }

    fn write_after_settled(&mut self, text: &str) -> io::Result<()> {
        self.len = self.settled + text.len() as u64;
        if self.len > self.most_len {
            return Err(io::Error::other("it is longer than `ulimit -f` allows"));
        }
        self.file.write_all_at(text.as_bytes(), self.settled)
    }

    /// Ends the file after the last whole write. Says whether more can follow.
    pub(super) fn end(&mut self, ending: &str) -> io::Result<bool> {
        if self.is_stream {
            return write_unsignalled(&self.file, ending).map(|()| false);
        }
        self.write_after_settled(ending)?;
        self.file.set_len(self.len).map(|()| true)
    }
}
