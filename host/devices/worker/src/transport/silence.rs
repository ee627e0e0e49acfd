//! How long the other side has been silent.

use std::time::{Duration, Instant};

use crate::protocol::Undelivered;

/// The most that counts of the time between two looks. A program that was suspended, and its `ssh`
/// with it, has not been listening.
const LONGEST_GAP: Duration = Duration::from_millis(500);

pub(super) struct Silence {
    patience: Option<Duration>,
    last_look: Option<Instant>,
    total: Duration,
}

impl Silence {
    /// With no `patience`, it may last for ever.
    pub(super) fn new(patience: Option<Duration>) -> Self {
        Self { patience, last_look: None, total: Duration::ZERO }
    }

    #[inline]
    pub(super) fn end(&mut self) {
        (self.last_look, self.total) = (None, Duration::ZERO);
    }

    /// A look has found nothing.
    pub(super) fn go_on(&mut self) -> Result<(), Undelivered> {
        let Some(patience) = self.patience else { return Ok(()) };
        let now = Instant::now();
        if let Some(last) = self.last_look.replace(now) {
            self.total += LONGEST_GAP.min(now - last);
        }
        if self.total < patience { Ok(()) } else { Err(Undelivered::Stalled(patience)) }
    }
}
