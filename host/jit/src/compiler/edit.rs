//! The further operations on LLVM's objects that lowering and describing foreign bitcode need.

use std::ptr::null_mut;

use super::Result;
use super::api::{Ref, llvm};
use super::ir::{Builder, Module, Type, Value, bytes, c, text};

fn attribute_kind(name: &str) -> u32 {
    llvm!(GetEnumAttributeKindForName(name.as_ptr(), name.len()))
}

impl Module {
    /// The function `name`, which is declared with this signature if it is new.
    pub fn declare(self, name: &str, signature: Type) -> Value {
        let add = || Value(llvm!(AddFunction(self.0, c(name).as_ptr(), signature.0)));
        self.function(name).unwrap_or_else(add)
    }

    /// The nodes of the named metadata.
    pub fn metadata(self, name: &str) -> Vec<Value> {
        let name = c(name);
        let count: u32 = llvm!(GetNamedMetadataNumOperands(self.0, name.as_ptr()));
        let mut nodes: Vec<Ref> = vec![null_mut(); count as usize];
        llvm!(GetNamedMetadataOperands(self.0, name.as_ptr(), nodes.as_mut_ptr()));
        nodes.into_iter().map(Value).collect()
    }

    /// Sets one of the module's flags to zero, since LLVM's C interface cannot remove it.
    pub fn clear_flag(self, name: &str) {
        for flag in self.metadata("llvm.module.flags") {
            if flag.operands().get(1).and_then(|key| key.string()).as_deref() == Some(name) {
                let zero = llvm!(ValueAsMetadata(Type::integer(32).constant(0).0));
                llvm!(ReplaceMDNodeOperandWith(flag.0, 2, zero));
            }
        }
    }

    /// The module as bitcode, once LLVM has checked it.
    pub fn bitcode(self) -> Result<Vec<u8>> {
        const RETURN_STATUS: u32 = 2;
        let mut message = null_mut();
        if llvm!(VerifyModule(self.0, RETURN_STATUS, &mut message)) != 0 {
            return Err(format!("it is not valid for {}: {}", self.triple(), text(message)).into());
        }
        let buffer = llvm!(WriteBitcodeToMemoryBuffer(self.0));
        Ok(bytes(llvm!(GetBufferStart(buffer)), llvm!(GetBufferSize(buffer))))
    }
}

impl Type {
    pub fn pointer_to(address_space: u32) -> Self {
        let context = llvm!(GetGlobalContext());
        Self(llvm!(PointerTypeInContext(context, address_space)))
    }

    /// A function that returns this type.
    pub fn function(self, parameters: &[Self]) -> Self {
        let parameters: Vec<Ref> = parameters.iter().map(|it| it.0).collect();
        Self(llvm!(FunctionType(self.0, parameters.as_ptr(), parameters.len() as u32, 0)))
    }

    /// What a function of this type returns.
    pub fn result(self) -> Self {
        Self(llvm!(GetReturnType(self.0)))
    }

    pub fn is_pointer(self) -> bool {
        const POINTER: u32 = 12;
        llvm!(GetTypeKind(self.0)) == POINTER
    }

    /// Whether it is `half`, `float` or `double`.
    pub fn is_real(self) -> bool {
        matches!(llvm!(GetTypeKind(self.0)), 1..=3)
    }

    pub fn is_sized(self) -> bool {
        llvm!(TypeIsSized(self.0)) != 0
    }

    pub fn text(self) -> String {
        text(llvm!(PrintTypeToString(self.0)))
    }
}

impl Value {
    /// Adds an attribute to the function, or to the parameter with this index.
    pub fn add_attribute(self, parameter: Option<usize>, name: &str) {
        let context = llvm!(GetGlobalContext());
        let attribute = llvm!(CreateEnumAttribute(context, attribute_kind(name), 0));
        let place: u32 = parameter.map_or(u32::MAX, |index| index as u32 + 1);
        llvm!(AddAttributeAtIndex(self.0, place, attribute));
    }

    /// The function that the instruction is in.
    pub fn function(self) -> Self {
        let block = llvm!(GetInstructionParent(self.0));
        Self(llvm!(GetBasicBlockParent(block)))
    }

    /// The text of this operand of metadata, if it is text.
    pub fn string(self) -> Option<String> {
        let mut len: u32 = 0;
        let start = (!self.0.is_null()).then(|| llvm!(GetMDString(self.0, &mut len)))?;
        (!start.is_null()).then(|| String::from_utf8_lossy(&bytes(start, len as usize)).into())
    }
}

impl Builder {
    pub fn cast_pointer(self, pointer: Value, to: Type) -> Value {
        Value(llvm!(BuildPointerCast(self.0, pointer.0, to.0, c"".as_ptr())))
    }

    /// The address of a copy of `value` on the stack.
    pub fn spill(self, value: Value) -> Value {
        let (of, one) = (value.type_of(), Type::integer(32).constant(1));
        let address = llvm!(BuildArrayAlloca(self.0, of.0, one.0, c"".as_ptr()));
        llvm!(BuildStore(self.0, value.0, address));
        Value(address)
    }
}
