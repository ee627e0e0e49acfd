//! What some bitcode holds, for showing to a person.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::Jit;
use crate::protocol::JitJob;

/// A parameter or variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measured {
    /// A parameter's type as LLVM spells it, or a variable's symbol.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
}

/// The contents of bitcode for any target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// Its target triple.
    pub triple: String,
    /// The processor that it was built for, or nothing.
    pub processor: String,
    /// The compilers that it names.
    pub producers: Vec<String>,
    /// Its kernels and OpenMP regions, with their parameters.
    pub kernels: Vec<(String, Vec<Measured>)>,
    /// The variables that it defines for others.
    pub variables: Vec<Measured>,
    /// The other functions that it defines for others.
    pub functions: Vec<String>,
    /// What it uses and does not define, apart from intrinsics.
    pub imports: Vec<String>,
}

impl Jit {
    /// What `image` holds, whichever target it is for.
    pub fn outline(&self, image: &[u8]) -> Result<Outline, String> {
        let description: String = format!("outline of {} bytes of bitcode", image.len());
        self.ask(JitJob::Outline(Bytes::new(image)), &description)
    }
}
