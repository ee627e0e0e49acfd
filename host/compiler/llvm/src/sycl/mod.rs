//! From a SYCL kernel's bitcode, which is laid out for the host, to an image for one device.
//!
//! The kernel is joined with its providers and inlined into a new function with the table's
//! parameters. Only then does it get its target and builtins, so that little is left to convert.

pub mod builtins;
mod cpu;
mod gpu;
mod prepare;
mod reflection;
mod supply;

use std::collections::HashSet;
use std::path::Path;

use offramp_jit::sycl::{KnownParameter, Lowered, Lowering, LoweringTarget};
use offramp_system::arch;

use super::ir::{GLOBAL_MEMORY, IrModule, Opcode, OptLevel, TargetMachine, Type, Value};
use super::{Result, link};

/// Exceptions cannot be thrown in a kernel, so their paths go first.
const FLATTEN: &str = "function(lower-invoke,simplifycfg),globaldce,always-inline,globaldce,\
    function(sroa,early-cse,instcombine<no-verify-fixpoint>,sccp,simplifycfg,sroa),globaldce";

pub fn lower(job: &Lowering<'_>, linker: &Path) -> Result<Lowered> {
    let module = prepare::joined(job)?;
    let host = TargetMachine::new(arch::TRIPLE, arch::BASELINE_CPU, "", OptLevel::DEFAULT)?;
    module.retarget(&host);
    supply::fold_queries(module, job);
    let kernel: Value = wrap(module, job)?;
    let name: String = kernel.name();
    link::internalize(module, &HashSet::from([name.clone()]));
    prepare::make_inlinable(module);
    host.run(FLATTEN, module)?;
    prepare::forget_exceptions(module);
    let image: Vec<u8> = match &job.destination {
        LoweringTarget::Cpu(_) => cpu::finish(module, kernel, &job.destination, linker)?,
        LoweringTarget::Gpu(vendor, _) => gpu::finish(module, kernel, *vendor, &job.destination)?,
    };
    Ok(Lowered { image, kernel: name })
}

/// A function that takes what a launch passes, and calls the kernel with what is known put in.
fn wrap(module: IrModule, job: &Lowering<'_>) -> Result<Value> {
    let inner = module.function(job.kernel).filter(|function| !function.is_declaration());
    let inner: Value = inner.ok_or("the object lists it, but its image does not define it")?;
    let mut types: Vec<Type> = inner.passed_types();
    check_table(module, &types, &job.parameters)?;
    if matches!(job.destination, LoweringTarget::Gpu(..)) {
        let pointers = types.iter_mut().filter(|it| **it == Type::pointer());
        pointers.for_each(|pointer| *pointer = Type::pointer_to(GLOBAL_MEMORY));
    }

    inner.rename("");
    let name: String = job.kernel.replace(|c: char| !c.is_ascii_alphanumeric() && c != '$', "_");
    let name =
        if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name };
    let (outer, builder) = module.define(&name, Type::procedure(&types));

    let mut arguments: Vec<Value> = Vec::new();
    for (index, (passed, known)) in outer.parameters().into_iter().zip(&job.parameters).enumerate()
    {
        let of: Type = passed.type_of();
        if known.is_restrict && of.is_pointer() {
            outer.add_parameter_attribute(index, "noalias");
        }
        let value: Value = match known.value {
            _ if of.is_pointer() => builder.cast_pointer(passed, Type::pointer()),
            Some(bits) if of.is_integer() => of.constant(bits),
            Some(bits) if of.is_real() => {
                let integer = Type::integer(8 * known.size as u32).constant(bits);
                builder.cast(Opcode::BIT_CAST, integer, of)
            }
            _ => passed,
        };
        arguments.push(match inner.is_passed_by_address(index) {
            true => builder.spill(value),
            false => value,
        });
    }

    builder.call(inner, &arguments);
    builder.finish();
    Ok(outer)
}

/// A table that is wrong about the code would make a launch read the wrong bytes.
fn check_table(module: IrModule, types: &[Type], table: &[KnownParameter]) -> Result<()> {
    if types.len() != table.len() {
        let (code, table) = (types.len(), table.len());
        return Err(format!("its code takes {code} parameters, but its table has {table}").into());
    }
    let describe = |size: usize, is_pointer: bool| match is_pointer {
        true => String::from("a pointer"),
        false => format!("a value of {size} bytes"),
    };
    for (index, (&of, stated)) in types.iter().zip(table).enumerate() {
        let code: String = describe(module.size_of(of), of.is_pointer());
        let table: String = describe(stated.size, stated.is_pointer);
        if code != table {
            let why = format!("parameter {index} is {code} in its code, but {table} in its table");
            return Err(why.into());
        }
    }
    Ok(())
}
