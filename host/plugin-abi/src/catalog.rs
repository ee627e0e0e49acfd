//! How plugins' files are named, and what sets apart some of the plugins that Offramp ships.

use std::path::{Path, PathBuf};

const FILE_PREFIX: &str = "libofframp_plugin_";
const FILE_SUFFIX: &str = ".so";

/// When a runtime opens a plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// As the runtime is made.
    AtOnce,
    /// Once some image is not for the CPU. Opening both vendors' plugins would add a tenth to the
    /// start of every program.
    ForGpuCode,
    /// Only if it is named, since its devices stand in for others.
    WhenNamed,
}

/// When a runtime opens the plugin `name`.
pub fn opening(name: &str) -> Opening {
    match name {
        "amdgpu" | "cuda" => Opening::ForGpuCode,
        "isolated" | "legacy" | "remote" | "sim" => Opening::WhenNamed,
        _ => Opening::AtOnce,
    }
}

/// The file of the plugin `name` in `folder`.
pub fn file(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{FILE_PREFIX}{name}{FILE_SUFFIX}"))
}

/// The name of the plugin in a file of this name, if it is a plugin's.
pub fn name_in(file: &str) -> Option<&str> {
    file.strip_prefix(FILE_PREFIX)?.strip_suffix(FILE_SUFFIX)
}

/// The function that gives the table of the plugin `name`.
pub fn entry_point(name: &str) -> String {
    format!("offramp_plugin_{name}")
}
