//! Making GPU code tell the checker of all that it does to memory.
//!
//! This comes before any optimisation that could hide a mistake. Only inlining and the promotion of
//! scalars to registers go first, and the usual passes follow.
//!
//! Most accesses call a [hook](offramp_jit::checked::Hook), which has the shadow of all memory. A variable
//! whose address never leaves its function has a shadow beside it on the stack, which the optimiser
//! mostly removes. Each loaded value has a [taint](offramp_core::check::shadow::Taint), which follows it to
//! where it is used.

mod accesses;
mod globals;
mod heap;
mod helpers;
pub mod originals;
mod places;
mod prepare;
mod replacing;
mod stack;
mod synchronization;
mod tables;
mod taint;

use std::collections::HashMap;

use self::helpers::Helpers;
use self::tables::TableWriter;
use crate::Result;
use crate::ir::{IrModule, Linkage, Opcode, TargetMachine, Value};

/// What the optimiser is told, for the whole process.
pub const OPTIONS: [&std::ffi::CStr; 2] =
    [c"-inline-threshold=300", c"-enable-noalias-to-md-conversion=false"];

/// No pass here looks across functions, whose attributes the hooks would prove wrong.
const OPTIMISATION: &str = "always-inline,globaldce,function(sroa,early-cse,simplifycfg,\
    instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion,loop-unroll-full),\
    sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop(indvars,loop-unroll-full),\
    sroa,sccp,instcombine<no-verify-fixpoint>,adce,simplifycfg)";

/// What the steps share.
struct Instrumenter {
    module: IrModule,
    helpers: Helpers,
    tables: TableWriter,
    /// Whether the device runtime's own variables and barriers are checked too.
    with_runtime: bool,
    is_openmp: bool,
    /// What variables were called before the JIT exported them.
    static_names: HashMap<Value, String>,
}

pub fn instrument(
    module: IrModule,
    machine: &TargetMachine,
    with_runtime: bool,
    static_names: HashMap<Value, String>,
) -> Result<()> {
    let mut tables = TableWriter::default();
    let is_openmp: bool = module.function("__kmpc_target_init").is_some();
    machine.run("expand-variadics", module)?;
    prepare::mark_generated_code(module, with_runtime);
    heap::replace_allocators(module)?;
    replacing::pass_contention(module)?;
    machine.run("globaldce", module)?;
    prepare::simplify(module, machine, &mut tables)?;

    let is_checked = |function: &Value| {
        !function.is_declaration() && function.setting(prepare::UNCHECKED).is_none()
    };
    let functions: Vec<Value> = module.functions().into_iter().filter(is_checked).collect();
    let variables: Vec<Value> = module.variables();
    let helpers = Helpers::link_into(module)?;
    let mut instrumenter =
        Instrumenter { module, helpers, tables, with_runtime, is_openmp, static_names };

    for &function in &functions {
        instrumenter.instrument_function(function);
    }
    instrumenter.describe_globals(&variables, &functions)?;

    for function in module.functions() {
        if function.name().starts_with(helpers::PREFIX) && !function.is_declaration() {
            function.set_linkage(Linkage::INTERNAL);
        }
        if !function.is_declaration() {
            function.forget_memory_effects(false);
        }
    }
    module.verify()?;
    machine.run(OPTIMISATION, module)
}

impl Instrumenter {
    fn instrument_function(&mut self, function: Value) {
        self.copy_parameters(function);
        let code: Vec<Value> = function.instructions();
        let frame = self.lay_out_frame(&code);

        self.check_accesses(&code, &frame);
        for (index, &instruction) in code.iter().enumerate() {
            self.follow_synchronization(&code, index);
            if instruction.opcode() == Opcode::CALL {
                self.follow_call(instruction);
            }
        }
        self.finish_frame(function, &code, frame);
    }
}
