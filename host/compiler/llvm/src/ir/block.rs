//! Basic blocks.

use super::api::{Ref, llvm};
use super::{Builder, UNNAMED, Value, chain};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Block(pub Ref);

impl Block {
    /// A new, empty block that follows `other` in its function.
    pub fn after(other: Self) -> Self {
        let function = llvm!(GetBasicBlockParent(other.0));
        let block = llvm!(AppendBasicBlock(function, UNNAMED));
        llvm!(MoveBasicBlockAfter(block, other.0));
        Self(block)
    }

    /// The two halves of the instruction's block, the first of which branches to the second. No
    /// successor may have a phi node.
    pub fn split_before(instruction: Value) -> (Self, Self) {
        let (first, second) = (instruction.block(), Self::after(instruction.block()));
        let builder = Builder::at_end_of(second);
        let rest = first.instructions().into_iter().skip_while(|&it| it != instruction);
        rest.for_each(|moved| builder.adopt(moved));
        let builder = Builder::at_end_of(first);
        llvm!(BuildBr(builder.0, second.0));
        (first, second)
    }

    pub fn instructions(self) -> Vec<Value> {
        let all = chain(llvm!(GetFirstInstruction(self.0)), |it| llvm!(GetNextInstruction(it)));
        all.into_iter().map(Value).collect()
    }

    pub fn successors(self) -> Vec<Self> {
        let branch = llvm!(GetBasicBlockTerminator(self.0));
        (0..llvm!(GetNumSuccessors(branch)))
            .map(|index| Self(llvm!(GetSuccessor(branch, index))))
            .collect()
    }

    /// Makes its one branch go to `to`, and gives a builder just before that.
    pub fn redirect(self, to: Self) -> Builder {
        let branch = llvm!(GetBasicBlockTerminator(self.0));
        llvm!(SetSuccessor(branch, 0, to.0));
        Builder::before(Value(branch))
    }
}
