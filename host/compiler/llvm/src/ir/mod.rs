//! LLVM's modules and values, as far as the compiler needs them.

pub mod api;
mod block;
mod builder;
mod machine;
mod module;
mod types;
mod value;

use std::ffi::{CStr, CString, c_char};
use std::iter::successors;
use std::slice;

use self::api::Ref;
pub(crate) use self::api::llvm;
pub use self::block::Block;
pub use self::builder::Builder;
pub use self::machine::{HOST_TRIPLE, Machine, Output, set_options};
pub use self::module::Module;
pub use self::types::Type;
pub use self::value::Value;

pub mod linkage {
    pub const EXTERNAL: u32 = 0;
    pub const AVAILABLE_EXTERNALLY: u32 = 1;
    pub const WEAK: u32 = 5;
    pub const INTERNAL: u32 = 8;
    pub const PRIVATE: u32 = 9;
    pub const EXTERNAL_WEAK: u32 = 12;
}

pub mod opcode {
    pub const RETURN: u32 = 1;
    pub const INVOKE: u32 = 5;
    pub const ADD: u32 = 8;
    pub const SUBTRACT: u32 = 10;
    pub const MULTIPLY: u32 = 12;
    pub const SIGNED_DIVIDE: u32 = 15;
    pub const REAL_REMAINDER: u32 = 19;
    pub const AND: u32 = 23;
    pub const XOR: u32 = 25;
    pub const ALLOCATE: u32 = 26;
    pub const LOAD: u32 = 27;
    pub const STORE: u32 = 28;
    pub const GET_ELEMENT_POINTER: u32 = 29;
    pub const POINTER_TO_INT: u32 = 39;
    pub const INT_TO_POINTER: u32 = 40;
    pub const BIT_CAST: u32 = 41;
    pub const PHI: u32 = 44;
    pub const CALL: u32 = 45;
    pub const FENCE: u32 = 55;
    pub const COMPARE_EXCHANGE: u32 = 56;
    pub const ATOMIC_UPDATE: u32 = 57;
    pub const ADDRESS_SPACE_CAST: u32 = 60;
}

pub mod kind {
    pub const FUNCTION: u32 = 5;
    pub const CONSTANT_EXPRESSION: u32 = 10;
    pub const CONSTANT_INTEGER: u32 = 18;
    pub const NULL_POINTER: u32 = 20;
    pub const INLINE_ASSEMBLY: u32 = 23;
    pub const INSTRUCTION: u32 = 24;
}

pub const GLOBAL_MEMORY: u32 = 1;
pub const SHARED_MEMORY: u32 = 3;

const UNNAMED: *const c_char = c"".as_ptr();

/// A C string of text that has no NUL.
pub fn c(text: &str) -> CString {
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

fn contents(buffer: Ref) -> Vec<u8> {
    bytes(llvm!(GetBufferStart(buffer)), llvm!(GetBufferSize(buffer)))
}

fn chain(first: Ref, next: impl Fn(Ref) -> Ref) -> Vec<Ref> {
    let present = |object: Ref| Some(object).filter(|object| !object.is_null());
    successors(present(first), |&object| present(next(object))).collect()
}
