//! Work that goes on while its submitter does something else.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use crate::{Device, Error, Result};

type Work = Box<dyn FnOnce(&Device) + Send>;

/// Runs work on a device in the order that it is submitted. Different queues overlap, with each other
/// and with the host.
///
/// Work owns the buffers that it uses, and hands them on through its [`Event`]. To overlap work that
/// borrows, use [`std::thread::scope`] and the device itself. Dropping a queue waits for its work.
///
/// ```
/// let device = offramp::Runtime::new().best_device()?;
/// let (sending, fetching) = (device.queue()?, device.queue()?);
/// let sent = sending.submit(|device| device.upload(&[1_u8, 2, 3]));
/// let fetched = fetching.submit(move |_| sent.wait()?.to_vec());
/// assert_eq!(fetched.wait()?, [1, 2, 3]);
/// # Ok::<(), offramp::Error>(())
/// ```
#[derive(Debug)]
pub struct Queue {
    /// Both are taken when it is dropped.
    running: Option<(mpsc::Sender<Work>, JoinHandle<()>)>,
}

/// The end of some work in a [`Queue`], and its result.
#[must_use = "only `wait` tells whether the work failed"]
pub struct Event<R>(Arc<Outcome<R>>);

struct Outcome<R> {
    result: Mutex<Option<thread::Result<Result<R>>>>,
    is_set: Condvar,
}

impl<R> Outcome<R> {
    fn lock(&self) -> MutexGuard<'_, Option<thread::Result<Result<R>>>> {
        self.result.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Device {
    /// A new queue, with a host thread of its own.
    pub fn queue(&self) -> Result<Queue> {
        let (device, (sender, receiver)) = (self.clone(), mpsc::channel::<Work>());
        let serve = move || {
            for work in receiver {
                // A result that no one waits for is dropped here, and even that may panic.
                drop(panic::catch_unwind(AssertUnwindSafe(|| work(&device))));
            }
        };
        let thread = thread::Builder::new().name("offramp-queue".into()).spawn(serve);
        let thread =
            thread.map_err(|why| Error::Device(format!("cannot start a queue's thread: {why}")))?;
        Ok(Queue { running: Some((sender, thread)) })
    }
}

impl Queue {
    /// Has `work` run after all that was submitted before it, whether or not that fails.
    pub fn submit<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Device) -> Result<R> + Send + 'static,
    ) -> Event<R> {
        let event = Event(Arc::new(Outcome { result: Mutex::new(None), is_set: Condvar::new() }));
        let outcome = Arc::clone(&event.0);
        let work: Work = Box::new(move |device: &Device| {
            let result = panic::catch_unwind(AssertUnwindSafe(|| work(device)));
            *outcome.lock() = Some(result);
            outcome.is_set.notify_all();
        });
        // The thread serves for as long as the sender lives.
        drop(self.running.as_ref().map(|(sender, _)| sender.send(work)));
        event
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Work may own the last reference to its own queue.
        if let Some((sender, serving)) = self.running.take()
            && serving.thread().id() != thread::current().id()
        {
            drop(sender);
            drop(serving.join());
        }
    }
}

impl<R> Event<R> {
    /// Whether the work has ended, so that [`Event::wait`] would not block.
    pub fn is_done(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Waits for the work, and gives its result. If its host code panicked, so does this.
    pub fn wait(self) -> Result<R> {
        let mut slot = self.0.lock();
        loop {
            match slot.take() {
                Some(result) => return result.unwrap_or_else(|panic| panic::resume_unwind(panic)),
                None => slot = self.0.is_set.wait(slot).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

impl<R> fmt::Debug for Event<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("is_done", &self.is_done()).finish()
    }
}
