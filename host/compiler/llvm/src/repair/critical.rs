//! flang's `critical`, for lanes that run in lock-step.
//!
//! The lane that gets the lock cannot go on until the others of its wave have it too, so the wave would
//! wait for ever. The section is put in a loop that lets one lane in at a time, as clang's is:
//!
//! ```text
//! turn = 0
//! do { if (lane == turn) { section }  wave barrier } while (++turn < lanes)
//! ```

use super::{Repair, calls_of};
use crate::Result;
use crate::ir::{BasicBlock, Builder, IrModule, Opcode, TargetMachine, Type, Value};

const BEGINNINGS: [&str; 2] = ["__kmpc_critical", "__kmpc_critical_with_hint"];
const LOCK: usize = 2;

pub fn admit_lanes_in_turn(
    module: IrModule,
    machine: &TargetMachine,
    warp_size: u32,
) -> Result<Repair> {
    let has_turns: Vec<Value> =
        calls_of(module, "__kmpc_syncwarp").into_iter().map(Value::function).collect();
    let is_bare = |call: &Value| {
        !has_turns.contains(&call.function()) && !call.function().name().starts_with("__kmpc_")
    };
    let sections: Vec<Value> =
        BEGINNINGS.iter().flat_map(|name| calls_of(module, name)).filter(is_bare).collect();
    let ends: Vec<Value> = calls_of(module, "__kmpc_end_critical");

    for &begin in &sections {
        // With every value in memory, blocks can be split and joined freely.
        let demote = || machine.run_on("reg2mem", begin.function());
        demote()?;
        // A section that always stops the kernel has no end, and needs no turns.
        let Some(rest) = end_of(begin, &ends).and_then(Value::next_instruction) else { continue };
        let (before, section) = BasicBlock::split_before(begin);
        let (last, after) = BasicBlock::split_before(rest);
        demote()?;
        add_loop(module, [before, section, last, after], warp_size);
        machine.run_on("mem2reg", begin.function())?;
    }
    Ok(Repair::made_if(!sections.is_empty()))
}

/// The first call after `begin` that opens its lock.
fn end_of(begin: Value, ends: &[Value]) -> Option<Value> {
    let is_end =
        |call: &Value| ends.contains(call) && call.operands()[LOCK] == begin.operands()[LOCK];
    let mut blocks: Vec<BasicBlock> = vec![begin.block()];
    let mut code: Vec<Value> =
        blocks[0].instructions().into_iter().skip_while(|&it| it != begin).collect();
    for visited in 0.. {
        if let Some(end) = code.into_iter().find(is_end) {
            return Some(end);
        }
        for next in blocks[visited].successors() {
            if !blocks.contains(&next) {
                blocks.push(next);
            }
        }
        code = blocks.get(visited + 1)?.instructions();
    }
    None
}

fn add_loop(module: IrModule, [before, section, last, after]: [BasicBlock; 4], warp_size: u32) {
    let word = Type::integer(32);
    let function = before.instructions()[0].function();
    let (head, latch) = (BasicBlock::after(before), BasicBlock::after(last));
    let turn = Builder::at_start_of(function).spill(word.constant(0));

    let entering = before.redirect(head);
    entering.store(word.constant(0), turn);
    last.redirect(latch);

    let asking = Builder::at_end_of(head);
    let thread = asking.call(module.declare("llvm.amdgcn.workitem.id.x", word.function(&[])), &[]);
    let lane = asking.binary(Opcode::AND, thread, word.constant((warp_size - 1).into()));
    asking.branch_if(asking.is_equal(lane, asking.load(word, turn)), section, latch);

    // The barrier keeps the optimiser from moving the section out of the loop.
    let counting = Builder::at_end_of(latch);
    counting.call(module.declare("llvm.amdgcn.wave.barrier", Type::procedure(&[])), &[]);
    let next = counting.binary(Opcode::ADD, counting.load(word, turn), word.constant(1));
    counting.store(next, turn);
    counting.branch_if(counting.is_equal(next, word.constant(warp_size.into())), after, head);
}
