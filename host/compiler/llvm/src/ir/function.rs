//! Values that are functions, and their attributes. A *setting* is an attribute with text for a value.

use offramp_core::image::gpu::Vendor;

use super::api::llvm;
use super::enums::{AttributeIndex, CallingConvention};
use super::handles::{AttributeRef, Handle};
use super::{BasicBlock, Opcode, Type, Value, ValueKind, bytes, c};

fn attribute_kind(name: &str) -> u32 {
    llvm!(GetEnumAttributeKindForName(name.as_ptr(), name.len()))
}

impl Value {
    pub fn parameters(self) -> Vec<Self> {
        (0..llvm!(CountParams(self))).map(|index| llvm!(GetParam(self, index))).collect()
    }

    /// The entry block comes first.
    pub fn blocks(self) -> Vec<BasicBlock> {
        llvm!(GetFirstBasicBlock(self)).chain(|it| llvm!(GetNextBasicBlock(it)))
    }

    pub fn instructions(self) -> Vec<Self> {
        self.blocks().into_iter().flat_map(BasicBlock::instructions).collect()
    }

    /// The instructions that call this function.
    pub fn calls(self) -> Vec<Self> {
        let is_call = |user: &Self| {
            user.kind() == ValueKind::INSTRUCTION
                && matches!(user.opcode(), Opcode::CALL | Opcode::INVOKE)
                && user.callee() == self
        };
        self.users().into_iter().filter(is_call).collect()
    }

    pub fn is_kernel(self) -> bool {
        let kernels = [CallingConvention::PTX_KERNEL, CallingConvention::AMDGPU_KERNEL];
        !self.is_declaration() && kernels.contains(&llvm!(GetFunctionCallConv(self)))
    }

    pub fn make_kernel(self, vendor: Vendor) {
        let convention = match vendor {
            Vendor::Nvidia => CallingConvention::PTX_KERNEL,
            Vendor::Amd => CallingConvention::AMDGPU_KERNEL,
        };
        llvm!(SetFunctionCallConv(self, convention));
    }

    /// Lets a kernel be called as any function is.
    pub fn make_callable(self) {
        llvm!(SetFunctionCallConv(self, CallingConvention::C));
    }

    pub fn remove_personality(self) {
        llvm!(SetPersonalityFn(self, Self::NULL));
    }

    fn attribute_at(self, index: AttributeIndex, name: &str) -> Option<AttributeRef> {
        llvm!(GetEnumAttributeAtIndex(self, index, attribute_kind(name))).present()
    }

    fn add_attribute_at(self, index: AttributeIndex, name: &str) {
        let context = llvm!(GetGlobalContext());
        let attribute = llvm!(CreateEnumAttribute(context, attribute_kind(name), 0));
        llvm!(AddAttributeAtIndex(self, index, attribute));
    }

    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute_at(AttributeIndex::FUNCTION, name).is_some()
    }

    pub fn add_attribute(self, name: &str) {
        self.add_attribute_at(AttributeIndex::FUNCTION, name);
    }

    pub fn add_parameter_attribute(self, parameter: usize, name: &str) {
        self.add_attribute_at(AttributeIndex::parameter(parameter), name);
    }

    pub fn has_parameter_attribute(self, parameter: usize, name: &str) -> bool {
        self.attribute_at(AttributeIndex::parameter(parameter), name).is_some()
    }

    /// What the address in this parameter is said to be a multiple of.
    pub fn parameter_alignment(self, parameter: usize) -> Option<u32> {
        let attribute = self.attribute_at(AttributeIndex::parameter(parameter), "align")?;
        Some(llvm!(GetEnumAttributeValue(attribute)) as u32)
    }

    /// Whether this call is marked for the pass `always-inline`.
    pub fn must_inline(self) -> bool {
        let kind: u32 = attribute_kind("alwaysinline");
        llvm!(GetCallSiteEnumAttribute(self, AttributeIndex::FUNCTION, kind)).present().is_some()
    }

    /// Marks this call for the pass `always-inline`.
    pub fn force_inlining(self) {
        let (context, index) = (llvm!(GetGlobalContext()), AttributeIndex::FUNCTION);
        let attribute = llvm!(CreateEnumAttribute(context, attribute_kind("alwaysinline"), 0));
        llvm!(RemoveCallSiteEnumAttribute(self, index, attribute_kind("noinline")));
        llvm!(AddCallSiteAttribute(self, index, attribute));
    }

    pub fn remove_attribute(self, name: &str) {
        llvm!(RemoveEnumAttributeAtIndex(self, AttributeIndex::FUNCTION, attribute_kind(name)));
    }

    fn by_address_attribute(self, parameter: usize) -> Option<AttributeRef> {
        let index = AttributeIndex::parameter(parameter);
        ["byval", "byref"].iter().find_map(|name| self.attribute_at(index, name))
    }

    /// Whether this parameter is a pointer to the value that a launch passes.
    pub fn is_passed_by_address(self, parameter: usize) -> bool {
        self.by_address_attribute(parameter).is_some()
    }

    /// Has `call` pass by address whatever this function takes so.
    pub fn pass_by_address_in(self, call: Self) {
        for parameter in 0..self.parameters().len() {
            if let Some(attribute) = self.by_address_attribute(parameter) {
                llvm!(AddCallSiteAttribute(call, AttributeIndex::parameter(parameter), attribute));
            }
        }
    }

    /// The type of each value that a launch of this kernel passes.
    pub fn passed_types(self) -> Vec<Type> {
        let passed = |(index, parameter): (usize, Self)| match self.by_address_attribute(index) {
            Some(attribute) => llvm!(GetTypeAttributeValue(attribute)),
            None => parameter.type_of(),
        };
        self.parameters().into_iter().enumerate().map(passed).collect()
    }

    pub fn setting(self, name: &str) -> Option<String> {
        let index = AttributeIndex::FUNCTION;
        let found = llvm!(GetStringAttributeAtIndex(self, index, name.as_ptr(), name.len() as u32));

        let mut len: u32 = 0;
        let start = llvm!(GetStringAttributeValue(found.present()?, &mut len));
        String::from_utf8(bytes(start, len as usize)).ok()
    }

    pub fn add_setting(self, name: &str, value: &str) {
        llvm!(AddTargetDependentFunctionAttr(self, c(name).as_ptr(), c(value).as_ptr()));
    }

    pub fn remove_setting(self, name: &str) {
        let index = AttributeIndex::FUNCTION;
        llvm!(RemoveStringAttributeAtIndex(self, index, name.as_ptr(), name.len() as u32));
    }

    /// Lets the function be compiled for another processor than the one that it names.
    pub fn forget_processor(self) {
        self.remove_setting("target-cpu");
        self.remove_setting("target-features");
    }
}
