//! Bringing code into shape for instrumenting, with all its mistakes still in it.

use std::collections::HashSet;

use super::places::root_of;
use super::tables::{TableWriter, local_name, variable_of};
use crate::Result;
use crate::ir::{Builder, IrModule, Opcode, TargetMachine, Type, Value, ValueKind};

/// The mark of an instruction of the device runtime's, or of the compiler's own making.
pub(super) const GENERATED: &str = "check.generated";

/// The mark of an instruction of OpenMP's locks.
pub(super) const LOCK: &str = "check.lock";

/// The setting of a function that gets no hooks.
pub(super) const UNCHECKED: &str = "check-skip";

/// The start of the names of the functions that stand for an unset scalar. Each takes its site.
pub(super) const UNSET: &str = "check.unset.";

/// OpenMP's barriers. Following the atomics inside them would make every later question a long search.
pub(super) const REGION_BARRIERS: [&str; 2] = ["__kmpc_barrier", "__kmpc_cancel_barrier"];

/// They move a reduction's values in pieces, with any padding.
const MOVERS: [&str; 4] = [
    "_omp_reduction_shuffle_and_reduce_func",
    "_omp_reduction_inter_warp_copy_func",
    "_omp_reduction_list_to_global_copy_func",
    "_omp_reduction_global_to_list_copy_func",
];

/// The device runtime is built for every GPU, and the OpenMP compilers name one.
pub(super) fn is_of_runtime(module: IrModule, function: Value) -> bool {
    function.setting("target-cpu").is_none() && module.function("__kmpc_target_init").is_some()
}

fn definitions(module: IrModule) -> impl Iterator<Item = Value> {
    module.functions().into_iter().filter(|function| !function.is_declaration())
}

pub(super) fn keep_apart(function: Value) {
    function.remove_attribute("alwaysinline");
    function.add_attribute("noinline");
}

/// Whether a function is given the addresses of a loop's bounds, or of a region's variables. Only inlining
/// lets those stay in registers.
fn is_part_of_loop(name: &str) -> bool {
    let is_runtimes: bool = name.starts_with("__kmpc_") && name.contains("_static_");
    is_runtimes || name.ends_with("omp_outlined") || name.contains("..omp_par")
}

pub(super) fn mark_generated_code(module: IrModule, with_runtime: bool) {
    for function in definitions(module) {
        let (name, is_runtime) = (function.name(), is_of_runtime(module, function));
        if is_runtime || MOVERS.iter().any(|mover| name.starts_with(mover)) {
            function.instructions().into_iter().for_each(|it| it.mark(GENERATED));
        }
        if is_runtime && (name.contains("_critical") || name.ends_with("_lock")) {
            function.instructions().into_iter().for_each(|it| it.mark(LOCK));
        }

        // clang lets a warp's lanes into `critical` in turns. The simulator needs none, and they would
        // order accesses that OpenMP does not.
        if name == "__kmpc_syncwarp" && !with_runtime {
            function.calls().into_iter().for_each(Value::erase);
        }
        if function.has_attribute("optnone") {
            function.remove_attribute("optnone");
            function.remove_attribute("noinline");
        }
        if is_part_of_loop(&name) && !function.has_attribute("noinline") {
            function.add_attribute("alwaysinline");
        }
        if REGION_BARRIERS.contains(&&*name) && !with_runtime {
            keep_apart(function);
            function.add_setting(UNCHECKED, "");
        }
    }
}

pub(super) fn simplify(
    module: IrModule,
    machine: &TargetMachine,
    tables: &mut TableWriter,
) -> Result<()> {
    for function in definitions(module) {
        name_variables(function);
        bypass_casts(function);
        mark_unset_scalars(module, function, tables);
    }

    // A region is called through a pointer, which is known only once the runtime has been inlined.
    for inliner in ["always-inline", "always-inline,cgscc(inline)", "always-inline,cgscc(inline)"] {
        machine.run(
            &format!("function(mem2reg),{inliner},globaldce,function(instsimplify)"),
            module,
        )?;
        definitions(module).for_each(bypass_casts);
        split_argument_lists(module, machine)?;
    }
    Ok(())
}

