//! The `Runtime` value, which only joins its parts.

use std::ffi::CStr;
use std::fmt;
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::mapping::Sharing;
use offramp_core::registry::{DeviceNumber, Identity, Library, LibraryId};
use offramp_system::fork::{Guarded, Release, Side};

use crate::calls::Call;
use crate::config::{Config, Finder};
use crate::devices::{Device, Devices, Plugins, Skipped, Starter, report};
use crate::error::Result;
use crate::event::{Event, Site};
use crate::registration::{Loader, ObjectStore, Objects, Preloading, Registrar, SharedRegistry};
use crate::tools::{Shutdown, Tool, Tools};

/// A set of libraries, plugins, devices and tools. It can be used from any number of threads.
pub struct Runtime {
    registry: SharedRegistry,
    objects: ObjectStore,
    plugins: Plugins,
    devices: Devices,
    tools: Tools,
    finder: Option<Finder>,
}

impl Runtime {
    /// Opens the plugins, but starts none. This calls the loader, so a once-only initialiser must
    /// not be waiting for it.
    pub fn new(config: &Config) -> Self {
        let (plugins, warnings) = Plugins::discover(config);
        let runtime = Self {
            registry: SharedRegistry::default(),
            objects: ObjectStore::default(),
            plugins,
            devices: Devices::default(),
            tools: Tools::new(&config.tools),
            finder: config.finder,
        };

        warnings.iter().for_each(|warning| runtime.warn(format_args!("{warning}")));
        Starter(&runtime).report_openings();
        runtime
    }

    /// Adds a library, and starts the devices that can run it. Registering it again is harmless.
    ///
    /// # Safety
    /// The library's images will be run, and its entries must describe the host's memory.
    pub unsafe fn register(&self, library: Library) -> Result<LibraryId> {
        Registrar(self).register(library)
    }

    /// Registers the device code of the object that holds `address`, if it has any that is not
    /// registered yet. Returns the object's library.
    pub fn adopt(&self, address: HostAddr) -> Result<Option<LibraryId>> {
        Registrar(self).adopt(address)
    }

    /// Loads a library now where its first launch might not be able to.
    pub fn preload(&self, id: LibraryId, preloading: Preloading) {
        Registrar(self).preload(id, preloading);
    }

    /// Ends a registration. Doing so twice, or for a library that is unknown, is harmless.
    pub fn unregister(&self, identity: Identity) {
        Registrar(self).unregister(identity);
    }

    /// The library of the host object that holds `address`.
    pub fn library_at(&self, address: HostAddr) -> Option<Arc<Library>> {
        self.registry.lock().holding(address).cloned()
    }

    /// The symbol of the kernel that `key` stands for, if its library is registered.
    pub fn kernel_name(&self, key: HostAddr) -> Option<String> {
        let (library, index) = self.registry.kernel_entry(key)?;
        Some(library.entries[index].name.to_string_lossy().into_owned())
    }

    /// SYCL's HCF objects.
    pub fn objects(&self) -> Objects<'_> {
        Objects::new(self, &self.objects)
    }

    /// Starts every plugin and every device, whether or not an image needs it.
    pub fn start_all(&self) {
        Starter(self).start(None);
    }

    /// How many devices have started. The number only grows.
    #[inline]
    pub fn device_count(&self) -> usize {
        self.devices.count()
    }

    /// The device with this number.
    #[inline]
    pub fn device(&self, number: usize) -> Option<&Device> {
        self.devices.get(number)
    }

    /// The devices that have started, in order.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter()
    }

    /// The default device of the process with this rank on its node, if there is any device.
    pub fn device_for_rank(&self, rank: usize) -> Option<DeviceNumber> {
        self.registry.lock().devices.for_rank(rank)
    }

    /// The plugins and devices that have failed so far.
    pub fn skipped(&self) -> Vec<Skipped> {
        report::skipped(&self.plugins)
    }

    /// One line for each image, and for each plugin or device that declines a library.
    /// `without_code` is the line for a program that has registered none.
    pub fn explain(&self, without_code: Option<&str>) -> Vec<String> {
        report::explain(&self.plugins, &self.registry.libraries(), without_code)
    }

    /// Whether mapped items get copies, or stay in the host's memory.
    #[inline]
    pub fn sharing(&self) -> Sharing {
        self.registry.sharing()
    }

    /// Whether the library has an image that the device can run.
    pub fn can_run(&self, device: &Device, id: LibraryId) -> bool {
        self.registry.library(id).is_some_and(|library| device.best_image(&library).is_some())
    }

    /// Makes the device's data environment match the libraries that are loaded now.
    #[inline]
    pub fn catch_up(&self, device: &Device) -> Result<()> {
        Loader::new(self, device).catch_up()
    }

    /// The backend's handle for the kernel that `key` stands for.
    pub fn find_kernel(&self, device: &Device, key: HostAddr) -> Result<usize> {
        Loader::new(self, device).find_kernel(key)
    }

    /// The backend's handle for a kernel that the library need not list. It is valid until the
    /// library is unregistered.
    pub fn find_named(&self, device: &Device, id: LibraryId, name: &CStr) -> Result<usize> {
        Loader::new(self, device).find_named(id, name)
    }

    /// The way to launch, copy, map and allocate on behalf of the program's call at `site`.
    #[inline]
    pub fn call(&self, site: Site) -> Call<'_> {
        Call::new(self, site)
    }

    /// Adds a tool, unless it is there. Calls that have begun may tell it of their ends.
    pub fn add_tool(&self, tool: &Arc<dyn Tool>) {
        self.tools.add(tool);
    }

    /// Has the tools write out what they have gathered.
    pub fn finish_tools(&self, shutdown: Shutdown) {
        self.tools.finish(shutdown);
    }

    /// Tells the tools of a setting that was ignored.
    pub fn warn(&self, message: fmt::Arguments<'_>) {
        self.tell(Event::Warning(message));
    }

    /// Tells the tools of a step that only a debugging log shows.
    pub fn progress(&self, what: fmt::Arguments<'_>) {
        self.tell(Event::Progress(what));
    }
}

/// For the runtime's own workers.
impl Runtime {
    #[inline]
    pub(crate) fn registry(&self) -> &SharedRegistry {
        &self.registry
    }

    pub(crate) fn plugins(&self) -> &Plugins {
        &self.plugins
    }

    pub(crate) fn device_list(&self) -> &Devices {
        &self.devices
    }

    #[inline]
    pub(crate) fn tools(&self) -> &Tools {
        &self.tools
    }

    pub(crate) fn finder(&self) -> Option<Finder> {
        self.finder
    }

    pub(crate) fn tell(&self, event: Event<'_>) {
        self.tools.tell(self, event);
    }
}

impl Guarded for Runtime {
    /// Takes every lock. No other thread holds two, so the order cannot deadlock.
    fn hold(&self) -> Release<'_> {
        let registry = self.registry.hold();
        let objects = self.objects.hold();
        let mut devices = self.devices.hold();
        Box::new(move |side: Side| {
            if side == Side::Child {
                devices.abandon_work();
                registry.publish();
            }
            drop(objects);
        })
    }
}
