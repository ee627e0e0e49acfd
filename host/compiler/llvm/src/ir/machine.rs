//! A target's optimiser and code generator.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use super::api::llvm;
use super::enums::{CodeModel, RelocationModel};
use super::handles::{BufferRef, ErrorRef, Handle, MachineRef, TargetRef};
use super::{FileType, IrModule, OptLevel, Value, c, contents, text};
use crate::Result;

pub struct TargetMachine {
    pub(super) handle: MachineRef,
    pub(super) triple: String,
}

fn outcome(error: ErrorRef) -> Result<()> {
    error.present().map_or(Ok(()), |error| Err(text(llvm!(GetErrorMessage(error))).into()))
}

impl TargetMachine {
    pub fn new(triple: &str, processor: &str, features: &str, level: OptLevel) -> Result<Self> {
        let mut target = TargetRef::NULL;
        let mut message = null_mut();
        if llvm!(GetTargetFromTriple(c(triple).as_ptr(), &mut target, &mut message)) != 0 {
            return Err(text(message).into());
        }

        let handle = llvm!(CreateTargetMachine(
            target,
            c(triple).as_ptr(),
            c(processor).as_ptr(),
            c(features).as_ptr(),
            level,
            RelocationModel::POSITION_INDEPENDENT,
            CodeModel::DEFAULT
        ));
        Ok(Self { handle, triple: triple.into() })
    }

    pub fn run(&self, passes: &str, module: IrModule) -> Result<()> {
        let options = llvm!(CreatePassBuilderOptions());
        outcome(llvm!(RunPasses(module, c(passes).as_ptr(), self.handle, options)))
    }

    pub fn run_on(&self, passes: &str, function: Value) -> Result<()> {
        let options = llvm!(CreatePassBuilderOptions());
        outcome(llvm!(RunPassesOnFunction(function, c(passes).as_ptr(), self.handle, options)))
    }

    pub fn emit(&self, module: IrModule, file: FileType) -> Result<Vec<u8>> {
        let machine: MachineRef = self.handle;
        let mut buffer = BufferRef::NULL;
        let mut message = null_mut();
        match llvm!(TargetMachineEmitToMemoryBuffer(
            machine,
            module,
            file,
            &mut message,
            &mut buffer
        )) {
            0 => Ok(contents(buffer)),
            _ => Err(text(message).into()),
        }
    }
}

/// Sets options that LLVM takes only from a command line.
pub fn set_options(options: &[&CStr]) {
    let words: Vec<*const c_char> =
        [c"offramp-jit"].iter().chain(options).map(|word| word.as_ptr()).collect();
    llvm!(ParseCommandLineOptions(words.len() as i32, words.as_ptr(), null()));
}
