//! Telling the plugins that have started which libraries come and go.

use std::sync::Arc;

use offramp_core::registry::Library;

use crate::loading::with_load;
use crate::runtime::Runtime;
use crate::starting::is_recognized;

impl Runtime {
    /// Tells each started plugin that has not heard of the library, if it has an image for it.
    pub(crate) fn announce(&self, library: &Arc<Library>) {
        for (number, plugin) in self.plugins.iter().enumerate() {
            if let (Some(driver), Some(Ok(_))) = (plugin.usable(), plugin.started.get())
                && let Some(image) = library.images.iter().position(|i| is_recognized(driver, i))
                && self.claim_announcement(library, number)
            {
                with_load(library, image, &[], |load| driver.library_added(load));
            }
        }
    }

    /// Whether to tell the plugin. It would never hear the end of a library that has unregistered.
    fn claim_announcement(&self, library: &Arc<Library>, plugin: usize) -> bool {
        let mut state = self.state.lock();
        let is_registered = state.registry.find(library.identity).is_some_and(|id| {
            let is_same = state.registry.library(id).is_some_and(|now| Arc::ptr_eq(now, library));
            is_same && !state.retirements.contains(id)
        });
        is_registered && state.announced.insert((token(library), plugin))
    }

    /// Tells the plugins that heard of the library that it is gone.
    pub(crate) fn withdraw(&self, library: &Arc<Library>) {
        for (number, plugin) in self.plugins.iter().enumerate() {
            let has_heard = self.state.lock().announced.remove(&(token(library), number));
            if let (true, Some(driver)) = (has_heard, plugin.usable()) {
                driver.library_removed(token(library));
            }
        }
    }
}

/// What plugins know a library by. It is unique even among the runtimes of one process.
pub(crate) fn token(library: &Arc<Library>) -> u64 {
    Arc::as_ptr(library).addr() as u64
}
