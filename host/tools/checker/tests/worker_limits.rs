//! The limit on a message's size, and that a length alone takes no memory.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use offramp_plugin::Failure;
use offramp_worker::protocol::{
    self, Answer, Channel, MAX_MESSAGE, Reply, Undelivered, WorkerRequest,
};
use offramp_worker::transport::{self, Mailbox, MailboxEnd, Socket};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::futex;

const TOO_LARGE: Undelivered = Undelivered::TooLarge(MAX_MESSAGE + 1);

/// A worker that serves the first mailbox, and dies if it allocates half a gigabyte.
struct Worker {
    child: Child,
    socket: UnixStream,
    mailbox: &'static Mailbox,
}

impl Worker {
    fn start() -> Self {
        let flags = rustix::fs::MemfdFlags::CLOEXEC;
        let file = File::from(rustix::fs::memfd_create("mailboxes", flags).unwrap());
        file.set_len(transport::MEMORY_OFFSET as u64).unwrap();
        let (socket, theirs) = UnixStream::pair().unwrap();
        let passed = [(theirs.as_fd(), transport::SOCKET), (file.as_fd(), transport::FILE)]
            .map(|(fd, number)| (rustix::io::fcntl_dupfd_cloexec(fd, 10).unwrap(), number));
        let prepare = move || {
            for (fd, number) in &passed {
                // SAFETY: the child has no other use for these numbers.
                unsafe { libc::dup2(fd.as_raw_fd(), *number) };
            }
            // A thread's stack counts as data, and is as large as the limit on stacks.
            for (resource, bytes) in [(Resource::Stack, 8 << 20), (Resource::Data, 512 << 20)] {
                setrlimit(resource, Rlimit { current: Some(bytes), maximum: Some(bytes) })?;
            }
            Ok(())
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_offramp-worker"));
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(prepare) };
        let child = command.arg("serve").stderr(Stdio::piped()).spawn().unwrap();
        Socket(&socket).name_mailbox(0).unwrap();
        let (access, len) = (ProtFlags::READ | ProtFlags::WRITE, size_of::<Mailbox>());
        // SAFETY: the file starts with a mailbox, which stays mapped.
        let mailbox = unsafe {
            &*mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, &file, 0).unwrap().cast()
        };
        Self { child, socket, mailbox }
    }

    fn end(&self) -> MailboxEnd<'_> {
        // SAFETY: a test has one end at a time.
        unsafe { MailboxEnd::new(self.mailbox, Some(self.socket.as_fd())) }
    }

    fn ask(&self, request: &WorkerRequest<'_>) -> Reply {
        let mut end = self.end();
        protocol::send(&mut end, request).unwrap();
        protocol::receive(&mut end).unwrap()
    }

    /// Gives the worker its turn, with a part that claims to start `len` bytes.
    fn claim(&self, len: usize) {
        let [turn, left] = self.header();
        left.store(len as u32, Ordering::Relaxed);
        turn.store(1, Ordering::Release);
        futex::wake(turn, futex::Flags::empty(), 1).unwrap();
    }

    fn header(&self) -> &[AtomicU32; 2] {
        // SAFETY: a mailbox starts with these two words.
        unsafe { &*std::ptr::from_ref(self.mailbox).cast() }
    }

    fn last_error(self) -> String {
        let output = self.child.wait_with_output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{said}");
        said
    }
}

#[test]
fn a_message_over_the_limit_is_not_encoded() {
    let megabyte = vec![0; 1 << 20];
    let parts = vec![serde_bytes::Bytes::new(&megabyte); 1 << 20];
    let why = protocol::encode(&parts).unwrap_err().to_string();
    assert_eq!(why, "a message of 1099514773507 bytes is over the limit of 2 GiB");
}

#[test]
fn a_message_over_the_limit_is_not_sent_and_the_worker_goes_on() {
    // Its pages are never touched, so it takes no memory.
    let (worker, message) = (Worker::start(), vec![0; MAX_MESSAGE + 1]);
    assert_eq!(worker.end().send(&message), Err(TOO_LARGE));
    assert_eq!(Socket(&worker.socket).send(&message), Err(TOO_LARGE));
    let in_many_parts = WorkerRequest::Locate(vec![0; 100_000]);
    assert!(matches!(worker.ask(&in_many_parts).answer, Ok(Answer::Line(None))));
}

#[test]
fn a_message_over_the_limit_is_refused_by_its_length() {
    let worker = Worker::start();
    worker.claim(MAX_MESSAGE + 1);
    assert_eq!(worker.last_error(), format!("offramp-worker: error: {TOO_LARGE}\n"));

    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.write_all(&(MAX_MESSAGE as u32 + 1).to_le_bytes()).unwrap();
    assert_eq!(Socket(&ours).receive(), Err(TOO_LARGE));
}

#[test]
fn a_length_within_the_limit_takes_no_memory() {
    let worker = Worker::start();
    let refusal = worker.ask(&WorkerRequest::Read(0..1 << 30)).answer.unwrap_err();
    assert_eq!(
        Failure::from(refusal).to_string(),
        "a read of 1073741824 bytes is over the limit of 4194304"
    );
    worker.claim(MAX_MESSAGE);
    // Once the worker has taken that part, this one does not follow from it.
    worker.end().send(&[]).unwrap();
    assert_eq!(worker.last_error(), "offramp-worker: error: a message is malformed\n");
}
