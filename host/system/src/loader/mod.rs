//! The system's loader: loading code, and asking what is loaded.
//!
//! The loader has one lock, which `dlopen` holds while constructors run. Each function here says whether
//! it takes that lock. A launch must call none that does.

mod destructor;
mod index;
mod memory_file;
mod objects;
mod scope;
mod sections;
mod segments;

pub(crate) use self::destructor::add_destructor_before;
pub use self::memory_file::{MemoryFile, SharedObject};
pub use self::objects::{
    LoadedObject, LoaderCounts, is_in_program, read_constant, read_constant_string,
};
pub use self::scope::{Resolve, Scope, may_hold_loader_lock, object_at, own_folder, symbol_beside};
