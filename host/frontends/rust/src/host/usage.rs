//! Which streams may still be using some memory. Whatever else uses it waits for them first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_system::sync::Mutex;

use super::stream::{Batch, StreamState};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The work that streams have left on one buffer.
///
/// Work is added only while the buffer is borrowed for that access. So Rust's rules keep anything that
/// conflicts with it from looking here until it is there.
#[derive(Default)]
pub(crate) struct Usage {
    /// Spares the lock for memory that is not in any stream's use.
    is_pending: AtomicBool,
    pending: Mutex<Vec<(Arc<Batch>, Access)>>,
}

/// One buffer of an operation.
pub(crate) type Use<'a> = (&'a Usage, Access);

impl Usage {
    /// Waits for the work that conflicts with `access`, and fails if that has.
    #[inline]
    pub(crate) fn settle(&self, access: Access) -> Result<()> {
        self.settle_for(access, None)
    }

    /// As [`Usage::settle`], for an access that comes after all the work of `stream` anyway.
    #[inline]
    pub(crate) fn settle_for(&self, access: Access, stream: Option<&StreamState>) -> Result<()> {
        if self.is_pending.load(Ordering::Acquire) { self.wait(access, stream) } else { Ok(()) }
    }

    #[inline(never)]
    fn wait(&self, access: Access, stream: Option<&StreamState>) -> Result<()> {
        let conflicts = |(batch, earlier): &&(Arc<Batch>, Access)| {
            access.max(*earlier) == Access::Write && !stream.is_some_and(|it| batch.is_of(it))
        };
        // They stay listed until they are done, so that another reader waits too.
        let batches: Vec<Arc<Batch>> =
            self.pending.lock().iter().filter(conflicts).map(|(batch, _)| batch.clone()).collect();
        let outcomes: Vec<Result<()>> = batches.iter().map(|batch| batch.wait()).collect();

        let mut pending = self.pending.lock();
        pending.retain(|(batch, _)| !batches.iter().any(|done| Arc::ptr_eq(done, batch)));
        self.is_pending.store(!pending.is_empty(), Ordering::Release);
        outcomes.into_iter().collect()
    }

    pub(crate) fn add(&self, batch: &Arc<Batch>, access: Access) {
        let mut pending = self.pending.lock();
        pending.retain(|(batch, _)| !batch.has_succeeded());
        match pending.iter_mut().find(|(listed, _)| Arc::ptr_eq(listed, batch)) {
            Some((_, earlier)) => *earlier = access.max(*earlier),
            None => pending.push((batch.clone(), access)),
        }
        self.is_pending.store(true, Ordering::Release);
    }
}
