//! Compiles a package's kernels for NVIDIA and AMD GPUs, from its build script.
//!
//! It has no dependencies, since cargo builds it once more for the GPU builds that it starts.

#![warn(missing_docs)]

mod command;
mod entries;
mod ir;
mod package;
mod toolchain;

/// Compiles the package's library for nvptx64 and amdgcn, and embeds the images in it.
///
/// The library must be `no_std`. The build needs LLVM 22 or later, and Rust's sources, which it gets
/// from rustup or conda-forge. Where either is lacking it warns, and the kernels run only on the CPU. It
/// fails if the library does not compile for a GPU.
///
/// ```no_run
/// // In the `main` of build.rs:
/// offramp_build::gpu_images();
/// ```
pub fn gpu_images() {
    if let Err(why) = package::embed_images() {
        eprintln!("error: {why}");
        std::process::exit(1);
    }
}

/// Not a stable interface: it lets Offramp build its own device runtime in the same way.
#[doc(hidden)]
pub mod internal {
    pub use crate::command::{Error, conda_create};
    pub use crate::ir::{expose_environment, link};
    pub use crate::toolchain::{FOLDER, RustTarget, Toolchain, VENDORS};
}
