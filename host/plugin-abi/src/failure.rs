//! What a plugin says when it cannot do something.

use std::cell::Cell;
use std::fmt;
use std::mem::ManuallyDrop;

use crate::Fault;
use crate::table::ErrorText;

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
    /// Not stable: a kernel did something wrong.
    #[doc(hidden)]
    Fault(Box<Fault>),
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

    /// Not stable: what the kernel did wrong, if that is the reason.
    #[doc(hidden)]
    pub fn fault(&self) -> Option<&Fault> {
        if let Self::Fault(fault) = self { Some(fault) } else { None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfMemory => "out of memory",
            Self::Exhausted(reason) | Self::Other(reason) => reason,
            Self::Fault(fault) => &fault.report,
        })
    }
}

impl std::error::Error for Failure {}

#[doc(hidden)]
impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

const ELLIPSIS: &str = "...";

thread_local! {
    /// The last reason that did not fit the table's record. A destructor would take the loader lock.
    static WHOLE_REASON: ManuallyDrop<Cell<Option<String>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

/// The reason as it fits the table's record, with an ellipsis if it had to be cut.
pub(crate) fn shorten(reason: String) -> String {
    let room: usize = size_of::<ErrorText>() - 1;
    if reason.len() <= room {
        return reason;
    }
    let short = [&reason[..reason.floor_char_boundary(room - ELLIPSIS.len())], ELLIPSIS].concat();
    WHOLE_REASON.with(|whole| whole.set(Some(reason)));
    short
}

/// Undoes [`shorten`], if the plugin is linked with the caller and so shares this crate with it.
pub(crate) fn restore(short: String) -> String {
    let whole: Option<String> = WHOLE_REASON.with(|whole| whole.take());
    let start: Option<&str> = short.strip_suffix(ELLIPSIS);
    whole.filter(|whole| start.is_some_and(|start| whole.starts_with(start))).unwrap_or(short)
}
