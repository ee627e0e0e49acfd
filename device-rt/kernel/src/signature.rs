//! What one build of a kernel takes its parameters to be.
//!
//! The host's build and each GPU's have their own `cfg`s and features, so a type may differ between them.
//! A GPU's build leaves its signature as text, which the host compares with its own before a launch.

use core::any::type_name;

/// The first field of the text is the header, and each other is a parameter.
pub const FIELD_SEPARATOR: &str = "\t";

#[derive(Clone, Copy)]
pub struct Signature {
    /// The size of the record that has the arguments.
    pub packed_bytes: usize,
    /// The most threads in a block, or 0.
    pub max_threads: usize,
    /// The blocks that a multiprocessor should have room for, or 0.
    pub min_blocks: usize,
    /// Whether multiplications and additions may be fused.
    pub fuses: bool,
    pub is_unsafe: bool,
    pub parameters: &'static [Parameter],
}

#[derive(Clone, Copy)]
pub struct Parameter {
    /// Its name and type, as they are written.
    pub declaration: &'static str,
    /// One word for the way in which threads get it.
    pub passing: &'static str,
    /// The size of the value, or of each element.
    pub size: usize,
    pub alignment: usize,
    /// Stable Rust names a type only at run time.
    #[cfg(unix)]
    pub type_name: fn() -> &'static str,
    #[cfg(not(unix))]
    pub type_name: &'static str,
}

impl Parameter {
    pub const fn of<T>(declaration: &'static str, passing: &'static str) -> Self {
        #[cfg(unix)]
        let type_name: fn() -> &'static str = type_name::<T>;
        #[cfg(not(unix))]
        let type_name: &str = type_name::<T>();
        Self { declaration, passing, size: size_of::<T>(), alignment: align_of::<T>(), type_name }
    }
}

/// Where text goes. What is beyond its room is only counted.
#[cfg(not(unix))]
struct Text<const ROOM: usize> {
    bytes: [u8; ROOM],
    len: usize,
}

#[cfg(not(unix))]
impl<const ROOM: usize> Text<ROOM> {
    const fn add(&mut self, mut bytes: &[u8]) {
        while let [byte, rest @ ..] = bytes {
            if self.len < ROOM {
                self.bytes[self.len] = *byte;
            }
            (self.len, bytes) = (self.len + 1, rest);
        }
    }

    /// Adds each number with a space after it.
    const fn add_numbers(&mut self, mut numbers: &[usize]) {
        while let [number, rest @ ..] = numbers {
            let mut digits: u32 = if *number == 0 { 1 } else { number.ilog10() + 1 };
            while digits > 0 {
                digits -= 1;
                self.add(&[b'0' + (*number / 10_usize.pow(digits) % 10) as u8]);
            }
            self.add(b" ");
            numbers = rest;
        }
    }
}

#[cfg(not(unix))]
impl Signature {
    const fn write<const ROOM: usize>(&self) -> Text<ROOM> {
        let Self { packed_bytes, max_threads, min_blocks, fuses, is_unsafe, mut parameters } =
            *self;
        let mut text = Text { bytes: [0; ROOM], len: 0 };
        text.add_numbers(&[
            packed_bytes,
            max_threads,
            min_blocks,
            fuses as usize,
            is_unsafe as usize,
        ]);
        while let [parameter, rest @ ..] = parameters {
            text.add(FIELD_SEPARATOR.as_bytes());
            text.add_numbers(&[parameter.size, parameter.alignment]);
            text.add(parameter.passing.as_bytes());
            text.add(b" ");
            text.add(parameter.type_name.as_bytes());
            parameters = rest;
        }
        text
    }

    pub const fn text_len(&self) -> usize {
        self.write::<0>().len
    }

    pub const fn text<const LEN: usize>(&self) -> [u8; LEN] {
        self.write().bytes
    }
}
