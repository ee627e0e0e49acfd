//! Compiles a package's kernels for NVIDIA and AMD GPUs, from its build script.
//!
//! By default it has no dependencies, since cargo builds it once more for the GPU builds that it starts.

#![warn(missing_docs)]

mod cargo;
mod command;
mod entries;
mod ir;
mod package;
#[cfg(feature = "precompile")]
mod precompile;
mod rewrite;
mod toolchain;

/// Compiles the package's library for nvptx64 and amdgcn, and embeds the images in it.
///
/// The library must be `no_std`. The build needs LLVM 22 or later, and Rust's sources, which it gets
/// from rustup or conda-forge. Where either is lacking it warns, and the kernels run only on the CPU. If
/// the library does not compile for a GPU, its build for the host fails. `cargo check` builds no images.
///
/// ```no_run
/// // In the `main` of build.rs:
/// offramp_build::gpu_images();
/// ```
pub fn gpu_images() {
    exit_on_error(package::embed_images(None));
}

/// As [`gpu_images`], and also embeds finished code for these GPUs, so that running on one takes only its
/// driver. It needs the feature `precompile`, and the build fails if there is no LLVM.
///
/// NVIDIA's get PTX, which serves every later GPU too. AMD's each need their own.
///
/// ```no_run
/// offramp_build::gpu_images_for(&["sm_70", "gfx90a", "gfx942", "gfx1100"]);
/// ```
#[cfg(feature = "precompile")]
pub fn gpu_images_for(archs: &[&str]) {
    exit_on_error(archs.iter().try_for_each(|arch| precompile::vendor_of(arch).map(drop)));
    exit_on_error(package::embed_images(Some(&|folder| precompile::compile(folder, archs))));
}

fn exit_on_error(result: command::Result<()>) {
    if let Err(why) = result {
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
