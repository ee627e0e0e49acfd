//! What the compiler records about a kernel, in the first field of its environment.

use offramp_device_protocol::KERNEL_ENVIRONMENT_SUFFIX;

use crate::ir::{Module, Value, llvm};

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
    pub fn all(module: Module) -> Vec<Self> {
        let of = |kernel: Value| {
            let variable = module.variable(&(kernel.name() + KERNEL_ENVIRONMENT_SUFFIX))?;
            (kernel.is_kernel() && !variable.is_declaration()).then_some(Self { kernel, variable })
        };
        module.functions().into_iter().filter_map(of).collect()
    }

    fn environment(self) -> Value {
        Value(llvm!(GetInitializer(self.variable.0)))
    }

    pub fn get(self, field: Field) -> Option<u64> {
        self.environment().operands().first()?.operands().get(field as usize)?.integer()
    }

    /// The field must be one that [`Configuration::get`] finds.
    pub fn set(self, field: Field, value: u64) {
        let configuration = self.environment().operands()[0];
        let value = configuration.operands()[field as usize].type_of().constant(value);
        let environment =
            self.environment().with_field(0, configuration.with_field(field as usize, value));
        llvm!(SetInitializer(self.variable.0, environment.0));
    }
}
