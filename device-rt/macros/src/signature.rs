//! Reading what a kernel takes, and refusing what threads could race on.
//!
//! Types are known only by their spelling. A misleading one cannot be unsound, since the generated code
//! passes the real types.

use syn::spanned::Spanned;
use syn::{Error, FnArg, GenericArgument, Ident, ItemFn, Pat, PatType, PathArguments, Result};
use syn::{ReturnType, Type};

/// How an argument reaches the threads. Each holds the type of the value or of its elements.
pub enum Passing {
    Value(Type),
    Slice(Type),
    Atomics(Type),
    Disjoint(Type),
    /// A block's shared memory, which the host does not pass.
    Shared(Type),
}

pub struct Parameter {
    pub name: Ident,
    pub passing: Passing,
}

pub struct Kernel {
    /// As it was written, less the `#[shared]` marks.
    pub function: ItemFn,
    /// Those after the thread.
    pub parameters: Vec<Parameter>,
}

const NEEDS_THREAD: &str = "a kernel's first parameter is `&Thread`";

impl Kernel {
    pub fn read(mut function: ItemFn) -> Result<Self> {
        let signature = &mut function.sig;
        let refusals = [
            (signature.asyncness.map(|it| it.span()), "a kernel cannot be async"),
            (signature.abi.as_ref().map(Spanned::span), "a kernel cannot name an ABI"),
            (
                signature.generics.params.first().map(Spanned::span),
                "a kernel cannot be generic; call a generic function from it",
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
        Ok(Self { function, parameters })
    }
}

impl Parameter {
    fn read(index: usize, input: &mut PatType) -> Result<Self> {
        let is_shared = input.attrs.extract_if(.., |it| it.path().is_ident("shared")).count() > 0;
        let name = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => quote::format_ident!("argument_{index}"),
        };
        let refuse = |why: &str| Err(Error::new_spanned(&input.ty, why));
        let passing = match bare(&input.ty) {
            Type::Reference(reference) if reference.mutability.is_some() => {
                return refuse(
                    "every thread would get this `&mut`, and they would race; \
                     take `Disjoint<T>` or `&[Atomic<T>]`",
                );
            }
            Type::Reference(reference) if is_shared => Passing::Shared((*reference.elem).clone()),
            _ if is_shared => {
                return refuse("shared memory is a reference, as in `&[Atomic<f32>; 256]`");
            }
            Type::Reference(reference) => match bare(&reference.elem) {
                Type::Slice(slice) => match wrapped(&slice.elem, "Atomic") {
                    Some(number) => Passing::Atomics(number),
                    None => Passing::Slice((*slice.elem).clone()),
                },
                _ => return refuse("pass this by value or as a slice, or mark it `#[shared]`"),
            },
            other => match wrapped(other, "Disjoint") {
                Some(element) => Passing::Disjoint(element),
                None => Passing::Value(other.clone()),
            },
        };
        Ok(Self { name, passing })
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
