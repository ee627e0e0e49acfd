//! How compiled code finds the records of its block and thread.
//!
//! Until [`resolve`], it calls [`BLOCK`] and [`THREAD`] for them, so that a kernel that becomes a loop
//! can use its own counter.

use std::mem::offset_of;

use offramp_jit::simulated::{BIND, BlockRecord};

use crate::Result;
use crate::ir::{Builder, IrModule, Type, Value};

pub const BLOCK: &str = "sim.block";
pub const THREAD: &str = "sim.thread";

/// Ends a thread's turn at a barrier, shuffle or vote.
pub const MEET: &str = "sim.meet";

/// Ends the turn of a thread that may be spinning.
pub const YIELD: &str = "sim.yield";

/// Points to the record of the block that this thread of the host runs.
const BOUND: &str = "sim.bound";

/// Its functions, as LLVM text.
pub fn definitions() -> String {
    let bind = BIND.to_string_lossy();
    format!(
        "declare ptr @{BLOCK}()\ndeclare ptr @{THREAD}()\ndeclare void @{MEET}()\ndeclare void @{YIELD}()\n\
         @{BOUND} = thread_local global ptr null\n\
         define protected void @{bind}(ptr %block) {{\nstore ptr %block, ptr @{BOUND}\nret void\n}}\n"
    )
}

/// The calls of the function `name`.
pub fn calls_of(module: IrModule, name: &str) -> Vec<Value> {
    module.function(name).map(Value::calls).unwrap_or_default()
}

/// The address of the field at `offset`.
pub fn field(builder: Builder, record: Value, offset: usize) -> Value {
    builder.offset(Type::integer(8), record, &[Type::integer(64).constant(offset as u64)])
}

pub fn load_block(module: IrModule, builder: Builder) -> Result<Value> {
    let bound: Value = module.variable(BOUND).ok_or("the simulator's intrinsics are missing")?;
    Ok(builder.load(Type::pointer(), bound))
}

pub fn suspend(builder: Builder, block: Value) {
    let address: Value = field(builder, block, offset_of!(BlockRecord, suspend));
    let signature: Type = Type::procedure(&[Type::pointer()]);
    builder.call_through(signature, builder.load(Type::pointer(), address), &[block]);
}

/// Has each function that still asks read the records' addresses once, and wait by leaving its fiber.
pub fn resolve(module: IrModule) -> Result<()> {
    let mut found: Option<(Value, Value, Value)> = None;
    for instruction in module.functions().into_iter().flat_map(Value::instructions) {
        let Some(name) = instruction.called_function().map(Value::name) else { continue };
        if ![BLOCK, THREAD, MEET, YIELD].contains(&name.as_str()) {
            continue;
        }

        let function: Value = instruction.function();
        let (_, block, thread) = match found.filter(|&(known, ..)| known == function) {
            Some(known) => known,
            None => {
                let start = Builder::at_start_of(function);
                let block: Value = load_block(module, start)?;
                let current: Value = field(start, block, offset_of!(BlockRecord, current));
                *found.insert((function, block, start.load(Type::pointer(), current)))
            }
        };

        match name.as_str() {
            BLOCK => instruction.supersede(block),
            THREAD => instruction.supersede(thread),
            _ => {
                suspend(Builder::before(instruction), block);
                instruction.erase();
            }
        }
    }
    Ok(())
}
