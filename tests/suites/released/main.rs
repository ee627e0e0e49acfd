//! What release 0.1.0 promised still holds. `tests/released` has what the release itself made.

mod command;
mod fixtures;
mod gpu;
mod installation;
mod json;
mod plugin;
mod stored;
mod variables;
