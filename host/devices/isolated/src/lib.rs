//! CPU devices that each have an address space of their own, as a GPU does.

use std::path::PathBuf;

use offramp_isolation::{Isolated, Supervisor};
use offramp_plugin::export_plugin;
use offramp_system::loader;

struct Unchecked;

impl Supervisor for Unchecked {
    const INNER: &'static str = "cpu";

    fn folder() -> Option<PathBuf> {
        loader::own_folder()
    }
}

export_plugin!(offramp_plugin_isolated, Isolated<Unchecked>);
