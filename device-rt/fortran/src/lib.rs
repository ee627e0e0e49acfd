//! The calls into flang's runtime library that a kernel can make.
//!
//! Every exported function needs the arguments that flang passes. Results are allocated with `malloc`,
//! since flang's own code frees them. The crate is empty on a host.

#![cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#![no_std]

/// Exports a function under the name that flang gives it.
macro_rules! export {
    ($($name:expr => fn($($parameter:tt: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("_FortranA", $name))]
            extern "C" fn export($($parameter: $type),*) $(-> $result)? $body
        };
    )*};
}

mod allocation;
mod assign;
mod character;
mod derived;
mod descriptor;
mod element;
mod inquiry;
mod location;
mod matmul;
mod memory;
mod numeric;
mod output;
mod reduction;
mod stop;
mod system;
mod temporaries;
mod transform;
