//! Calling a plugin, whatever language it is written in.

use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt;
use std::mem::{MaybeUninit, offset_of};

use crate::table::{
    self, Binding, Description, Direction, ErrorText, Foreign, Image, Launch, Load, MemoryKind,
    Queue, Role, Shape, Status, SymbolKind, Table,
};
use crate::{Failure, FaultRecord};

/// Why a plugin's table cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableError {
    /// The plugin gave a null pointer.
    Null,
    /// The table has this version, which is not the runtime's.
    Version(u32),
    /// This required function is null, or lies past the table's size.
    Lacks(&'static str),
}

impl fmt::Display for TableError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => write!(f, "it gave no table"),
            Self::Version(found) => {
                write!(f, "its table has version {found}, not version {}", table::VERSION)
            }
            Self::Lacks(function) => write!(f, "its table lacks the function `{function}`"),
        }
    }
}

impl std::error::Error for TableError {}

/// A plugin's table, checked to have every required function.
#[derive(Clone, Copy, Debug)]
pub struct Driver(Table);

/// Calls one of the table's functions with an error record, and turns its status into a result.
macro_rules! call {
    ($function:expr, $($argument:expr),*) => {{
        let mut error = MaybeUninit::<ErrorText>::uninit();
        let error = error.as_mut_ptr();
        // SAFETY: `Driver::new` was promised a plugin that keeps the contract, and the caller
        // vouches for the arguments. The first byte makes the record an empty string.
        unsafe {
            error.cast::<u8>().write(0);
            match $function.map_or(table::FAILED, |function| function($($argument,)* error)) {
                table::OK => Ok(()),
                status => Err(failure(status, error)),
            }
        }
    }};
}

/// # Safety
/// `error` must be initialised up to its first NUL, or else wholly.
#[cold]
unsafe fn failure(status: Status, error: *const ErrorText) -> Failure {
    // SAFETY: reading stops at the first NUL, inside the record.
    let bytes = (0..size_of::<ErrorText>()).map(|i| unsafe { error.cast::<u8>().add(i).read() });
    let text: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
    match (status, crate::failure::restore(String::from_utf8_lossy(&text).into())) {
        (table::OUT_OF_MEMORY, text) if text.is_empty() => Failure::OutOfMemory,
        (table::OUT_OF_MEMORY, text) => Failure::Exhausted(text.into()),
        (_, text) if text.is_empty() => Failure::new("the plugin gave no reason"),
        (_, text) => Failure::new(text),
    }
}

#[expect(missing_docs, reason = "the C header is the one description of these functions")]
#[expect(clippy::missing_safety_doc, reason = "handles and addresses must be live, as it says")]
impl Driver {
    /// Checks the table at `table`, which may be from an older or newer release.
    ///
    /// # Safety
    /// `table` must be null or point to as many bytes as its `size` says, from a plugin that keeps
    /// the contract and stays loaded.
    pub unsafe fn new(table: *const Table) -> Result<Self, TableError> {
        if table.is_null() {
            return Err(TableError::Null);
        }
        // SAFETY: every table starts with its version and size.
        let [version, size] = unsafe { table.cast::<[u32; 2]>().read() };
        if version != table::VERSION {
            return Err(TableError::Version(version));
        }
        let mut known = Table::default();
        let len = (size as usize).clamp(offset_of!(Table, recognizes), size_of::<Table>());
        let whole_fields = len - len % size_of::<usize>();
        // SAFETY: both tables have at least `whole_fields` bytes.
        unsafe { table.cast::<u8>().copy_to((&raw mut known).cast(), whole_fields) };
        macro_rules! require {
            ($($function:ident)*) => {
                $(known.$function.ok_or(TableError::Lacks(stringify!($function)))?;)*
            };
        }
        require!(recognizes start describe rank open load_image unload_image find_symbol);
        require!(allocate release copy launch);
        Ok(Self(known))
    }

    pub fn recognizes(&self, image: &Image<'_>) -> bool {
        // SAFETY: the plugin only reads the image.
        self.0.recognizes.is_some_and(|recognizes| unsafe { recognizes(image) } != 0)
    }

