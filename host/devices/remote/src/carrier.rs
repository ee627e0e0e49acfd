//! What a link runs over: a command that this process has started, or a rank of its job.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use offramp_system::guarded::GuardedFile;
use offramp_system::sync::Mutex;
use offramp_system::{descriptor, process};
use offramp_worker::protocol::Undelivered;
use offramp_worker::transport::frame::{FrameReceiver, FrameSender};
use offramp_worker::transport::mpi::{Job, RankReceiver, RankSender};
use offramp_worker::transport::stream::{LOOK_INTERVAL, StreamReceiver, StreamSender};

use crate::settings::PROGRAMS_OWN;

/// How long a command gets to end by itself, once its streams have closed.
const GRACE: Duration = Duration::from_secs(1);

/// What a shell and `ssh` exit with when they cannot find the command.
const NOT_FOUND: i32 = 127;

pub(crate) type Ends = (Box<dyn FrameSender>, Box<dyn FrameReceiver>);

pub(crate) enum Carrier {
    Command { text: String, child: Mutex<Child>, socket: &'static GuardedFile<UnixStream> },
    Rank(u32),
}

impl Carrier {
    /// Runs `via` with `offramp serve` after it.
    pub(crate) fn command(via: &OsStr, patience: Duration) -> io::Result<(Self, Ends)> {
        // Unlike a pipe, a socket can time out, and raises no signal when its reader has gone.
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(LOOK_INTERVAL))?;
        socket.set_write_timeout(Some(LOOK_INTERVAL))?;

        let socket: GuardedFile<UnixStream> = GuardedFile::new(socket)?;

        let script: OsString = [via, "offramp serve".as_ref()].join(" ".as_ref());
        let is_inherited = |(name, _): &(OsString, _)| !PROGRAMS_OWN.iter().any(|own| name == own);
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(script).env_clear();
        command.envs(process::environment_without_tools().filter(is_inherited));
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let child: Mutex<Child> = Mutex::new(command.spawn()?);

        let socket: &GuardedFile<UnixStream> = Box::leak(Box::new(socket));
        let sender = StreamSender::new(socket, Some(patience));
        let receiver = StreamReceiver::from_server(socket, patience);
        let text: String = via.display().to_string();
        Ok((Self::Command { text, child, socket }, (Box::new(sender), Box::new(receiver))))
    }

    pub(crate) fn rank(job: &'static Job, rank: u32, patience: Duration) -> (Self, Ends) {
        let sender = RankSender::new(job, rank, Some(patience));
        let receiver = RankReceiver::new(job, rank, Some(patience));
        (Self::Rank(rank), (Box::new(sender), Box::new(receiver)))
    }

    /// What the user knows it by.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Command { text, .. } => format!("`{text}`"),
            Self::Rank(rank) => format!("rank {rank}"),
        }
    }

    /// Closes a command's streams, and gives its status if it then ends by itself. If not, it is killed.
    pub(crate) fn close(&self) -> Option<ExitStatus> {
        let Self::Command { child, socket, .. } = self else { return None };
        // Any of these fails only if the command has gone, or the program has waited for it.
        let _ = socket.get().and_then(|socket| socket.shutdown(Shutdown::Both));
        let (mut child, began) = (child.lock(), Instant::now());
        while began.elapsed() < GRACE {
            match child.try_wait() {
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                ended => return ended.ok().flatten(),
            }
        }
        process::kill_with_descendants(child.id());
        let _ = child.wait();
        None
    }

    /// Closes it, and says what has become of the server, as the end of a sentence.
    pub(crate) fn explain(&self, why: Undelivered, has_answered: bool) -> String {
        let status: Option<ExitStatus> = self.close();
        let ending = status.map(|it| (it.code(), it.signal()));
        match (why, self, ending) {
            (Undelivered::Stalled(time), ..) => format!(
                "has not answered for {} s; --timeout or OFFRAMP_REMOTE_TIMEOUT sets the limit",
                time.as_secs()
            ),
            (Undelivered::Lost, Self::Rank(_), _) => "is cut off, since MPI has failed".into(),
            (Undelivered::Lost, _, Some((Some(NOT_FOUND), _))) if !has_answered => format!(
                "did not start: a command was not found (status {NOT_FOUND}); \
                 install Offramp there, with `offramp` on the PATH"
            ),
            (Undelivered::Lost, _, ending) => {
                let what: &str = if has_answered { "has died" } else { "did not start" };
                match ending {
                    Some((Some(code), _)) => {
                        format!("{what}: its command exited with status {code}")
                    }
                    Some((_, Some(signal))) => format!("{what}: its command got signal {signal}"),
                    _ => format!("{what}: its streams have closed"),
                }
            }
            (why, ..) if has_answered => format!("was cut off, since {why}"),
            _ => "does not speak this version of Offramp's protocol".into(),
        }
    }

    /// In the child of a `fork`, which would otherwise keep the server alive after the program.
    pub(crate) fn abandon(&self) {
        if let Self::Command { socket, .. } = self
            && let Ok(socket) = socket.get()
        {
            // SAFETY: the socket is never dropped, and a link does nothing in such a child.
            unsafe { descriptor::close(socket.as_fd()) };
        }
    }
}
