//! AdaptiveCpp's container, HCF: a tree in text, a marker, and binary attachments.
//!
//! [`Document`] is the tree, and [`Object`] what it says about kernels and images. Reading takes
//! time linear in the input, within [`MAX_HEADER_BYTES`], [`MAX_DEPTH`] and [`MAX_ENTRIES`].

mod document;
mod kernel;
mod object;
mod search;

use alloc::string::String;

pub use document::{Document, Node};
pub use kernel::{HcfKernel, Malformed, Parameter, ParameterKind};
pub use object::{HcfImage, Object, ObjectId};
pub use search::{Embedded, embedded, is_hcf};

/// What ends the text and starts the attachments.
pub const MARKER: &str = "__acpp_hcf_binary_appendix";

/// The longest text that is read.
pub const MAX_HEADER_BYTES: usize = 256 << 20;

/// How deep nodes may nest.
pub const MAX_DEPTH: usize = 64;

/// The most nodes and pairs in one object.
pub const MAX_ENTRIES: usize = 1 << 23;

/// Why an object cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HcfError {
    /// The text breaks the grammar, or ends early.
    #[error("line {line}: {cause}")]
    Syntax {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// A node lacks something, or contradicts the rest.
    #[error("{}: {cause}", if path.is_empty() { "the root" } else { path })]
    Node {
        /// The names from the root down, joined with `/`.
        path: String,
        /// What is wrong there.
        cause: String,
    },
}

impl HcfError {
    fn at(path: &str, cause: String) -> Self {
        Self::Node { path: path.into(), cause }
    }
}

/// The start of `text`, so that a message stays short whatever the file holds.
fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(120)]
}
