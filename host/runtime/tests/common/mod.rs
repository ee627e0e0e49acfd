//! A runtime with one device, whose plugin needs no compiler or loader.
//!
//! An image is a block of device memory, which holds the library's one variable. Every kernel takes
//! either nothing, or an array and the index of a word to increment.

use std::ffi::CStr;
use std::marker::PhantomData;

use offramp_core::image::Image;
use offramp_core::mapping::{Label, MapItem, MapType};
use offramp_core::registry::{Entry, EntryKind, Identity, Library};
use offramp_core::{HostAddr, HostRange};
use offramp_plugin::table::{
    self, Convention, Description, Direction, Launch, Load, MemoryKind, Queue, Shape, SymbolKind,
    Table,
};
use offramp_plugin::{Failure, Plugin, table_of};
use offramp_runtime::internal::{Config, Device, Result, Runtime, Workspace};

pub const WORD: usize = size_of::<usize>();

/// The memory of both host and device. The `unsafe` functions need addresses that are live.
pub trait Memory: 'static {
    /// The size that the device reports, which decides how much the runtime pools.
    const SIZE: u64;

    fn allocate(size: usize) -> usize;
    unsafe fn release(address: usize);
    unsafe fn copy(to: usize, from: usize, size: usize) -> std::result::Result<(), Failure>;
    unsafe fn increment(word: usize);
}

struct Double<M>(PhantomData<M>);

impl<M: Memory> Double<M> {
    const TABLE: &Table = &table_of::<Self>();
}

type Answer<T> = std::result::Result<T, Failure>;

impl<M: Memory> Plugin for Double<M> {
    fn recognizes(_: &table::Image<'_>) -> bool {
        true
    }

    fn start() -> Answer<i32> {
        Ok(1)
    }

    fn describe(_: i32) -> Answer<Description> {
        Ok(Description::new("double", "none", M::SIZE, 0))
    }

    fn rank(_: i32, _: &table::Image<'_>) -> Answer<i32> {
        Ok(1)
    }

    fn open(_: i32) -> Answer<()> {
        Ok(())
    }

    unsafe fn load_image(_: i32, _: &Load<'_>) -> Answer<usize> {
        Ok(M::allocate(WORD))
    }

    unsafe fn unload_image(_: i32, handle: usize) {
        // SAFETY: the runtime gives each handle back once.
        unsafe { M::release(handle) }
    }

    unsafe fn find_symbol(
        _: i32,
        handle: usize,
        name: &CStr,
        _: SymbolKind,
    ) -> Answer<Option<usize>> {
        if name == c"refused" {
            Err(Failure::new("the driver refuses it"))
        } else {
            Ok(Some(handle))
        }
    }

    fn allocate(_: i32, size: usize, _: MemoryKind) -> Answer<usize> {
        Ok(M::allocate(size))
    }

    unsafe fn release(_: i32, address: usize, _: MemoryKind) -> Answer<()> {
        // SAFETY: the runtime gives each block back once.
        unsafe { M::release(address) };
        Ok(())
    }

    unsafe fn copy(
        _: i32,
        _: Direction,
        to: usize,
        from: usize,
        size: usize,
        _: &mut Queue,
    ) -> Answer<()> {
        // SAFETY: the runtime vouches for both ranges.
        unsafe { M::copy(to, from, size) }
    }

    unsafe fn launch(_: i32, _: usize, launch: &Launch<'_>, _: &mut Queue) -> Answer<()> {
        if let [array, index] = *launch.parameters.get() {
            // SAFETY: the runtime vouches for the array, and the test for the index.
            unsafe { M::increment(array + index * WORD) };
        }
        Ok(())
    }
}

pub fn runtime<M: Memory>() -> Runtime {
    let linked_plugins = vec![("double".into(), Double::<M>::TABLE)];
    Runtime::new(&Config { linked_plugins, ..Config::default() })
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
        entries: vec![Entry { host, name, kind: EntryKind::Kernel, label: Label(0) }],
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
        let shape = Shape::single(Convention::Words);
        // SAFETY: each test keeps its arrays for as long as its runtime, and has no pointer items.
        unsafe {
            match construct {
                Construct::Enter => runtime.enter_data(device, workspace),
                Construct::Exit => runtime.exit_data(device, workspace),
                Construct::Update => runtime.update_data(device, workspace),
                Construct::Target(key) => runtime.run_kernel(device, key, shape, workspace),
            }
        }
    }
}
