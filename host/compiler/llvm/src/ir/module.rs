//! A module: reading, linking and writing it, and finding or adding its symbols.

use std::ptr::null_mut;

use super::api::{Ref, llvm};
use super::{
    Builder, Machine, SHARED_MEMORY, Type, UNNAMED, Value, c, chain, contents, opcode, text,
};
use crate::Result;

/// Has LLVM's verifier answer, and not print or abort.
const ONLY_ANSWER: u32 = 2;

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

    /// Fails unless the code is valid. Debug information that is not is dropped: inlining breaks flang
    /// 22's, and AMD's code generator crashes on the result.
    pub fn verify(self) -> Result<()> {
        if llvm!(VerifyModule(self.0, ONLY_ANSWER, null_mut())) == 0 {
            return Ok(());
        }
        llvm!(StripModuleDebugInfo(self.0));
        self.check()
    }

    fn check(self) -> Result<()> {
        let mut message = null_mut();
        if llvm!(VerifyModule(self.0, ONLY_ANSWER, &mut message)) != 0 {
            return Err(format!("it is not valid for {}: {}", self.triple(), text(message)).into());
        }
        Ok(())
    }

    pub fn triple(self) -> String {
        text(llvm!(GetTarget(self.0)))
    }

    /// The bytes that a value of this type takes on the module's target.
    pub fn size_of(self, of: Type) -> usize {
        let layout = llvm!(GetModuleDataLayout(self.0));
        llvm!(ABISizeOfType(layout, of.0)) as usize
    }

    /// The bytes that a `getelementptr` adds to its pointer, worked out in front of it unless constant.
    pub fn offset_from(self, instruction: Value) -> Value {
        let (builder, address) = (Builder::before(instruction), Type::integer(64));
        let layout = llvm!(GetModuleDataLayout(self.0));
        let (mut of, mut offset) =
            (Type(llvm!(GetGEPSourceElementType(instruction.0))), address.constant(0));
        for (depth, &index) in instruction.operands()[1..].iter().enumerate() {
            let field = index.integer().filter(|_| depth > 0 && of.is_struct());
            let step = field
                .map(|field| address.constant(llvm!(OffsetOfElement(layout, of.0, field as u32))));
            of = if depth == 0 { of } else { of.parts()[field.unwrap_or(0) as usize] };
            let size = address.constant(self.size_of(of) as u64);
            let step = step.unwrap_or_else(|| {
                builder.binary(opcode::MULTIPLY, builder.resize(index, address), size)
            });
            offset = builder.binary(opcode::ADD, offset, step);
        }
        offset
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

    /// Drops the lists that would run its constructors, or keep alive what nothing uses.
    pub fn drop_lists(self) {
        const LISTS: [&str; 5] = [
            "llvm.global_ctors",
            "llvm.global_dtors",
            "llvm.used",
            "llvm.compiler.used",
            "llvm.global.annotations",
        ];
        LISTS.into_iter().filter_map(|name| self.variable(name)).for_each(Value::delete);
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
        self.check()?;
        let buffer = llvm!(WriteBitcodeToMemoryBuffer(self.0));
        Ok(contents(buffer))
    }
}
