//! What the package's build script has done about GPU images.

use std::env;
use std::sync::atomic::{AtomicBool, Ordering};

use proc_macro2::TokenStream;
use quote::quote;

/// What `offramp-build` tells the compiler: the library's name, a space, and the symbol of its images.
/// If it has built none, it says `!` and why.
const IMAGES: &str = "OFFRAMP_GPU_IMAGES";

/// The file with the errors of a GPU's build, if that has failed.
const ERRORS: &str = "OFFRAMP_GPU_ERRORS";

/// The GPU images of the crate that is being compiled, or why it has none.
pub fn of_this_crate() -> TokenStream {
    let (told, this) = (env::var(IMAGES).unwrap_or_default(), env::var("CARGO_CRATE_NAME"));
    let why = match told.split_once(' ') {
        _ if told.starts_with('!') => &told[1..],
        Some((library, symbol))
            if this.is_ok_and(|this| this == library)
                && env::var_os("CARGO_BIN_NAME").is_none() =>
        {
            return quote!({
                unsafe extern "C" {
                    #[link_name = #symbol]
                    static IMAGES: ::offramp::internal::Images;
                }
                ::core::result::Result::Ok(unsafe { &IMAGES })
            });
        }
        Some(_) => "only the kernels in a package's library are compiled for GPUs",
        None => "its package has no build script that calls `offramp_build::gpu_images()`",
    };
    quote!(::core::result::Result::Err(#why))
}

/// Items that fail with the errors of a GPU's build, once for the crate.
///
/// A generic function's constant is evaluated only after the whole crate has passed its checks. So a mistake
/// that the host's build has too is reported just once, in the usual way.
pub fn deferred_errors() -> Option<TokenStream> {
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);
    let file: String = env::var(ERRORS).ok()?;
    (!IS_REPORTED.swap(true, Ordering::Relaxed)).then(|| {
        quote! {
            fn __built_for_gpus<T>() {
                const { ::core::panic!("{}", ::core::include_str!(#file)) }
            }

            #[used]
            static __BUILT_FOR_GPUS: fn() = __built_for_gpus::<()>;
        }
    })
}
