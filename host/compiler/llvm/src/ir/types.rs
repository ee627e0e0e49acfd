//! The types of values.

use super::api::llvm;
use super::enums::TypeKind;
use super::handles::Handle;
use super::{Type, Value, list, text};

impl Type {
    pub fn integer(bits: u32) -> Self {
        llvm!(IntType(bits))
    }

    pub fn pointer() -> Self {
        Self::pointer_to(0)
    }

    /// A function that returns nothing.
    pub fn procedure(parameters: &[Self]) -> Self {
        llvm!(VoidType()).function(parameters)
    }

    pub fn is_integer(self) -> bool {
        llvm!(GetTypeKind(self)) == TypeKind::INTEGER
    }

    pub fn constant(self, value: u64) -> Value {
        llvm!(ConstInt(self, value, 0))
    }

    /// A constant array of this type's values.
    pub fn constant_array(self, elements: &[Value]) -> Value {
        let (start, count) = list(elements);
        llvm!(ConstArray2(self, start, count.into()))
    }

    pub fn zero(self) -> Value {
        llvm!(ConstNull(self))
    }

    pub fn pointer_to(address_space: u32) -> Self {
        let context = llvm!(GetGlobalContext());
        llvm!(PointerTypeInContext(context, address_space))
    }

    /// A function that returns this type.
    pub fn function(self, parameters: &[Self]) -> Self {
        let (start, count) = list(parameters);
        llvm!(FunctionType(self, start, count, 0))
    }

    pub fn array(self, count: u64) -> Self {
        llvm!(ArrayType2(self, count))
    }

    /// What a function of this type returns.
    pub fn result(self) -> Self {
        llvm!(GetReturnType(self))
    }

    pub fn is_pointer(self) -> bool {
        llvm!(GetTypeKind(self)) == TypeKind::POINTER
    }

    /// Whether it is `half`, `float` or `double`.
    pub fn is_real(self) -> bool {
        matches!(llvm!(GetTypeKind(self)), TypeKind::HALF | TypeKind::FLOAT | TypeKind::DOUBLE)
    }

    pub fn address_space(self) -> u32 {
        llvm!(GetPointerAddressSpace(self))
    }

    pub fn is_struct(self) -> bool {
        llvm!(GetTypeKind(self)) == TypeKind::STRUCT
    }

    /// The fields of a struct, or the element of an array or a vector.
    pub fn parts(self) -> Vec<Self> {
        let mut parts: Vec<Self> = vec![Self::NULL; llvm!(GetNumContainedTypes(self)) as usize];
        llvm!(GetSubtypes(self, parts.as_mut_ptr()));
        parts
    }

    /// Whether it, or any part of it however deep, passes the test.
    pub fn contains(self, test: &dyn Fn(Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.contains(test))
    }

    pub fn is_sized(self) -> bool {
        llvm!(TypeIsSized(self)) != 0
    }

    pub fn text(self) -> String {
        text(llvm!(PrintTypeToString(self)))
    }
}
