//! A thread's private memory, in a kernel whose threads all share one stack.

use std::mem::offset_of;

use offramp_jit::simulated::BlockRecord;

use super::saving::is_variable;
use crate::ir::{Builder, IrModule, Opcode, Type, Value};
use crate::simulate::records::field;

/// The most private memory for a thread that waits. The largest block then fills half of the stack.
pub const MAX_BYTES: usize = 512;

pub fn allocas(kernel: Value) -> Vec<Value> {
    kernel.instructions().into_iter().filter(|it| it.opcode() == Opcode::ALLOCATE).collect()
}

/// Whether its frame has one size, and so does not grow from thread to thread.
pub fn has_fixed_frame(kernel: Value) -> bool {
    let entry = kernel.blocks()[0];
    allocas(kernel).iter().all(|it| it.block() == entry && it.operands()[0].integer().is_some())
}

/// Gives each thread its own copy of a parameter that is passed in memory, unless it only reads that.
pub fn copy_parameters(module: IrModule, kernel: Value) {
    let parameters = kernel.parameters().into_iter().zip(kernel.passed_types());
    for (index, (parameter, of)) in parameters.enumerate() {
        let has = |name: &str| kernel.has_parameter_attribute(index, name);
        if !has("byval") || has("readonly") || has("readnone") {
            continue;
        }

        let start = Builder::at_start_of(kernel);
        let copy: Value = start.reserve(of);
        copy.set_alignment(kernel.parameter_alignment(index).unwrap_or(1).max(16));
        parameter.replace_with(start.cast_pointer(copy, parameter.type_of()));
        start.copy(copy, parameter, module.size_of(of));
    }
}

/// Where each of a thread's private objects lies in its share.
pub struct PrivateLayout {
    objects: Vec<(Value, usize)>,
    alignment: usize,
    pub bytes: usize,
}

impl PrivateLayout {
    pub fn of(module: IrModule, kernel: Value) -> Self {
        let mut layout = Self { objects: Vec::new(), alignment: 1, bytes: 0 };
        for alloca in allocas(kernel).into_iter().filter(|&it| !is_variable(it)) {
            let count = alloca.operands()[0].integer().unwrap_or(1) as usize;
            let size: usize = module.size_of(alloca.allocated_type()).saturating_mul(count);
            let offset: usize = layout.bytes.next_multiple_of(alloca.alignment() as usize);
            layout.objects.push((alloca, offset));
            layout.alignment = layout.alignment.max(alloca.alignment() as usize);
            layout.bytes = offset + size.min(u32::MAX as usize);
        }
        layout.bytes = layout.bytes.next_multiple_of(layout.alignment);
        layout
    }

    /// Makes room for the whole block at `once`, and finds the share of the thread `number` at `each`.
    pub fn place(self, once: Builder, block: Value, each: Builder, number: Value) {
        if self.objects.is_empty() {
            return;
        }

        let share: Type = Type::integer(8).array(self.bytes as u64);
        let count: Value = field(once, block, offset_of!(BlockRecord, count));
        let all: Value = once.reserve_array(share, once.load(Type::integer(32), count));
        all.set_alignment(self.alignment as u32);

        let own: Value = each.offset(share, all, &[number]);
        for (alloca, offset) in self.objects {
            // These may mark nothing but an `alloca`.
            let is_marker = |user: &Value| {
                user.called_function().is_some_and(|it| it.name().starts_with("llvm.lifetime."))
            };
            alloca.users().into_iter().filter(is_marker).for_each(Value::erase);
            alloca.supersede(each.cast_pointer(field(each, own, offset), alloca.type_of()));
        }
    }
}
