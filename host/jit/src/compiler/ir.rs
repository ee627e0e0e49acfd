//! LLVM's modules and values, as far as the compiler needs them.

use std::ffi::{CStr, CString, c_char};
use std::iter::successors;
use std::ptr::{null, null_mut};
use std::slice;

use super::Result;
use super::api::{Ref, llvm};

pub mod linkage {
    pub const EXTERNAL: u32 = 0;
    pub const AVAILABLE_EXTERNALLY: u32 = 1;
    pub const WEAK: u32 = 5;
    pub const INTERNAL: u32 = 8;
    pub const PRIVATE: u32 = 9;
    pub const EXTERNAL_WEAK: u32 = 12;
}

pub mod opcode {
    pub const INVOKE: u32 = 5;
    pub const ADD: u32 = 8;
    pub const REAL_REMAINDER: u32 = 19;
    pub const XOR: u32 = 25;
    pub const ALLOCATE: u32 = 26;
    pub const LOAD: u32 = 27;
    pub const GET_ELEMENT_POINTER: u32 = 29;
    pub const INT_TO_POINTER: u32 = 40;
    pub const BIT_CAST: u32 = 41;
    pub const CALL: u32 = 45;
    pub const FENCE: u32 = 55;
    pub const COMPARE_EXCHANGE: u32 = 56;
    pub const ATOMIC_UPDATE: u32 = 57;
}

pub mod kind {
    pub const FUNCTION: u32 = 5;
    pub const CONSTANT_EXPRESSION: u32 = 10;
    pub const INLINE_ASSEMBLY: u32 = 23;
    pub const INSTRUCTION: u32 = 24;
}

pub const PTX_KERNEL: u32 = 71;
pub const AMDGPU_KERNEL: u32 = 91;
pub const GLOBAL_MEMORY: u32 = 1;
pub const SHARED_MEMORY: u32 = 3;

const HIDDEN: u32 = 1;
const PROTECTED: u32 = 2;
const FUNCTION_ATTRIBUTES: u32 = u32::MAX;
const UNNAMED: *const c_char = c"".as_ptr();

