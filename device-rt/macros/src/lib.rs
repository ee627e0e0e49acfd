//! The `#[kernel]` attribute. Programs reach it as `offramp::kernel`, which documents it.

mod expand;
mod grid_stride;
mod images;
mod options;
mod pieces;
mod signature;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let expanded = options::Options::read(options.into())
        .and_then(|options| signature::Kernel::read(syn::parse(item)?, options))
        .map(|kernel| expand::expand(&kernel));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
