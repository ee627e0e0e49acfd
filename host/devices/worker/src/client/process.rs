//! The worker's process.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use offramp_system::guarded::GuardedFile;
use offramp_system::process::{self, ChildProcess};

use crate::transport;

const PROGRAM: &str = "offramp-worker";

pub(super) struct WorkerProcess {
    child: ChildProcess,
    pub(super) socket: GuardedFile<UnixStream>,
}

impl WorkerProcess {
    pub(super) fn start(folder: &Path, file: BorrowedFd<'_>) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let socket: GuardedFile<UnixStream> = GuardedFile::new(socket)?;
        let passed = [(theirs.as_fd(), transport::SOCKET), (file, transport::FILE)];
        let environment = process::environment_without_tools();
        let child =
            ChildProcess::spawn(&folder.join(PROGRAM), &["serve".as_ref()], environment, &passed)?;
        Ok(Self { child, socket })
    }

    /// Tells the worker to go, waits for that, and says how it went.
    pub(super) fn end(&self) -> String {
        // It may have gone already.
        let _ = self.socket.get().and_then(|socket| socket.shutdown(Shutdown::Both));
        self.child.reap().to_string()
    }
}
