//! The profile, the trace, OMPT, and ranks.

mod fixtures;
mod manual;
mod ompt;
mod profile;
mod ranks;
mod reports;
mod rough;
mod settings;
mod trace;
