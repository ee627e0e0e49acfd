//! Writing a plugin in Rust: a trait, and the table that forwards to it.

use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::table::{
    self, Binding, Description, Direction, ErrorText, Foreign, Image, Launch, Load, MemoryKind,
    Name, Queue, Role, Shape, Status, SymbolKind, SymbolVisitor, Table,
};
use crate::{Failure, fault};

/// The functions of `offramp_plugin.h`, which gives each one's contract.
///
/// A panic in any of them reaches the runtime as a failure.
///
/// The runtime trusts a plugin as it trusts its own code. It copies to and from the addresses that
/// `allocate` and `find_symbol` give, by itself if a device has [`table::PLAIN_MEMORY`], so a wrong
/// address is undefined behaviour although those functions are safe to write.
#[expect(missing_docs, reason = "the C header is the one description of these functions")]
#[expect(clippy::missing_safety_doc, reason = "handles and addresses must be live, as it says")]
pub trait Plugin {
    /// Whether the plugin implements [`Plugin::bind`].
    const BINDS: bool = false;
    /// Whether the plugin implements [`Plugin::copy_between`].
    const COPIES_BETWEEN: bool = false;
    /// Whether the plugin implements [`Plugin::list_symbols`] and [`Plugin::link`].
    const LINKS: bool = false;
    /// Whether the plugin implements [`Plugin::query`].
    const QUERIES: bool = false;
    /// Whether the plugin implements [`Plugin::fill`] and the three functions for events.
    const HAS_STREAMS: bool = false;