    pub fn start(&self) -> Result<i32, Failure> {
        let mut count: i32 = 0;
        call!(self.0.start, &mut count).map(|()| count)
    }

    pub fn describe(&self, device: i32) -> Result<Description, Failure> {
        let mut description = Description::new("", "", 0, 0);
        call!(self.0.describe, device, &mut description).map(|()| description)
    }

    /// The image's rank, which is above 0, or why the device declines it.
    pub fn rank(&self, device: i32, image: &Image<'_>) -> Result<i32, Failure> {
        let mut error = ErrorText([0; 512]);
        // SAFETY: the plugin only reads the image, and the error record is initialised.
        unsafe {
            match self.0.rank.map_or(0, |rank| rank(device, image, &mut error)) {
                ..=0 => Err(failure(table::FAILED, &error)),
                rank => Ok(rank),
            }
        }
    }

    pub fn open(&self, device: i32) -> Result<(), Failure> {
        call!(self.0.open, device)
    }

    pub fn numbered(&self, device: i32, number: i32) {
        if let Some(numbered) = self.0.numbered {
            // SAFETY: the function takes only integers.
            unsafe { numbered(device, number) };
        }
    }

    pub unsafe fn load_image(&self, device: i32, load: &Load<'_>) -> Result<usize, Failure> {
        let mut handle: usize = 0;
        call!(self.0.load_image, device, load, &mut handle).map(|()| handle)
    }

    pub unsafe fn unload_image(&self, device: i32, handle: usize) {
        if let Some(unload_image) = self.0.unload_image {
            // SAFETY: the caller vouches for the handle.
            unsafe { unload_image(device, handle) };
        }
    }

    pub unsafe fn find_symbol(
        &self,
        device: i32,
        handle: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        let mut address: usize = 0;
        call!(self.0.find_symbol, device, handle, name.into(), kind, &mut address)?;
        Ok(Some(address).filter(|&address| address != 0))
    }

    pub fn binds(&self) -> bool {
        self.0.bind.is_some()
    }

    pub unsafe fn bind(
        &self,
        device: i32,
        handle: usize,
        binding: &Binding<'_>,
    ) -> Result<(), Failure> {
        call!(self.0.bind, device, handle, binding)
    }

    #[inline]
    pub fn allocate(&self, device: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        let mut address: usize = 0;
        call!(self.0.allocate, device, size, kind, &mut address).map(|()| address)
    }

    pub unsafe fn release(
        &self,
        device: i32,
        address: usize,
        kind: MemoryKind,
    ) -> Result<(), Failure> {
        call!(self.0.release, device, address, kind)
    }

    #[inline]
    pub unsafe fn copy(
        &self,
        device: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        call!(self.0.copy, device, direction, to, from, size, queue)
    }

    pub fn copies_between(&self) -> bool {
        self.0.copy_between.is_some()
    }

    pub unsafe fn copy_between(
        &self,
        to: (i32, usize),
        from: (i32, usize),
        size: usize,
    ) -> Result<(), Failure> {
        call!(self.0.copy_between, to.0, to.1, from.0, from.1, size)
    }

    #[inline]
    pub unsafe fn launch(
        &self,
        device: i32,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        call!(self.0.launch, device, kernel, launch, queue).map_err(|why| self.with_fault(why))
    }

    /// Waits for the queue's work, if it has any, and leaves it empty.
    #[inline]
    pub unsafe fn synchronize(&self, device: i32, queue: &mut Queue) -> Result<(), Failure> {
        if queue.0.is_none() {
            return Ok(());
        }
        call!(self.0.synchronize, device, std::mem::take(queue)).map_err(|why| self.with_fault(why))
    }

    pub unsafe fn choose_grid(&self, device: i32, kernel: usize, shape: &mut Shape) {
        if let Some(choose) = self.0.choose_grid {
            let mut launch = Launch { parameters: [][..].into(), shape: *shape };
            // SAFETY: the caller vouches for the kernel.
            unsafe { choose(device, kernel, &mut launch) };
            *shape = launch.shape;
        }
    }

