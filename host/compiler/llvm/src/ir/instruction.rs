//! Values that are instructions.

use super::api::llvm;
use super::enums::AtomicOrdering;
use super::handles::Handle;
use super::{BasicBlock, Opcode, Type, Value, ValueKind};

impl Value {
    pub fn opcode(self) -> Opcode {
        llvm!(GetInstructionOpcode(self))
    }

    /// The block that the instruction is in.
    pub fn block(self) -> BasicBlock {
        llvm!(GetInstructionParent(self))
    }

    /// The function that the instruction is in.
    pub fn function(self) -> Self {
        llvm!(GetBasicBlockParent(self.block()))
    }

    /// The instruction that follows it in its block.
    pub fn next_instruction(self) -> Option<Self> {
        llvm!(GetNextInstruction(self)).present()
    }

    /// Removes this instruction, which nothing may use.
    pub fn erase(self) {
        llvm!(InstructionEraseFromParent(self));
    }

    /// Puts `other` in this instruction's place.
    pub fn supersede(self, other: Self) {
        self.replace_with(other);
        self.erase();
    }

    pub fn callee(self) -> Self {
        llvm!(GetCalledValue(self))
    }

    /// The function that this instruction calls by name, if it does.
    pub fn called_function(self) -> Option<Self> {
        let callee = (self.opcode() == Opcode::CALL).then(|| self.callee());
        callee.filter(|callee| callee.kind() == ValueKind::FUNCTION)
    }

    pub fn set_callee(self, callee: Self) {
        self.set_operand(self.operands().len() - 1, callee);
    }

    /// The signature that this call takes its callee to have.
    pub fn called_type(self) -> Type {
        llvm!(GetCalledFunctionType(self))
    }

    /// The type that this instruction loads or stores, if it does either.
    pub fn accessed_type(self) -> Option<Type> {
        match self.opcode() {
            Opcode::LOAD => Some(self.type_of()),
            Opcode::STORE => Some(self.operands()[0].type_of()),
            _ => None,
        }
    }

    /// For a load or a store.
    pub fn is_atomic_or_volatile(self) -> bool {
        llvm!(GetVolatile(self)) != 0 || llvm!(GetOrdering(self)) != AtomicOrdering::NOT_ATOMIC
    }

    /// What this `alloca` makes room for.
    pub fn allocated_type(self) -> Type {
        llvm!(GetAllocatedType(self))
    }

    /// What this `getelementptr` steps over. It may be a constant expression too.
    pub fn indexed_type(self) -> Type {
        llvm!(GetGEPSourceElementType(self))
    }
}
