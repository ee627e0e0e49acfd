//! The variables of the image and of its teams, and the tables that the checker reads.

use offramp_jit::checked::{DYNAMIC_SIZE, GLOBALS, Hook, RED_ZONE, TABLES, Variable};

use super::Instrumenter;
use super::helpers::word;
use super::tables::variable_of;
use crate::Result;
use crate::ir::{BasicBlock, Builder, GLOBAL_MEMORY, Linkage, SHARED_MEMORY, Type, Value};

/// AMD's, which kernels only read.
pub(super) const CONSTANT_MEMORY: u32 = 4;

/// What the names of the device runtime's variables start with.
const OF_THE_RUNTIME: [&str; 2] = ["__offramp_", "__omp_rtl_"];

/// The JIT's name for a program's `static` variable, which is followed by a number.
const STATIC: &str = "__offramp_static_";

impl Instrumenter {
    pub(super) fn describe_global(&self, global: Value) -> Variable {
        let name: String = global.name();
        let is_shared: bool = global.address_space() == SHARED_MEMORY;
        let is_runtime: bool = OF_THE_RUNTIME.iter().any(|it| name.starts_with(it))
            && !name.starts_with(STATIC)
            && (!is_shared || self.is_openmp);
        let original: Option<&String> =
            self.static_names.get(&global).filter(|_| name.starts_with(STATIC));
        let shown: &str = original.unwrap_or(&name);
        let variable = variable_of(self.module, shown, global.content_type());
        Variable {
            size: if global.is_declaration() { DYNAMIC_SIZE } else { variable.size },
            is_shared,
            is_global: true,
            is_constant: global.is_constant() || global.address_space() == CONSTANT_MEMORY,
            is_exempt: is_runtime && !(self.with_runtime && is_shared),
            ..variable
        }
    }

    /// Puts a red zone behind a variable, and gives what takes its place.
    fn pad_global(&self, global: Value) -> Value {
        let Some(content) = global.initializer() else { return global };
        let zone: Value = Type::integer(8).array(RED_ZONE as u64).zero();
        let (name, content) = (global.name(), Value::of_fields(&[content, zone]));

        let padded: Value = self.module.add_variable("", content.type_of(), global.address_space());
        padded.set_initializer(Some(content));
        padded.set_constant(global.is_constant());
        padded.set_alignment(global.alignment().max(16));
        if global.is_local() {
            padded.set_linkage(Linkage::INTERNAL)
        } else {
            padded.export()
        }
        global.replace_with(padded);
        global.delete();
        padded.rename(&name);
        padded
    }

    pub(super) fn describe_globals(
        &mut self,
        variables: &[Value],
        functions: &[Value],
    ) -> Result<()> {
        let (team, sharing) = self.module.define("check.team", Type::procedure(&[]));
        let mut addresses: Vec<Value> = Vec::new();
        for &global in variables {
            let variable: Variable = self.describe_global(global);
            let (size, is_shared) = (variable.size, variable.is_shared);
            if global.is_declaration() && !is_shared {
                continue;
            }

            let is_padded: bool = !variable.is_exempt && global.content_type().is_sized();
            let number: u32 = self.tables.variable(variable);
            let global: Value = if is_padded { self.pad_global(global) } else { global };
            if is_shared {
                let site: Value = self.tables.site_of_variable(number);
                self.helpers.ask(sharing, Hook::Share, site, &[global, word(size)]);
            } else {
                self.tables.tables.globals.push(number);
                let is_generic: bool = global.address_space() == 0;
                addresses.push(if is_generic { global } else { global.generic_address() });
            }
        }
        sharing.finish();

        // Shared memory has an address only while a team runs.
        let (start, asking) = self.module.define("check.start", Type::procedure(&[]));
        let answer = self.helpers.ask(asking, Hook::Start, Type::integer(32).constant(0), &[]);
        let later = BasicBlock::after(answer.block());
        let first = BasicBlock::after(later);
        asking.branch_if(asking.is_equal(asking.field(answer, 1), word(0)), later, first);
        Builder::at_end_of(first).call(team, &[]);
        [first, later].into_iter().for_each(|block| Builder::at_end_of(block).finish());
        for &kernel in functions.iter().filter(|function| function.is_kernel()) {
            Builder::at_start_of(kernel).call(start, &[]);
        }

        let bytes: Vec<u8> = postcard::to_stdvec(&self.tables.tables)?;
        let tables = Value::of_fields(&[word(bytes.len() as u64), Value::of_bytes(&bytes)]);
        for (name, content) in
            [(TABLES, tables), (GLOBALS, Type::pointer().constant_array(&addresses))]
        {
            let table =
                self.module.add_variable(&name.to_string_lossy(), content.type_of(), GLOBAL_MEMORY);
            table.set_initializer(Some(content));
            table.set_alignment(8);
            table.export();
        }
        Ok(())
    }
}