    fn recognizes(image: &Image<'_>) -> bool;
    fn start() -> Result<i32, Failure>;
    fn describe(device: i32) -> Result<Description, Failure>;
    fn rank(device: i32, image: &Image<'_>) -> Result<i32, Failure>;
    fn open(device: i32) -> Result<(), Failure>;
    unsafe fn load_image(device: i32, load: &Load<'_>) -> Result<usize, Failure>;
    unsafe fn unload_image(device: i32, handle: usize);
    unsafe fn find_symbol(
        device: i32,
        handle: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure>;
    fn allocate(device: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure>;
    unsafe fn release(device: i32, address: usize, kind: MemoryKind) -> Result<(), Failure>;
    unsafe fn copy(
        device: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure>;
    unsafe fn launch(
        device: i32,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<(), Failure>;

    unsafe fn synchronize(_device: i32, _queue: Queue) -> Result<(), Failure> {
        Ok(())
    }
    fn numbered(_device: i32, _number: i32) {}
    unsafe fn bind(_device: i32, _handle: usize, _binding: &Binding<'_>) -> Result<(), Failure> {
        Err(Failure::new("the plugin cannot bind imports"))
    }
    unsafe fn copy_between(
        _to: (i32, usize),
        _from: (i32, usize),
        _size: usize,
    ) -> Result<(), Failure> {
        Err(Failure::new("the plugin cannot copy between devices"))
    }
    fn library_added(_load: &Load<'_>) {}
    fn library_removed(_library: u64) {}
    fn list_symbols(
        _image: &Image<'_>,
        _visit: &mut dyn FnMut(&CStr, Role),
    ) -> Result<(), Failure> {
        Err(Failure::new("the plugin cannot list symbols"))
    }
    unsafe fn link(_device: i32, _handle: usize, _providers: &[usize]) -> Result<(), Failure> {
        Err(Failure::new("the plugin cannot link images"))
    }
    unsafe fn interop(_device: i32, _queue: Option<&mut Queue>) -> Result<Foreign, Failure> {
        Ok(Foreign::default())
    }
    unsafe fn query(_device: i32, _queue: &Queue) -> bool {
        true
    }
    unsafe fn choose_grid(_device: i32, _kernel: usize, _shape: &mut Shape) {}
    unsafe fn fill(
        _device: i32,
        _to: usize,
        _value: u8,
        _size: usize,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        Err(Failure::new("the plugin has no streams"))
    }
    unsafe fn record_event(_device: i32, _queue: &mut Queue) -> Result<usize, Failure> {
        Err(Failure::new("the plugin has no streams"))
    }
    unsafe fn time_events(_device: i32, _from: usize, _to: usize) -> Result<f64, Failure> {
        Err(Failure::new("the plugin has no streams"))
    }
    unsafe fn release_event(_device: i32, _event: usize) {}
}

/// Exports `$plugin` under `$symbol`, which must be `offramp_plugin_` and the plugin's name.
#[macro_export]
macro_rules! export_plugin {
    ($symbol:ident, $plugin:ty) => {
        /// The plugin's table.
        #[unsafe(no_mangle)]
        pub extern "C" fn $symbol() -> &'static $crate::table::Table {
            static TABLE: $crate::table::Table = $crate::table_of::<$plugin>();
            &TABLE
        }
    };
}

/// The table that forwards to `P`.
pub const fn table_of<P: Plugin>() -> Table {
    Table {
        version: table::VERSION,
        size: size_of::<Table>() as u32,
        recognizes: Some(recognizes::<P>),
        start: Some(start::<P>),
        describe: Some(describe::<P>),
        rank: Some(rank::<P>),
        open: Some(open::<P>),
        load_image: Some(load_image::<P>),
        unload_image: Some(unload_image::<P>),
        find_symbol: Some(find_symbol::<P>),
        allocate: Some(allocate::<P>),
        release: Some(release::<P>),
        copy: Some(copy::<P>),
        launch: Some(launch::<P>),
        synchronize: Some(synchronize::<P>),
        numbered: Some(numbered::<P>),
        bind: if P::BINDS { Some(bind::<P>) } else { None },
        copy_between: if P::COPIES_BETWEEN { Some(copy_between::<P>) } else { None },
        library_added: Some(library_added::<P>),
        library_removed: Some(library_removed::<P>),
        list_symbols: if P::LINKS { Some(list_symbols::<P>) } else { None },
        link: if P::LINKS { Some(link::<P>) } else { None },
        interop: Some(interop::<P>),
        last_fault: Some(fault::last_fault),
        query: if P::QUERIES { Some(query::<P>) } else { None },
        choose_grid: Some(choose_grid::<P>),
        fill: if P::HAS_STREAMS { Some(fill::<P>) } else { None },
        record_event: if P::HAS_STREAMS { Some(record_event::<P>) } else { None },
        time_events: if P::HAS_STREAMS { Some(time_events::<P>) } else { None },
        release_event: if P::HAS_STREAMS { Some(release_event::<P>) } else { None },
    }
}

/// Runs `call` so that no panic crosses into C, and turns its result into a status.
#[inline]
fn answer(error: *mut ErrorText, call: impl FnOnce() -> Result<(), Failure>) -> Status {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => table::OK,
        Ok(Err(failure)) => report(error, &failure),
        Err(_) => report(error, &Failure::new("the plugin panicked")),
    }
}

#[cold]
fn report(error: *mut ErrorText, failure: &Failure) -> Status {
    fault::remember(failure.fault());
    if !error.is_null() && *failure != Failure::OutOfMemory {
        let mut text = ErrorText([0; 512]);
        table::write_text(&mut text.0, &crate::failure::shorten(failure.to_string()));
        // SAFETY: the runtime lends the error record for the length of the call.
        unsafe { error.write(text) };
    }
    if failure.is_out_of_memory() { table::OUT_OF_MEMORY } else { table::FAILED }
}

/// For the functions that cannot fail: a panic has been printed, and there is no one else to tell.
fn quietly(call: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(call)));
}

type Error = *mut ErrorText;

extern "C" fn recognizes<P: Plugin>(image: &Image<'_>) -> i32 {
    catch_unwind(AssertUnwindSafe(|| P::recognizes(image))).unwrap_or(false).into()
}

extern "C" fn start<P: Plugin>(count: &mut i32, error: Error) -> Status {
    answer(error, || P::start().map(|found| *count = found))
}

extern "C" fn describe<P: Plugin>(device: i32, out: &mut Description, error: Error) -> Status {
    answer(error, || P::describe(device).map(|description| *out = description))
}

extern "C" fn rank<P: Plugin>(device: i32, image: &Image<'_>, error: Error) -> i32 {
    let mut rank: i32 = 0;
    answer(error, || P::rank(device, image).map(|given| rank = given));
    rank
}

extern "C" fn open<P: Plugin>(device: i32, error: Error) -> Status {
    answer(error, || P::open(device))
}

unsafe extern "C" fn load_image<P: Plugin>(
    device: i32,
    load: &Load<'_>,
    handle: &mut usize,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::load_image(device, load) }.map(|loaded| *handle = loaded))
}

unsafe extern "C" fn unload_image<P: Plugin>(device: i32, handle: usize) {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    quietly(|| unsafe { P::unload_image(device, handle) });
}

unsafe extern "C" fn find_symbol<P: Plugin>(
    device: i32,
    handle: usize,
    name: Name<'_>,
    kind: SymbolKind,
    out: &mut usize,
    error: Error,
) -> Status {
    answer(error, || {
        // SAFETY: the runtime keeps the table's contract, which is also the trait's.
        unsafe { P::find_symbol(device, handle, name.get(), kind) }.map(|at| *out = at.unwrap_or(0))
    })
}

extern "C" fn allocate<P: Plugin>(
    device: i32,
    size: usize,
    kind: MemoryKind,
    address: &mut usize,
    error: Error,
) -> Status {
    answer(error, || P::allocate(device, size, kind).map(|block| *address = block))
}

unsafe extern "C" fn release<P: Plugin>(
    device: i32,
    address: usize,
    kind: MemoryKind,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::release(device, address, kind) })
}

