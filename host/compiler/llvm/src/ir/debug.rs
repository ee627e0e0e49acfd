//! Reading debug information, and leaving marks of our own on instructions.

use std::iter::successors;
use std::path::PathBuf;
use std::ptr::null_mut;

use super::api::llvm;
use super::enums::DebugRecordKind;
use super::handles::{Handle, MetadataRef};
use super::{Value, bytes};

/// An instruction's place in the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DebugLocation(MetadataRef);

fn operands_of(node: MetadataRef) -> Vec<Value> {
    let context = llvm!(GetGlobalContext());
    llvm!(MetadataAsValue(context, node)).operands()
}

impl DebugLocation {
    pub fn line(self) -> u32 {
        llvm!(DILocationGetLine(self.0))
    }

    /// The call that its function was inlined at.
    pub fn caller(self) -> Option<Self> {
        llvm!(DILocationGetInlinedAt(self.0)).present().map(Self)
    }

    pub fn file(self) -> PathBuf {
        let scope = llvm!(DILocationGetScope(self.0));
        let Some(file) = llvm!(DIScopeGetFile(scope)).present() else { return PathBuf::new() };
        let text = |start: *const u8, len: u32| {
            PathBuf::from(&*String::from_utf8_lossy(&bytes(start, len as usize)))
        };

        let (mut folder_len, mut name_len) = (0, 0);
        let folder = llvm!(DIFileGetDirectory(file, &mut folder_len));
        let name = llvm!(DIFileGetFilename(file, &mut name_len));
        text(folder, folder_len).join(text(name, name_len))
    }

    /// The name of its function.
    pub fn function(self) -> String {
        // A scope's operands are its file, the scope around it, and its name unless it is a block.
        let outer = |operands: &Vec<Value>| Some(operands.get(1)?.present()?.operands());
        let own: Vec<Value> = operands_of(llvm!(DILocationGetScope(self.0)));
        let function = successors(Some(own), outer).find(|operands| operands.len() > 2);
        function.and_then(|operands| operands[2].string()).unwrap_or_default()
    }
}

fn kind_of(mark: &str) -> u32 {
    let context = llvm!(GetGlobalContext());
    llvm!(GetMDKindIDInContext(context, mark.as_ptr(), mark.len() as u32))
}

impl Value {
    pub fn debug_location(self) -> Option<DebugLocation> {
        llvm!(InstructionGetDebugLoc(self)).present().map(DebugLocation)
    }

    /// The variables that are described in front of this instruction, each with its address or value.
    pub fn described_variables(self) -> Vec<(String, Value)> {
        let records = llvm!(GetFirstDbgRecord(self)).chain(|it| llvm!(GetNextDbgRecord(it)));
        let describe = |record| {
            (llvm!(DbgRecordGetKind(record)) != DebugRecordKind::LABEL).then_some(())?;
            let name = operands_of(llvm!(DbgVariableRecordGetVariable(record))).get(1)?.string()?;
            Some((name, llvm!(DbgVariableRecordGetValue(record, 0)).present()?))
        };
        records.into_iter().filter_map(describe).collect()
    }

    /// Marks this instruction, and so each copy that inlining makes of it.
    pub fn mark(self, mark: &str) {
        let context = llvm!(GetGlobalContext());
        let empty = llvm!(MDNodeInContext2(context, null_mut(), 0));
        let empty = llvm!(MetadataAsValue(context, empty));
        llvm!(SetMetadata(self, kind_of(mark), empty));
    }

    pub fn has_mark(self, mark: &str) -> bool {
        llvm!(GetMetadata(self, kind_of(mark))).present().is_some()
    }
}
