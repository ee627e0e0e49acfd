//! What any value has, and constants.

use super::api::llvm;
use super::handles::Handle;
use super::{Opcode, Type, Value, ValueKind, bytes, list};

impl Value {
    pub fn name(self) -> String {
        let mut len: usize = 0;
        let start = llvm!(GetValueName2(self, &mut len));
        String::from_utf8_lossy(&bytes(start, len)).into_owned()
    }

    pub fn rename(self, name: &str) {
        llvm!(SetValueName2(self, name.as_ptr(), name.len()));
    }

    pub fn kind(self) -> ValueKind {
        llvm!(GetValueKind(self))
    }

    pub fn type_of(self) -> Type {
        llvm!(TypeOf(self))
    }

    pub fn address_space(self) -> u32 {
        self.type_of().address_space()
    }

    pub fn operands(self) -> Vec<Self> {
        let count = llvm!(GetNumOperands(self)) as u32;
        (0..count).map(|index| llvm!(GetOperand(self, index))).collect()
    }

    pub fn set_operand(self, index: usize, operand: Self) {
        llvm!(SetOperand(self, index as u32, operand));
    }

    pub fn users(self) -> Vec<Self> {
        let uses = llvm!(GetFirstUse(self)).chain(|it| llvm!(GetNextUse(it)));
        uses.into_iter().map(|it| llvm!(GetUser(it))).collect()
    }

    pub fn replace_with(self, other: Self) {
        llvm!(ReplaceAllUsesWith(self, other));
    }

    /// That of a variable, or of an instruction that touches memory.
    pub fn alignment(self) -> u32 {
        llvm!(GetAlignment(self))
    }

    pub fn set_alignment(self, bytes: u32) {
        llvm!(SetAlignment(self, bytes));
    }

    /// Its value, if it is a constant integer.
    pub fn integer(self) -> Option<u64> {
        (self.kind() == ValueKind::CONSTANT_INTEGER).then(|| llvm!(ConstIntGetZExtValue(self)))
    }

    /// What this constant expression does with its operands.
    pub fn expression_opcode(self) -> Opcode {
        llvm!(GetConstOpcode(self))
    }

    /// This constant struct, with one field changed.
    pub fn with_field(self, index: usize, value: Self) -> Self {
        let mut fields: Vec<Self> = self.operands();
        fields[index] = value;
        let (start, count) = list(&fields);
        llvm!(ConstNamedStruct(self.type_of(), start, count))
    }

    /// This constant address, in the generic address space.
    pub fn generic_address(self) -> Self {
        llvm!(ConstAddrSpaceCast(self, Type::pointer()))
    }

    /// Whether this inline assembly has no instructions and no operands, so any processor can run it.
    pub fn is_empty_assembly(self) -> bool {
        let mut len: usize = 0;
        let constraints = llvm!(GetInlineAsmConstraintString(self, &mut len));
        !self.has_instructions() && matches!(&*bytes(constraints, len), b"" | b"~{memory}")
    }

    /// Whether this inline assembly has any text.
    pub fn has_instructions(self) -> bool {
        let mut len: usize = 0;
        llvm!(GetInlineAsmAsmString(self, &mut len));
        len > 0
    }

    /// The text of this operand of metadata, if it is text. Such an operand may be null.
    pub fn string(self) -> Option<String> {
        let mut len: u32 = 0;
        let start = llvm!(GetMDString(self.present()?, &mut len));
        (!start.is_null()).then(|| String::from_utf8_lossy(&bytes(start, len as usize)).into())
    }
}
