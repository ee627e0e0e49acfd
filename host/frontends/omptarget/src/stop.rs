//! Printing an error that C has no way to return, and ending the program.

use std::fmt::{self, Write};

use offramp_diagnostics::{Source, errors};
use offramp_runtime::internal::Error;
use offramp_system::stdio::CStream;
use offramp_system::{rank, stderr};

use crate::abi::{self, Ident};
use crate::global;

/// Prints `message`, the construct's place and `notes`, and aborts.
#[cold]
pub(crate) fn stop_with(ident: Option<&Ident>, message: fmt::Arguments<'_>, notes: &[String]) -> ! {
    let mut text = format!("{}: error: {message}\n", rank::prefix());
    // Writing to a string cannot fail.
    let _ = match Source::at(abi::location(ident)) {
        Source { place: Some(place), name: Some(function) } => {
            writeln!(text, "  at {place}, in {function}")
        }
        Source { place: Some(place), name: None } => writeln!(text, "  at {place}"),
        _ if ident.is_some() => writeln!(text, "  build with -g to see names and lines"),
        _ => Ok(()),
    };
    text.extend(notes.iter().flat_map(|note| ["  ", note, "\n"]));

    // Aborting would lose what the program has buffered.
    CStream::Out.flush();
    stderr::write(&text);
    global::before_abort();
    std::process::abort()
}

#[cold]
pub(crate) fn stop(ident: Option<&Ident>, error: &Error) -> ! {
    let notes: Vec<String> = match error {
        Error::NoImage { .. } => explanation(),
        _ => errors::advice(error).map(String::from).into_iter().collect(),
    };
    // flang places its items but not its regions, and `-g` does not change that.
    let is_placed: bool = Source::at(abi::location(ident)).place.is_some();
    let ident = ident.filter(|_| is_placed || !errors::is_placed(error));
    stop_with(ident, format_args!("{}", errors::describe(error)), &notes)
}

/// Why each plugin and device cannot run the program's images.
pub(crate) fn explanation() -> Vec<String> {
    global::runtime().explain(Some("no device code is registered; build with -fopenmp-targets"))
}
