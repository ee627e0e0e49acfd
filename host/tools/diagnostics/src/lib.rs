//! Putting what a runtime says into the user's terms: its errors, its warnings and its logs, with the
//! names and lines of the program's source. Nothing here is a stable interface.

pub mod errors;
mod log;
mod source;
mod symbolizer;
pub mod unused;

pub use log::{InfoLog, Messages, dump_table};
pub use source::{Source, without_column};
pub use symbolizer::Symbolizer;
