//! Why a call failed.

use std::path::PathBuf;

use offramp_plugin::{Fault, FaultKind};
use offramp_runtime::internal::Error as Cause;

/// The result of anything that uses a device.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The texts are for people, and may change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No device can run the code. The text gives each one's reason.
    #[error("no device can run the code:\n{0}")]
    NoDevice(String),
    /// A kernel panicked. What it had written by then stays written.
    #[error("a kernel panicked at {file}:{line}: {message}")]
    #[non_exhaustive]
    Panic {
        /// The panic's message. A GPU cuts a long one short.
        message: String,
        /// The source file.
        file: String,
        /// The line in that file.
        line: u32,
    },
    /// The device has no room.
    #[error("the device has no room for {bytes} more bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// How much was asked for.
        bytes: usize,
    },
    /// An argument makes no sense, such as a buffer of another device. Nothing was done.
    #[error("{0}")]
    InvalidArgument(String),
    /// The code is damaged, is not for this device, or lacks the kernel.
    #[error("{0}")]
    Image(String),
    /// A file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// The device or its driver failed, or a kernel faulted.
    #[error("{0}")]
    Device(String),
}

impl Error {
    /// The same failure of a stream's work, for each of those that wait for it.
    pub(crate) fn repeat(&self) -> Self {
        match self {
            Self::Panic { message, file, line } => {
                Self::Panic { message: message.clone(), file: file.clone(), line: *line }
            }
            other => Self::Device(other.to_string()),
        }
    }

    #[cold]
    pub(crate) fn of(cause: Box<Cause>) -> Self {
        let text = cause.to_string();
        match *cause {
            Cause::OutOfMemory { range, .. } => Self::OutOfMemory { bytes: range.len() },
            Cause::Map(_) => Self::InvalidArgument(text),
            Cause::Device { failure, .. } => match failure.fault().cloned() {
                Some(Fault { kind: FaultKind::Panic, message, place: Some(place), .. }) => {
                    Self::Panic { message, file: place.file, line: place.line }
                }
                _ => Self::Device(text),
            },
            Cause::LostInFork { .. } => Self::Device(text),
            _ => Self::Image(text),
        }
    }
}
