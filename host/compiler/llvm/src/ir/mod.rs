//! LLVM's modules and values, as far as the compiler needs them. No other folder calls LLVM.

mod api;
mod atomics;
mod block;
mod builder;
mod data;
mod debug;
mod enums;
mod function;
mod handles;
#[cfg(test)]
mod headers;
mod instruction;
mod machine;
mod module;
mod symbol;
mod types;
mod value;

use std::ffi::{CStr, CString, c_char};
use std::slice;

use self::api::llvm;
pub use self::api::load;
pub use self::atomics::Atomicity;
pub use self::debug::DebugLocation;
pub use self::enums::{FileType, Linkage, Opcode, OptLevel, ValueKind};
use self::handles::BufferRef;
pub use self::handles::{BasicBlock, Builder, IrModule, Type, Value};
pub use self::machine::{TargetMachine, set_options};

// The address spaces that both vendors number alike.
pub const GLOBAL_MEMORY: u32 = 1;
pub const SHARED_MEMORY: u32 = 3;

const UNNAMED: *const c_char = c"".as_ptr();

/// A C string of text that has no NUL.
fn c(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

fn text(start: *const c_char) -> String {
    // SAFETY: LLVM returns C strings, and never null here.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}

fn bytes(start: *const u8, len: usize) -> Vec<u8> {
    // SAFETY: LLVM returns that many bytes.
    if len == 0 { Vec::new() } else { unsafe { slice::from_raw_parts(start, len) }.into() }
}

/// The start and length of a list that LLVM only reads, though its prototypes do not say so.
fn list<T>(items: &[T]) -> (*mut T, u32) {
    (items.as_ptr().cast_mut(), items.len() as u32)
}

fn contents(buffer: BufferRef) -> Vec<u8> {
    bytes(llvm!(GetBufferStart(buffer)), llvm!(GetBufferSize(buffer)))
}