    pub fn has_streams(&self) -> bool {
        let Table { fill, record_event, time_events, release_event, .. } = self.0;
        fill.is_some() && record_event.is_some() && time_events.is_some() && release_event.is_some()
    }

    pub unsafe fn fill(
        &self,
        device: i32,
        to: usize,
        value: u8,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        call!(self.0.fill, device, to, value, size, queue)
    }

    pub unsafe fn record_event(&self, device: i32, queue: &mut Queue) -> Result<usize, Failure> {
        let mut event: usize = 0;
        call!(self.0.record_event, device, queue, &mut event).map(|()| event)
    }

    pub unsafe fn time_events(&self, device: i32, from: usize, to: usize) -> Result<f64, Failure> {
        let mut seconds: f64 = 0.0;
        call!(self.0.time_events, device, from, to, &mut seconds).map(|()| seconds)
    }

    pub unsafe fn release_event(&self, device: i32, event: usize) {
        if let Some(release) = self.0.release_event {
            // SAFETY: the caller gives up the event.
            unsafe { release(device, event) };
        }
    }

    pub fn queries(&self) -> bool {
        self.0.query.is_some()
    }

    /// Whether [`Driver::synchronize`] would return at once. A plugin that cannot tell says so too.
    #[inline]
    pub unsafe fn query(&self, device: i32, queue: &Queue) -> bool {
        // SAFETY: the caller vouches for the queue, which the plugin only looks at.
        queue.0.is_none()
            || self.0.query.is_none_or(|it| unsafe { it(device, Queue(queue.0)) } != 0)
    }

    /// The failure that a launch or a wait has just given, as a fault if the plugin knows of one.
    #[cold]
    fn with_fault(&self, failure: Failure) -> Failure {
        let (Failure::Other(report), Some(last_fault)) = (&failure, self.0.last_fault) else {
            return failure;
        };
        let mut record = FaultRecord::default();
        // SAFETY: the plugin only fills the record, with strings that last until its next call.
        unsafe {
            if last_fault(&mut record) == 0 {
                failure
            } else {
                record.read((**report).into()).into()
            }
        }
    }

    pub fn links(&self) -> bool {
        self.0.list_symbols.is_some() && self.0.link.is_some()
    }

    pub fn list_symbols(&self, image: &Image<'_>) -> Result<Vec<(CString, Role)>, Failure> {
        unsafe extern "C" fn visit(symbols: *mut c_void, name: *const c_char, role: u32) {
            let roles = [Role::Defined, Role::Imported, Role::WeakImport];
            let role = roles.get(role as usize).filter(|_| !name.is_null());
            // SAFETY: the plugin passes back the context that it was given, and a C string.
            unsafe {
                (*symbols.cast::<Vec<(CString, Role)>>())
                    .extend(role.map(|&role| (CStr::from_ptr(name).into(), role)))
            };
        }
        let mut symbols: Vec<(CString, Role)> = Vec::new();
        call!(self.0.list_symbols, image, visit, (&raw mut symbols).cast()).map(|()| symbols)
    }

    pub unsafe fn link(
        &self,
        device: i32,
        handle: usize,
        providers: &[usize],
    ) -> Result<(), Failure> {
        call!(self.0.link, device, handle, providers.as_ptr(), providers.len())
    }

    /// Nothing if the device has no foreign runtime.
    pub unsafe fn interop(
        &self,
        device: i32,
        queue: Option<&mut Queue>,
    ) -> Result<Option<Foreign>, Failure> {
        let mut foreign = Foreign::default();
        if self.0.interop.is_some() {
            call!(self.0.interop, device, queue, &mut foreign)
                .map_err(|why| self.with_fault(why))?;
        }
        Ok(Some(foreign).filter(|foreign| foreign.runtime != 0))
    }

    pub fn library_added(&self, load: &Load<'_>) {
        if let Some(library_added) = self.0.library_added {
            // SAFETY: the plugin only reads the record.
            unsafe { library_added(load) };
        }
    }

    pub fn library_removed(&self, library: u64) {
        if let Some(library_removed) = self.0.library_removed {
            // SAFETY: the function takes only an integer.
            unsafe { library_removed(library) };
        }
    }
}
