//! The `#[kernel]` attribute. Programs reach it as `offramp::kernel`, which documents it.

mod expand;
mod signature;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let expanded = syn::parse::<syn::parse::Nothing>(options)
        .and_then(|_| signature::Kernel::read(syn::parse(item)?))
        .map(|kernel| expand::expand(&kernel));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
