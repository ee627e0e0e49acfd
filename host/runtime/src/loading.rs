//! Loading a library's image on a device, after those that it imports from.
//!
//! No thread waits for another to load an image: the other may be waiting for the loader lock that
//! this one holds. Each loads it, the registry keeps the first, and the rest are given back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hashbrown::HashSet;
use offramp_core::mapping::MapItem;
use offramp_core::registry::{Entry, EntryKind, Library, LibraryId, Translation};
use offramp_core::{DeviceAddr, HostAddr};
use offramp_plugin::Failure;
use offramp_plugin::table::{self, Binding, Convention, Launch, Load, Queue, Shape, SymbolKind};

use crate::announcements::token;
use crate::device::Device;
use crate::direct::defined;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::imports::{Import, Provider};
use crate::plugins::view;
use crate::runtime::Runtime;

/// A library that is not ready on the device, with all that loading it takes.
struct Pending {
    id: LibraryId,
    library: Arc<Library>,
    image: usize,
    imports: Vec<Import>,
}

impl Pending {
    fn providers(&self) -> impl Iterator<Item = LibraryId> {
        self.imports.iter().filter_map(|import| match import.provider {
            Provider::Library(id) => Some(id),
            Provider::Host(_) => None,
        })
    }

    /// Each provider once, in the order of registration.
    fn direct_providers(&self) -> Vec<LibraryId> {
        let mut providers: Vec<LibraryId> = self.providers().collect();
        providers.sort_unstable();
        providers.dedup();
        providers
    }

    fn failed(&self, device: &Device, failure: Failure) -> Box<Error> {
        Box::new(Error::Load {
            library: self.library.name.clone(),
            device: device.number(),
            failure,
        })
    }
}

fn symbol_kind(entry: &Entry) -> SymbolKind {
    match entry.kind {
        EntryKind::Kernel | EntryKind::Constructor | EntryKind::Destructor => SymbolKind::Kernel,
        EntryKind::Variable | EntryKind::Reference => SymbolKind::Variable,
        EntryKind::Indirect => SymbolKind::Indirect,
    }
}

