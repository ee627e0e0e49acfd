//! Adding instructions to a function.

use super::api::{Ref, llvm};
use super::{Type, UNNAMED, Value, c};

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
        let function: Value = instruction.function();
        let entry = llvm!(GetFirstBasicBlock(function.0));
        Self::before(Value(llvm!(GetFirstInstruction(entry))))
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

    /// The address of a copy of `value` on the stack.
    pub fn spill(self, value: Value) -> Value {
        let (of, one) = (value.type_of(), Type::integer(32).constant(1));
        let address = llvm!(BuildArrayAlloca(self.0, of.0, one.0, UNNAMED));
        llvm!(BuildStore(self.0, value.0, address));
        Value(address)
    }
}
