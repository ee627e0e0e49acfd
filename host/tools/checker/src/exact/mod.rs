//! Exact checking: the simulator runs kernels that tell of every access, and a shadow knows every byte.

mod access;
mod backend;
mod engine;
mod hooks;
mod images;
mod incidents;
mod objects;
mod shadow;
mod space;
mod transfers;
mod words;

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use offramp_core::check::shadow::state::OPEN;
use offramp_core::check::{Allocation, ByteSet, Results};
use offramp_core::mapping::Mapping;
use offramp_system::fork::{self, ForkMutex};
use offramp_system::sync::Mutex;

pub(crate) use self::backend::{ExactBackend, SimulatorSource};
use self::engine::Engine;
pub(crate) use self::space::{DEVICES, Space};
use crate::report::FindingId;

/// The checker's side of the simulator.
pub(crate) struct Simulated {
    pub(crate) space: Space,
    /// It is held while a kernel runs, and never together with a device's state.
    engine: Arc<Mutex<Engine>>,
    /// What each incident has been reported as.
    reported: ForkMutex<HashMap<usize, FindingId>>,
}

impl Simulated {
    fn new() -> io::Result<Self> {
        let engine = Engine::new()?;
        let (space, engine) = (engine.space, Arc::new(Mutex::new(engine)));
        fork::guard_shared(&engine);
        Ok(Self { space, engine, reported: ForkMutex::new() })
    }

    /// Whether a kernel could use all of these bytes.
    pub(crate) fn is_open(&self, address: usize, len: usize) -> bool {
        let shadow = &mut self.engine.lock().shadow;
        let end: usize = address.saturating_add(len);
        shadow.state(end - 1) != 0 && shadow.survey(address..end).0 & OPEN != 0
    }

    pub(crate) fn add_mapping(&self, block: Range<usize>, mapping: &Mapping) {
        if !block.is_empty() {
            let host: Range<usize> = mapping.range.start().0..mapping.range.end().0;
            self.engine.lock().add_mapping(block, mapping.device.0, host);
        }
    }

    /// The offsets of the bytes that kernels have changed, and the host has the old values of.
    pub(crate) fn unfetched(&self, allocation: &Allocation) -> ByteSet {
        self.engine.lock().unfetched(allocation.placement.section.start)
    }

    pub(crate) fn results(&self, allocation: &Allocation) -> Results {
        self.engine.lock().results(allocation.placement.section.start)
    }
}
