//! The simulator as a checked program gets it. It compiles and runs the kernels, and the engine has the memory.

use std::ffi::CStr;
use std::path::Path;
use std::sync::Arc;

use offramp_core::{HostAddr, HostRange};
use offramp_jit::checked::{ATTACH, Attach, GLOBALS, HOOKS, TABLES};
use offramp_plugin::table::{
    self, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Role, SymbolKind,
};
use offramp_plugin::{Failure, catalog};
use offramp_runtime::forward_backend;
use offramp_runtime::internal::{Backend, ConstructKind, PluginSource};
use offramp_system::loader::{LoadedObject, Resolve, Scope};
use offramp_system::sync::Mutex;
use offramp_system::{environment, stderr};

use super::engine::Engine;
use super::images::ImageSymbols;
use super::transfers::Company;
use super::{Simulated, hooks, words};
use crate::checker::{Checker, FIRST_SIMULATED, SIMULATOR};
use crate::current::{self, current_site};
use crate::devices;

pub(crate) enum SimulatorSource<'a> {
    /// In this folder of plugins.
    Installed(&'a Path),
    Linked(&'a PluginSource, Attach),
}

pub(crate) struct ExactBackend {
    checker: Arc<Checker>,
    simulator: Arc<dyn Backend>,
    attach: Attach,
    starting: Mutex<()>,
}

impl ExactBackend {
    /// This takes the loader lock.
    pub(crate) fn new(checker: &Arc<Checker>, source: SimulatorSource<'_>) -> Result<Self, String> {
        let (simulator, attach) = match source {
            SimulatorSource::Linked(source, attach) => (source.open(SIMULATOR)?, attach),
            SimulatorSource::Installed(folder) => {
                let simulator = PluginSource::installed(folder, SIMULATOR).open(SIMULATOR)?;
                // SAFETY: the plugin has just been opened, and its function has this type.
                let attach = unsafe {
                    Scope::open(catalog::file(folder, SIMULATOR), Resolve::Now)?.function(ATTACH)
                };
                (simulator, attach.ok_or("the simulator is of an older release")?)
            }
        };
        Ok(Self { checker: Arc::clone(checker), simulator, attach, starting: Mutex::default() })
    }

    /// Nothing, if the program requires what a checked device cannot give.
    fn checked(&self) -> Option<&Simulated> {
        self.checker.simulated.get()
    }

    /// Does a piece of work on a device, in its place in the order of all work. Then reports its mistakes.
    fn work<T>(
        &self,
        simulated: &Simulated,
        device: i32,
        work: impl FnOnce(&mut Engine) -> T,
    ) -> T {
        let (tasks, index) = (&self.checker.host.tasks, FIRST_SIMULATED + device);
        let beside = tasks.beside();
        let mut engine = simulated.engine.lock();
        engine.begin(device as usize, current_site(), beside);
        let first: u32 = engine.order.epoch();
        let result: T = work(&mut engine);

        let epochs = first..engine.order.epoch().saturating_add(1);
        let (incidents, repeats) = (
            std::mem::take(&mut engine.incidents.new),
            std::mem::take(&mut engine.incidents.repeats),
        );
        let used = std::mem::take(&mut engine.used_twins);
        drop(engine);

        tasks.add_epochs(epochs);
        used.into_iter().for_each(|start| self.checker.state(index).ledger.used(start));
        for incident in &incidents {
            let id = words::report(&self.checker, index, incident);
            simulated.reported.lock().extend(id.map(|id| (incident.number, id)));
        }
        for (number, count) in repeats {
            let id = simulated.reported.lock().get(&number).copied();
            id.into_iter().for_each(|id| self.checker.findings.count_repeats(id, count));
        }
        result
    }

    /// Calls the simulator for something that may run a kernel.
    fn running<T>(&self, device: i32, call: impl FnOnce() -> T) -> T {
        match self.checked() {
            Some(simulated) => self.work(simulated, device, |engine| hooks::lend(engine, call)),
            None => call(),
        }
    }

    /// # Safety
    /// The image must have just been loaded.
    unsafe fn follow_image(
        &self,
        simulated: &Simulated,
        device: i32,
        handle: usize,
        load: &Load<'_>,
    ) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        let find = |name: &CStr| unsafe {
            self.simulator.find_symbol(device, handle, name, SymbolKind::Variable)
        };
        let require = |name: &CStr| {
            find(name)?.ok_or_else(|| Failure::new("it was not compiled for checking"))
        };
        let hooks: usize = require(HOOKS)?;
        let extent = LoadedObject::holding(HostAddr(hooks))
            .map_or(0..usize::MAX, |it| it.range.start().0..it.range.end().0);
        let symbols =
            ImageSymbols { hooks, tables: require(TABLES)?, globals: require(GLOBALS)?, extent };
        // SAFETY: the caller's promise.
        unsafe { simulated.engine.lock().add_image(handle, &symbols) }.map_err(Failure::new)?;

        for entry in load.entries.get().iter().filter(|entry| entry.kind == SymbolKind::Variable) {
            let name: &CStr = entry.name.get();
            if let (Ok(Some(address)), Ok(host)) =
                (find(name), HostRange::new(HostAddr(entry.host), entry.size))
                && simulated.is_open(address, host.len().max(1))
            {
                simulated.engine.lock().add_variable(address, host.start().0..host.end().0);
                self.checker.state(FIRST_SIMULATED + device).add_variable(name, host, address);
            }
        }
        Ok(())
    }
}

