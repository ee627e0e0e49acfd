//! Reading what a kernel takes, and refusing what threads could race on.
//!
//! Types are known only by their spelling. A misleading one cannot be unsound, since the generated code
//! passes the real types.

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Error, FnArg, GenericArgument, Ident, ItemFn, Pat, PatType, PathArguments, Result};
use syn::{ReturnType, Type};

use crate::options::Options;

/// How an argument reaches the threads. Each holds the type of the value or of its elements.
pub enum Passing {
    Value(Type),
    Slice(Type),
    Atomics(Type),
    Cells(Type),
    Divided(Type, Division, Owner),
    /// A block's shared memory, which the host does not pass.
    Shared(Type),
    /// The same, of which the host passes the length.
    SharedSlice(Type),
}

/// What a slice is divided into.
#[derive(Clone, Copy, Debug)]
pub enum Division {
    Elements,
    Rows,
}

/// What each part belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Thread,
    Warp,
    Block,
}

pub struct Parameter {
    pub name: Ident,
    pub passing: Passing,
    /// Its name and type, for messages.
    pub declaration: String,
}

pub struct Kernel {
    /// As it was written, less the marks on its parameters.
    pub function: ItemFn,
    /// Those after the thread.
    pub parameters: Vec<Parameter>,
    pub options: Options,
}

const NEEDS_THREAD: &str = "a kernel's first parameter is `&Thread`";

impl Kernel {
    pub fn read(mut function: ItemFn, options: Options) -> Result<Self> {
        let signature = &mut function.sig;
        let generic = signature.generics.params.first().map(Spanned::span);
        let refusals = [
            (signature.asyncness.map(|it| it.span()), "a kernel cannot be async"),
            (signature.abi.as_ref().map(Spanned::span), "a kernel cannot name an ABI"),
            (
                signature.generics.lifetimes().next().map(Spanned::span),
                "a kernel cannot name a lifetime",
            ),
            (
                generic.filter(|_| options.instances.is_empty()),
                "a generic kernel lists its instances, as in `#[kernel(instances(<f32>, <f64>))]`",
            ),
            (
                options.instances.first().filter(|_| generic.is_none()).map(Spanned::span),
                "only a generic kernel has instances",
            ),
            (
                matches!(signature.output, ReturnType::Type(..)).then(|| signature.output.span()),
                "a kernel returns nothing; write its results to a `Disjoint<T>` or `&[Atomic<T>]`",
            ),
            (
                (!signature.ident.to_string().is_ascii()).then(|| signature.ident.span()),
                "a GPU needs a kernel's name to be ASCII",
            ),
        ];
        if let Some((span, why)) = refusals.into_iter().find_map(|(span, why)| Some((span?, why))) {
            return Err(Error::new(span, why));
        }
        let name = signature.ident.span();
        let mut inputs = signature.inputs.iter_mut();
        match inputs.next() {
            Some(FnArg::Typed(first)) if is_thread(&first.ty) => {}
            first => return Err(Error::new(first.map_or(name, |it| it.span()), NEEDS_THREAD)),
        }
        let read = |(index, input): (usize, &mut FnArg)| match input {
            FnArg::Typed(input) => Parameter::read(index, input),
            FnArg::Receiver(input) => Err(Error::new(input.span(), NEEDS_THREAD)),
        };
        let parameters: Vec<Parameter> = inputs.enumerate().map(read).collect::<Result<_>>()?;
        Ok(Self { function, parameters, options })
    }
}

impl Parameter {
    fn read(index: usize, input: &mut PatType) -> Result<Self> {
        let [is_shared, is_per_warp, is_per_block] = ["shared", "per_warp", "per_block"]
            .map(|mark| input.attrs.extract_if(.., |it| it.path().is_ident(mark)).count() > 0);
        let name = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => quote::format_ident!("argument_{index}"),
        };
        let refuse = |why: &str| Err(Error::new_spanned(&input.ty, why));
        let owner = match (is_per_warp, is_per_block) {
            (false, false) => Owner::Thread,
            (true, false) => Owner::Warp,
            (false, true) => Owner::Block,
            (true, true) => {
                return refuse("this is divided `#[per_warp]` or `#[per_block]`, not both");
            }
        };

        let passing = match bare(&input.ty) {
            Type::Reference(reference) if reference.mutability.is_some() => {
                return refuse(
                    "every thread would get this `&mut`, and they would race; \
                     take `Disjoint<T>` or `&[Atomic<T>]`",
                );
            }
            Type::Reference(reference) if is_shared => match bare(&reference.elem) {
                Type::Slice(slice) => Passing::SharedSlice((*slice.elem).clone()),
                _ => Passing::Shared((*reference.elem).clone()),
            },
            _ if is_shared => {
                return refuse("shared memory is a reference, as in `&[Atomic<f32>; 256]`");
            }
            Type::Reference(reference) => match bare(&reference.elem) {
                Type::Slice(slice) => (wrapped(&slice.elem, "Atomic").map(Passing::Atomics))
                    .or_else(|| wrapped(&slice.elem, "SharedCell").map(Passing::Cells))
                    .unwrap_or_else(|| Passing::Slice((*slice.elem).clone())),
                _ => return refuse("pass this by value or as a slice, or mark it `#[shared]`"),
            },
            other => match (wrapped(other, "Disjoint"), wrapped(other, "Rows")) {
                (Some(element), _) => Passing::Divided(element, Division::Elements, owner),
                (_, Some(element)) => Passing::Divided(element, Division::Rows, owner),
                _ => Passing::Value(other.clone()),
            },
        };
        if owner != Owner::Thread && !matches!(passing, Passing::Divided(..)) {
            return refuse("only a `Disjoint<T>` or `Rows<T>` is divided among warps or blocks");
        }

        let written: String = input.ty.to_token_stream().to_string().replace(' ', "");
        let declaration = format!("{name}: {}", written.replace(';', "; ").replace(',', ", "));
        Ok(Self { name, passing, declaration })
    }
}

/// Without the invisible group that a `macro_rules!` puts around a type.
fn bare(of: &Type) -> &Type {
    match of {
        Type::Group(group) => bare(&group.elem),
        other => other,
    }
}

fn is_thread(of: &Type) -> bool {
    let Type::Reference(reference) = bare(of) else { return false };
    let Type::Path(named) = bare(&reference.elem) else { return false };
    named.path.segments.last().is_some_and(|last| last.ident == "Thread")
}

/// The `T` of `wrapper<T>`.
fn wrapped(of: &Type, wrapper: &str) -> Option<Type> {
    let Type::Path(named) = bare(of) else { return None };
    let last = named.path.segments.last().filter(|last| last.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(inner) => Some(inner.clone()),
        _ => None,
    })
}
