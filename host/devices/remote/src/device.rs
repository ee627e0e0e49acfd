//! One device of a server: its description, its images' symbols, and its blocks.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicI32, Ordering};

use hashbrown::{HashMap, HashSet};
use offramp_plugin::Failure;
use offramp_plugin::table::{self, Binding, Description, Load, SymbolKind};
use offramp_system::sync::Mutex;
use offramp_worker::protocol::{Answer, DeviceMessage, Offer, WorkerRequest};
use offramp_worker::{describe_import, describe_load};

use crate::link::{Link, printable};
use crate::queue::Target;
use crate::slabs::{MAX_SMALL, Returned, SLAB, Slabs};

/// What is known of an image that the server has loaded.
struct RemoteImage {
    library: u64,
    /// By name and kind. 0 stands for a symbol that the image lacks.
    symbols: HashMap<(CString, u32), usize>,
    /// Those that another image may be bound to.
    variables: HashSet<usize>,
}

impl RemoteImage {
    fn note(&mut self, name: &CStr, kind: SymbolKind, address: usize) {
        self.symbols.insert((name.into(), kind as u32), address);
        self.variables.extend((kind == SymbolKind::Variable).then_some(address));
    }
}

pub(crate) struct RemoteDevice {
    pub(crate) link: &'static Link,
    /// Its server's position among all of them, and its own among that server's devices.
    pub(crate) server: usize,
    pub(crate) position: u16,
    pub(crate) plugin: String,
    pub(crate) description: Description,
    pub(crate) number: AtomicI32,
    images: Mutex<HashMap<usize, RemoteImage>>,
    slabs: Mutex<Slabs>,
}

impl RemoteDevice {
    pub(crate) fn new(
        (server, link): (usize, &'static Link),
        offer: &Offer,
        position: u16,
    ) -> Self {
        let DeviceMessage { name, arch, memory, is_accelerator, has_wide_warps } =
            &offer.devices[usize::from(position)];
        let flags: u32 = table::REMOTE
            | if *is_accelerator { table::ACCELERATOR } else { 0 }
            | if *has_wide_warps { table::WIDE_WARPS } else { 0 }
            | if offer.links { 0 } else { table::BINDS_IMPORTS };
        let name: String = format!("{} on {}", printable(name), link.host());
        Self {
            link,
            server,
            position,
            plugin: printable(&offer.plugin),
            description: Description::new(&name, &printable(arch), *memory, flags),
            number: AtomicI32::new(0),
            images: Mutex::default(),
            slabs: Mutex::default(),
        }
    }

    pub(crate) fn target(&self) -> Target<'static> {
        (self.link, self.position)
    }

    pub(crate) fn ask(&self, request: &WorkerRequest<'_>) -> Result<Answer, Failure> {
        self.link.ask(self.position, request)
    }

    fn ask_address(&self, request: &WorkerRequest<'_>) -> Result<usize, Failure> {
        match self.ask(request)? {
            Answer::Address(address) => Ok(address),
            _ => Err(self.link.unexpected()),
        }
    }

    fn has_variable_at(&self, address: usize) -> bool {
        self.images.lock().values().any(|image| image.variables.contains(&address))
    }

    pub(crate) fn has_library(&self, library: u64) -> bool {
        self.images.lock().values().any(|image| image.library == library)
    }

    /// `count` is how many remote devices there are.
    pub(crate) fn load(&self, load: &Load<'_>, count: i32) -> Result<usize, Failure> {
        let numbering: (i32, i32) = (self.number.load(Ordering::Relaxed), count);
        let message = describe_load(load, numbering, &|address| self.has_variable_at(address));
        let Answer::Loaded { image, addresses, .. } =
            self.ask(&WorkerRequest::Load(message.into()))?
        else {
            return Err(self.link.unexpected());
        };

        let mut known = RemoteImage {
            library: load.library,
            symbols: HashMap::new(),
            variables: HashSet::new(),
        };
        for (entry, address) in load.entries.get().iter().zip(addresses) {
            address.into_iter().for_each(|it| known.note(entry.name.get(), entry.kind, it));
        }
        self.images.lock().insert(image, known);
        Ok(image)
    }

    pub(crate) fn unload(&self, image: usize) {
        self.images.lock().remove(&image);
        // A server that has ended has unloaded everything.
        if !self.link.is_lost() {
            drop(self.ask(&WorkerRequest::Unload { image }));
        }
    }

    pub(crate) fn find(
        &self,
        image: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<usize, Failure> {
        let key: (CString, u32) = (name.into(), kind as u32);
        if let Some(&address) = self.images.lock().get(&image).and_then(|it| it.symbols.get(&key)) {
            return Ok(address);
        }
        let address: usize = self.ask_address(&WorkerRequest::Find { image, name: key.0, kind })?;
        self.images.lock().entry(image).and_modify(|known| known.note(name, kind, address));
        Ok(address)
    }

    pub(crate) fn bind(&self, image: usize, binding: &Binding<'_>) -> Result<(), Failure> {
        let import = describe_import(binding, &|address| self.has_variable_at(address));
        self.ask(&WorkerRequest::Bind { image, import }).map(drop)
    }

    pub(crate) fn allocate(&self, size: usize) -> Result<usize, Failure> {
        if size > MAX_SMALL {
            return self.ask_address(&WorkerRequest::Allocate { size });
        }
        let mut slabs = self.slabs.lock();
        if let Some(address) = slabs.allocate(size) {
            return Ok(address);
        }
        slabs.add_slab(self.ask_address(&WorkerRequest::Allocate { size: SLAB })?);
        slabs.allocate(size).ok_or_else(|| self.link.unexpected())
    }

    pub(crate) fn release(&self, address: usize) -> Result<(), Failure> {
        let returned: Returned = self.slabs.lock().release(address);
        match returned {
            Returned::Freed => Ok(()),
            Returned::AlreadyFree => {
                Err(Failure::new(format_args!("{address:#x} is free already")))
            }
            Returned::NotSmall => self.ask(&WorkerRequest::Release { address }).map(drop),
        }
    }
}
