//! Basic blocks.

use super::api::llvm;
use super::handles::Handle;
use super::{BasicBlock, Builder, UNNAMED, Value};

impl BasicBlock {
    /// A new, empty block that follows `other` in its function.
    pub fn after(other: Self) -> Self {
        let function = llvm!(GetBasicBlockParent(other));
        let block = llvm!(AppendBasicBlock(function, UNNAMED));
        llvm!(MoveBasicBlockAfter(block, other));
        block
    }

    /// A new, empty block just in front of `other`.
    pub fn before(other: Self) -> Self {
        llvm!(InsertBasicBlock(other, UNNAMED))
    }

    /// The two halves of the instruction's block, the first of which branches to the second. No
    /// successor may have a phi node.
    pub fn split_before(instruction: Value) -> (Self, Self) {
        let first = instruction.block();
        let second = Self::after(first);
        let builder = Builder::at_end_of(second);
        let rest = first.instructions().into_iter().skip_while(|&it| it != instruction);
        rest.for_each(|moved| builder.adopt(moved));
        let builder = Builder::at_end_of(first);
        llvm!(BuildBr(builder, second));
        (first, second)
    }

    pub fn instructions(self) -> Vec<Value> {
        llvm!(GetFirstInstruction(self)).chain(|it| llvm!(GetNextInstruction(it)))
    }

    pub fn successors(self) -> Vec<Self> {
        let branch = llvm!(GetBasicBlockTerminator(self));
        (0..llvm!(GetNumSuccessors(branch)))
            .map(|index| llvm!(GetSuccessor(branch, index)))
            .collect()
    }

    /// Makes its one branch go to `to`, and gives a builder just before that.
    pub fn redirect(self, to: Self) -> Builder {
        let branch = llvm!(GetBasicBlockTerminator(self));
        llvm!(SetSuccessor(branch, 0, to));
        Builder::before(branch)
    }
}
