//! Every item of `offramp_plugin` but its trait, with its signature, value or layout.

#![expect(dead_code, reason = "compiling the signatures is their test")]

use std::ffi::{CStr, c_char, c_void};
use std::fmt::{Debug, Display};
use std::mem::offset_of;
use std::ptr::NonNull;

use offramp_plugin::table::*;
use offramp_plugin::{Failure, exam};

use crate::signatures::implement;

fn traits() {
    implement!(Failure => Clone + Eq + std::error::Error + Send + Sync + 'static);
    implement!(SymbolKind, Role, MemoryKind, Direction, Convention, Shape => Copy + Debug + Eq);
    implement!(Span<'_, u8>, Name<'_>, Image<'_>, Entry<'_>, Binding<'_> => Copy + Debug);
    implement!(Load<'_>, Launch<'_>, Values<'_>, Foreign, Table => Copy + Debug);
    implement!(Queue, Foreign, Table => Debug + Default);
    implement!(Description => Clone + Debug);
    implement!(Description, Foreign, Shape, Table => Send + Sync);
}

fn functions<'a, T: 'a, R: Display>(values: Values<'a>) -> impl Iterator<Item = usize> {
    let _: unsafe fn(*const Table, &Image<'_>) -> Result<i32, Failure> = exam::sit;
    let _: Failure = Failure::OutOfMemory;
    let _: [fn(Box<str>) -> Failure; 2] = [Failure::Exhausted, Failure::Other];
    let _: fn(R) -> Failure = Failure::new;
    let _: fn(&Failure) -> bool = Failure::is_out_of_memory;

    let _: fn(&'a [T]) -> Span<'a, T> = Span::from;
    let _: fn(Span<'a, T>) -> &'a [T] = Span::get;
    let _: fn(&'a CStr) -> Name<'a> = Name::from;
    let _: fn(Name<'a>) -> &'a CStr = Name::get;
    let _: fn([u8; 512]) -> ErrorText = ErrorText;
    let _: fn(Option<NonNull<c_void>>) -> Queue = Queue;

    let _: fn(&str, &str, u64, u32) -> Description = Description::new;
    let _: [fn(&Description) -> String; 2] = [Description::name, Description::arch];
    let _: fn(&Description, u32) -> bool = Description::has;
    let _: fn(Description) -> (u64, u32) = |it| (it.memory, it.flags);

    let _: fn(Convention) -> Shape = Shape::single;
    let _: fn(&Launch<'a>) -> Option<Values<'a>> = Launch::values;
    let _: fn(&Values<'a>, usize, usize) -> bool = Values::has;
    let _: fn(&Values<'a>, &[usize]) -> Result<(), Failure> = Values::check;
    let _: &'a [usize] = values.addresses;
    values.sizes().collect::<Vec<usize>>().into_iter()
}

/// Users write these records out in full, so none can gain a field.
macro_rules! records {
    ($($record:ident$(<$lifetime:lifetime>)? { $($field:ident: $type:ty),+ })+) => {$(
        const _: () = {
            fn make$(<$lifetime>)?($($field: $type),+) -> $record$(<$lifetime>)? {
                $record { $($field),+ }
            }
        };
    )+};
}

records! {
    Image<'a> { bytes: Span<'a, u8>, format: u32, machine: u32 }
    Entry<'a> { name: Name<'a>, host: usize, size: usize, kind: SymbolKind }
    Binding<'a> { name: Name<'a>, address: usize }
    Load<'a> {
        image: Image<'a>, library: u64, entries: Span<'a, Entry<'a>>,
        bindings: Span<'a, Binding<'a>>, providers: Span<'a, Image<'a>>
    }
    Shape {
        convention: Convention, has_teams: u32, teams: [u32; 3], threads: [u32; 3],
        trip_count: u64, group_memory: u32
    }
    Launch<'a> { parameters: Span<'a, usize>, shape: Shape }
    Foreign { runtime: i32, vendor: i32, device: isize, context: usize, stream: usize }
}

/// Checks that the variants count from 0. Users match on them in full, so none can be added.
macro_rules! count_from_zero {
    ($enum:ident: $($variant:ident)+) => {
        for (number, variant) in [$($enum::$variant),+].into_iter().enumerate() {
            let ($($enum::$variant)|+) = variant;
            assert_eq!(variant as usize, number, "{variant:?}");
        }
    };
}

#[test]
fn constants_have_their_values() {
    assert_eq!([OK, FAILED, OUT_OF_MEMORY], [0 as Status, 1, 2_i32]);
    assert_eq!([VERSION, FORMAT_UNKNOWN, FORMAT_ELF, FORMAT_BITCODE], [1, 0, 1, 2_u32]);
    assert_eq!([FORMAT_FATBINARY, FORMAT_PTX, FORMAT_SPIRV, FORMAT_NATIVE], [4, 5, 6, 256_u32]);
    assert_eq!([ACCELERATOR, SEES_HOST, ZERO_COPY], [1, 2, 4_u32]);
    assert_eq!([SURVIVES_FORK, LOADS_EARLY, PLAIN_MEMORY], [8, 16, 32_u32]);
    assert_eq!([VALUE_IS_FLOAT, VALUE_IS_SIGNED], [1 << 32, 1_usize << 33]);

    count_from_zero!(SymbolKind: Kernel Variable Indirect);
    count_from_zero!(Role: Defined Imported WeakImport);
    count_from_zero!(MemoryKind: Device Pinned Managed);
    count_from_zero!(Direction: ToDevice ToHost OnDevice);
    count_from_zero!(Convention: Words EnvironmentFirst EnvironmentLast Values);
}

macro_rules! offsets {
    ($record:ty: $($field:ident)+) => { [$(offset_of!($record, $field),)+ size_of::<$record>()] };
}

#[test]
fn records_have_their_layouts() {
    assert_eq!(offsets!(Image<'_>: bytes format machine), [0, 16, 20, 24]);
    assert_eq!(offsets!(Description: memory flags), [192, 200, 208]);
    assert_eq!(offsets!(Entry<'_>: name host size kind), [0, 8, 16, 24, 32]);
    assert_eq!(offsets!(Binding<'_>: name address), [0, 8, 16]);
    let load = offsets!(Load<'_>: image library entries bindings providers);
    assert_eq!(load, [0, 24, 32, 48, 64, 80]);
    let shape = offsets!(Shape: convention has_teams teams threads trip_count group_memory);
    assert_eq!(shape, [0, 4, 8, 20, 32, 40, 48]);
    assert_eq!(offsets!(Launch<'_>: parameters shape), [0, 16, 64]);
    assert_eq!(offsets!(Foreign: runtime vendor device context stream), [0, 4, 8, 16, 24, 32]);
}

#[test]
fn the_table_starts_as_it_did() {
    type Why = *mut ErrorText;
    let table = Table::default();
    let _: [u32; 2] = [table.version, table.size];
    let _: Option<SymbolVisitor> = None::<unsafe extern "C" fn(*mut c_void, *const c_char, u32)>;

    let mut offset: usize = 0;
    macro_rules! in_order {
        ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)+) => {$(
            let _: Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?> = table.$name;
            offset += 8;
            assert_eq!(offset_of!(Table, $name), offset, stringify!($name));
        )+};
    }
    in_order! {
        recognizes(&Image<'_>) -> i32;
        start(&mut i32, Why) -> Status;
        describe(i32, &mut Description, Why) -> Status;
        rank(i32, &Image<'_>, Why) -> i32;
        open(i32, Why) -> Status;
        load_image(i32, &Load<'_>, &mut usize, Why) -> Status;
        unload_image(i32, usize);
        find_symbol(i32, usize, Name<'_>, SymbolKind, &mut usize, Why) -> Status;
        allocate(i32, usize, MemoryKind, &mut usize, Why) -> Status;
        release(i32, usize, MemoryKind, Why) -> Status;
        copy(i32, Direction, usize, usize, usize, &mut Queue, Why) -> Status;
        launch(i32, usize, &Launch<'_>, &mut Queue, Why) -> Status;
        synchronize(i32, Queue, Why) -> Status;
        numbered(i32, i32);
        bind(i32, usize, &Binding<'_>, Why) -> Status;
        copy_between(i32, usize, i32, usize, usize, Why) -> Status;
        library_added(&Load<'_>);
        library_removed(u64);
        list_symbols(&Image<'_>, SymbolVisitor, *mut c_void, Why) -> Status;
        link(i32, usize, *const usize, usize, Why) -> Status;
        interop(i32, Option<&mut Queue>, &mut Foreign, Why) -> Status;
    }
}
