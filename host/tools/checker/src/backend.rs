//! The backends that a checked program gets.

use std::ffi::CStr;
use std::sync::Arc;

use offramp_core::{HostAddr, HostRange};
use offramp_plugin::Failure;
use offramp_plugin::table::{
    self, Binding, Description, Direction, Foreign, Image, Launch, Load, MemoryKind, Queue, Role,
    SymbolKind,
};
use offramp_runtime::forward_backend;
use offramp_runtime::internal::Backend;
use offramp_worker::{LoadedInWorker, Workers};

use crate::checker::Checker;
use crate::{devices, errors};

/// The workers, with every block and launch put in a ledger.
///
/// Some launches are queued. Anything that could show their effects waits for them first.
pub(crate) struct CheckedBackend {
    checker: Arc<Checker>,
    workers: Arc<Workers>,
}

impl CheckedBackend {
    pub(crate) fn new(checker: &Arc<Checker>) -> Self {
        Self { checker: Arc::clone(checker), workers: Arc::clone(&checker.workers) }
    }

    /// Does `work` on these devices after their queued launches, and reports a worker that it ends.
    fn settled<T>(
        &self,
        indexes: &[i32],
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        indexes.iter().try_for_each(|&index| self.checker.open(index))?;
        indexes.iter().for_each(|&index| devices::settle(&self.checker, index));
        work().inspect_err(|_| {
            for &index in indexes {
                if let Some(trouble) = self.checker.device(index).ending() {
                    errors::trouble(&self.checker, index, trouble.clone());
                }
            }
        })
    }

    /// Puts the image's variables in the ledger.
    fn follow_image(&self, index: i32, loaded: &LoadedInWorker, load: &Load<'_>) {
        let mut variables: Vec<usize> = Vec::new();
        for entry in load.entries.get().iter().filter(|entry| entry.kind == SymbolKind::Variable) {
            let name: &CStr = entry.name.get();
            // SAFETY: the image has just been loaded.
            let found = unsafe { self.find_symbol(index, loaded.handle, name, entry.kind) };
            if let (Ok(Some(address)), Ok(host)) =
                (found, HostRange::new(HostAddr(entry.host), entry.size))
            {
                self.checker.state(index).add_variable(name, host, address);
                variables.push(address);
            }
        }
        self.checker.state(index).add_image(loaded, variables);
    }
}

impl Backend for CheckedBackend {
    forward_backend!(workers: rank binds links copies_between list_symbols);

    /// A device is opened and loaded when it is first used, which may be in the child of a `fork`.
    fn describe(&self, index: i32) -> Result<Description, Failure> {
        let mut description: Description = self.workers.describe(index)?;
        description.flags = description.flags & !table::LOADS_EARLY | table::SURVIVES_FORK;
        Ok(description)
    }

    fn open(&self, _index: i32) -> Result<(), Failure> {
        Ok(())
    }

    fn recognizes(&self, image: &Image<'_>) -> bool {
        !self.checker.needs_shared_memory() && self.workers.recognizes(image)
    }

    fn start(&self) -> Result<i32, Failure> {
        if self.checker.needs_shared_memory() {
            return Err(Failure::new("a worker cannot offer unified_shared_memory"));
        }
        self.workers.start()
    }

    unsafe fn load_image(&self, index: i32, load: &Load<'_>) -> Result<usize, Failure> {
        let loaded: LoadedInWorker = self.settled(&[index], || self.workers.load(index, load))?;
        self.follow_image(index, &loaded, load);
        Ok(loaded.handle)
    }

    unsafe fn unload_image(&self, index: i32, image: usize) {
        // A refusal leaves nothing to do.
        let _ = self.settled(&[index], || {
            self.checker.state(index).remove_image(image);
            Ok(self.checker.device(index).unload(image)?)
        });
    }

    unsafe fn find_symbol(
        &self,
        index: i32,
        image: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        // SAFETY: the runtime vouches for the image.
        let found = self
            .settled(&[index], || unsafe { self.workers.find_symbol(index, image, name, kind) })?;
        if let (Some(kernel), SymbolKind::Kernel) = (found, kind) {
            self.checker.state(index).add_kernel(image, kernel);
        }
        Ok(found)
    }

    unsafe fn bind(&self, index: i32, image: usize, binding: &Binding<'_>) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for the image and the address.
        self.settled(&[index], || unsafe { self.workers.bind(index, image, binding) })
    }

    unsafe fn link(&self, index: i32, image: usize, providers: &[usize]) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for the images.
        self.settled(&[index], || unsafe { self.workers.link(index, image, providers) })
    }

    fn allocate(&self, index: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        self.checker.open(index)?;
        devices::allocate(&self.checker, index, size, kind)
    }

    unsafe fn release(&self, index: i32, address: usize, _: MemoryKind) -> Result<(), Failure> {
        self.checker.open(index)?;
        devices::forget(&self.checker, index, address)?;
        self.checker.device(index).release(address)
    }

    unsafe fn copy(
        &self,
        index: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for both ranges.
        self.settled(&[index], || unsafe {
            self.workers.copy(index, direction, to, from, size, queue)
        })
    }

    unsafe fn copy_between(
        &self,
        to: (i32, usize),
        from: (i32, usize),
        size: usize,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for both ranges.
        self.settled(&[from.0, to.0], || unsafe { self.workers.copy_between(to, from, size) })
    }

    unsafe fn launch(
        &self,
        index: i32,
        kernel: usize,
        launch: &Launch<'_>,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        self.checker.open(index)?;
        // SAFETY: the runtime vouches for the parameters.
        let ran = unsafe { devices::launch(&self.checker, index, kernel, launch) };
        offramp_worker::give_way_to_exit();
        ran
    }
}

/// The plugin that the workers would run, in this process. It has devices only if the program requires
/// what a worker cannot give.
pub(crate) struct Unchecked {
    checker: Arc<Checker>,
    local: Arc<dyn Backend>,
}

impl Unchecked {
    pub(crate) fn new(checker: &Arc<Checker>, local: &Arc<dyn Backend>) -> Self {
        Self { checker: Arc::clone(checker), local: Arc::clone(local) }
    }
}

impl Backend for Unchecked {
    forward_backend!(local: describe rank open load_image unload_image find_symbol allocate release);
    forward_backend!(local: copy launch synchronize numbered binds bind copies_between copy_between);
    forward_backend!(local: library_added library_removed links list_symbols link interop);

    fn recognizes(&self, image: &Image<'_>) -> bool {
        self.checker.needs_shared_memory() && self.local.recognizes(image)
    }

    fn start(&self) -> Result<i32, Failure> {
        if self.checker.needs_shared_memory() { self.local.start() } else { Ok(0) }
    }
}