/// Calls `call` with one of the library's images as the plugin table has it.
pub(crate) fn with_load<T>(
    library: &Arc<Library>,
    image: usize,
    bindings: &[Binding<'_>],
    call: impl FnOnce(&Load<'_>) -> T,
) -> T {
    let entries: Vec<table::Entry<'_>> = (library.entries.iter())
        .map(|entry| table::Entry {
            name: entry.name.as_c_str().into(),
            host: entry.host.start().0,
            size: entry.host.len(),
            kind: symbol_kind(entry),
        })
        .collect();
    let (image, entries) = (view(&library.images[image]), entries[..].into());
    call(&Load {
        image,
        library: token(library),
        entries,
        bindings: bindings.into(),
        providers: [][..].into(),
    })
}

impl Runtime {
    /// Makes the device's data environment match the libraries that are loaded now.
    #[inline]
    pub fn catch_up(&self, device: &Device) -> Result<()> {
        let generation = self.generation.load(Ordering::Acquire);
        if device.caught_up_with.load(Ordering::Acquire) == generation {
            return Ok(());
        }
        self.load_new_libraries(device)
    }

    #[cold]
    fn load_new_libraries(&self, device: &Device) -> Result<()> {
        if device.is_lost() {
            return Err(Box::new(Error::LostInFork { device: device.number() }));
        }
        self.forget_unloaded();
        let state = self.state.lock();
        let generation = self.generation.load(Ordering::Acquire);
        let first = LibraryId(device.next_library.load(Ordering::Acquire));
        let stateful = state.registry.libraries_from(first).filter(|(_, l)| l.has_device_state());
        let wanted: Vec<LibraryId> = stateful.map(|(id, _)| id).collect();
        let (mut next, may_change_unseen) =
            (state.registry.next_id(), !state.retirements.is_empty());
        drop(state);
        let mut has_failed: bool = false;
        for id in wanted {
            // One library's fault must not stop the others. Its kernels and variables report it.
            match self.load(device, id).map_err(|error| *error) {
                Ok(()) | Err(Error::NoImage { .. } | Error::Unloaded) => {}
                Err(error) => {
                    self.progress(format_args!("{error}"));
                    (next, has_failed) = (next.min(id), true);
                }
            }
        }
        device.next_library.store(next.0, Ordering::Release);
        device.lacks_variables.store(has_failed, Ordering::Release);
        if !may_change_unseen {
            device.caught_up_with.store(generation, Ordering::Release);
        }
        Ok(())
    }

    /// As [`Runtime::catch_up`], but fails if an item is a variable of a library that cannot be loaded.
    #[inline]
    pub(crate) fn catch_up_for(&self, device: &Device, items: &[MapItem]) -> Result<()> {
        self.catch_up(device)?;
        if device.lacks_variables.load(Ordering::Acquire) {
            self.load_owners(device, items)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn load_owners(&self, device: &Device, items: &[MapItem]) -> Result<()> {
        let is_named = |entry: &Entry| {
            entry.kind == EntryKind::Variable
                && items.iter().any(|item| !entry.host.intersection(item.range).is_empty())
        };
        let first = LibraryId(device.next_library.load(Ordering::Acquire));
        let state = self.state.lock();
        let libraries = state.registry.libraries_from(first);
        let owners = libraries.filter(|(_, library)| library.entries.iter().any(is_named));
        let owners: Vec<LibraryId> = owners.map(|(id, _)| id).collect();
        drop(state);

        owners.into_iter().try_for_each(|id| match self.load(device, id) {
            Err(error) if matches!(*error, Error::NoImage { .. } | Error::Unloaded) => Ok(()),
            result => result,
        })
    }

    /// Loads a library now, if the device's plugin could not do so from a thread that a library's
    /// constructor is waiting for. A failure is reported when one of its kernels is launched.
    pub fn preload(&self, device: &Device, id: LibraryId) {
        if device.description.has(table::LOADS_EARLY)
            && let Err(error) = self.catch_up(device).and_then(|()| self.load(device, id))
        {
            self.progress(format_args!("{error}"));
        }
    }

    /// The plugin's handle for the kernel that `key` stands for.
    pub fn find_kernel(&self, device: &Device, key: HostAddr) -> Result<usize> {
        let lookup = || {
            let state = self.state.lock();
            let (id, index) = state.registry.kernel(key)?;
            let translation = state.registry.translation(id, device.number);
            let ready = translation.filter(|_| state.is_ready(id, device.number));
            Some((id, index, ready.and_then(|translation| translation.symbols[index])))
        };
        let found = match lookup() {
            None => self.adopt(key).and_then(|_| self.catch_up(device)).map(|()| lookup())?,
            found => found,
        };
        let (id, index, ready) = found.ok_or(Error::UnknownKernel { key })?;
        if let Some(kernel) = ready {
            return Ok(kernel.0);
        }
        self.load(device, id)?;
        let (library, translation) = self.loaded(device, id)?;
        match translation.symbols[index] {
            Some(kernel) => Ok(kernel.0),
            // Asking again gives the plugin's reason, which may be its driver's and may have passed.
            None => self.find_named(device, id, &library.entries[index].name),
        }
    }

    pub(crate) fn loaded(
        &self,
        device: &Device,
        id: LibraryId,
    ) -> Result<(Arc<Library>, Arc<Translation>)> {
        let state = self.state.lock();
        let both = state.registry.library(id).zip(state.registry.translation(id, device.number));
        both.map(|(library, translation)| (library.clone(), translation.clone()))
            .ok_or_else(unloaded)
    }

    /// Makes the library ready on the device, and first those that it imports from.
    pub(crate) fn load(&self, device: &Device, id: LibraryId) -> Result<()> {
        let (group, has_cycle) = self.pending_group(device, id)?;
        for pending in &group {
            self.load_image(device, pending, &group)?;
        }
        for pending in &group {
            if device.driver().links() {
                self.link(device, pending, &group)?;
            } else if has_cycle {
                self.bind_imports(device, pending)?;
            }
        }
        group.iter().try_for_each(|pending| self.make_ready(device, pending))
    }

    /// What `id` needs that is not ready, providers first, and whether some import from each other.
    fn pending_group(&self, device: &Device, id: LibraryId) -> Result<(Vec<Pending>, bool)> {
        let mut group: Vec<Pending> = Vec::new();
        let mut path: Vec<Pending> = self.pending(device, id)?.into_iter().collect();
        let mut seen: HashSet<LibraryId> = path.iter().map(|pending| pending.id).collect();
        let mut has_cycle = false;
        while let Some(importer) = path.last() {
            let unseen = importer.providers().find(|provider| !seen.contains(provider));
            if let Some(provider) = unseen {
                seen.insert(provider);
                path.extend(self.pending(device, provider)?);
            } else {
                has_cycle |= importer.providers().any(|id| path.iter().any(|above| above.id == id));
                group.extend(path.pop());
            }
        }
        Ok((group, has_cycle))
    }

    fn pending(&self, device: &Device, id: LibraryId) -> Result<Option<Pending>> {
        let state = self.state.lock();
        if state.is_ready(id, device.number) {
            return Ok(None);
        }
        let library = state.registry.library(id).cloned().ok_or_else(unloaded)?;
        drop(state);
        let no_image = || Error::NoImage { library: library.name.clone(), device: device.number() };
        let image = device.best_image(&library).ok_or_else(no_image)?;
        let imports = self.resolve_imports(device, &library, image)?;
        Ok(Some(Pending { id, library, image, imports }))
    }

    /// The import's address, which is null while its provider is not loaded.
    fn binding<'a>(&self, device: &Device, import: &'a Import) -> Result<Binding<'a>> {
        let address = match import.provider {
            Provider::Host(address) => address.0,
            Provider::Library(id) => match self.loaded(device, id) {
                Ok((_, provider)) => {
                    let (index, kind) = (device.index, SymbolKind::Variable);
                    // SAFETY: the handle is that of a loaded image.
                    unsafe {
                        device.driver().find_symbol(index, provider.handle, &import.name, kind)
                    }
                    .and_then(defined)
                    .map_err(|failure| device.failed("find an imported symbol", failure))?
                }
                Err(_) => 0,
            },
        };
        Ok(Binding { name: import.name.as_c_str().into(), address })
    }

    fn load_image(&self, device: &Device, pending: &Pending, group: &[Pending]) -> Result<()> {
        let Pending { id, library, image, imports } = pending;
        if self.state.lock().registry.translation(*id, device.number).is_some() {
            return Ok(());
        }
        let (driver, index) = (device.driver(), device.index);
        let (bindings, providers): (Vec<Binding<'_>>, _) = if driver.links() {
            (Vec::new(), self.all_providers(device, pending, group)?)
        } else {
            (
                imports.iter().map(|import| self.binding(device, import)).collect::<Result<_>>()?,
                Vec::new(),
            )
        };
        let providers: Vec<table::Image<'_>> =
            providers.iter().map(|(_, library, image)| view(&library.images[*image])).collect();
        driver.numbered(index, device.number() as i32);
        // SAFETY: whoever registered the library vouched for its images, and the registry keeps
        // their bytes until they are unloaded.
        let handle = with_load(library, *image, &bindings, |load| unsafe {
            let load = Load { providers: providers[..].into(), ..*load };
            device.with_room(|| driver.load_image(index, &load))
        })
        .map_err(|failure| pending.failed(device, failure))?;
        // SAFETY: the image was just loaded.
        let find = |entry: &Entry| unsafe { device.symbol(library, handle, entry) };
        let symbols =
            library.entries.iter().map(find).collect::<Result<_>>().inspect_err(|_| {
                // SAFETY: the registry has not been given the handle, so nothing else has it.
                unsafe { driver.unload_image(index, handle) }
            })?;
        let providers = pending.direct_providers();
        let translation = Arc::new(Translation { handle, image: *image, symbols, providers });
        let is_first = self.state.lock().registry.install(*id, device.number, &translation);
        if is_first {
            let (name, number) = (&library.name, device.number());
            self.progress(format_args!("image {image} of {name} is loaded on device {number}"));
            self.tell(Event::Loaded(device.number, library, *image));
        } else {
            // SAFETY: the registry refused the handle, so nothing else has it.
            unsafe { driver.unload_image(index, handle) };
        }
        Ok(())
    }

    /// The libraries that `pending` imports from, directly or not, nearest first, each with its image.
    fn all_providers(
        &self,
        device: &Device,
        pending: &Pending,
        group: &[Pending],
    ) -> Result<Vec<(LibraryId, Arc<Library>, usize)>> {
        let mut found: Vec<(LibraryId, Arc<Library>, usize)> = Vec::new();
        let mut seen: HashSet<LibraryId> = HashSet::from([pending.id]);
        let mut queue: VecDeque<LibraryId> = pending.direct_providers().into();
        while let Some(id) = queue.pop_front() {
            if !seen.insert(id) {
                continue;
            }
            if let Some(provider) = group.iter().find(|member| member.id == id) {
                queue.extend(provider.direct_providers());
                found.push((id, Arc::clone(&provider.library), provider.image));
            } else {
                let (library, translation) = self.loaded(device, id)?;
                queue.extend(&translation.providers);
                found.push((id, library, translation.image));
            }
        }
        Ok(found)
    }

    fn link(&self, device: &Device, pending: &Pending, group: &[Pending]) -> Result<()> {
        let handle =
            |id: LibraryId| self.loaded(device, id).map(|(_, translation)| translation.handle);
        let providers = self.all_providers(device, pending, group)?;
        let handles: Vec<usize> =
            providers.iter().map(|(id, ..)| handle(*id)).collect::<Result<_>>()?;
        let own = handle(pending.id)?;
        // SAFETY: the handles are those of loaded images, in the order that the load was given.
        unsafe { device.driver().link(device.index, own, &handles) }
            .map_err(|failure| pending.failed(device, failure))
    }

    fn bind_imports(&self, device: &Device, pending: &Pending) -> Result<()> {
        let (_, translation) = self.loaded(device, pending.id)?;
        for import in pending.imports.iter().filter(|i| matches!(i.provider, Provider::Library(_)))
        {
            let binding = self.binding(device, import)?;
            // SAFETY: the handle is that of a loaded image, and the address is its provider's.
            unsafe { device.driver().bind(device.index, translation.handle, &binding) }
                .map_err(|failure| pending.failed(device, failure))?;
        }
        Ok(())
    }

    /// Maps the library's variables and runs its constructors, once.
    fn make_ready(&self, device: &Device, pending: &Pending) -> Result<()> {
        let (library, translation) = self.loaded(device, pending.id)?;
        let gate =
            Arc::clone(self.state.lock().readiness.entry((pending.id, device.number)).or_default());
        let prepare = || {
            let mapped = self.map_variables(device, pending.id, &library, &translation);
            let constructed = mapped
                .and_then(|()| run_all(device, &library, &translation, EntryKind::Constructor));
            constructed.map_err(|error| error.to_string())
        };
        match gate.pass(Duration::MAX, prepare) {
            Some(Err(why)) => Err(pending.failed(device, Failure::new(why))),
            Some(Ok(())) | None => Ok(()),
        }
    }

    pub(crate) fn run_destructors(&self, id: LibraryId, library: &Library) {
        if !library.entries.iter().any(|entry| entry.kind == EntryKind::Destructor) {
            return;
        }
        for device in self.devices().filter(|device| !device.is_lost()) {
            if let Ok((_, translation)) = self.loaded(device, id)
                && let Err(error) = run_all(device, library, &translation, EntryKind::Destructor)
            {
                self.tell(Event::Warning(format_args!("{error}")));
            }
        }
    }
}

fn unloaded() -> Box<Error> {
    Box::new(Error::Unloaded)
}

impl Device {
    /// What the entry stands for on this device, if the image has it.
    ///
    /// # Safety
    /// `handle` must be that of an image that is loaded on this device.
    unsafe fn symbol(
        &self,
        library: &Library,
        handle: usize,
        entry: &Entry,
    ) -> Result<Option<DeviceAddr>> {
        // SAFETY: the caller's promise.
        let found = self.with_room(|| unsafe {
            self.driver().find_symbol(self.index, handle, &entry.name, symbol_kind(entry))
        });
        let mut address: DeviceAddr = match found {
            Ok(Some(address)) => DeviceAddr(address),
            Ok(None) => return Ok(None),
            // The other kernels can still run, and a launch of this one asks again for the reason.
            Err(_) if entry.kind == EntryKind::Kernel => return Ok(None),
            Err(failure) => return Err(self.not_found(library, &entry.name, failure)),
        };
        if entry.kind == EntryKind::Indirect {
            let pointer = address;
            // SAFETY: an indirect entry's symbol holds a pointer.
            unsafe {
                self.download(HostAddr::of(&raw mut address.0), pointer, size_of::<usize>())
            }?;
        }
        Ok(Some(address))
    }
}

/// Launches the library's constructors in order, or its destructors in reverse.
fn run_all(
    device: &Device,
    library: &Library,
    translation: &Translation,
    kind: EntryKind,
) -> Result<()> {
    let symbols = library.entries.iter().zip(&translation.symbols);
    let mut kernels: Vec<DeviceAddr> =
        symbols.filter(|(entry, _)| entry.kind == kind).filter_map(|(_, symbol)| *symbol).collect();
    if kind == EntryKind::Destructor {
        kernels.reverse();
    }
    let launch = Launch { parameters: [][..].into(), shape: Shape::single(Convention::Words) };
    // SAFETY: the kernels are those of a loaded image, and take no parameters.
    kernels
        .iter()
        .try_for_each(|kernel| unsafe { device.launch(kernel.0, &launch, &mut Queue::default()) })
}
