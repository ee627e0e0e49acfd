//! Adding instructions to a function.

use super::api::llvm;
use super::enums::{AssemblyDialect, IntPredicate};
use super::{BasicBlock, Builder, Opcode, Type, UNNAMED, Value, c, list};

impl Builder {
    pub fn before(instruction: Value) -> Self {
        let builder = llvm!(CreateBuilder());
        llvm!(PositionBuilderBefore(builder, instruction));
        builder
    }

    /// At the start of the function that `instruction` is in.
    pub fn at_entry_of(instruction: Value) -> Self {
        Self::at_start_of(instruction.function())
    }

    pub fn at_start_of(function: Value) -> Self {
        let entry = llvm!(GetFirstBasicBlock(function));
        Self::before(llvm!(GetFirstInstruction(entry)))
    }

    pub fn at_end_of(block: BasicBlock) -> Self {
        let builder = llvm!(CreateBuilder());
        llvm!(PositionBuilderAtEnd(builder, block));
        builder
    }

    pub fn call(self, function: Value, arguments: &[Value]) -> Value {
        let (start, count) = list(arguments);
        let call =
            llvm!(BuildCall2(self, function.content_type(), function, start, count, UNNAMED));
        let convention = llvm!(GetFunctionCallConv(function));
        llvm!(SetInstructionCallConv(call, convention));
        call
    }

    /// Calls the function at `address`.
    pub fn call_through(self, signature: Type, address: Value, arguments: &[Value]) -> Value {
        let (start, count) = list(arguments);
        llvm!(BuildCall2(self, signature, address, start, count, UNNAMED))
    }

    /// Empty inline assembly, which costs nothing, and which the optimiser takes for an unknown call.
    pub fn call_unknown(self) {
        let signature = Type::procedure(&[]);
        let empty = c"".as_ptr();
        let dialect = AssemblyDialect::ATT;
        let assembly = llvm!(GetInlineAsm(signature, empty, 0, empty, 0, 1, 0, dialect, 0));
        llvm!(BuildCall2(self, signature, assembly, [].as_mut_ptr(), 0, UNNAMED));
    }

    pub fn load(self, of: Type, address: Value) -> Value {
        llvm!(BuildLoad2(self, of, address, UNNAMED))
    }

    pub fn offset(self, of: Type, address: Value, indices: &[Value]) -> Value {
        let (start, count) = list(indices);
        llvm!(BuildGEP2(self, of, address, start, count, UNNAMED))
    }

    /// The element `index` of an array of `of`.
    pub fn load_element(self, of: Type, array: Value, index: usize) -> Value {
        self.load(of, self.offset(of, array, &[Type::integer(64).constant(index as u64)]))
    }

    pub fn cast(self, opcode: Opcode, value: Value, to: Type) -> Value {
        llvm!(BuildCast(self, opcode, value, to, UNNAMED))
    }

    pub fn binary(self, opcode: Opcode, left: Value, right: Value) -> Value {
        llvm!(BuildBinOp(self, opcode, left, right, UNNAMED))
    }

    pub fn string(self, text: &str) -> Value {
        llvm!(BuildGlobalStringPtr(self, c(text).as_ptr(), UNNAMED))
    }

    pub fn finish(self) {
        llvm!(BuildRetVoid(self));
    }

    pub fn finish_with(self, result: Value) {
        llvm!(BuildRet(self, result));
    }

    pub fn unreachable(self) {
        llvm!(BuildUnreachable(self));
    }

    pub fn cast_pointer(self, pointer: Value, to: Type) -> Value {
        llvm!(BuildPointerCast(self, pointer, to, UNNAMED))
    }

    /// An integer cut or sign-extended to another width.
    pub fn resize(self, integer: Value, to: Type) -> Value {
        llvm!(BuildIntCast2(self, integer, to, 1, UNNAMED))
    }

    pub fn is_equal(self, left: Value, right: Value) -> Value {
        llvm!(BuildICmp(self, IntPredicate::EQUAL, left, right, UNNAMED))
    }

    pub fn select(self, condition: Value, if_so: Value, if_not: Value) -> Value {
        llvm!(BuildSelect(self, condition, if_so, if_not, UNNAMED))
    }

    pub fn branch(self, to: BasicBlock) {
        llvm!(BuildBr(self, to));
    }

    pub fn switch(self, value: Value, cases: &[(Value, BasicBlock)], otherwise: BasicBlock) {
        let switch = llvm!(BuildSwitch(self, value, otherwise, cases.len() as u32));
        cases.iter().for_each(|&(case, to)| llvm!(AddCase(switch, case, to)));
    }

    pub fn branch_if(self, condition: Value, if_so: BasicBlock, if_not: BasicBlock) {
        llvm!(BuildCondBr(self, condition, if_so, if_not));
    }

    /// Moves an instruction here.
    pub fn adopt(self, instruction: Value) {
        llvm!(InstructionRemoveFromParent(instruction));
        llvm!(InsertIntoBuilder(self, instruction));
    }

    pub fn store(self, value: Value, address: Value) {
        llvm!(BuildStore(self, value, address));
    }

    pub fn store_unaligned(self, value: Value, address: Value) {
        llvm!(BuildStore(self, value, address)).set_alignment(1);
    }

    pub fn copy(self, to: Value, from: Value, bytes: usize) {
        let bytes: Value = Type::integer(64).constant(bytes as u64);
        llvm!(BuildMemCpy(self, to, 1, from, 1, bytes));
    }

    /// The address of room for an `of` on the stack.
    pub fn reserve(self, of: Type) -> Value {
        self.reserve_array(of, Type::integer(32).constant(1))
    }

    pub fn reserve_array(self, of: Type, count: Value) -> Value {
        llvm!(BuildArrayAlloca(self, of, count, UNNAMED))
    }

    /// The address of a copy of `value` on the stack.
    pub fn spill(self, value: Value) -> Value {
        let address = self.reserve(value.type_of());
        self.store(value, address);
        address
    }
}
