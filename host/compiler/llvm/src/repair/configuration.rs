//! What the compiler records about a kernel, in the first field of its environment.

use offramp_device_protocol::KERNEL_ENVIRONMENT_SUFFIX;

use crate::ir::{IrModule, Value};

#[derive(Clone, Copy)]
pub enum Field {
    NeedsWorkerLoop = 0,
    Mode = 2,
    MaxThreads = 4,
}

#[derive(Clone, Copy)]
pub struct Configuration {
    pub kernel: Value,
    variable: Value,
}

impl Configuration {
    /// That of each OpenMP kernel.
    pub fn all(module: IrModule) -> Vec<Self> {
        let of = |kernel: Value| {
            let variable = module.variable(&(kernel.name() + KERNEL_ENVIRONMENT_SUFFIX))?;
            (kernel.is_kernel() && !variable.is_declaration()).then_some(Self { kernel, variable })
        };
        module.functions().into_iter().filter_map(of).collect()
    }

    pub fn get(self, field: Field) -> Option<u64> {
        let environment = self.variable.initializer()?;
        environment.operands().first()?.operands().get(field as usize)?.integer()
    }

    /// The field must be one that [`Configuration::get`] finds.
    pub fn set(self, field: Field, value: u64) {
        let Some(environment) = self.variable.initializer() else { return };
        let configuration = environment.operands()[0];
        let value = configuration.operands()[field as usize].type_of().constant(value);
        let environment =
            environment.with_field(0, configuration.with_field(field as usize, value));
        self.variable.set_initializer(Some(environment));
    }
}
