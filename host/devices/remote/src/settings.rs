//! Which servers a program is to use, as `offramp run` passes that on.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use offramp_system::{environment, rank};
use offramp_worker::protocol::{self, TIMEOUT_VARIABLE};

/// The commands, one on each line.
const VIA: &str = "OFFRAMP_VIA";
const PLUGINS: &str = "OFFRAMP_REMOTE_DEVICES";

/// What a server must not inherit, if its command runs it on this machine.
pub(crate) const PROGRAMS_OWN: [&str; 4] = [VIA, PLUGINS, rank::MPI_TICKET, "OFFRAMP_DEVICES"];

#[derive(Clone, Debug)]
pub struct RemoteSettings {
    /// The shell commands that `offramp serve` is added to.
    pub via: Vec<OsString>,
    pub mpi: MpiUse,
    /// The plugins that each server should try, or none to let it choose.
    pub plugins: Vec<String>,
    /// How long a server may be silent.
    pub patience: Duration,
}

/// Whether the other ranks of an MPI job are servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MpiUse {
    No,
    Yes,
    /// Only for the process that removes this file. A rank can join its job once, but may be a script
    /// that runs several programs.
    WithTicket(PathBuf),
}

impl RemoteSettings {
    pub(crate) fn from_environment() -> Self {
        let via: PathBuf = environment::path(VIA).unwrap_or_default();
        let via = via.as_os_str().as_bytes().split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let plugins: String = environment::text(PLUGINS).unwrap_or_default();
        let plugins = plugins.split(',').map(str::trim).filter(|name| !name.is_empty());
        Self {
            via: via.filter(|it| !it.is_empty()).map(|it| OsStr::from_bytes(it).into()).collect(),
            mpi: environment::path(rank::MPI_TICKET).map_or(MpiUse::No, MpiUse::WithTicket),
            plugins: plugins.map(String::from).collect(),
            patience: protocol::patience(),
        }
    }

    /// What the environment says, or else the default.
    pub fn usual_patience() -> Duration {
        protocol::patience()
    }

    pub fn timeout_variable(patience: Duration) -> (&'static str, OsString) {
        (TIMEOUT_VARIABLE, patience.as_secs().to_string().into())
    }

    /// The variables that give a program these settings, if it has the ticket already.
    pub fn to_environment(&self) -> [(&'static str, OsString); 3] {
        [
            (VIA, self.via.join("\n".as_ref())),
            (PLUGINS, self.plugins.join(",").into()),
            Self::timeout_variable(self.patience),
        ]
    }
}
