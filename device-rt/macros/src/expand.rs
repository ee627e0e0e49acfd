//! What a kernel becomes: on the host a function that binds its arguments, and on a GPU two exports
//! that `offramp-build` makes an entry point of.

use std::env;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Index, ItemFn, Visibility};

use crate::signature::{Kernel, Parameter, Passing};

/// What `offramp-build` tells the compiler: the library's name, a space, and the symbol of its images.
/// If it could build none, it says `!` and why.
const IMAGES: &str = "OFFRAMP_GPU_IMAGES";

/// The pieces of generated code that each parameter adds to.
#[derive(Default)]
struct Pieces {
    host_parameters: Vec<TokenStream>,
    packed_types: Vec<TokenStream>,
    packed_values: Vec<TokenStream>,
    shared_types: Vec<TokenStream>,
    arguments: Vec<TokenStream>,
    /// The slices that a thread is likely to index by its own place.
    indexed: Vec<Index>,
}

impl Pieces {
    fn add(&mut self, Parameter { name, passing }: &Parameter, binder: &Ident) {
        let packing = quote!(::offramp::internal::packing);
        let slot = Index::from(self.packed_types.len());
        let (element, view, bind, argument) = match passing {
            Passing::Shared(of) => {
                let place = Index::from(self.shared_types.len());
                self.shared_types.push(quote!(#of));
                let checked = quote_spanned!(of.span()=> #packing::shared::<#of>);
                return self.arguments.push(quote!(#checked(&shared.#place)));
            }
            Passing::Value(of) => {
                let checked = quote_spanned!(of.span()=> #packing::value::<#of>);
                self.host_parameters.push(quote!(#name: #of));
                self.packed_types.push(quote!(#of));
                self.packed_values.push(quote!(#name));
                return self.arguments.push(quote!(#checked(packed.#slot.0)));
            }
            Passing::Slice(of) => (of, quote!(Slice), quote!(slice), quote!(slice())),
            Passing::Atomics(of) => (of, quote!(SliceMut), quote!(atomics), quote!(atomics())),
            Passing::Disjoint(of) => {
                (of, quote!(SliceMut), quote!(disjoint), quote!(disjoint(thread)))
            }
        };
        self.host_parameters
            .push(quote!(#name: impl ::core::convert::Into<::offramp::#view<'a, #element>>));
        self.packed_types.push(quote!(#packing::Extent<#element>));
        self.packed_values.push(quote!(#binder.#bind(#name.into())));
        self.arguments.push(quote!(packed.#slot.0.#argument));
        self.indexed.extend(Some(slot).filter(|_| !matches!(passing, Passing::Atomics(_))));
    }
}

pub fn expand(Kernel { function, parameters }: &Kernel) -> TokenStream {
    let (mut pieces, binder) = (Pieces::default(), Ident::new("binder", Span::mixed_site()));
    parameters.iter().for_each(|parameter| pieces.add(parameter, &binder));
    if pieces.packed_types.is_empty() {
        // NVIDIA allows no parameter that is empty.
        pieces.packed_types.push(quote!(u8));
        pieces.packed_values.push(quote!(0));
    }
    let Pieces { host_parameters, packed_types, packed_values, shared_types, arguments, indexed } =
        pieces;
    let (visibility, name, unsafety) = (&function.vis, &function.sig.ident, function.sig.unsafety);
    let is_for_callers =
        |it: &Attribute| ["doc", "deprecated"].iter().any(|name| it.path().is_ident(name));
    let (outer, inner): (Vec<Attribute>, Vec<Attribute>) =
        function.attrs.iter().cloned().partition(is_for_callers);
    let inline =
        (!inner.iter().any(|it| it.path().is_ident("inline"))).then(|| quote!(#[inline(always)]));
    let body = ItemFn { attrs: inner, vis: Visibility::Inherited, ..function.clone() };
    let (internal, text) = (quote!(::offramp::internal), name.unraw().to_string());
    let path = quote!(::core::concat!(::core::module_path!(), "::", #text));
    let (on_gpu, images) = (quote!(any(target_arch = "nvptx64", target_arch = "amdgpu")), images());
    let is_inside = if indexed.is_empty() {
        quote!(false)
    } else {
        quote!(#(_packed.#indexed.0.has_column(_x))&*)
    };
    let common = quote! {
        #inline
        #body

        #[derive(Clone, Copy)]
        #[repr(C)]
        struct __Packed(#(#internal::packing::Slot<#packed_types>),*);

        #[repr(C)]
        struct __Shared(#(#shared_types),*);

        const _: () = #internal::packing::check::<__Packed, __Shared>();

        #[inline(always)]
        unsafe fn __run(thread: &::offramp::device::Thread, packed: &__Packed, shared: &__Shared) {
            unsafe { #name(thread, #(#arguments),*) }
        }
    };
    quote! {
        #[cfg(not(#on_gpu))]
        #(#outer)*
        #[inline]
        #visibility #unsafety fn #name<'a>(
            #(#host_parameters),*
        ) -> ::offramp::Call<'a, impl ::core::marker::Copy> {
            #common

            unsafe extern "C-unwind" fn __entry(
                values: *const *const u8,
                block: *const #internal::place::Block,
                first: u32,
                end: u32,
            ) {
                unsafe {
                    #internal::place::run_threads(
                        (values, block, first, end),
                        #[inline(always)]
                        |_packed: &__Packed, _x| #is_inside,
                        #[inline(always)]
                        |thread, packed, shared| __run(thread, packed, shared),
                    )
                }
            }

            static __RECORD: #internal::Record = #internal::Record {
                path: #path,
                entry: __entry,
                shared_bytes: ::core::mem::size_of::<__Shared>() as u32,
                images: #images,
            };

            #[used]
            #[unsafe(link_section = "offramp_kernels")]
            static __LISTED: &#internal::Record = &__RECORD;

            let mut #binder = #internal::Binder::default();
            let packed = __Packed(#(#internal::packing::Slot(#packed_values)),*);
            unsafe { #binder.finish(&__RECORD, packed) }
        }

        #[cfg(#on_gpu)]
        #(#outer)*
        #[allow(dead_code)]
        #visibility fn #name() {
            #common

            #[unsafe(export_name = ::core::concat!("__offramp_kernel.", #path))]
            unsafe extern "C" fn __entry(packed: &__Packed, shared: &__Shared) {
                unsafe { __run(&#internal::place::this_thread(), packed, shared) }
            }

            #[unsafe(export_name = ::core::concat!("__offramp_packed.", #path))]
            static __SIZE: [u8; ::core::mem::size_of::<__Packed>()] =
                [0; ::core::mem::size_of::<__Packed>()];
        }
    }
}

/// The GPU images of the crate that is being compiled, or why it has none.
fn images() -> TokenStream {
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
