//! Mending what the compilers' OpenMP code gets wrong on a GPU, before it is optimised.
//!
//! The JIT does this to an image, and the linker to each file of bitcode.

mod configuration;
mod critical;
mod limits;
pub mod regions;
mod remainder;
mod workers;

use std::collections::HashSet;

use offramp_core::image::gpu::Vendor;
use offramp_device_protocol::ORDERED_CHUNK;

use super::Result;
use super::ir::{IrModule, TargetMachine, Value, ValueKind};

/// What a repair did to a module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    Made,
    NotNeeded,
}

impl Repair {
    fn made_if(has_changed: bool) -> Self {
        if has_changed { Self::Made } else { Self::NotNeeded }
    }
}

pub fn repair(
    module: IrModule,
    vendor: Vendor,
    warp_size: u32,
    machine: &TargetMachine,
) -> Result<Repair> {
    // Workers come first, since they make more kernels generic.
    let mut repairs: Vec<Repair> = Vec::new();
    if vendor == Vendor::Amd {
        repairs.push(workers::enlist(module));
        repairs.push(critical::admit_lanes_in_turn(module, machine, warp_size)?);
    } else {
        repairs.push(remainder::make_exact(module, machine)?);
    }
    repairs.push(limits::add_main_warps(module, vendor, warp_size));
    repairs.push(mark_ordered_loops(module));
    Ok(Repair::made_if(repairs.contains(&Repair::Made)))
}

/// The address space of a thread's stack.
pub fn stack_space(vendor: Vendor) -> u32 {
    if vendor == Vendor::Amd { 5 } else { 0 }
}

/// The calls of the function with this name.
fn calls_of(module: IrModule, name: &str) -> Vec<Value> {
    module.function(name).map(Value::calls).unwrap_or_default()
}

/// The functions with these names, and all that call them, however indirectly.
fn reaching(module: IrModule, names: &[&str]) -> Vec<Value> {
    let mut found: Vec<Value> = names.iter().filter_map(|name| module.function(name)).collect();
    let mut known: HashSet<Value> = found.iter().copied().collect();
    let mut visited: usize = 0;
    while let Some(&callee) = found.get(visited) {
        found.extend(
            callee.calls().into_iter().map(Value::function).filter(|&caller| known.insert(caller)),
        );
        visited += 1;
    }
    found
}

/// flang compiles an ordered loop as any other. A loop is one if its body reaches an `ordered` region.
fn mark_ordered_loops(module: IrModule) -> Repair {
    const BODY: usize = 1;
    const CHUNK: usize = 5;
    let bodies: Vec<Value> = reaching(module, &["__kmpc_ordered"]);
    let loops = ["4", "4u", "8", "8u"]
        .map(|width| calls_of(module, &format!("__kmpc_for_static_loop_{width}")));
    let is_ordered = |call: &Value| {
        let operands = call.operands();
        operands.len() > CHUNK
            && operands[BODY].kind() == ValueKind::FUNCTION
            && bodies.contains(&operands[BODY])
    };
    let ordered: Vec<Value> = loops.concat().into_iter().filter(is_ordered).collect();
    for call in &ordered {
        let mark = call.operands()[CHUNK].type_of().constant(ORDERED_CHUNK);
        call.set_operand(CHUNK, mark);
    }
    Repair::made_if(!ordered.is_empty())
}
