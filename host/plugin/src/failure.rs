//! What a plugin says when it cannot do something.

use std::fmt;

/// A plugin's reason for failing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The device has no room. The runtime frees what it can and tries again.
    OutOfMemory,
    /// Anything else, in words for the user.
    Other(Box<str>),
}

impl Failure {
    /// A failure with this reason.
    pub fn new(reason: impl fmt::Display) -> Self {
        Self::Other(reason.to_string().into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfMemory => "out of memory",
            Self::Other(reason) => reason,
        })
    }
}

impl std::error::Error for Failure {}
