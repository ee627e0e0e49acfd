//! A module: reading, linking and writing it, and finding or adding its symbols.

use std::ptr::null_mut;

use super::api::llvm;
use super::enums::VerifierAction;
use super::handles::Handle;
use super::{
    Builder, IrModule, Opcode, SHARED_MEMORY, TargetMachine, Type, UNNAMED, Value, c, contents,
    text,
};
use crate::Result;

impl IrModule {
    /// Reads bitcode or text.
    pub fn parse(source: &[u8]) -> Result<Self> {
        let buffer = llvm!(CreateMemoryBufferWithMemoryRangeCopy(
            source.as_ptr(),
            source.len(),
            c"image".as_ptr()
        ));

        let context = llvm!(GetGlobalContext());
        let mut module = Self::NULL;
        let mut message = null_mut();
        match llvm!(ParseIRInContext(context, buffer, &mut module, &mut message)) {
            0 => Ok(module),
            _ => Err(format!("LLVM cannot read the {}", text(message)).into()),
        }
    }

    /// Text for the same target as this module.
    pub fn parse_companion(self, source: &str) -> Result<Self> {
        let layout = text(llvm!(GetDataLayoutStr(self)));
        let triple = self.triple();
        Self::parse(
            format!("target datalayout = \"{layout}\"\ntarget triple = \"{triple}\"\n{source}")
                .as_bytes(),
        )
    }

    /// Fails unless the code is valid. Debug information that is not is dropped: inlining breaks flang
    /// 22's, and AMD's code generator crashes on the result.
    pub fn verify(self) -> Result<()> {
        if llvm!(VerifyModule(self, VerifierAction::RETURN_STATUS, null_mut())) == 0 {
            return Ok(());
        }
        self.strip_debug_info();
        self.check()
    }

    pub fn strip_debug_info(self) {
        llvm!(StripModuleDebugInfo(self));
    }

    /// Drops the assembly that stands outside any function.
    pub fn strip_assembly(self) {
        llvm!(SetModuleInlineAsm2(self, c"".as_ptr(), 0));
    }

    fn check(self) -> Result<()> {
        let mut message = null_mut();
        if llvm!(VerifyModule(self, VerifierAction::RETURN_STATUS, &mut message)) != 0 {
            return Err(format!("it is not valid for {}: {}", self.triple(), text(message)).into());
        }
        Ok(())
    }

    pub fn triple(self) -> String {
        text(llvm!(GetTarget(self)))
    }

    /// The bytes that a value of this type takes on the module's target.
    pub fn size_of(self, of: Type) -> usize {
        let layout = llvm!(GetModuleDataLayout(self));
        llvm!(ABISizeOfType(layout, of)) as usize
    }

    /// The bytes that a `getelementptr` adds to its pointer, worked out in front of it unless constant.
    pub fn offset_from(self, instruction: Value) -> Value {
        self.offset_at(Builder::before(instruction), instruction)
    }

    /// The same, worked out by `builder`. The `getelementptr` may be a constant expression.
    pub fn offset_at(self, builder: Builder, instruction: Value) -> Value {
        let address = Type::integer(64);
        let layout = llvm!(GetModuleDataLayout(self));

        let mut of: Type = instruction.indexed_type();
        let mut offset: Value = address.constant(0);
        for (depth, &index) in instruction.operands()[1..].iter().enumerate() {
            let field = index.integer().filter(|_| depth > 0 && of.is_struct());
            let step = field
                .map(|field| address.constant(llvm!(OffsetOfElement(layout, of, field as u32))));
            of = if depth == 0 { of } else { of.parts()[field.unwrap_or(0) as usize] };
            let size = address.constant(self.size_of(of) as u64);
            let step = step.unwrap_or_else(|| {
                builder.binary(Opcode::MULTIPLY, builder.resize(index, address), size)
            });
            offset = builder.binary(Opcode::ADD, offset, step);
        }
        offset
    }

    pub fn retarget(self, machine: &TargetMachine) {
        let layout = llvm!(CreateTargetDataLayout(machine.handle));
        llvm!(SetTarget(self, c(&machine.triple).as_ptr()));
        llvm!(SetModuleDataLayout(self, layout));
    }

