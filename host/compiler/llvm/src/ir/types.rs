//! The types of values.

use super::api::{Ref, llvm};
use super::{Value, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type(pub Ref);

impl Type {
    pub fn integer(bits: u32) -> Self {
        Self(llvm!(IntType(bits)))
    }

    pub fn pointer() -> Self {
        Self::pointer_to(0)
    }

    /// A function that returns nothing.
    pub fn procedure(parameters: &[Self]) -> Self {
        Self(llvm!(VoidType())).function(parameters)
    }

    pub fn is_integer(self) -> bool {
        const INTEGER: u32 = 8;
        llvm!(GetTypeKind(self.0)) == INTEGER
    }

    pub fn constant(self, value: u64) -> Value {
        Value(llvm!(ConstInt(self.0, value, 0)))
    }

    pub fn pointer_to(address_space: u32) -> Self {
        let context = llvm!(GetGlobalContext());
        Self(llvm!(PointerTypeInContext(context, address_space)))
    }

    /// A function that returns this type.
    pub fn function(self, parameters: &[Self]) -> Self {
        let parameters: Vec<Ref> = parameters.iter().map(|it| it.0).collect();
        Self(llvm!(FunctionType(self.0, parameters.as_ptr(), parameters.len() as u32, 0)))
    }

    pub fn array(self, count: u64) -> Self {
        Self(llvm!(ArrayType2(self.0, count)))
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

    pub fn address_space(self) -> u32 {
        llvm!(GetPointerAddressSpace(self.0))
    }

    pub fn is_struct(self) -> bool {
        const STRUCT: u32 = 10;
        llvm!(GetTypeKind(self.0)) == STRUCT
    }

    /// The fields of a struct, or the element of an array or a vector.
    pub fn parts(self) -> Vec<Self> {
        let mut parts: Vec<Ref> =
            vec![std::ptr::null_mut(); llvm!(GetNumContainedTypes(self.0)) as usize];
        llvm!(GetSubtypes(self.0, parts.as_mut_ptr()));
        parts.into_iter().map(Self).collect()
    }

    /// Whether it, or any part of it however deep, passes the test.
    pub fn contains(self, test: &dyn Fn(Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.contains(test))
    }

    pub fn is_sized(self) -> bool {
        llvm!(TypeIsSized(self.0)) != 0
    }

    pub fn text(self) -> String {
        text(llvm!(PrintTypeToString(self.0)))
    }
}
