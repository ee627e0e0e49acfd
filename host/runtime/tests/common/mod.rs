//! A runtime with one device, whose backend needs no compiler or loader.
//!
//! An image is a block of device memory, which holds the library's one variable. Every kernel takes
//! either nothing, or an array and the index of a word to increment.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use offramp_core::image::Image;
use offramp_core::mapping::{Label, MapItem, MapType};
use offramp_core::registry::{EntryKind, Identity, Library, OffloadEntry};
use offramp_core::{HostAddr, HostRange};
use offramp_plugin::Failure;
use offramp_plugin::table::{
    self, Convention, Description, Direction, Launch, Load, MemoryKind, Queue, Shape, SymbolKind,
};
use offramp_runtime::internal::{
    Backend, Config, Device, PluginSource, Result, Runtime, Site, Workspace,
};

pub const WORD: usize = size_of::<usize>();

/// The memory of both host and device. The `unsafe` functions need addresses that are live.
pub trait Memory: 'static {
    /// The size that the device reports, which decides how much the runtime pools.
    const SIZE: u64;

    fn allocate(size: usize) -> usize;
    unsafe fn release(address: usize);
    unsafe fn copy(to: usize, from: usize, size: usize) -> Result<(), Failure>;
    unsafe fn increment(word: usize);
}

/// A backend that does its work at once. If it says that it is an accelerator, it still takes a queue.
pub struct Double<M> {
    flags: u32,
    pub copies: AtomicUsize,
    pub waits: AtomicUsize,
    memory: PhantomData<fn() -> M>,
}

impl<M: Memory> Double<M> {
    /// `flags` are those of its device's description.
    pub fn new(flags: u32) -> Arc<Self> {
        Arc::new(Self { flags, copies: 0.into(), waits: 0.into(), memory: PhantomData })
    }

    fn enqueue(&self, queue: &mut Queue) {
        queue.0 = (self.flags & table::ACCELERATOR != 0).then(NonNull::dangling);
    }
}

impl<M: Memory> Backend for Double<M> {
    fn recognizes(&self, _: &table::Image<'_>) -> bool {
        true
    }

    fn start(&self) -> Result<i32, Failure> {
        Ok(1)
    }

    fn describe(&self, _: i32) -> Result<Description, Failure> {
        Ok(Description::new("double", "none", M::SIZE, self.flags))
    }

    fn rank(&self, _: i32, _: &table::Image<'_>) -> Result<i32, Failure> {
        Ok(1)
    }

    fn open(&self, _: i32) -> Result<(), Failure> {
        Ok(())
    }

    unsafe fn load_image(&self, _: i32, _: &Load<'_>) -> Result<usize, Failure> {
        Ok(M::allocate(WORD))
    }

    unsafe fn unload_image(&self, _: i32, handle: usize) {
        // SAFETY: the runtime gives each handle back once.
        unsafe { M::release(handle) }
    }

    unsafe fn find_symbol(
        &self,
        _: i32,
        handle: usize,
        name: &CStr,
        _: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        if name == c"refused" {
            Err(Failure::new("the driver refuses it"))
        } else {
            Ok(Some(handle))
        }
    }

    fn allocate(&self, _: i32, size: usize, _: MemoryKind) -> Result<usize, Failure> {
        Ok(M::allocate(size))
    }

    unsafe fn release(&self, _: i32, address: usize, _: MemoryKind) -> Result<(), Failure> {
        // SAFETY: the runtime gives each block back once.
        unsafe { M::release(address) };
        Ok(())
    }

    unsafe fn copy(
        &self,
        _: i32,
        _: Direction,
        to: usize,
        from: usize,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        self.copies.fetch_add(1, Ordering::Relaxed);
        self.enqueue(queue);
        // SAFETY: the runtime vouches for both ranges.
        unsafe { M::copy(to, from, size) }
    }

    unsafe fn launch(
        &self,
        _: i32,
        _: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        self.enqueue(queue);
        if let [array, index] = *launch.parameters.get() {
            // SAFETY: the runtime vouches for the array, and the test for the index.
            unsafe { M::increment(array + index * WORD) };
        }
        Ok(())
    }

    unsafe fn synchronize(&self, _: i32, queue: &mut Queue) -> Result<(), Failure> {
        self.waits.fetch_add(1, Ordering::Relaxed);
        queue.0 = None;
        Ok(())
    }
}

pub fn runtime_on(backend: Arc<dyn Backend>) -> Runtime {
    let linked_plugins = vec![("double".into(), PluginSource::Value(backend))];
    Runtime::new(&Config { linked_plugins, ..Config::default() })
}

#[cfg_attr(loom, allow(dead_code, reason = "the models choose their devices' flags"))]
pub fn runtime<M: Memory>() -> Runtime {
    runtime_on(Double::<M>::new(0))
}

/// The key of the one kernel in library `number`.
pub fn kernel(number: usize) -> HostAddr {
    HostAddr(0x1000 + number)
}

pub fn library(number: usize) -> Library {
    let (host, name) = (HostRange::at(kernel(number)), c"kernel".into());
    Library {
        name: format!("library {number}"),
        identity: Identity { entries: kernel(number), image: kernel(number) },
        object: None,
        images: vec![Image::bare(b"image")],
        entries: vec![OffloadEntry { host, name, kind: EntryKind::Kernel, label: Label(0) }],
        requirements: None,
    }
}

pub fn item(range: HostRange, kind: MapType) -> MapItem {
    MapItem { base: range.start(), range, kind, label: Label(0) }
}

/// The items of a region that maps `array` both ways and increments its word at `index`.
pub fn incrementing(array: HostRange, index: usize) -> [MapItem; 2] {
    [
        item(array, MapType::TO | MapType::FROM | MapType::PARAMETER),
        item(HostRange::at(HostAddr(index)), MapType::LITERAL | MapType::PARAMETER),
    ]
}

pub enum Construct {
    Enter,
    Exit,
    Target(HostAddr),
    #[cfg_attr(not(loom), allow(dead_code, reason = "only the models update"))]
    Update,
    #[cfg_attr(not(loom), allow(dead_code, reason = "only the models have tasks"))]
    Nowait(HostAddr),
}

/// One thread's view of the device.
pub struct Client<'a> {
    runtime: &'a Runtime,
    device: &'a Device,
    workspace: Box<Workspace>,
}

impl<'a> Client<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, device: runtime.device(0).unwrap(), workspace: Box::default() }
    }

    /// The items must name live words of the runtime's [`Memory`].
    pub fn run(&mut self, construct: Construct, items: &[MapItem]) -> Result<()> {
        let Self { runtime, device, workspace } = self;
        items.clone_into(&mut workspace.items);
        let (site, shape) = (Site::of_caller(), Shape::single(Convention::Words));
        // SAFETY: each test keeps its arrays for as long as its runtime, and has no pointer items.
        unsafe {
            match construct {
                Construct::Enter => runtime.call(site).enter_data(device, workspace),
                Construct::Exit => runtime.call(site).exit_data(device, workspace),
                Construct::Update => runtime.call(site).update_data(device, workspace),
                Construct::Nowait(key) => runtime
                    .call(Site {
                        kernel: key,
                        timing: offramp_runtime::internal::Timing::Nowait,
                        ..site
                    })
                    .run_region(device, shape, workspace),
                Construct::Target(key) => {
                    runtime.call(Site { kernel: key, ..site }).run_region(device, shape, workspace)
                }
            }
        }
    }
}