    /// LLVM prints why it cannot, and exits.
    pub fn link(self, other: Self) -> Result<()> {
        if llvm!(LinkModules2(self, other)) == 0 { Ok(()) } else { Err("linking failed".into()) }
    }

    pub fn functions(self) -> Vec<Value> {
        llvm!(GetFirstFunction(self)).chain(|it| llvm!(GetNextFunction(it)))
    }

    /// Its global variables, less the lists that LLVM keeps as such.
    pub fn variables(self) -> Vec<Value> {
        let mut all = llvm!(GetFirstGlobal(self)).chain(|it| llvm!(GetNextGlobal(it)));
        all.retain(|it| !it.name().starts_with("llvm.") || it.address_space() == SHARED_MEMORY);
        all
    }

    pub fn symbols(self) -> Vec<Value> {
        let aliases = llvm!(GetFirstGlobalAlias(self)).chain(|it| llvm!(GetNextGlobalAlias(it)));
        [self.functions(), self.variables(), aliases].concat()
    }

    pub fn function(self, name: &str) -> Option<Value> {
        llvm!(GetNamedFunction(self, c(name).as_ptr())).present()
    }

    pub fn variable(self, name: &str) -> Option<Value> {
        llvm!(GetNamedGlobal(self, c(name).as_ptr())).present()
    }

    /// The variables in which clang has kept each file's code as it was before optimisation.
    pub fn embedded_modules(self) -> Vec<Value> {
        let mut all = llvm!(GetFirstGlobal(self)).chain(|it| llvm!(GetNextGlobal(it)));
        all.retain(|it| it.name().starts_with("llvm.embedded.module") && !it.is_declaration());
        all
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
        let function = llvm!(AddFunction(self, c(name).as_ptr(), signature));
        (function, Builder::at_end_of(llvm!(AppendBasicBlock(function, UNNAMED))))
    }

    /// A new variable, which is only declared.
    pub fn add_variable(self, name: &str, of: Type, address_space: u32) -> Value {
        llvm!(AddGlobalInAddressSpace(self, of, c(name).as_ptr(), address_space))
    }

    /// A new array of zeroed words.
    pub fn add_words(self, name: &str, count: usize, address_space: u32) -> Value {
        let array = Type::integer(64).array(count as u64);
        let variable = self.add_variable(name, array, address_space);
        variable.set_initializer(Some(array.zero()));
        variable.set_alignment(16);
        variable
    }

    /// The function `name`, which is declared with this signature if it is new.
    pub fn declare(self, name: &str, signature: Type) -> Value {
        let add = || llvm!(AddFunction(self, c(name).as_ptr(), signature));
        self.function(name).unwrap_or_else(add)
    }

    /// The nodes of the named metadata.
    pub fn metadata(self, name: &str) -> Vec<Value> {
        let name = c(name);
        let count: u32 = llvm!(GetNamedMetadataNumOperands(self, name.as_ptr()));
        let mut nodes: Vec<Value> = vec![Value::NULL; count as usize];
        llvm!(GetNamedMetadataOperands(self, name.as_ptr(), nodes.as_mut_ptr()));
        nodes
    }

    /// Sets one of the module's flags to zero, since LLVM's C interface cannot remove it.
    pub fn clear_flag(self, name: &str) {
        for flag in self.metadata("llvm.module.flags") {
            if flag.operands().get(1).and_then(|key| key.string()).as_deref() == Some(name) {
                let zero = llvm!(ValueAsMetadata(Type::integer(32).constant(0)));
                llvm!(ReplaceMDNodeOperandWith(flag, 2, zero));
            }
        }
    }

    pub fn text(self) -> String {
        text(llvm!(PrintModuleToString(self)))
    }

    /// The module as bitcode, once LLVM has checked it.
    pub fn bitcode(self) -> Result<Vec<u8>> {
        self.check()?;
        let buffer = llvm!(WriteBitcodeToMemoryBuffer(self));
        Ok(contents(buffer))
    }
}
