//! Adding instructions to a function.

use super::api::{Ref, llvm};
use super::{Block, Type, UNNAMED, Value, c};

#[derive(Clone, Copy)]
pub struct Builder(pub Ref);

impl Builder {
    pub fn before(instruction: Value) -> Self {
        let builder = llvm!(CreateBuilder());
        llvm!(PositionBuilderBefore(builder, instruction.0));
        Self(builder)
    }

    /// At the start of the function that `instruction` is in.
    pub fn at_entry_of(instruction: Value) -> Self {
        Self::at_start_of(instruction.function())
    }

    pub fn at_start_of(function: Value) -> Self {
        let entry = llvm!(GetFirstBasicBlock(function.0));
        Self::before(Value(llvm!(GetFirstInstruction(entry))))
    }

    pub fn at_end_of(block: Block) -> Self {
        let builder = llvm!(CreateBuilder());
        llvm!(PositionBuilderAtEnd(builder, block.0));
        Self(builder)
    }

    pub fn call(self, function: Value, arguments: &[Value]) -> Value {
        let (signature, arguments) =
            (function.content_type(), arguments.iter().map(|it| it.0).collect::<Vec<Ref>>());
        let call = llvm!(BuildCall2(
            self.0,
            signature.0,
            function.0,
            arguments.as_ptr(),
            arguments.len() as u32,
            UNNAMED
        ));
        let convention = llvm!(GetFunctionCallConv(function.0));
        llvm!(SetInstructionCallConv(call, convention));
        Value(call)
    }

    /// Empty inline assembly, which costs nothing, and which the optimiser takes for an unknown call.
    pub fn call_unknown(self) {
        let (signature, empty) = (Type::procedure(&[]), c"".as_ptr());
        let assembly = llvm!(GetInlineAsm(signature.0, empty, 0, empty, 0, 1, 0, 0, 0));
        llvm!(BuildCall2(self.0, signature.0, assembly, [].as_ptr(), 0, UNNAMED));
    }

    pub fn load(self, of: Type, address: Value) -> Value {
        Value(llvm!(BuildLoad2(self.0, of.0, address.0, UNNAMED)))
    }

    pub fn offset(self, of: Type, address: Value, indices: &[Value]) -> Value {
        let indices: Vec<Ref> = indices.iter().map(|it| it.0).collect();
        Value(llvm!(BuildGEP2(
            self.0,
            of.0,
            address.0,
            indices.as_ptr(),
            indices.len() as u32,
            UNNAMED
        )))
    }

    /// The element `index` of an array of `of`.
    pub fn load_element(self, of: Type, array: Value, index: usize) -> Value {
        self.load(of, self.offset(of, array, &[Type::integer(64).constant(index as u64)]))
    }

    pub fn cast(self, opcode: u32, value: Value, to: Type) -> Value {
        Value(llvm!(BuildCast(self.0, opcode, value.0, to.0, UNNAMED)))
    }

    pub fn binary(self, opcode: u32, left: Value, right: Value) -> Value {
        Value(llvm!(BuildBinOp(self.0, opcode, left.0, right.0, UNNAMED)))
    }

    pub fn string(self, text: &str) -> Value {
        Value(llvm!(BuildGlobalStringPtr(self.0, c(text).as_ptr(), UNNAMED)))
    }

    pub fn finish(self) {
        llvm!(BuildRetVoid(self.0));
    }

    pub fn cast_pointer(self, pointer: Value, to: Type) -> Value {
        Value(llvm!(BuildPointerCast(self.0, pointer.0, to.0, UNNAMED)))
    }

    /// An integer cut or sign-extended to another width.
    pub fn resize(self, integer: Value, to: Type) -> Value {
        Value(llvm!(BuildIntCast2(self.0, integer.0, to.0, 1, UNNAMED)))
    }

    pub fn is_equal(self, left: Value, right: Value) -> Value {
        const EQUAL: u32 = 32;
        Value(llvm!(BuildICmp(self.0, EQUAL, left.0, right.0, UNNAMED)))
    }

    pub fn select(self, condition: Value, if_so: Value, if_not: Value) -> Value {
        Value(llvm!(BuildSelect(self.0, condition.0, if_so.0, if_not.0, UNNAMED)))
    }

    pub fn branch_if(self, condition: Value, if_so: Block, if_not: Block) {
        llvm!(BuildCondBr(self.0, condition.0, if_so.0, if_not.0));
    }

    /// Moves an instruction here.
    pub fn adopt(self, instruction: Value) {
        llvm!(InstructionRemoveFromParent(instruction.0));
        llvm!(InsertIntoBuilder(self.0, instruction.0));
    }

    pub fn store(self, value: Value, address: Value) {
        llvm!(BuildStore(self.0, value.0, address.0));
    }

    /// The address of room for an `of` on the stack.
    pub fn reserve(self, of: Type) -> Value {
        let one = Type::integer(32).constant(1);
        Value(llvm!(BuildArrayAlloca(self.0, of.0, one.0, UNNAMED)))
    }

    /// The address of a copy of `value` on the stack.
    pub fn spill(self, value: Value) -> Value {
        let address = self.reserve(value.type_of());
        self.store(value, address);
        address
    }
}
