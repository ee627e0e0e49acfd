//! What a kernel becomes: on the host a function that binds its arguments, and on a GPU two exports for
//! each instance, which `offramp-build` makes an entry point of.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Expr, GenericParam, ItemFn, Visibility};

use crate::pieces::Pieces;
use crate::signature::Kernel;
use crate::{grid_stride, images};

/// A kernel with its generic arguments, if it has any.
struct Instance {
    /// Its module and name, as a constant.
    path: TokenStream,
    /// With their angle brackets.
    arguments: TokenStream,
}

/// The parts that a kernel's generated items are written with.
struct Expansion<'a> {
    kernel: &'a Kernel,
    pieces: Pieces,
    binder: Ident,
    /// The generic parameters with their bounds, and no brackets.
    declared: TokenStream,
    /// The same as arguments.
    named: TokenStream,
    /// The predicates of the `where` clause, each with a comma.
    bounds: TokenStream,
    /// A field that uses every type parameter.
    marker: TokenStream,
}

pub fn expand(kernel: &Kernel) -> TokenStream {
    let generics = &kernel.function.sig.generics;
    let name_of = |parameter: &GenericParam| match parameter {
        GenericParam::Type(it) => it.ident.to_token_stream(),
        GenericParam::Const(it) => it.ident.to_token_stream(),
        GenericParam::Lifetime(it) => it.lifetime.to_token_stream(),
    };
    let (declared, names) = (generics.params.iter(), generics.params.iter().map(name_of));
    let bounds = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let types = generics.type_params().map(|parameter| &parameter.ident);

    let (named, binder) = (quote!(#(#names),*), Ident::new("binder", Span::mixed_site()));
    let expansion = Expansion {
        kernel,
        pieces: Pieces::of(&kernel.parameters, &binder, &quote!(__Shared<#named>)),
        binder,
        declared: quote!(#(#declared),*),
        named,
        bounds: quote!(#(#bounds,)*),
        marker: quote!(::core::marker::PhantomData<fn() -> (#(#types,)*)>),
    };

    let on_gpu = quote!(any(target_arch = "nvptx64", target_arch = "amdgpu"));
    let (on_host, instances) = (expansion.on_host(), expansion.instances_type());
    let (for_gpu, errors) = (expansion.for_gpu(), images::deferred_errors());
    let errors = errors.map(|items| quote!(#[cfg(not(#on_gpu))] const _: () = { #items };));
    quote! {
        #[cfg(not(#on_gpu))]
        #on_host

        #[cfg(#on_gpu)]
        #for_gpu

        #instances
        #errors
    }
}

fn is_for_callers(attribute: &&Attribute) -> bool {
    ["doc", "deprecated"].iter().any(|name| attribute.path().is_ident(name))
}

impl Expansion<'_> {
    fn is_generic(&self) -> bool {
        !self.kernel.options.instances.is_empty()
    }

    /// A generic kernel's are named as `sum::f32_256`, since a GPU allows few marks in a symbol.
    fn instances(&self) -> Vec<Instance> {
        let name: String = self.kernel.function.sig.ident.unraw().to_string();
        let path = |name: &str| quote!(::core::concat!(::core::module_path!(), "::", #name));
        if !self.is_generic() {
            return vec![Instance { path: path(&name), arguments: quote!(<>) }];
        }

        let mut labels: Vec<String> = Vec::new();
        let mut instances: Vec<Instance> = Vec::new();
        for listed in &self.kernel.options.instances {
            let (text, arguments) = (listed.args.to_token_stream().to_string(), &listed.args);
            let words =
                text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
            let mut label: String = words.collect::<Vec<&str>>().join("_");
            while label.is_empty() || labels.contains(&label) {
                label.push('_');
            }
            let path: TokenStream = path(&format!("{name}::{label}"));
            instances.push(Instance { path, arguments: quote!(<#arguments>) });
            labels.push(label);
        }
        instances
    }

    /// The type of the kernel's name, which implements `Instance` for the arguments that are listed.
    fn instances_type(&self) -> Option<TokenStream> {
        let (ItemFn { vis, sig, .. }, marker) = (&self.kernel.function, &self.marker);
        let bare = |parameter: &GenericParam| match parameter {
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => quote!(const #ident: #ty),
            GenericParam::Type(it) => it.ident.to_token_stream(),
            GenericParam::Lifetime(it) => it.to_token_stream(),
        };
        let (name, parameters) = (&sig.ident, sig.generics.params.iter().map(bare));
        self.is_generic().then(|| {
            quote! {
                #[doc(hidden)]
                #[allow(dead_code, non_camel_case_types)]
                #vis struct #name<#(#parameters),*> { marker: #marker }
            }
        })
    }

    /// The items that the host and the GPUs both have.
    fn common(&self) -> TokenStream {
        let Self {
            kernel: Kernel { function, options, .. }, declared, named, bounds, marker, ..
        } = self;
        let Pieces { packed_types, shared_types, arguments, layouts, .. } = &self.pieces;
        let (internal, name) = (quote!(::offramp::internal), &function.sig.ident);

        let attrs: Vec<Attribute> =
            function.attrs.iter().filter(|it| !is_for_callers(it)).cloned().collect();
        let inline = (!attrs.iter().any(|it| it.path().is_ident("inline")))
            .then(|| quote!(#[inline(always)]));
        let body = ItemFn { attrs, vis: Visibility::Inherited, ..function.clone() };

        // The call below is in an `unsafe` block, which would also admit a function with `target_feature`.
        let (is_unsafe, blanks) =
            (function.sig.unsafety.is_some(), arguments.iter().map(|_| quote!(_)));
        let is_safe = (!is_unsafe).then(|| quote!(let _: fn(_, #(#blanks),*) = #name::<#named>;));

        let number = |given: &Option<Expr>| given.as_ref().map_or(quote!(0), Expr::to_token_stream);
        let (max_threads, min_blocks) = (number(&options.max_threads), number(&options.min_blocks));
        let fuses: bool = options.fuses;
        let checks = self.instances().into_iter().map(|Instance { arguments, .. }| {
            quote!(#internal::packing::check::<__Packed #arguments, __Shared #arguments>(&<__Packed #arguments>::SIGNATURE))
        });

        quote! {
            #inline
            #body

            #[repr(C)]
            struct __Packed<#declared>(#(#internal::packing::Slot<#packed_types>,)* #marker) where #bounds;

            impl<#declared> ::core::marker::Copy for __Packed<#named> where #bounds {}

            impl<#declared> ::core::clone::Clone for __Packed<#named> where #bounds {
                fn clone(&self) -> Self {
                    *self
                }
            }

            impl<#declared> __Packed<#named> where #bounds {
                const SIGNATURE: #internal::signature::Signature = #internal::signature::Signature {
                    packed_bytes: ::core::mem::size_of::<Self>(),
                    max_threads: #max_threads,
                    min_blocks: #min_blocks,
                    fuses: #fuses,
                    is_unsafe: #is_unsafe,
                    parameters: &[#(#layouts),*],
                };
            }

            #[repr(C)]
            struct __Shared<#declared>(#(#shared_types,)* #marker) where #bounds;

            const _: () = { #(#checks;)* };

            #[inline(always)]
            unsafe fn __run<#declared>(
                thread: &::offramp::device::Thread,
                packed: &__Packed<#named>,
                shared: *mut u8,
            ) where #bounds {
                #is_safe
                unsafe { #name::<#named>(thread, #(#arguments),*) }
            }
        }
    }

    /// The kernel's entry point on the CPU.
    fn entry(&self) -> TokenStream {
        let Self { declared, named, bounds, pieces: Pieces { indexed, slots, .. }, .. } = self;
        let place = quote!(::offramp::internal::place);
        let is_inside = match indexed.is_empty() {
            true => quote!(false),
            false => quote!(#(_packed.#indexed.0.has_column(_x))&*),
        };
        let (runner, size) = match grid_stride::iterated(self.kernel).map(|index| &slots[index]) {
            Some(slot) => {
                (quote!(run_passes), quote!(|packed: &__Packed<#named>| packed.#slot.0.size(),))
            }
            None => (quote!(run_threads), quote!()),
        };

        quote! {
            unsafe extern "C-unwind" fn __entry<#declared>(
                values: *const *const u8,
                block: *const #place::Block,
                first: u32,
                end: u32,
            ) where #bounds {
                unsafe {
                    #place::#runner(
                        (values, block, first, end),
                        #size
                        #[inline(always)]
                        |_packed: &__Packed<#named>, _x| #is_inside,
                        #[inline(always)]
                        |thread, packed, shared| __run::<#named>(thread, packed, shared),
                    )
                }
            }
        }
    }

    fn record(&self, Instance { path, arguments }: Instance) -> TokenStream {
        let (internal, images) = (quote!(::offramp::internal), images::of_this_crate());
        let items = quote! {
            static __RECORD: #internal::Record = #internal::Record {
                path: #path,
                entry: __entry::#arguments,
                signature: <__Packed #arguments>::SIGNATURE,
                images: #images,
            };

            #[used]
            #[unsafe(link_section = "offramp_kernels")]
            static __LISTED: &#internal::Record = &__RECORD;
        };
        if !self.is_generic() {
            return items;
        }

        let name: &Ident = &self.kernel.function.sig.ident;
        quote! {
            const _: () = {
                #items

                #[allow(non_local_definitions)]
                unsafe impl ::offramp::Instance for #name #arguments {
                    fn record() -> &'static #internal::Record {
                        &__RECORD
                    }
                }
            };
        }
    }

    fn on_host(&self) -> TokenStream {
        let Self { binder, declared, named, bounds, .. } = self;
        let Pieces { host_parameters, renamings, packed_values, .. } = &self.pieces;
        let ItemFn { attrs, vis, sig, .. } = &self.kernel.function;
        let (outer, name, unsafety) =
            (attrs.iter().filter(is_for_callers), &sig.ident, sig.unsafety);

        let (common, entry, internal) = (self.common(), self.entry(), quote!(::offramp::internal));
        let records = self.instances().into_iter().map(|instance| self.record(instance));
        let (is_listed, record) = match self.is_generic() {
            true => (
                quote!(#name<#named>: ::offramp::Instance),
                quote!(<#name<#named> as ::offramp::Instance>::record()),
            ),
            false => (quote!(), quote!(&__RECORD)),
        };

        quote! {
            #(#outer)*
            #[inline]
            #vis #unsafety fn #name<'a, #declared>(
                #(#host_parameters),*
            ) -> ::offramp::Call<'a, impl ::core::marker::Copy>
            where #bounds #is_listed
            {
                #(#renamings)*
                {
                    #common
                    #entry
                    #(#records)*

                    let mut #binder = #internal::Binder::new(::core::mem::size_of::<__Shared<#named>>());
                    let packed = __Packed::<#named>(
                        #(#internal::packing::Slot(#packed_values),)*
                        ::core::marker::PhantomData,
                    );
                    unsafe { #binder.finish(#record, packed) }
                }
            }
        }
    }

    fn for_gpu(&self) -> TokenStream {
        let ItemFn { attrs, vis, sig, .. } = &self.kernel.function;
        let (outer, name, common) =
            (attrs.iter().filter(is_for_callers), &sig.ident, self.common());
        let exports = self.instances().into_iter().map(|Instance { path, arguments }| {
            let signature = quote!(<__Packed #arguments>::SIGNATURE);
            quote! {
                const _: () = {
                    #[unsafe(export_name = ::core::concat!("__offramp_kernel.", #path))]
                    unsafe extern "C" fn __entry(packed: &__Packed #arguments, shared: *mut u8) {
                        let thread = ::offramp::internal::place::this_thread();
                        unsafe { __run::#arguments(&thread, packed, shared) }
                    }

                    #[unsafe(export_name = ::core::concat!("__offramp_signature.", #path))]
                    static __SIGNATURE: [u8; #signature.text_len()] = #signature.text();
                };
            }
        });

        quote! {
            #(#outer)*
            #[allow(dead_code)]
            #vis fn #name() {
                #common
                #(#exports)*
            }
        }
    }
}
