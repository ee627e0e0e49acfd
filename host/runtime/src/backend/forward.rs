//! Passing a backend's functions on to one that it wraps.

/// Inside `impl Backend`, defines each of the named functions as a call of the one in the field `$inner`:
/// `forward_backend!(inner: start open)`. The names of the types in `offramp_plugin::table` that those
/// functions take must be in scope, and so must `Failure`.
#[macro_export]
#[doc(hidden)]
macro_rules! forward_backend {
    ($inner:tt: $($name:ident)*) => {
        $($crate::forward_backend!(@$name $inner);)*
    };
    (@recognizes $inner:tt) => {
        $crate::forward_backend!(safe $inner recognizes(image: &Image<'_>) -> bool);
    };
    (@start $inner:tt) => {
        $crate::forward_backend!(safe $inner start() -> Result<i32, Failure>);
    };
    (@describe $inner:tt) => {
        $crate::forward_backend!(safe $inner describe(device: i32) -> Result<Description, Failure>);
    };
    (@rank $inner:tt) => {
        $crate::forward_backend!(
            safe $inner rank(device: i32, image: &Image<'_>) -> Result<i32, Failure>
        );
    };
    (@open $inner:tt) => {
        $crate::forward_backend!(safe $inner open(device: i32) -> Result<(), Failure>);
    };
    (@load_image $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner load_image(device: i32, load: &Load<'_>) -> Result<usize, Failure>
        );
    };
    (@unload_image $inner:tt) => {
        $crate::forward_backend!(unsafe $inner unload_image(device: i32, handle: usize));
    };
    (@find_symbol $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner find_symbol(device: i32, handle: usize, name: &std::ffi::CStr,
                kind: SymbolKind) -> Result<Option<usize>, Failure>
        );
    };
    (@allocate $inner:tt) => {
        $crate::forward_backend!(
            safe $inner allocate(device: i32, size: usize, kind: MemoryKind)
                -> Result<usize, Failure>
        );
    };
    (@release $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner release(device: i32, address: usize, kind: MemoryKind)
                -> Result<(), Failure>
        );
    };
    (@copy $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner copy(device: i32, direction: Direction, to: usize, from: usize,
                size: usize, queue: &mut Queue) -> Result<(), Failure>
        );
    };
    (@launch $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner launch(device: i32, kernel: usize, launch: &Launch<'_>, queue: &mut Queue)
                -> Result<(), Failure>
        );
    };
    (@synchronize $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner synchronize(device: i32, queue: &mut Queue) -> Result<(), Failure>
        );
    };
    (@queries $inner:tt) => {
        $crate::forward_backend!(safe $inner queries(device: i32) -> bool);
    };
    (@query $inner:tt) => {
        $crate::forward_backend!(unsafe $inner query(device: i32, queue: &Queue) -> bool);
    };
    (@choose_grid $inner:tt) => {
        $crate::forward_backend!(unsafe $inner choose_grid(device: i32, kernel: usize, shape: &mut Shape));
    };
    (@numbered $inner:tt) => {
        $crate::forward_backend!(safe $inner numbered(device: i32, number: i32));
    };
    (@binds $inner:tt) => {
        $crate::forward_backend!(safe $inner binds() -> bool);
    };
    (@bind $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner bind(device: i32, handle: usize, binding: &Binding<'_>)
                -> Result<(), Failure>
        );
    };
    (@copies_between $inner:tt) => {
        $crate::forward_backend!(safe $inner copies_between() -> bool);
    };
    (@copy_between $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner copy_between(to: (i32, usize), from: (i32, usize), size: usize)
                -> Result<(), Failure>
        );
    };
    (@library_added $inner:tt) => {
        $crate::forward_backend!(safe $inner library_added(load: &Load<'_>));
    };
    (@library_removed $inner:tt) => {
        $crate::forward_backend!(safe $inner library_removed(library: u64));
    };
    (@links $inner:tt) => {
        $crate::forward_backend!(safe $inner links() -> bool);
    };
    (@list_symbols $inner:tt) => {
        $crate::forward_backend!(
            safe $inner list_symbols(image: &Image<'_>)
                -> Result<Vec<(std::ffi::CString, Role)>, Failure>
        );
    };
    (@link $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner link(device: i32, handle: usize, providers: &[usize])
                -> Result<(), Failure>
        );
    };
    (@interop $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner interop(device: i32, queue: Option<&mut Queue>)
                -> Result<Option<Foreign>, Failure>
        );
    };
    (@has_streams $inner:tt) => {
        $crate::forward_backend!(safe $inner has_streams() -> bool);
    };
    (@fill $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner fill(device: i32, to: usize, value: u8, size: usize, queue: &mut Queue)
                -> Result<(), Failure>
        );
    };
    (@record_event $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner record_event(device: i32, queue: &mut Queue) -> Result<usize, Failure>
        );
    };
    (@time_events $inner:tt) => {
        $crate::forward_backend!(
            unsafe $inner time_events(device: i32, from: usize, to: usize) -> Result<f64, Failure>
        );
    };
    (@release_event $inner:tt) => {
        $crate::forward_backend!(unsafe $inner release_event(device: i32, event: usize));
    };
    (safe $inner:tt $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {
        #[inline]
        fn $name(&self, $($argument: $type),*) $(-> $result)? {
            self.$inner.$name($($argument),*)
        }
    };
    (unsafe $inner:tt $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {
        #[inline]
        unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: both functions have the one contract, which the caller keeps.
            unsafe { self.$inner.$name($($argument),*) }
        }
    };
}
