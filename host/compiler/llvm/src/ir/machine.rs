//! A target's optimiser and code generator.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use super::api::{Ref, llvm};
use super::{Module, Value, c, contents, text};
use crate::Result;

pub const HOST_TRIPLE: &str = "x86_64-unknown-linux-gnu";

#[derive(Clone, Copy)]
pub enum Output {
    Assembly = 0,
    Object = 1,
}

pub struct Machine {
    pub(super) raw: Ref,
    pub(super) triple: String,
}

impl Machine {
    /// `effort` is from 0 to 3.
    pub fn new(triple: &str, processor: &str, features: &str, effort: u32) -> Result<Self> {
        const POSITION_INDEPENDENT: u32 = 2;
        let (name, mut target, mut message) = (c(triple), null_mut(), null_mut());
        if llvm!(GetTargetFromTriple(name.as_ptr(), &mut target, &mut message)) != 0 {
            return Err(text(message).into());
        }
        let (processor, features) = (c(processor), c(features));
        let raw = llvm!(CreateTargetMachine(
            target,
            name.as_ptr(),
            processor.as_ptr(),
            features.as_ptr(),
            effort,
            POSITION_INDEPENDENT,
            0
        ));
        Ok(Self { raw, triple: triple.into() })
    }

    pub fn run(&self, passes: &str, module: Module) -> Result<()> {
        let options = llvm!(CreatePassBuilderOptions());
        let error = llvm!(RunPasses(module.0, c(passes).as_ptr(), self.raw, options));
        if error.is_null() { Ok(()) } else { Err(text(llvm!(GetErrorMessage(error))).into()) }
    }

    pub fn run_on(&self, passes: &str, function: Value) -> Result<()> {
        let options = llvm!(CreatePassBuilderOptions());
        let error = llvm!(RunPassesOnFunction(function.0, c(passes).as_ptr(), self.raw, options));
        if error.is_null() { Ok(()) } else { Err(text(llvm!(GetErrorMessage(error))).into()) }
    }

    pub fn emit(&self, module: Module, output: Output) -> Result<Vec<u8>> {
        let (mut buffer, mut message) = (null_mut(), null_mut());
        if llvm!(TargetMachineEmitToMemoryBuffer(
            self.raw,
            module.0,
            output as u32,
            &mut message,
            &mut buffer
        )) != 0
        {
            return Err(text(message).into());
        }
        Ok(contents(buffer))
    }
}

/// Sets options that LLVM takes only from a command line.
pub fn set_options(options: &[&CStr]) {
    let words: Vec<*const c_char> =
        [c"offramp-jit"].iter().chain(options).map(|word| word.as_ptr()).collect();
    llvm!(ParseCommandLineOptions(words.len() as i32, words.as_ptr(), null()));
}
