//! Recognising a kernel that is one grid-stride loop, whose turns the CPU may run as separate calls.
//!
//! That is the same as running the loop if nothing passes from one turn to the next, nothing leaves the
//! loop early, and the thread meets no other. Whatever might do so by its spelling rules a kernel out.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Expr, FnArg, Pat, Stmt};

use crate::signature::{Division, Kernel, Owner, Passing};

/// The methods of `Thread` that only say where it is.
const POSITIONS: [&str; 8] = [
    "index",
    "index_in_block",
    "block_index",
    "block_size",
    "block_count",
    "grid_size",
    "warp_size",
    "lane",
];

/// Any other macro might hide a `break`.
const PLAIN_MACROS: [&str; 6] =
    ["assert", "assert_eq", "assert_ne", "debug_assert", "panic", "unreachable"];

/// The index of the parameter that the kernel's whole body is a `for` over the `iter_mut()` of.
pub fn iterated(Kernel { function, parameters, .. }: &Kernel) -> Option<usize> {
    let [Stmt::Expr(Expr::ForLoop(only), _)] = &function.block.stmts[..] else { return None };
    let Expr::MethodCall(call) = &*only.expr else { return None };
    let Expr::Path(receiver) = &*call.receiver else { return None };
    let index: usize = parameters.iter().position(|it| receiver.path.is_ident(&it.name))?;

    let patterns = function.sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(&*input.pat),
        FnArg::Receiver(_) => None,
    });
    let patterns: Vec<&Pat> = patterns.collect();
    let thread: Option<&Ident> = match patterns[0] {
        Pat::Ident(thread) if thread.subpat.is_none() => Some(&thread.ident),
        Pat::Wild(_) => None,
        _ => return None,
    };
    let mutable = patterns.iter().filter(|it| mentions(it.to_token_stream(), "mut")).count();
    let divided = parameters.iter().filter(|it| matches!(it.passing, Passing::Divided(..))).count();

    let is_plain: bool = call.method == "iter_mut"
        && matches!(
            parameters[index].passing,
            Passing::Divided(_, Division::Elements, Owner::Thread)
        )
        && (mutable, divided) == (1, 1)
        && function.sig.unsafety.is_none()
        && only.attrs.is_empty()
        && is_self_contained(only.body.to_token_stream(), thread);
    is_plain.then_some(index)
}

fn mentions(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions(group.stream(), word),
        TokenTree::Ident(name) => name == word,
        _ => false,
    })
}

fn is_self_contained(tokens: TokenStream, thread: Option<&Ident>) -> bool {
    use TokenTree::{Group, Ident, Punct};

    let is_among = |name: &proc_macro2::Ident, names: &[&str]| names.iter().any(|it| name == it);
    // The `r#` of a raw name does not make it another.
    let is_thread = |name: &proc_macro2::Ident| {
        thread.is_some_and(|thread| {
            syn::ext::IdentExt::unraw(thread) == syn::ext::IdentExt::unraw(name)
        })
    };
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    (0..tokens.len()).all(|at| match &tokens[at..] {
        [Group(group), ..] => is_self_contained(group.stream(), thread),
        [Ident(name), Punct(dot), Ident(method), ..] if is_thread(name) => {
            dot.as_char() == '.' && is_among(method, &POSITIONS)
        }
        [Ident(name), ..] if is_thread(name) => false,
        [Ident(name), Punct(bang), Group(_), ..] if bang.as_char() == '!' => {
            name == "if" || is_among(name, &PLAIN_MACROS)
        }
        [Ident(name), ..] => !is_among(name, &["break", "return", "unsafe"]),
        _ => true,
    })
}
