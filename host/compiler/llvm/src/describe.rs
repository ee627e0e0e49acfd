//! Listing what bitcode holds.

use offramp_jit::outline::{Measured, Outline};

use super::ir::{IrModule, Type, Value};
use super::{Result, compile};

pub fn outline(image: &[u8]) -> Result<Outline> {
    let module = IrModule::parse(image)?;
    let sized = |name: String, of: Type| Measured {
        name,
        size: if of.is_sized() { module.size_of(of) } else { 0 },
    };

    // A region for the CPU is an ordinary function.
    let (kernels, functions): (Vec<Value>, Vec<Value>) = (module.functions().into_iter())
        .filter(|it| it.is_offered())
        .partition(|it| it.is_kernel() || it.name().starts_with("__omp_offloading_"));
    let kernel = |kernel: Value| {
        let parameters = kernel.passed_types().into_iter().map(|of| sized(of.text(), of));
        (kernel.name(), parameters.collect())
    };

    let identities = module.metadata("llvm.ident").into_iter().flat_map(Value::operands);
    let mut producers: Vec<String> = identities.filter_map(Value::string).collect();
    producers.sort();
    producers.dedup();

    let variables = module.variables().into_iter().filter(|it| it.is_offered());
    Ok(Outline {
        triple: module.triple(),
        processor: compile::processor(module).unwrap_or_default(),
        producers,
        kernels: kernels.into_iter().map(kernel).collect(),
        variables: variables.map(|it| sized(it.name(), it.content_type())).collect(),
        functions: functions.into_iter().map(Value::name).collect(),
        imports: compile::imports(module).into_iter().map(Value::name).collect(),
    })
}