/// A C string of text that has no NUL.
pub fn c(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

pub fn text(start: *const c_char) -> String {
    // SAFETY: LLVM returns C strings, and never null here.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}

pub fn bytes(start: *const u8, len: usize) -> Vec<u8> {
    // SAFETY: LLVM returns that many bytes.
    if len == 0 { Vec::new() } else { unsafe { slice::from_raw_parts(start, len) }.into() }
}

fn chain(first: Ref, next: impl Fn(Ref) -> Ref) -> Vec<Ref> {
    let present = |object: Ref| Some(object).filter(|object| !object.is_null());
    successors(present(first), |&object| present(next(object))).collect()
}

#[derive(Clone, Copy)]
pub struct Module(pub Ref);

impl Module {
    /// Reads bitcode or text.
    pub fn parse(source: &[u8]) -> Result<Self> {
        let buffer = llvm!(CreateMemoryBufferWithMemoryRangeCopy(
            source.as_ptr(),
            source.len(),
            c"image".as_ptr()
        ));
        let (context, mut module, mut message) =
            (llvm!(GetGlobalContext()), null_mut(), null_mut());
        match llvm!(ParseIRInContext(context, buffer, &mut module, &mut message)) {
            0 => Ok(Self(module)),
            _ => Err(format!("LLVM cannot read the {}", text(message)).into()),
        }
    }

    /// Text for the same target as this module.
    pub fn parse_companion(self, source: &str) -> Result<Self> {
        let (layout, triple) = (text(llvm!(GetDataLayoutStr(self.0))), self.triple());
        Self::parse(
            format!("target datalayout = \"{layout}\"\ntarget triple = \"{triple}\"\n{source}")
                .as_bytes(),
        )
    }

    /// Inlining breaks flang 22's, and AMD's code generator crashes on the result.
    pub fn drop_broken_debug_information(self) {
        const ONLY_ANSWER: u32 = 2;
        if llvm!(VerifyModule(self.0, ONLY_ANSWER, null_mut())) != 0 {
            llvm!(StripModuleDebugInfo(self.0));
        }
    }

    pub fn triple(self) -> String {
        text(llvm!(GetTarget(self.0)))
    }

    /// The bytes that a value of this type takes on the module's target.
    pub fn size_of(self, of: Type) -> usize {
        let layout = llvm!(GetModuleDataLayout(self.0));
        llvm!(ABISizeOfType(layout, of.0)) as usize
    }

    pub fn retarget(self, machine: &Machine) {
        let (triple, layout) = (c(&machine.triple), llvm!(CreateTargetDataLayout(machine.raw)));
        llvm!(SetTarget(self.0, triple.as_ptr()));
        llvm!(SetModuleDataLayout(self.0, layout));
    }

    /// LLVM prints why it cannot, and exits.
    pub fn link(self, other: Self) -> Result<()> {
        if llvm!(LinkModules2(self.0, other.0)) == 0 {
            Ok(())
        } else {
            Err("linking failed".into())
        }
    }

    pub fn functions(self) -> Vec<Value> {
        chain(llvm!(GetFirstFunction(self.0)), |it| llvm!(GetNextFunction(it)))
            .into_iter()
            .map(Value)
            .collect()
    }

    /// Its global variables, less the lists that LLVM keeps as such.
    pub fn variables(self) -> Vec<Value> {
        let all = chain(llvm!(GetFirstGlobal(self.0)), |it| llvm!(GetNextGlobal(it)))
            .into_iter()
            .map(Value);
        all.filter(|variable| {
            !variable.name().starts_with("llvm.") || variable.address_space() == SHARED_MEMORY
        })
        .collect()
    }

    pub fn symbols(self) -> Vec<Value> {
        let aliases = chain(llvm!(GetFirstGlobalAlias(self.0)), |it| llvm!(GetNextGlobalAlias(it)));
        [self.functions(), self.variables(), aliases.into_iter().map(Value).collect()].concat()
    }

    pub fn function(self, name: &str) -> Option<Value> {
        Value::present(llvm!(GetNamedFunction(self.0, c(name).as_ptr())))
    }

    pub fn variable(self, name: &str) -> Option<Value> {
        Value::present(llvm!(GetNamedGlobal(self.0, c(name).as_ptr())))
    }

    /// A new function with a builder at its start.
    pub fn define(self, name: &str, signature: Type) -> (Value, Builder) {
        let function = llvm!(AddFunction(self.0, c(name).as_ptr(), signature.0));
        let (block, builder) = (llvm!(AppendBasicBlock(function, UNNAMED)), llvm!(CreateBuilder()));
        llvm!(PositionBuilderAtEnd(builder, block));
        (Value(function), Builder(builder))
    }

    /// A new array of zeroed words.
    pub fn add_words(self, name: &str, count: usize, address_space: u32) -> Value {
        let word = Type::integer(64);
        let array = llvm!(ArrayType2(word.0, count as u64));
        let (variable, zero) = (
            llvm!(AddGlobalInAddressSpace(self.0, array, c(name).as_ptr(), address_space)),
            llvm!(ConstNull(array)),
        );
        llvm!(SetInitializer(variable, zero));
        llvm!(SetAlignment(variable, 16));
        Value(variable)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type(pub Ref);

impl Type {
    pub fn integer(bits: u32) -> Self {
        Self(llvm!(IntType(bits)))
    }

    pub fn pointer() -> Self {
        let context = llvm!(GetGlobalContext());
        Self(llvm!(PointerTypeInContext(context, 0)))
    }

    /// A function that returns nothing.
    pub fn procedure(parameters: &[Self]) -> Self {
        let (void, parameters) =
            (llvm!(VoidType()), parameters.iter().map(|it| it.0).collect::<Vec<Ref>>());
        Self(llvm!(FunctionType(void, parameters.as_ptr(), parameters.len() as u32, 0)))
    }

    pub fn is_integer(self) -> bool {
        const INTEGER: u32 = 8;
        llvm!(GetTypeKind(self.0)) == INTEGER
    }

    pub fn constant(self, value: u64) -> Value {
        Value(llvm!(ConstInt(self.0, value, 0)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value(pub Ref);

impl Value {
    fn present(raw: Ref) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub fn name(self) -> String {
        let mut len: usize = 0;
        let start = llvm!(GetValueName2(self.0, &mut len));
        String::from_utf8_lossy(&bytes(start, len)).into_owned()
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
        let pointer = self.type_of();
        llvm!(GetPointerAddressSpace(pointer.0))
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

    pub fn parameters(self) -> Vec<Self> {
        (0..llvm!(CountParams(self.0))).map(|index| Self(llvm!(GetParam(self.0, index)))).collect()
    }

    pub fn instructions(self) -> Vec<Self> {
        let blocks = chain(llvm!(GetFirstBasicBlock(self.0)), |it| llvm!(GetNextBasicBlock(it)));
        let of_block = |block: Ref| {
            chain(llvm!(GetFirstInstruction(block)), |it| llvm!(GetNextInstruction(it)))
        };
        blocks.into_iter().flat_map(of_block).map(Self).collect()
    }

    /// An attribute of the function, or of the parameter with this index.
    pub fn attribute(self, parameter: Option<usize>, name: &str) -> Option<Ref> {
        let kind = llvm!(GetEnumAttributeKindForName(name.as_ptr(), name.len()));
        let place = parameter.map_or(FUNCTION_ATTRIBUTES, |index| index as u32 + 1);
        Some(llvm!(GetEnumAttributeAtIndex(self.0, place, kind)))
            .filter(|attribute| !attribute.is_null())
    }

    pub fn remove_attribute(self, name: &str) {
        let kind = llvm!(GetEnumAttributeKindForName(name.as_ptr(), name.len()));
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

    /// Lets the function be compiled for another processor than the one that it names.
    pub fn forget_processor(self) {
        for name in ["target-cpu", "target-features"] {
            llvm!(RemoveStringAttributeAtIndex(
                self.0,
                FUNCTION_ATTRIBUTES,
                name.as_ptr(),
                name.len() as u32
            ));
        }
    }
}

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
        let block = llvm!(GetInstructionParent(instruction.0));
        let function = llvm!(GetBasicBlockParent(block));
        let entry = llvm!(GetFirstBasicBlock(function));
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
}

#[derive(Clone, Copy)]
pub enum Output {
    Assembly = 0,
    Object = 1,
}

pub struct Machine {
    raw: Ref,
    triple: String,
}

impl Machine {
    /// `effort` is from 0 to 3.
    pub fn new(triple: &str, processor: &str, features: &str, effort: u32) -> Result<Self> {
        const POSITION_INDEPENDENT: u32 = 2;
        let (name, mut target, mut message) = (c(triple), null_mut(), null_mut());
        if llvm!(GetTargetFromTriple(name.as_ptr(), &mut target, &mut message)) != 0 {
            return Err(text(message).into());
        }
        let (processor, features) = (c(processor), c(features));
        let raw = llvm!(CreateTargetMachine(
            target,
            name.as_ptr(),
            processor.as_ptr(),
            features.as_ptr(),
            effort,
            POSITION_INDEPENDENT,
            0
        ));
        Ok(Self { raw, triple: triple.into() })
    }

    pub fn run(&self, passes: &str, module: Module) -> Result<()> {
        let options = llvm!(CreatePassBuilderOptions());
        let error = llvm!(RunPasses(module.0, c(passes).as_ptr(), self.raw, options));
        if error.is_null() { Ok(()) } else { Err(text(llvm!(GetErrorMessage(error))).into()) }
    }

    pub fn emit(&self, module: Module, output: Output) -> Result<Vec<u8>> {
        let (mut buffer, mut message) = (null_mut(), null_mut());
        if llvm!(TargetMachineEmitToMemoryBuffer(
            self.raw,
            module.0,
            output as u32,
            &mut message,
            &mut buffer
        )) != 0
        {
            return Err(text(message).into());
        }
        Ok(bytes(llvm!(GetBufferStart(buffer)), llvm!(GetBufferSize(buffer))))
    }
}

/// Sets options that LLVM takes only from a command line.
pub fn set_options(options: &[&CStr]) {
    let words: Vec<*const c_char> =
        [c"offramp-jit"].iter().chain(options).map(|word| word.as_ptr()).collect();
    llvm!(ParseCommandLineOptions(words.len() as i32, words.as_ptr(), null()));
}
