//! Surviving a `fork`. The child has one thread, and inherits the locks and unfinished work of the rest.
//!
//! | The child should | Use |
//! |---|---|
//! | Start afresh | [`PerProcess`] |
//! | Keep the value | [`ForkMutex`], or [`Guarded`] for several locks or a repair |
//! | Know that the value is not its own | [`Generation`] |
//! | Let go of something at once | [`in_child`] |
//!
//! All but the last can be fields of values. They share one set of `pthread_atfork` handlers, which is
//! registered on first use.

mod generation;
mod handlers;
mod per_process;

use std::sync::{Arc, Weak};

pub use self::generation::Generation;
use self::handlers::ForkParticipant;
pub(crate) use self::handlers::postpone;
pub use self::per_process::PerProcess;
use crate::sync::{Mutex, MutexGuard, RaceCell};

/// Which of the two processes a thread is in after a `fork`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The one that called it.
    Parent,
    /// The new one.
    Child,
}

/// Lets go of what [`Guarded::hold`] took.
pub type Release<'a> = Box<dyn FnOnce(Side) + 'a>;

/// A value whose locks are held across a `fork`, so that the child finds it whole.
pub trait Guarded: Send + Sync {
    /// Takes the locks. They must be leaves, since values are held in no particular order.
    fn hold(&self) -> Release<'_>;
}

impl<T: Send> Guarded for Mutex<T> {
    fn hold(&self) -> Release<'_> {
        let guard: MutexGuard<'_, T> = self.lock();
        Box::new(|_| drop(guard))
    }
}

/// Holds `value` across every later `fork`. It must be given only once.
pub fn guard(value: &'static dyn Guarded) {
    handlers::add(ForkParticipant::Static(value));
}

/// As [`guard`], for as long as `value` lives.
pub fn guard_shared<T: Guarded + 'static>(value: &Arc<T>) {
    let weak: Weak<T> = Arc::downgrade(value);
    handlers::add(ForkParticipant::Shared(weak));
}

/// Runs `handler` in the child of every later `fork`, once all locks are free again.
pub fn in_child(handler: fn()) {
    handlers::add(ForkParticipant::InChild(handler));
}

/// A mutex that a `fork` waits for, so that the child keeps the value. It must be a leaf.
#[derive(Debug, Default)]
pub struct ForkMutex<T>(RaceCell<Arc<Mutex<T>>>);

impl<T: Default + Send + 'static> ForkMutex<T> {
    /// The default value, which is made on first use.
    pub const fn new() -> Self {
        Self(RaceCell::new())
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let guarded = || {
            let mutex: Arc<Mutex<T>> = Arc::default();
            guard_shared(&mutex);
            mutex
        };
        self.0.get_or_init(guarded).lock()
    }
}
