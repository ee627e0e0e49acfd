//! What a plugin says when it cannot do something.

use std::fmt;

/// A plugin's reason for failing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The device has no room. The runtime frees what it can and tries again.
    OutOfMemory,
    /// The same, with what the device's driver said.
    Exhausted(Box<str>),
    /// Anything else, in words for the user.
    Other(Box<str>),
}

impl Failure {
    /// A failure with this reason.
    pub fn new(reason: impl fmt::Display) -> Self {
        Self::Other(reason.to_string().into())
    }

    /// Whether freeing memory might help.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::OutOfMemory | Self::Exhausted(_))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfMemory => "out of memory",
            Self::Exhausted(reason) | Self::Other(reason) => reason,
        })
    }
}

impl std::error::Error for Failure {}
