//! Finding which functions can wait, and bringing a kernel's waits into its own body.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::ir::{IrModule, Opcode, TargetMachine, Value, ValueKind};
use crate::simulate::intrinsics::PREFIX;
use crate::simulate::records::calls_of;

/// A kernel that waits stays on fibers beyond this many instructions. It would be slow to compile, and
/// a switch of fibers is small beside its work.
const MAX_INSTRUCTIONS: usize = 8000;

fn is_call(instruction: Value) -> bool {
    matches!(instruction.opcode(), Opcode::CALL | Opcode::INVOKE)
}

/// The simulator's own calls of its hook do not count.
fn is_indirect_call(instruction: Value) -> bool {
    is_call(instruction)
        && !matches!(instruction.callee().kind(), ValueKind::FUNCTION | ValueKind::INLINE_ASSEMBLY)
        && !instruction.function().name().starts_with(PREFIX)
}

/// The functions from which a call can lead to one of some others.
pub struct Reach {
    functions: HashSet<Value>,
    /// Whether the address of one of them is taken.
    has_pointer: bool,
}

impl Reach {
    pub fn to(module: IrModule, names: &[&str]) -> Self {
        let mut reach = Self { functions: HashSet::new(), has_pointer: false };
        let calls = names.iter().flat_map(|name| calls_of(module, name));
        let mut pending: Vec<Value> = calls.map(Value::function).collect();
        while let Some(function) = pending.pop() {
            if !reach.functions.insert(function) {
                continue;
            }

            let calls: Vec<Value> = function.calls();
            let is_pointed_to: bool = calls.len() < function.users().len() && !function.is_kernel();
            pending.extend(calls.into_iter().map(Value::function));
            if is_pointed_to && !std::mem::replace(&mut reach.has_pointer, true) {
                let code = module.functions().into_iter().flat_map(Value::instructions);
                pending.extend(code.filter(|&it| is_indirect_call(it)).map(Value::function));
            }
        }
        reach
    }

    pub fn has(&self, function: Value) -> bool {
        self.functions.contains(&function)
    }

    /// The calls in `function` that can lead there through another.
    fn calls_in(&self, function: Value) -> Vec<Value> {
        let leads = |&it: &Value| {
            is_call(it) && (self.has(it.callee()) || self.has_pointer && is_indirect_call(it))
        };
        function.instructions().into_iter().filter(leads).collect()
    }

    /// How many instructions `function` has with those calls inlined, if they can be.
    fn inlined_size(
        &self,
        function: Value,
        known: &mut HashMap<Value, Option<usize>>,
    ) -> Option<usize> {
        if let Some(&size) = known.get(&function) {
            return size;
        }

        // A recursive call finds this.
        known.insert(function, None);
        let mut size: usize = function.instructions().len();
        for call in self.calls_in(function) {
            let callee: Value = call.called_function().filter(|it| !it.has_attribute("optnone"))?;
            size = size.saturating_add(self.inlined_size(callee, known)?);
        }
        known.insert(function, Some(size));
        Some(size)
    }
}

/// Inlines the calls that can wait, and gives those of the `kernels` that have none left.
pub fn inline_waits(
    module: IrModule,
    host: &TargetMachine,
    waiting: &Reach,
    mut kernels: Vec<Value>,
) -> Result<Vec<Value>> {
    let mut sizes: HashMap<Value, Option<usize>> = HashMap::new();
    kernels.retain(|&kernel| {
        waiting.inlined_size(kernel, &mut sizes).is_some_and(|size| size <= MAX_INSTRUCTIONS)
    });

    // A call that is marked already is one that LLVM would not inline.
    loop {
        let calls = kernels.iter().flat_map(|&kernel| waiting.calls_in(kernel));
        let unmarked: Vec<Value> = calls.filter(|call| !call.must_inline()).collect();
        if unmarked.is_empty() {
            break;
        }
        unmarked.into_iter().for_each(Value::force_inlining);
        host.run("always-inline", module)?;
    }

    kernels.retain(|&kernel| waiting.calls_in(kernel).is_empty());
    Ok(kernels)
}
