//! Functions, variables, instructions and constants.

use std::ptr::null_mut;

use offramp_core::image::gpu::Vendor;

use super::api::{Ref, llvm};
use super::{Block, Type, bytes, c, chain, kind, linkage, opcode};

const PTX_KERNEL: u32 = 71;
const AMDGPU_KERNEL: u32 = 91;
const HIDDEN: u32 = 1;
const PROTECTED: u32 = 2;
const FUNCTION_ATTRIBUTES: u32 = u32::MAX;

fn attribute_kind(name: &str) -> u32 {
    llvm!(GetEnumAttributeKindForName(name.as_ptr(), name.len()))
}

/// Where a function keeps its own attributes, or those of the parameter with this index.
fn attribute_place(parameter: Option<usize>) -> u32 {
    parameter.map_or(FUNCTION_ATTRIBUTES, |index| index as u32 + 1)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value(pub Ref);

impl Value {
    pub(super) fn present(raw: Ref) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub fn name(self) -> String {
        let mut len: usize = 0;
        let start = llvm!(GetValueName2(self.0, &mut len));
        String::from_utf8_lossy(&bytes(start, len)).into_owned()
    }

    /// Whether this inline assembly has no instructions and no operands, so any processor can run it.
    pub fn is_empty_assembly(self) -> bool {
        let (mut text_len, mut len): (usize, usize) = (0, 0);
        llvm!(GetInlineAsmAsmString(self.0, &mut text_len));
        let constraints = llvm!(GetInlineAsmConstraintString(self.0, &mut len));
        text_len == 0 && matches!(&*bytes(constraints, len), b"" | b"~{memory}")
    }

    pub fn rename(self, name: &str) {
        llvm!(SetValueName2(self.0, name.as_ptr(), name.len()));
    }

    pub fn kind(self) -> u32 {
        llvm!(GetValueKind(self.0))
    }

    pub fn type_of(self) -> Type {
        Type(llvm!(TypeOf(self.0)))
    }

    /// A function's signature, or the type of a variable's contents.
    pub fn content_type(self) -> Type {
        Type(llvm!(GlobalGetValueType(self.0)))
    }

    pub fn address_space(self) -> u32 {
        self.type_of().address_space()
    }

    pub fn operands(self) -> Vec<Self> {
        (0..llvm!(GetNumOperands(self.0)) as u32)
            .map(|index| Self(llvm!(GetOperand(self.0, index))))
            .collect()
    }

    pub fn users(self) -> Vec<Self> {
        let uses = chain(llvm!(GetFirstUse(self.0)), |it| llvm!(GetNextUse(it)));
        uses.into_iter().map(|it| Self(llvm!(GetUser(it)))).collect()
    }

    pub fn replace_with(self, other: Self) {
        llvm!(ReplaceAllUsesWith(self.0, other.0));
    }

    /// Puts `other` in this instruction's place.
    pub fn supersede(self, other: Self) {
        self.replace_with(other);
        llvm!(InstructionEraseFromParent(self.0));
    }

    /// The instructions that call this function.
    pub fn calls(self) -> Vec<Self> {
        let is_call = |user: &Self| {
            user.kind() == kind::INSTRUCTION
                && matches!(user.opcode(), opcode::CALL | opcode::INVOKE)
        };
        self.users()
            .into_iter()
            .filter(is_call)
            .filter(|call| llvm!(GetCalledValue(call.0)) == self.0)
            .collect()
    }

    pub fn opcode(self) -> u32 {
        llvm!(GetInstructionOpcode(self.0))
    }

    /// The type that this instruction loads or stores, if it does either.
    pub fn accessed_type(self) -> Option<Type> {
        match self.opcode() {
            opcode::LOAD => Some(self.type_of()),
            opcode::STORE => Some(self.operands()[0].type_of()),
            _ => None,
        }
    }

    /// Its value, if it is a constant integer.
    pub fn integer(self) -> Option<u64> {
        (self.kind() == kind::CONSTANT_INTEGER).then(|| llvm!(ConstIntGetZExtValue(self.0)))
    }

    /// This constant struct, with one field changed.
    pub fn with_field(self, index: usize, value: Self) -> Self {
        let mut fields: Vec<Ref> = self.operands().into_iter().map(|field| field.0).collect();
        fields[index] = value.0;
        let of = self.type_of();
        Self(llvm!(ConstNamedStruct(of.0, fields.as_ptr(), fields.len() as u32)))
    }

    pub fn delete(self) {
        if self.kind() == kind::FUNCTION {
            llvm!(DeleteFunction(self.0))
        } else {
            llvm!(DeleteGlobal(self.0))
        }
    }

    pub fn is_declaration(self) -> bool {
        llvm!(IsDeclaration(self.0)) != 0
    }

    pub fn linkage(self) -> u32 {
        llvm!(GetLinkage(self.0))
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), linkage::INTERNAL | linkage::PRIVATE)
    }

    /// Whether its module defines it for others.
    pub fn is_offered(self) -> bool {
        !self.is_declaration() && !self.is_local()
    }

    pub fn is_hidden(self) -> bool {
        llvm!(GetVisibility(self.0)) == HIDDEN
    }

    pub fn is_constant(self) -> bool {
        llvm!(IsGlobalConstant(self.0)) != 0
    }

    pub fn set_linkage(self, linkage: u32) {
        const ALIAS: u32 = 6;
        llvm!(SetLinkage(self.0, linkage));
        if self.kind() != ALIAS {
            llvm!(SetComdat(self.0, null_mut()));
        }
    }

    /// Lets the host find the symbol, and keeps the optimiser from dropping it.
    pub fn export(self) {
        self.set_linkage(linkage::EXTERNAL);
        llvm!(SetVisibility(self.0, PROTECTED));
    }

    pub fn is_kernel(self) -> bool {
        !self.is_declaration()
            && matches!(llvm!(GetFunctionCallConv(self.0)), PTX_KERNEL | AMDGPU_KERNEL)
    }

    pub fn make_kernel(self, vendor: Vendor) {
        let convention = if vendor == Vendor::Nvidia { PTX_KERNEL } else { AMDGPU_KERNEL };
        llvm!(SetFunctionCallConv(self.0, convention));
    }

    pub fn parameters(self) -> Vec<Self> {
        (0..llvm!(CountParams(self.0))).map(|index| Self(llvm!(GetParam(self.0, index)))).collect()
    }

    pub fn instructions(self) -> Vec<Self> {
        let blocks = chain(llvm!(GetFirstBasicBlock(self.0)), |it| llvm!(GetNextBasicBlock(it)));
        blocks.into_iter().map(Block).flat_map(Block::instructions).collect()
    }

    /// An attribute of the function, or of the parameter with this index.
    pub fn attribute(self, parameter: Option<usize>, name: &str) -> Option<Ref> {
        let (place, kind) = (attribute_place(parameter), attribute_kind(name));
        Some(llvm!(GetEnumAttributeAtIndex(self.0, place, kind)))
            .filter(|attribute| !attribute.is_null())
    }

    pub fn remove_attribute(self, name: &str) {
        let kind: u32 = attribute_kind(name);
        llvm!(RemoveEnumAttributeAtIndex(self.0, FUNCTION_ATTRIBUTES, kind));
    }

    /// The attribute that makes this parameter a pointer to the value that a launch passes.
    pub fn passed_by_address(self, parameter: usize) -> Option<Ref> {
        ["byval", "byref"].iter().find_map(|name| self.attribute(Some(parameter), name))
    }

    /// The type of each value that a launch of this kernel passes.
    pub fn passed_types(self) -> Vec<Type> {
        let passed = |(index, parameter): (usize, Self)| match self.passed_by_address(index) {
            Some(attribute) => Type(llvm!(GetTypeAttributeValue(attribute))),
            None => parameter.type_of(),
        };
        self.parameters().into_iter().enumerate().map(passed).collect()
    }

    pub fn setting(self, name: &str) -> Option<String> {
        let attribute = llvm!(GetStringAttributeAtIndex(
            self.0,
            FUNCTION_ATTRIBUTES,
            name.as_ptr(),
            name.len() as u32
        ));
        let mut len: u32 = 0;
        let start =
            (!attribute.is_null()).then(|| llvm!(GetStringAttributeValue(attribute, &mut len)))?;
        String::from_utf8(bytes(start, len as usize)).ok()
    }

    pub fn add_setting(self, name: &str, value: &str) {
        let (name, value) = (c(name), c(value));
        llvm!(AddTargetDependentFunctionAttr(self.0, name.as_ptr(), value.as_ptr()));
    }

    /// Lets the function be compiled for another processor than the one that it names.
    pub fn forget_processor(self) {
        self.remove_setting("target-cpu");
        self.remove_setting("target-features");
    }

    pub fn remove_setting(self, name: &str) {
        llvm!(RemoveStringAttributeAtIndex(
            self.0,
            FUNCTION_ATTRIBUTES,
            name.as_ptr(),
            name.len() as u32
        ));
    }

    /// Adds an attribute to the function, or to the parameter with this index.
    pub fn add_attribute(self, parameter: Option<usize>, name: &str) {
        let context = llvm!(GetGlobalContext());
        let attribute = llvm!(CreateEnumAttribute(context, attribute_kind(name), 0));
        let place: u32 = attribute_place(parameter);
        llvm!(AddAttributeAtIndex(self.0, place, attribute));
    }

    /// The block that the instruction is in.
    pub fn block(self) -> Block {
        Block(llvm!(GetInstructionParent(self.0)))
    }

    /// The function that the instruction is in.
    pub fn function(self) -> Self {
        let block = self.block();
        Self(llvm!(GetBasicBlockParent(block.0)))
    }

    /// The text of this operand of metadata, if it is text.
    pub fn string(self) -> Option<String> {
        let mut len: u32 = 0;
        let start = (!self.0.is_null()).then(|| llvm!(GetMDString(self.0, &mut len)))?;
        (!start.is_null()).then(|| String::from_utf8_lossy(&bytes(start, len as usize)).into())
    }
}
