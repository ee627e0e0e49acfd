//! The declarations of PTX text. Of a function's body, only its frame and its calls are read.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::{CodeContents, MAX_PARAMETERS, stack};
use crate::image::ImageError;

/// How far into an image its first directive is looked for.
const MAX_PREAMBLE: usize = 16 << 10;

/// Words and single marks, without comments and strings.
struct Tokens<'a>(&'a [u8]);

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte)
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let text = self.0.trim_ascii_start();
            let (start, end): (usize, &[u8]) = match text {
                [] | [0, ..] => return None,
                [b'/', b'/', ..] => (2, b"\n"),
                [b'/', b'*', ..] => (2, b"*/"),
                [b'"', ..] => (1, b"\""),
                _ => {
                    let len = text.iter().take_while(|&&byte| is_in_word(byte)).count();
                    self.0 = &text[len.max(1)..];
                    return Some(&text[..len.max(1)]);
                }
            };
            let len = text[start..].windows(end.len()).position(|window| window == end)?;
            self.0 = &text[start + len + end.len()..];
        }
    }
}

/// Whether the first thing in `bytes`, apart from comments, is the directive that all PTX starts with.
pub(in crate::image) fn is_ptx(bytes: &[u8]) -> bool {
    Tokens(&bytes[..bytes.len().min(MAX_PREAMBLE)]).next() == Some(b".version")
}

pub(super) fn arch(bytes: &[u8]) -> Option<String> {
    let name = Tokens(bytes).skip_while(|&token| token != b".target").nth(1)?;
    name.starts_with(b"sm_").then(|| text(name))
}

fn text(token: &[u8]) -> String {
    String::from_utf8_lossy(token).into()
}

/// The functions, by the order in which they are first named.
#[derive(Default)]
struct PtxCallGraph<'a> {
    places: BTreeMap<&'a [u8], usize>,
    frames: Vec<usize>,
    kernels: Vec<usize>,
    calls: Vec<(usize, usize)>,
    /// Whether there is a call through a pointer, or a frame of no fixed size.
    is_open: bool,
}

impl<'a> PtxCallGraph<'a> {
    fn place_of(&mut self, name: &'a [u8]) -> usize {
        *self.places.entry(name).or_insert_with(|| {
            self.frames.push(stack::SAVED_REGISTERS);
            self.frames.len() - 1
        })
    }

    /// Notes what a token in the body of `function` says of its stack.
    fn read(&mut self, function: usize, token: &[u8], tokens: &mut Tokens<'a>) {
        match token {
            b".local" => {
                let size = declaration(tokens).map_or(0, |(_, size)| size);
                self.frames[function] = self.frames[function].saturating_add(size);
            }
            b"call" | b"call.uni" => match function_name(tokens) {
                [b'%', ..] => self.is_open = true,
                name => {
                    let callee: usize = self.place_of(name);
                    self.calls.push((function, callee));
                }
            },
            _ => self.is_open |= token.starts_with(b"alloca."),
        }
    }

    fn unbounded_stack(mut self) -> Option<usize> {
        if !self.is_open && !stack::depths(&self.frames, &self.calls).contains(&None) {
            return None;
        }
        let kernels = self.kernels.iter().map(|&kernel| core::mem::take(&mut self.frames[kernel]));
        let largest: usize = kernels.max()?;
        Some(stack::on_nvidia(largest, self.frames))
    }
}

/// The name in a function's heading or a call, which follows any result in brackets.
fn function_name<'a>(tokens: &mut Tokens<'a>) -> &'a [u8] {
    if take(tokens, b"(") {
        tokens.find(|&token| token == b")");
        take(tokens, b",");
    }
    tokens.next().unwrap_or_default()
}

pub(super) fn read(bytes: &[u8]) -> Result<CodeContents, ImageError> {
    let mut contents = CodeContents::default();
    let mut tokens = Tokens(bytes);
    let mut depth: usize = 0;
    let mut previous: &[u8] = b"";
    let (mut graph, mut function) = (PtxCallGraph::default(), None::<usize>);

    while let Some(token) = tokens.next() {
        match token {
            b"{" | b"(" => depth += 1,
            b"}" | b")" => {
                depth = depth
                    .checked_sub(1)
                    .ok_or(ImageError::Invalid("its PTX closes too many brackets"))?
            }
            _ if depth > 0 => {
                function.into_iter().for_each(|it| graph.read(it, token, &mut tokens))
            }
            b".entry" => {
                let name: &[u8] = tokens.next().unwrap_or_default();
                function = Some(graph.place_of(name));
                graph.kernels.extend(function);
                contents.kernels.insert(text(name), parameter_sizes(&mut tokens)?);
            }
            b".func" => function = Some(graph.place_of(function_name(&mut tokens))),
            b".global" | b".const" if previous != b".extern" => {
                contents.variables.extend(declaration(&mut tokens));
            }
            _ => {}
        }
        previous = token;
    }

    if depth > 0 {
        return Err(ImageError::Invalid("its PTX is truncated"));
    }
    contents.arch = arch(bytes).ok_or(ImageError::Invalid("its PTX names no target"))?;
    contents.unbounded_stack = graph.unbounded_stack();
    Ok(contents)
}

