//! Why the runtime could not do something.

use offramp_core::image::entries::Disagreement;
use offramp_core::mapping::{Label, MapError};
use offramp_core::registry::{Library, RequirementsConflict};
use offramp_core::{HostAddr, HostRange};
use offramp_plugin::Failure;

use crate::devices::Device;

/// The error is boxed so that success stays one word wide.
pub type Result<T, E = Box<Error>> = std::result::Result<T, E>;

/// What went wrong, with what its reader needs to put it right.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error(transparent)]
    Map(MapError),
    #[error(transparent)]
    Requirements(RequirementsConflict),
    #[error("one file of {library} requires {}, but another requires {}", .between.0, .between.1)]
    Disagreement { library: String, between: Disagreement },
    #[error("device {device} has no memory left for {range}")]
    OutOfMemory { device: usize, range: HostRange, label: Label, failure: Failure },
    #[error("device {device} could not {action}: {failure}")]
    Device { device: usize, action: &'static str, failure: Failure },
    #[error("device {device} cannot be used in the child of a fork")]
    LostInFork { device: usize },
    #[error("no library has registered a kernel at {key}; was it linked with -fopenmp-targets?")]
    UnknownKernel { key: HostAddr },
    #[error("{library} has no image that device {device} can run")]
    NoImage { library: String, device: usize },
    #[error("the image of {library} cannot be loaded on device {device}: {failure}")]
    Load { library: String, device: usize, failure: Failure },
    #[error("`{symbol}` cannot be found in the image of {library} on device {device}: {failure}")]
    MissingSymbol { library: String, device: usize, symbol: String, failure: Failure },
    #[error(
        "device code in {library} uses what no loaded library defines for device {device}:{missing}"
    )]
    UnresolvedImports { library: String, device: usize, missing: String },
    #[error(
        "device code in {library} uses `{symbol}`, which {owner} defines for the host but not for \
         device {device}; put it under `#pragma omp declare target`, and build that file without \
         -foffload-lto"
    )]
    HostOnlyImport { library: String, device: usize, symbol: String, owner: String },
    #[error("a library was unloaded while its device code was in use")]
    Unloaded,
}

impl Error {
    pub(crate) fn load(library: &Library, device: &Device, failure: Failure) -> Box<Self> {
        Box::new(Self::Load { library: library.name.clone(), device: device.number(), failure })
    }
}

impl From<MapError> for Box<Error> {
    #[cold]
    fn from(error: MapError) -> Self {
        Self::new(Error::Map(error))
    }
}
