//! `print`, `write` and `flush`. A statement is gathered into one record, which the host's own Fortran
//! library carries out when the kernel ends.

use core::slice;

use offramp_device::{console, environment};
use offramp_device_protocol::output::{Kind, SPECIFIERS, Step, item_operand};

use crate::descriptor::Descriptor;
use crate::element::{Element, Type, category};
use crate::memory::{self, Buffer};
use crate::stop::{File, Source};

/// What flang calls a cookie.
struct Statement {
    record: Buffer,
    source: Source,
}

impl Statement {
    fn begin(step: Step, unit: i32, format: &[u8], source: Source) -> *mut Self {
        let mut statement = Self { record: Buffer::default(), source };
        statement.record.push(&environment::library().fortran_library.to_le_bytes());
        statement.add(Step::Place, source.1, source.0.name());
        statement.add(step, unit as u32, format);

        let place = memory::require(size_of::<Self>()).cast::<Self>();
        // SAFETY: the block is as large.
        unsafe { place.write(statement) };
        place
    }

    #[inline(never)]
    fn add_heading(&mut self, step: Step, operand: u32, len: usize) {
        self.record.push(&[step as u8]);
        self.record.push(&(u64::from(operand) | (len as u64) << 32).to_le_bytes());
    }

    fn add(&mut self, step: Step, operand: u32, data: &[u8]) {
        self.add_heading(step, operand, data.len());
        self.record.push(data);
    }

    #[inline(always)]
    fn add_items(&mut self, of: Type, count: usize, items: impl Iterator<Item = Element>) {
        self.add_heading(Step::Items, item_operand(of.code, of.size), count * of.size);
        // SAFETY: an element has that many bytes.
        items.for_each(|item| self.record.push(unsafe { bytes(item.address, item.size()) }));
    }

    fn add_scalar<T>(&mut self, category: u8, kind: usize, value: T) -> bool {
        let of = Type::intrinsic(category, kind as u8);
        // SAFETY: a number has no padding.
        self.add(Step::Items, item_operand(of.code, of.size), unsafe {
            bytes((&raw const value).cast(), size_of::<T>())
        });
        true
    }

    /// An object of derived type is its components in order.
    fn add_object(&mut self, object: Element, of: Type) {
        let Some(derived) = of.derived else { return self.add_items(of, 1, [object].into_iter()) };
        for component in derived.components() {
            let (of, is_plain) = component.types();
            self.source.check(is_plain, b"defined output is not available in a kernel");
            component.elements(object).for_each(|part| self.add_object(part, of));
        }
    }
}

/// # Safety
/// `start` must have that many bytes, unless there are none.
unsafe fn bytes<'a>(start: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

macro_rules! scalars {
    ($($name:literal $category:ident $type:ty),*) => {
        export! {$(
            concat!("ioOutput", $name) => fn(statement: &mut Statement, value: $type) -> bool {
                statement.add_scalar(category::$category, size_of::<$type>(), value)
            }
        )*}
    };
}

scalars!("Integer8" INTEGER i8, "Integer16" INTEGER i16, "Integer32" INTEGER i32, "Integer64" INTEGER i64);
scalars!("Integer128" INTEGER i128, "Real32" REAL f32, "Real64" REAL f64, "Logical" LOGICAL bool);

macro_rules! specifiers {
    ($($index:literal $name:literal)*) => {
        const _: () = assert!([$($name),*].len() == SPECIFIERS.len());
        export! {$(
            concat!("ioSet", $name) => fn(statement: &mut Statement, value: *const u8, len: usize) -> bool {
                // SAFETY: flang passes that many characters.
                statement.add(Step::Specifier, $index, unsafe { bytes(value, len) });
                true
            }
        )*}
    };
}

specifiers!(0 "Advance" 1 "Decimal" 2 "Delim" 3 "Round" 4 "Sign");

export! {
    "ioBeginExternalListOutput" => fn(unit: i32, file: File, line: u32) -> *mut Statement {
        Statement::begin(Step::List, unit, &[], Source(file, line))
    }
    "ioBeginExternalFormattedOutput" => fn(
        format: *const u8, len: usize, pieces: Option<Descriptor>, unit: i32, file: File, line: u32,
    ) -> *mut Statement {
        let whole = |pieces: Descriptor| {
            Source(file, line).check(pieces.is_contiguous_up_to(pieces.rank()), b"in a kernel, a format must be contiguous");
            (pieces.header().data.cast_const(), pieces.count() as usize * pieces.header().element_size)
        };
        let (format, len) = pieces.map_or((format, len), whole);
        // SAFETY: flang passes that many characters.
        Statement::begin(Step::Formatted, unit, unsafe { bytes(format, len) }, Source(file, line))
    }
    "ioBeginFlush" => fn(unit: i32, file: File, line: u32) -> *mut Statement {
        Statement::begin(Step::Flush, unit, &[], Source(file, line))
    }
    "ioEnableHandlers" => fn(statement: &mut Statement, has_status: bool, has_label: bool, _: bool, _: bool, _: bool) {
        if has_status || has_label {
            statement.add(Step::Tolerate, 0, &[]);
        }
    }
    // The statement has not been carried out yet, so it has no error to describe.
    "ioGetIoMsg" => fn(_: &mut Statement, _message: *mut u8, _len: usize) {}

    "ioOutputComplex32" => fn(statement: &mut Statement, real: f32, imaginary: f32) -> bool {
        statement.add_scalar(category::COMPLEX, 4, [real, imaginary])
    }
    "ioOutputComplex64" => fn(statement: &mut Statement, real: f64, imaginary: f64) -> bool {
        statement.add_scalar(category::COMPLEX, 8, [real, imaginary])
    }
    "ioOutputAscii" => fn(statement: &mut Statement, text: *const u8, len: usize) -> bool {
        let operand = item_operand(Type::intrinsic(category::CHARACTER, 1).code, len);
        // SAFETY: flang passes that many characters.
        statement.add(Step::Items, operand, unsafe { bytes(text, len) });
        true
    }
    "ioOutputDescriptor" => fn(statement: &mut Statement, items: Descriptor) -> bool {
        if items.count() > 0 {
            statement.add_items(items.element_type(), items.count() as usize, items.elements());
        }
        true
    }
    "ioOutputDerivedType" => fn(statement: &mut Statement, objects: Descriptor, defined: Option<&u64>) -> bool {
        let of = objects.element_type();
        let is_defined = defined.is_some_and(|&count| count > 0) || of.derived.is_some_and(|of| of.has_defined_output());
        statement.source.check(!is_defined, b"defined output is not available in a kernel");
        objects.elements().for_each(|object| statement.add_object(object, of));
        true
    }

    "ioEndIoStatement" => fn(statement: *mut Statement) -> i32 {
        // SAFETY: `begin` allocated both, and flang uses neither again.
        unsafe {
            let record = &(*statement).record;
            console::post(Kind::Fortran, bytes(record.start, record.len));
            memory::free(record.start);
            memory::free(statement.cast());
        }
        0
    }
}
