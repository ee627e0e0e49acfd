//! The generated code that each of a kernel's parameters adds to.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Index, Type};

use crate::signature::{Division, Owner, Parameter, Passing};

#[derive(Default)]
pub struct Pieces {
    pub host_parameters: Vec<TokenStream>,
    /// Statements that give those new names, since the kernel's own hides one that is the same.
    pub renamings: Vec<TokenStream>,
    pub packed_types: Vec<TokenStream>,
    pub packed_values: Vec<TokenStream>,
    pub shared_types: Vec<TokenStream>,
    /// What the kernel is called with, made from `thread`, `packed` and `shared`.
    pub arguments: Vec<TokenStream>,
    /// Each parameter's entry in the signature.
    pub layouts: Vec<TokenStream>,
    /// Where each parameter is in the packed record, if it is there.
    pub slots: Vec<Index>,
    /// The slices that a thread is likely to index by its own place.
    pub indexed: Vec<Index>,
}

fn renamed(slot: &Index) -> Ident {
    Ident::new(&format!("__argument_{}", slot.index), Span::mixed_site())
}

impl Pieces {
    /// `binder` is the host's variable, and `shared` the type that has the fixed shared memory.
    pub fn of(parameters: &[Parameter], binder: &Ident, shared: &TokenStream) -> Self {
        let mut pieces = Self::default();
        parameters.iter().for_each(|parameter| pieces.add(parameter, binder, shared));
        if pieces.packed_types.is_empty() {
            // NVIDIA allows no parameter that is empty.
            pieces.packed_types.push(quote!(u8));
            pieces.packed_values.push(quote!(0));
        }
        pieces
    }

    fn add(&mut self, parameter: &Parameter, binder: &Ident, shared: &TokenStream) {
        let Parameter { name, passing, declaration } = parameter;
        let (packing, slot) =
            (quote!(::offramp::internal::packing), Index::from(self.packed_types.len()));
        let given: Ident = renamed(&slot);
        self.slots.push(slot.clone());
        if !matches!(passing, Passing::Shared(_)) {
            self.renamings.push(quote!(let #given = #name;));
        }

        let (of, word): (&Type, String) = match passing {
            Passing::Shared(of) => {
                let place = Index::from(self.shared_types.len());
                let checked = quote_spanned!(of.span()=> #packing::shared::<#of>);
                self.shared_types.push(quote!(#of));
                self.arguments.push(quote!(#checked(&(*shared.cast::<#shared>()).#place)));
                (of, "shared".into())
            }
            Passing::SharedSlice(of) => {
                let checked = quote_spanned!(of.span()=> #packing::SharedExtent::slice::<#of>);
                self.host_parameters.push(quote!(#name: ::core::primitive::usize));
                self.packed_types.push(quote!(#packing::SharedExtent));
                self.packed_values.push(quote!(#binder.shared::<#of>(#given)));
                self.arguments.push(quote!(#checked(&packed.#slot.0, shared)));
                (of, "shared-slice".into())
            }
            Passing::Value(of) => {
                let checked = quote_spanned!(of.span()=> #packing::value::<#of>);
                self.host_parameters.push(quote!(#name: #of));
                self.packed_types.push(quote!(#of));
                self.packed_values.push(quote!(#given));
                self.arguments.push(quote!(#checked(packed.#slot.0)));
                (of, "value".into())
            }
            Passing::Slice(of) => {
                self.add_extent(name, of, quote!(Slice), quote!(#binder.slice), quote!(slice()));
                self.indexed.push(slot);
                (of, "slice".into())
            }
            Passing::Atomics(of) => {
                self.add_extent(name, of, quote!(SliceMut), quote!(#binder.row), quote!(atomics()));
                (of, "atomics".into())
            }
            Passing::Cells(of) => {
                self.add_extent(name, of, quote!(SliceMut), quote!(#binder.row), quote!(cells()));
                (of, "cells".into())
            }
            Passing::Divided(of, division, owner) => {
                let method = match division {
                    Division::Elements => quote!(disjoint),
                    Division::Rows => quote!(rows),
                };
                let variant: Ident = format_ident!("{}", format!("{owner:?}"));
                let view = quote!(#method(thread, #packing::Owner::#variant));
                self.add_extent(name, of, quote!(SliceMut), quote!(#binder.shaped), view);
                if matches!((division, owner), (Division::Elements, Owner::Thread)) {
                    self.indexed.push(slot);
                }
                (of, format!("{division:?}-per-{owner:?}").to_lowercase())
            }
        };
        self.layouts.push(
            quote!(::offramp::internal::signature::Parameter::of::<#of>(#declaration, #word)),
        );
    }

    /// Adds a slice that the host lends as a `lent`, packs with `bind`, and threads get by `view`.
    fn add_extent(
        &mut self,
        name: &Ident,
        element: &Type,
        lent: TokenStream,
        bind: TokenStream,
        view: TokenStream,
    ) {
        let slot = Index::from(self.packed_types.len());
        let given: Ident = renamed(&slot);
        self.host_parameters
            .push(quote!(#name: impl ::core::convert::Into<::offramp::#lent<'a, #element>>));
        self.packed_types.push(quote!(::offramp::internal::packing::Extent<#element>));
        self.packed_values.push(quote!(#bind(#given.into())));
        self.arguments.push(quote!(packed.#slot.0.#view));
    }
}
