//! What the runtime drives: one kind of device, as a value.

mod forward;
mod source;

use std::ffi::{CStr, CString};

use offramp_plugin::Failure;
use offramp_plugin::table::{
    Binding, Description, Direction, Foreign, Image, Launch, Load, MemoryKind, Queue, Role, Shape,
    SymbolKind,
};

pub use self::source::PluginSource;

/// The functions of `offramp_plugin.h`, with the contracts that it gives them, on a value. So a backend
/// can be made twice, and can wrap another with [`forward_backend!`](crate::forward_backend).
///
/// Each `unsafe` function needs the handles and addresses that it is given to be live.
#[expect(missing_docs, reason = "the C header is the one description of these functions")]
#[expect(clippy::missing_safety_doc, reason = "the contract is the same for all, and is above")]
pub trait Backend: Send + Sync {
    fn recognizes(&self, image: &Image<'_>) -> bool;
    fn start(&self) -> Result<i32, Failure>;
    fn describe(&self, device: i32) -> Result<Description, Failure>;
    fn rank(&self, device: i32, image: &Image<'_>) -> Result<i32, Failure>;
    fn open(&self, device: i32) -> Result<(), Failure>;
    unsafe fn load_image(&self, device: i32, load: &Load<'_>) -> Result<usize, Failure>;
    unsafe fn unload_image(&self, device: i32, handle: usize);
    unsafe fn find_symbol(
        &self,
        device: i32,
        handle: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure>;
    fn allocate(&self, device: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure>;
    unsafe fn release(&self, device: i32, address: usize, kind: MemoryKind) -> Result<(), Failure>;
    unsafe fn copy(
        &self,
        device: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure>;
    unsafe fn launch(
        &self,
        device: i32,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<(), Failure>;

    /// Leaves the queue empty.
    unsafe fn synchronize(&self, _device: i32, _queue: &mut Queue) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether it implements [`Backend::query`] for this device, which is open.
    fn queries(&self, _device: i32) -> bool {
        false
    }

    /// Whether [`Backend::synchronize`] would return at once.
    unsafe fn query(&self, _device: i32, _queue: &Queue) -> bool {
        true
    }

    /// Replaces the teams and threads with those that a launch would get, as far as it knows them.
    unsafe fn choose_grid(&self, _device: i32, _kernel: usize, _shape: &mut Shape) {}

    fn numbered(&self, _device: i32, _number: i32) {}

    /// Whether it implements [`Backend::bind`].
    fn binds(&self) -> bool {
        false
    }

    unsafe fn bind(&self, _device: i32, _handle: usize, _: &Binding<'_>) -> Result<(), Failure> {
        Err(Failure::new("the plugin cannot bind imports"))
    }

    /// Whether it implements [`Backend::copy_between`].
    fn copies_between(&self) -> bool {
        false
    }

    unsafe fn copy_between(
        &self,
        _to: (i32, usize),
        _from: (i32, usize),
        _size: usize,
    ) -> Result<(), Failure> {
        Err(Failure::new("the plugin cannot copy between devices"))
    }

    fn library_added(&self, _load: &Load<'_>) {}

    fn library_removed(&self, _library: u64) {}

    /// Whether it implements [`Backend::list_symbols`] and [`Backend::link`].
    fn links(&self) -> bool {
        false
    }

    fn list_symbols(&self, _image: &Image<'_>) -> Result<Vec<(CString, Role)>, Failure> {
        Err(Failure::new("the plugin cannot list symbols"))
    }

    unsafe fn link(&self, _device: i32, _handle: usize, _: &[usize]) -> Result<(), Failure> {
        Err(Failure::new("the plugin cannot link images"))
    }

    /// Gives nothing if the device has no foreign runtime.
    unsafe fn interop(&self, _: i32, _: Option<&mut Queue>) -> Result<Option<Foreign>, Failure> {
        Ok(None)
    }

    /// Whether it implements the four functions below.
    fn has_streams(&self) -> bool {
        false
    }

    unsafe fn fill(
        &self,
        _device: i32,
        _to: usize,
        _value: u8,
        _size: usize,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        Err(Failure::new("the plugin has no streams"))
    }

    unsafe fn record_event(&self, _device: i32, _queue: &mut Queue) -> Result<usize, Failure> {
        Err(Failure::new("the plugin has no streams"))
    }

    unsafe fn time_events(&self, _device: i32, _from: usize, _to: usize) -> Result<f64, Failure> {
        Err(Failure::new("the plugin has no streams"))
    }

    unsafe fn release_event(&self, _device: i32, _event: usize) {}
}

/// An image as a backend is given it.
pub(crate) fn view(image: &offramp_core::image::Image) -> Image<'_> {
    Image {
        bytes: image.bytes().into(),
        format: image.format() as u32,
        machine: image.machine().into(),
    }
}
