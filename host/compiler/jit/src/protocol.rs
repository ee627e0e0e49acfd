//! What passes between the client and the compiler's process.
//!
//! The compiler reads one request in postcard's encoding. It writes the answer in the same way and
//! then the answer's BLAKE3 hash, or else [`REFUSAL`] and a reason on its standard error.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::Compilation;
use crate::sycl::Lowering;
use crate::toolkits::Llvm;

/// How much an image is optimised. Each is tried when LLVM has crashed at the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effort {
    /// As the image asks.
    Full,
    /// Without LLVM's OpenMP optimiser.
    WithoutOpenMp,
    /// Only what must be inlined is.
    Least,
}

/// What starts the compiler's own account of why it has no answer. Anything else is LLVM's failure.
pub const REFUSAL: &str = "refused: ";

/// These variables name files for an image's text before it is optimised, and after.
pub const DUMP_BEFORE: &str = "LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE";
/// See [`DUMP_BEFORE`].
pub const DUMP_AFTER: &str = "LIBOMPTARGET_JIT_POST_OPT_IR_MODULE";

/// The bitcode files of the vendor's math library, or why there are none.
pub type MathLibrary = Result<Vec<PathBuf>, String>;

/// A question for the compiler.
#[derive(Debug, Serialize, Deserialize)]
pub enum JitJob<'a> {
    /// The [`BitcodeSymbols`](crate::BitcodeSymbols) of this bitcode.
    Symbols(#[serde(borrow)] &'a Bytes),
    /// A [`Compiled`](crate::Compiled) image.
    Compile(#[serde(borrow)] Compilation<'a>, MathLibrary),
    /// The [`Outline`](crate::outline::Outline) of this bitcode.
    Outline(#[serde(borrow)] &'a Bytes),
    /// A SYCL kernel, [`Lowered`](crate::sycl::Lowered).
    Lower(#[serde(borrow)] Lowering<'a>),
}

/// What the compiler reads from its standard input.
#[derive(Debug, Serialize, Deserialize)]
pub struct JitRequest<'a> {
    /// The LLVM to use.
    pub llvm: Llvm,
    /// It applies only to [`JitJob::Compile`].
    pub effort: Effort,
    /// What to do with it.
    #[serde(borrow)]
    pub job: JitJob<'a>,
}
