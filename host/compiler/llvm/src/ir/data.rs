//! Bytes and aggregates: as constants, as values and in memory.

use super::api::llvm;
use super::enums::{AttributeIndex, TypeKind};
use super::{BasicBlock, Builder, IrModule, Type, UNNAMED, Value, bytes, list};

impl Value {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let context = llvm!(GetGlobalContext());
        llvm!(ConstStringInContext2(context, bytes.as_ptr(), bytes.len(), true.into()))
    }

    /// A constant struct.
    pub fn of_fields(fields: &[Self]) -> Self {
        let (context, (start, count)) = (llvm!(GetGlobalContext()), list(fields));
        llvm!(ConstStructInContext(context, start, count, false.into()))
    }

    /// The contents of this constant array of bytes.
    pub fn bytes(self) -> Vec<u8> {
        let mut len: usize = 0;
        let start = llvm!(GetAsString(self, &mut len));
        bytes(start, len)
    }

    /// Each value of this phi node, with the block that it comes from.
    pub fn incoming(self) -> Vec<(Self, BasicBlock)> {
        let with_block = |(value, index)| (value, llvm!(GetIncomingBlock(self, index)));
        self.operands().into_iter().zip(0..).map(with_block).collect()
    }

    pub fn add_incoming(self, mut value: Self, mut from: BasicBlock) {
        llvm!(AddIncoming(self, &mut value, &mut from, 1));
    }

    /// Drops what this function or call says of the memory that it uses.
    pub fn forget_memory_effects(self, is_call: bool) {
        for name in ["memory", "speculatable"] {
            let kind: u32 = llvm!(GetEnumAttributeKindForName(name.as_ptr(), name.len()));
            match is_call {
                true => llvm!(RemoveCallSiteEnumAttribute(self, AttributeIndex::FUNCTION, kind)),
                false => llvm!(RemoveEnumAttributeAtIndex(self, AttributeIndex::FUNCTION, kind)),
            }
        }
    }
}

impl Type {
    pub fn is_array(self) -> bool {
        llvm!(GetTypeKind(self)) == TypeKind::ARRAY
    }

    /// Whether it is one number or pointer.
    pub fn is_scalar(self) -> bool {
        self.is_integer() || self.is_real() || self.is_pointer()
    }
}

impl IrModule {
    /// The bytes that a load or store of this type touches.
    pub fn stored_size_of(self, of: Type) -> u64 {
        let layout = llvm!(GetModuleDataLayout(self));
        llvm!(StoreSizeOfType(layout, of))
    }
}

impl Builder {
    pub fn phi(self, of: Type) -> Value {
        llvm!(BuildPhi(self, of, UNNAMED))
    }

    pub fn field(self, aggregate: Value, index: u32) -> Value {
        llvm!(BuildExtractValue(self, aggregate, index, UNNAMED))
    }

    /// Gives the instruction.
    pub fn add_store(self, value: Value, address: Value) -> Value {
        llvm!(BuildStore(self, value, address))
    }

    pub fn fill(self, address: Value, byte: Value, len: Value) {
        llvm!(BuildMemSet(self, address, byte, len, 1));
    }

    /// The two may overlap.
    pub fn move_bytes(self, to: Value, from: Value, len: Value) {
        llvm!(BuildMemMove(self, to, 1, from, 1, len));
    }
}
