//! Reading what is between the brackets of `#[kernel(...)]`.

use proc_macro2::TokenStream;
use syn::parse::{Parse, Parser};
use syn::{AngleBracketedGenericArguments, Expr, Result, Token};

#[derive(Default)]
pub struct Options {
    /// The generic arguments of each instance.
    pub instances: Vec<AngleBracketedGenericArguments>,
    pub max_threads: Option<Expr>,
    pub min_blocks: Option<Expr>,
    pub fuses: bool,
}

const KNOWN: &str =
    "a kernel's options are `instances(<..>, ..)`, `max_threads = N`, `min_blocks = N` and `fma`";

impl Options {
    pub fn read(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            match &*option.path.require_ident()?.to_string() {
                "instances" => {
                    let list;
                    syn::parenthesized!(list in option.input);
                    let each = AngleBracketedGenericArguments::parse;
                    options.instances.extend(list.parse_terminated(each, Token![,])?);
                }
                "max_threads" => options.max_threads = Some(option.value()?.parse()?),
                "min_blocks" => options.min_blocks = Some(option.value()?.parse()?),
                "fma" => options.fuses = true,
                _ => return Err(option.error(KNOWN)),
            }
            Ok(())
        });
        parser.parse2(tokens)?;

        if let (Some(blocks), None) = (&options.min_blocks, &options.max_threads) {
            return Err(syn::Error::new_spanned(blocks, "`min_blocks` needs `max_threads`"));
        }
        Ok(options)
    }
}