impl Backend for ExactBackend {
    forward_backend!(simulator: recognizes rank open numbered links list_symbols library_added find_symbol);

    fn start(&self) -> Result<i32, Failure> {
        let turn = self.starting.lock();
        if self.checked().is_none() && !self.checker.needs_shared_memory() {
            let lacks = |why| {
                Failure::new(format_args!("there are no addresses for checked memory: {why}"))
            };
            let simulated = Simulated::new().map_err(lacks)?;
            let with_runtime = environment::setting(
                "OFFRAMP_CHECK_RUNTIME",
                "a boolean",
                environment::boolean,
                &stderr::warn,
            );
            (self.attach)(hooks::monitor, with_runtime == Some(true));
            self.checker.simulated.get_or_init(|| simulated);
        }
        drop(turn);
        self.simulator.start()
    }

    fn describe(&self, device: i32) -> Result<Description, Failure> {
        let mut description: Description = self.simulator.describe(device)?;
        if self.checked().is_some() {
            description.flags &= !table::SEES_HOST;
        }
        Ok(description)
    }

    unsafe fn load_image(&self, device: i32, load: &Load<'_>) -> Result<usize, Failure> {
        // SAFETY: the runtime vouches for the image.
        unsafe {
            let handle: usize = self.simulator.load_image(device, load)?;
            self.checked().map_or(Ok(()), |it| self.follow_image(it, device, handle, load))?;
            Ok(handle)
        }
    }

    unsafe fn link(&self, device: i32, handle: usize, providers: &[usize]) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for the images.
        self.running(device, || unsafe { self.simulator.link(device, handle, providers) })
    }

    fn library_removed(&self, library: u64) {
        self.running(0, || self.simulator.library_removed(library));
    }

    unsafe fn unload_image(&self, device: i32, handle: usize) {
        // SAFETY: the runtime gives a handle back once.
        self.running(device, || unsafe { self.simulator.unload_image(device, handle) });
        let starts: Vec<usize> =
            self.checked().map(|it| it.engine.lock().remove_image(handle)).unwrap_or_default();
        starts.into_iter().for_each(|start| {
            self.checker.state(FIRST_SIMULATED + device).ledger.remove_variable(start)
        });
    }

    fn allocate(&self, device: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        let Some(simulated) = self.checked() else {
            return self.simulator.allocate(device, size, kind);
        };
        let placement = simulated.engine.lock().allocate_block(
            device as usize,
            size,
            kind != MemoryKind::Device,
        );
        devices::allocated(
            &self.checker,
            FIRST_SIMULATED + device,
            placement.ok_or(Failure::OutOfMemory)?,
        )
    }

    unsafe fn release(&self, device: i32, address: usize, kind: MemoryKind) -> Result<(), Failure> {
        let Some(simulated) = self.checked() else {
            // SAFETY: the runtime vouches for the block.
            return unsafe { self.simulator.release(device, address, kind) };
        };
        devices::forget(&self.checker, FIRST_SIMULATED + device, address)?;
        simulated.engine.lock().release_block(device as usize, address);
        Ok(())
    }

    unsafe fn copy(
        &self,
        device: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        let Some(simulated) = self.checked() else {
            // SAFETY: the runtime vouches for both ranges.
            return unsafe { self.simulator.copy(device, direction, to, from, size, queue) };
        };
        let company = match (self.checker.host.tasks.beside(), current::current_kind()) {
            (None, _) => Company::None,
            (_, None | Some(ConstructKind::Update)) => Company::Races,
            _ => Company::Carries,
        };
        // SAFETY: the runtime vouches for the host's bytes, and the checker's tool has looked at the device's.
        self.work(simulated, device, |engine| unsafe {
            engine.transfer(direction, [to, from, size], company)
        });
        Ok(())
    }

    unsafe fn launch(
        &self,
        device: i32,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        if self.checked().is_some() {
            self.checker.findings.count_exact((FIRST_SIMULATED + device, kernel));
        }
        // SAFETY: the runtime vouches for the kernel and its parameters.
        let ran = self
            .running(device, || unsafe { self.simulator.launch(device, kernel, launch, queue) });
        if let (Err(Failure::Fault(fault)), Some(_)) = (&ran, self.checked()) {
            words::report_fault(&self.checker, fault);
        }
        ran
    }
}