/// Takes apart what the compilers pass a region's variables in. The program's own arrays and structs are
/// pinned meanwhile, since the pass would drop a store past the end, and take padding for a value.
fn split_argument_lists(module: IrModule, machine: &TargetMachine) -> Result<()> {
    let pin: Value = module.declare("check.pin", Type::procedure(&[Type::pointer()]));
    let is_own = |variable: &Value| {
        let (name, of) = (variable.name(), variable.allocated_type());
        let is_list: bool = name.starts_with("captured_vars_addrs")
            || name.starts_with("structArg")
            || name.is_empty() && of.is_array() && of.parts()[0].is_pointer();
        !(is_list || of.is_scalar() || variable.has_mark(GENERATED))
    };

    let variables = definitions(module)
        .flat_map(Value::instructions)
        .filter(|it| it.opcode() == Opcode::ALLOCATE);
    let mut pins: Vec<(Value, Value)> = Vec::new();
    for variable in variables.filter(is_own).collect::<Vec<Value>>() {
        let Some(builder) = variable.next_instruction().map(Builder::before) else { continue };
        let address: Value = builder.cast_pointer(variable, Type::pointer());
        pins.push((builder.call(pin, &[address]), address));
    }
    machine.run("function(sroa<preserve-cfg>)", module)?;

    for (call, address) in pins {
        call.erase();
        if address.opcode() == Opcode::ADDRESS_SPACE_CAST && address.users().is_empty() {
            address.erase();
        }
    }
    pin.delete();
    machine.run("function(instsimplify)", module)
}

/// flang leaves its variables' names only in the debug information.
fn name_variables(function: Value) {
    let mut named: HashSet<Value> = HashSet::new();
    for (name, address) in function.instructions().into_iter().flat_map(Value::described_variables)
    {
        let variable: Value = root_of(address);
        let is_storage =
            |it: Value| it.opcode() == Opcode::ALLOCATE || super::stack::is_shared_variable(it);
        if variable.kind() == ValueKind::INSTRUCTION
            && is_storage(variable)
            && named.insert(variable)
        {
            // The dot sets the name off from any number that LLVM adds.
            variable.rename(&format!("{name}."));
        }
    }
}

/// For AMD, clang uses each variable through a generic pointer, which keeps it out of registers.
fn bypass_casts(function: Value) {
    let variables =
        function.instructions().into_iter().filter(|it| it.opcode() == Opcode::ALLOCATE);
    for variable in variables.collect::<Vec<Value>>() {
        let casts =
            variable.users().into_iter().filter(|it| it.opcode() == Opcode::ADDRESS_SPACE_CAST);
        for cast in casts {
            for user in cast.users() {
                match user.opcode() {
                    Opcode::LOAD => user.set_operand(0, variable),
                    Opcode::STORE if user.operands()[1] == cast => user.set_operand(1, variable),
                    _ => {}
                }
            }
            if cast.users().is_empty() {
                cast.erase();
            }
        }
    }
}

pub(super) fn calls(instruction: Value, prefix: &str) -> bool {
    instruction.called_function().is_some_and(|callee| callee.name().starts_with(prefix))
}

/// Gives each scalar a first value that says which it is, since in a register it would have none.
fn mark_unset_scalars(module: IrModule, function: Value, tables: &mut TableWriter) {
    let is_scalar = |it: &Value| {
        it.opcode() == Opcode::ALLOCATE
            && it.allocated_type().is_scalar()
            && it.operands()[0].integer() == Some(1)
            && !it.has_mark(GENERATED)
            // clang passes a narrower value in part of such a word.
            && !it.name().contains(".casted")
    };
    for variable in function.instructions().into_iter().filter(is_scalar) {
        let of: Type = variable.allocated_type();
        let number: u32 = tables.variable(variable_of(module, &local_name(variable), of));
        let site: Value = tables.site_of_variable(number);
        let unset: Value =
            module.declare(&format!("{UNSET}{}", of.text()), of.function(&[site.type_of()]));
        // The inliner then does not count it.
        unset.add_setting("call-inline-cost", "0");

        let mut births: Vec<Value> = variable.users();
        births.retain(|&user| calls(user, "llvm.lifetime.start"));
        if births.is_empty() {
            births.push(variable);
        }
        for next in births.into_iter().filter_map(Value::next_instruction) {
            let builder = Builder::before(next);
            builder.add_store(builder.call(unset, &[site]), variable).mark(GENERATED);
        }
    }
}
