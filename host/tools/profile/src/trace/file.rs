//! Where a trace goes: a file that is always whole JSON, or a pipe.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use offramp_system::guarded::{FileIdentity, GuardedFile};
use offramp_system::stderr::write_unsignalled;
use offramp_system::{deferral, descriptor, rank};

use super::paged::{ENDING, PagedJson};

pub(super) struct TraceFile {
    file: GuardedFile<File>,
    pub(super) path: PathBuf,
    /// None for a pipe, which cannot be overwritten, and so gets an ending only at the end.
    pages: Option<PagedJson>,
}

/// `trace.json` with `tag` before its extension.
pub(crate) fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut name: OsString = path.file_stem().unwrap_or_default().into();
    name.push(format!(".{tag}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

fn is_taken(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

fn send(pipe: &File, text: &str) -> io::Result<()> {
    // A reader that has stopped must not make the program deaf to signals.
    if !descriptor::is_soon_writable(pipe.as_fd()) {
        deferral::stop_deferring();
    }
    write_unsignalled(pipe, text)
}

impl TraceFile {
    /// Opens `path`, with the rank in its name, and the process id if another process is writing it.
    pub(super) fn create(path: &Path, header: &str) -> io::Result<Self> {
        let is_stream = path.metadata().is_ok_and(|found| !found.is_file());
        let open = |path: &Path| {
            let mut options = File::options();
            GuardedFile::new(
                options.read(!is_stream).write(true).create(true).truncate(false).open(path)?,
            )
        };
        let mut path: PathBuf = match rank::in_job() {
            Some(rank) if !is_stream => tagged(path, &format!("rank{rank}")),
            _ => path.into(),
        };

        // Opening a pipe waits for its reader.
        if is_stream {
            deferral::stop_deferring();
        }
        let mut file: GuardedFile<File> = open(&path)?;
        if is_stream {
            // A second trace in a pipe would spoil the first, and there is no name to vary.
            if file.get()?.metadata()?.file_type().is_fifo() && is_taken(file.get()?) {
                return Err(io::Error::other("another process is writing to that pipe"));
            }
            send(file.get()?, header)?;
            return Ok(Self { file, path, pages: None });
        }

        if is_taken(file.get()?) {
            path = tagged(&path, &std::process::id().to_string());
            file = open(&path)?;
        }
        file.get()?.set_len(0)?;
        let pages = Some(PagedJson::begin(file.get()?, header)?);
        Ok(Self { file, path, pages })
    }

    /// Opens the file again if the program has closed it, and the name still leads there.
    fn reopen_if_closed(&mut self) -> io::Result<()> {
        let Err(closed) = self.file.get() else { return Ok(()) };
        if self.pages.is_none() || !self.path.is_file() {
            return Err(closed);
        }

        let file: File = File::options().read(true).write(true).open(&self.path)?;
        if FileIdentity::of(&file)? != self.file.identity() || is_taken(&file) {
            return Err(closed);
        }
        // The old one would close its number if the new one had it.
        std::mem::forget(std::mem::replace(&mut self.file, GuardedFile::new(file)?));
        Ok(())
    }

    /// Adds the `finished` records. A file then ends with the `running` ones, until the next write.
    pub(super) fn write(&mut self, finished: &str, running: &str) -> io::Result<()> {
        self.reopen_if_closed()?;
        let file: &File = self.file.unchecked();
        match &mut self.pages {
            Some(pages) => pages.write(file, finished, running),
            None => send(file, finished),
        }
    }

    /// Ends a pipe with the `running` records. Says whether more can follow, as it can in a file.
    pub(super) fn end(&mut self, running: &str) -> io::Result<bool> {
        match self.pages {
            Some(_) => self.write("", running).map(|()| true),
            None => send(self.file.get()?, &format!("{running}{ENDING}")).map(|()| false),
        }
    }
}
