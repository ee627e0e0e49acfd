//! What is known of a file. The names of the fields are those of `offramp inspect --json`, which
//! scripts rely on: a field may be added, but none renamed or removed.

use std::path::PathBuf;
use std::sync::Arc;

use offramp_core::hcf::ParameterKind;
use offramp_core::registry::Unit;
use serde::{Serialize, Serializer};

/// A file's device code.
#[derive(Debug, Default, Serialize)]
pub struct FileReport {
    /// Where it is.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Its images, in order.
    pub images: Vec<ImageReport>,
    /// What could not be read, each with its place.
    pub errors: Vec<String>,
}

fn lossy<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// The way of programming that an image comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum OffloadModel {
    /// Target regions.
    OpenMP,
    /// `#[kernel]` functions.
    Rust,
    /// An HCF object.
    #[serde(rename = "SYCL")]
    Sycl,
    /// Bare device code with no sign of any of those.
    #[default]
    #[serde(rename = "other")]
    Other,
}

/// Code for one target.
#[derive(Debug, Default, Serialize)]
pub struct ImageReport {
    /// The member of the archive that it is in.
    pub member: Option<String>,
    /// What it comes from.
    pub model: OffloadModel,
    /// The id of its HCF object, as text because many readers of JSON would round it.
    pub object: Option<String>,
    /// Its name in that object.
    pub name: Option<String>,
    /// Its variant there.
    pub variant: Option<String>,
    /// How it is encoded.
    pub format: String,
    /// Its target triple.
    pub triple: Option<String>,
    /// The processor that it is built for.
    pub arch: Option<String>,
    /// What made it.
    pub producers: Vec<String>,
    /// Its size in bytes.
    pub size: usize,
    /// Its kernels.
    pub kernels: Vec<KernelReport>,
    /// Its variables.
    pub globals: Vec<GlobalReport>,
    /// The functions that other images may import from it.
    pub exports: Vec<Symbol>,
    /// What it needs.
    pub imports: Vec<ImportReport>,
    /// The devices here that can run it.
    pub devices: Vec<DeviceName>,
    /// Why some of the above is not known.
    pub warnings: Vec<String>,
    /// The file that it has been written to.
    pub extracted: Option<String>,
    /// The code.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// Its HCF object.
    #[serde(skip)]
    pub unit: Option<Arc<Unit>>,
}

/// A name as a person would write it, and as the file has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Symbol {
    /// The readable name.
    pub name: String,
    /// The raw one.
    pub symbol: String,
}

/// A kernel.
#[derive(Debug, Default, Serialize)]
pub struct KernelReport {
    /// Its place among all the file's kernels.
    pub number: usize,
    /// What it is called.
    #[serde(flatten)]
    pub names: Symbol,
    /// Its parameters, unless the image does not record them.
    pub parameters: Option<Vec<ParameterReport>>,
    /// The size of each argument in a SYCL kernel's source, if it is recorded.
    pub argument_sizes: Vec<u32>,
    /// A SYCL kernel's compile flags, and its options as `name=value`.
    pub compile_options: Vec<String>,
    /// Why its entry is malformed.
    pub error: Option<String>,
}

/// A kernel's parameter.
#[derive(Debug, Default, Serialize)]
pub struct ParameterReport {
    /// What sort of value it is, unless only its size is recorded.
    #[serde(rename = "type", serialize_with = "by_name")]
    pub kind: Option<ParameterKind>,
    /// Its size in bytes.
    pub size: usize,
    /// The argument in a SYCL kernel's source that it is part of.
    pub argument: Option<u32>,
    /// Where it lies in that argument.
    pub offset: Option<u32>,
    /// Such as `specialized`.
    pub annotations: Vec<String>,
}

fn by_name<S: Serializer>(kind: &Option<ParameterKind>, serializer: S) -> Result<S::Ok, S::Error> {
    kind.map(ParameterKind::name).serialize(serializer)
}

/// A variable on the device.
#[derive(Debug, Serialize)]
pub struct GlobalReport {
    /// What it is called.
    #[serde(flatten)]
    pub names: Symbol,
    /// Its size in bytes.
    pub size: usize,
}

/// What an image uses and does not define.
#[derive(Debug, Serialize)]
pub struct ImportReport {
    /// What it is called.
    #[serde(flatten)]
    pub names: Symbol,
    /// The file whose image defines it, or what else supplies it.
    pub provider: Option<String>,
}

/// A device, as `offramp devices` lists it.
#[derive(Debug, Serialize)]
pub struct DeviceName {
    /// Its number.
    pub number: usize,
    /// Its plugin.
    pub plugin: String,
}
