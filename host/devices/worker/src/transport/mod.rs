//! The three ways that messages travel.
//!
//! | Way | To | Carries |
//! |---|---|---|
//! | [`Mailbox`] | A worker on the same machine | Whole messages, in a mailbox for each thread |
//! | [`stream`] | A server at the end of a command, such as `ssh` | [Frames](frame) |
//! | [`mpi`] | The other ranks of a job | Frames |

pub mod frame;
mod mailbox;
pub mod mpi;
mod silence;
pub mod stream;

pub use self::mailbox::{FILE, MAILBOXES, MEMORY_OFFSET, Mailbox, MailboxEnd, SOCKET, Socket};
