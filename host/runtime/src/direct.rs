//! Launching with no construct: by a kernel's name, and with values that need no mapping.

use std::ffi::CStr;

use offramp_core::registry::{Library, LibraryId};
use offramp_plugin::Failure;
use offramp_plugin::table::{Launch, Queue, SymbolKind};

use crate::device::Device;
use crate::error::{Error, Result};
use crate::runtime::Runtime;

impl Runtime {
    /// Whether the library has an image that the device can run.
    pub fn can_run(&self, device: &Device, id: LibraryId) -> bool {
        self.library(id).is_some_and(|library| device.best_image(&library).is_some())
    }

    /// The plugin's handle for a kernel that the library need not list. It is valid until the library
    /// is unregistered.
    pub fn find_named(&self, device: &Device, id: LibraryId, name: &CStr) -> Result<usize> {
        self.catch_up(device)?;
        self.load(device, id)?;
        let (library, translation) = self.loaded(device, id)?;
        // SAFETY: the handle is that of a loaded image.
        let found = unsafe {
            device.driver().find_symbol(device.index, translation.handle, name, SymbolKind::Kernel)
        };
        found.and_then(defined).map_err(|failure| device.not_found(&library, name, failure))
    }
}

/// For a symbol that must be there.
pub(crate) fn defined(found: Option<usize>) -> Result<usize, Failure> {
    found.ok_or_else(|| Failure::new("the image does not define it"))
}

impl Device {
    pub(crate) fn not_found(&self, library: &Library, name: &CStr, failure: Failure) -> Box<Error> {
        let (library, symbol) = (library.name.clone(), name.to_string_lossy().into_owned());
        Box::new(Error::MissingSymbol { library, device: self.number(), symbol, failure })
    }

    /// Runs a kernel on a queue of its own, and waits for it.
    ///
    /// # Safety
    /// The kernel must be loaded on this device and take the launch's parameters.
    #[inline]
    pub unsafe fn run(&self, kernel: usize, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch(kernel, launch, &mut Queue::default()) }
    }
}