unsafe extern "C" fn copy<P: Plugin>(
    device: i32,
    direction: Direction,
    to: usize,
    from: usize,
    size: usize,
    queue: &mut Queue,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::copy(device, direction, to, from, size, queue) })
}

unsafe extern "C" fn launch<P: Plugin>(
    device: i32,
    kernel: usize,
    launch: &Launch<'_>,
    queue: &mut Queue,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::launch(device, kernel, launch, queue) })
}

unsafe extern "C" fn synchronize<P: Plugin>(device: i32, queue: Queue, error: Error) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::synchronize(device, queue) })
}

unsafe extern "C" fn query<P: Plugin>(device: i32, queue: Queue) -> i32 {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    catch_unwind(AssertUnwindSafe(|| unsafe { P::query(device, &queue) })).unwrap_or(true).into()
}

unsafe extern "C" fn choose_grid<P: Plugin>(device: i32, kernel: usize, launch: &mut Launch<'_>) {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    quietly(|| unsafe { P::choose_grid(device, kernel, &mut launch.shape) });
}

extern "C" fn numbered<P: Plugin>(device: i32, number: i32) {
    quietly(|| P::numbered(device, number));
}

unsafe extern "C" fn bind<P: Plugin>(
    device: i32,
    handle: usize,
    binding: &Binding<'_>,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::bind(device, handle, binding) })
}

unsafe extern "C" fn copy_between<P: Plugin>(
    to_device: i32,
    to: usize,
    from_device: i32,
    from: usize,
    size: usize,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::copy_between((to_device, to), (from_device, from), size) })
}

extern "C" fn library_added<P: Plugin>(load: &Load<'_>) {
    quietly(|| P::library_added(load));
}

extern "C" fn library_removed<P: Plugin>(library: u64) {
    quietly(|| P::library_removed(library));
}

unsafe extern "C" fn list_symbols<P: Plugin>(
    image: &Image<'_>,
    visit: SymbolVisitor,
    context: *mut c_void,
    error: Error,
) -> Status {
    // SAFETY: the runtime's visitor takes its own context, and only reads the name.
    let mut visit = |name: &CStr, role: Role| unsafe { visit(context, name.as_ptr(), role as u32) };
    answer(error, || P::list_symbols(image, &mut visit))
}

unsafe extern "C" fn link<P: Plugin>(
    device: i32,
    handle: usize,
    providers: *const usize,
    count: usize,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe {
        P::link(device, handle, std::slice::from_raw_parts(providers, count))
    })
}

unsafe extern "C" fn interop<P: Plugin>(
    device: i32,
    queue: Option<&mut Queue>,
    out: &mut Foreign,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::interop(device, queue) }.map(|foreign| *out = foreign))
}

unsafe extern "C" fn fill<P: Plugin>(
    device: i32,
    to: usize,
    value: u8,
    size: usize,
    queue: &mut Queue,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::fill(device, to, value, size, queue) })
}

unsafe extern "C" fn record_event<P: Plugin>(
    device: i32,
    queue: &mut Queue,
    event: &mut usize,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::record_event(device, queue) }.map(|made| *event = made))
}

unsafe extern "C" fn time_events<P: Plugin>(
    device: i32,
    from: usize,
    to: usize,
    seconds: &mut f64,
    error: Error,
) -> Status {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    answer(error, || unsafe { P::time_events(device, from, to) }.map(|time| *seconds = time))
}

unsafe extern "C" fn release_event<P: Plugin>(device: i32, event: usize) {
    // SAFETY: the runtime keeps the table's contract, which is also the trait's.
    quietly(|| unsafe { P::release_event(device, event) });
}