/// Takes the next token if it is `wanted`.
fn take(tokens: &mut Tokens<'_>, wanted: &[u8]) -> bool {
    let mut ahead = Tokens(tokens.0);
    let is_next = ahead.next() == Some(wanted);
    if is_next {
        *tokens = ahead;
    }
    is_next
}

fn parameter_sizes(tokens: &mut Tokens<'_>) -> Result<Option<Vec<usize>>, ImageError> {
    let mut sizes: Vec<Option<usize>> = Vec::new();
    if take(tokens, b"(") {
        while take(tokens, b".param") {
            if sizes.len() == MAX_PARAMETERS {
                return Err(ImageError::TooManyParameters(MAX_PARAMETERS));
            }
            sizes.push(declaration(tokens).map(|(_, size)| size));
            take(tokens, b",");
        }
        if !take(tokens, b")") {
            return Ok(None);
        }
    }
    Ok(sizes.into_iter().collect())
}

/// The name and size of what is declared next, after its state space.
fn declaration(tokens: &mut Tokens<'_>) -> Option<(String, usize)> {
    let mut element: Option<usize> = None;
    let mut count: usize = 1;
    let name = loop {
        match tokens.next()? {
            b".v2" => count = 2,
            b".v4" => count = 4,
            b".f16x2" => element = Some(4),
            [b'.', b'b' | b'u' | b's' | b'f', bits @ ..] if number(bits).is_some() => {
                element = number(bits).map(|bits| bits / 8);
            }
            [b'.' | b'0'..=b'9' | b'(' | b')', ..] => {}
            name => break text(name),
        }
    };

    while take(tokens, b"[") {
        count = count.checked_mul(number(tokens.next()?)?)?;
        take(tokens, b"]");
    }
    Some((name, element?.checked_mul(count)?))
}

fn number(token: &[u8]) -> Option<usize> {
    str::from_utf8(token).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use crate::image::ImageError;

    const SAMPLE: &str = r#"
        /* .entry hidden( */ .version 8.0
        .target sm_90a, debug // {
        .file 1 "a{.c"
        .extern .global .u32 theirs;
        .visible .global .attribute(.managed) .align 8 .u64 table[2][3] = {{generic(x), 0}};
        .weak .const .v2 .f32 pair;
        .func (.param .b32 result) helper(.param .u64 .ptr .global p) { .param .b8 inner[4]; }
        .visible .entry bare { ret; }
        .visible .entry k$1(.param .u64 .ptr.global.align 16 a, .param .align 4 .b8 b[12], .param .u8 c)
        .maxntid 128 { ld.global.u32 %r1, [a]; }
    "#;

    #[test]
    fn declarations_are_found_among_comments_strings_and_bodies() {
        assert!(super::is_ptx(SAMPLE.as_bytes()));
        let contents = super::read(SAMPLE.as_bytes()).unwrap();
        assert_eq!(contents.arch, "sm_90a");
        assert_eq!(contents.variables, [("pair".into(), 8), ("table".into(), 48)].into());
        let kernels = [("bare".into(), Some(vec![])), ("k$1".into(), Some(vec![8, 12, 1]))];
        assert_eq!(contents.kernels, kernels.into());
    }

    #[test]
    fn only_a_recursion_or_a_call_through_a_pointer_leaves_the_stack_unbounded() {
        let stack = |call: &str| {
            let text = alloc::format!(
                ".version 8.0 .target sm_80 .func (.param .b32 r) leaf() {{ ret; }}
                 .func (.param .b32 r) f() {{ .local .align 8 .b8 depot[5000]; {{ {call}; }} }}
                 .entry k() {{ .local .b8 depot[1000]; call.uni (r), f, (); }}"
            );
            super::read(text.as_bytes()).unwrap().unbounded_stack
        };
        assert_eq!(stack("call.uni (r), leaf, ()"), None);
        for call in
            ["call.uni (r), f, ()", "call (r), %rd1, (), prototype", "alloca.u64 %rd1, %rd2"]
        {
            assert_eq!(stack(call), Some(9 << 10), "{call}");
        }
    }

    #[test]
    fn text_that_ends_inside_a_body_is_refused() {
        let cut = &SAMPLE[..SAMPLE.find("ld.global").unwrap()];
        assert_eq!(super::read(cut.as_bytes()), Err(ImageError::Invalid("its PTX is truncated")));
    }
}
