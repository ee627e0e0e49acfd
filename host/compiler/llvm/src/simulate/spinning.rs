//! Finding where a thread could be spinning, so that its other atomic accesses need never end its turn.

use std::collections::{HashMap, HashSet};

use offramp_device_protocol::FAILURE_PAUSE;

use super::intrinsics::PAUSES;
use crate::ir::{BasicBlock, Opcode, Value};

type Edges = HashMap<BasicBlock, Vec<BasicBlock>>;

/// The control flow of one function.
pub struct Spinning {
    /// Without the edges into a barrier's block, which ends the turn anyway.
    successors: Edges,
    at_barrier: HashSet<BasicBlock>,
    /// The blocks after which it may return to a caller, which could call it again.
    repeatable: HashSet<BasicBlock>,
    /// Those in which a thread that is about to trap waits.
    failing: HashSet<BasicBlock>,
    known: HashMap<BasicBlock, bool>,
}

fn reach(edges: &Edges, mut pending: Vec<BasicBlock>) -> HashSet<BasicBlock> {
    let mut reached: HashSet<BasicBlock> = HashSet::new();
    while let Some(block) = pending.pop() {
        if reached.insert(block) {
            pending.extend(edges.get(&block).into_iter().flatten());
        }
    }
    reached
}

fn calls(instruction: Value, test: impl Fn(&str) -> bool) -> bool {
    instruction.called_function().is_some_and(|callee| test(&callee.name()))
}

fn is_barrier(name: &str) -> bool {
    name == "llvm.amdgcn.s.barrier" || name.starts_with("llvm.nvvm.barrier.cta.sync")
}

/// Every assertion and bounds check can reach this pause, in which a thread gives another time to write its
/// message. Here that one writes it in a single turn, and the launch waits for that.
fn is_failure_pause(instruction: Value) -> bool {
    calls(instruction, |name| PAUSES.contains(&name))
        && (instruction.operands()[0].integer() == Some(FAILURE_PAUSE.into())
            // The runtime of 0.1.0 has no length of its own for it.
            || instruction.function().name().contains("14offramp_device7console4fail"))
}

impl Spinning {
    /// This removes the function's pauses before a trap.
    pub fn in_function(function: Value) -> Self {
        let code: Vec<Value> = function.instructions();
        let blocks_of = |test: &dyn Fn(Value) -> bool| -> Vec<BasicBlock> {
            code.iter().filter(|&&it| test(it)).map(|it| it.block()).collect()
        };
        let at_barrier = HashSet::from_iter(blocks_of(&|it| calls(it, is_barrier)));

        let (mut successors, mut predecessors) = (Edges::new(), Edges::new());
        for block in function.blocks() {
            for next in block.successors() {
                predecessors.entry(next).or_default().push(block);
                successors
                    .entry(block)
                    .or_default()
                    .extend((!at_barrier.contains(&next)).then_some(next));
            }
        }

        let has_callers: bool = !function.is_kernel() || !function.calls().is_empty();
        let returns = blocks_of(&|it| has_callers && it.opcode() == Opcode::RETURN);
        // The runtime reads text with volatile loads only to keep its loops small.
        let name: String = function.name();
        let reads_text =
            name.contains("14offramp_device7console") || name.ends_with("__assert_fail");
        let failing: HashSet<BasicBlock> =
            reach(&successors, blocks_of(&|it| reads_text || is_failure_pause(it)));
        code.into_iter().filter(|&it| is_failure_pause(it)).for_each(Value::erase);

        let repeatable: HashSet<BasicBlock> = reach(&predecessors, returns);
        Self { successors, at_barrier, repeatable, failing, known: HashMap::new() }
    }

    /// Whether a thread could come to `block` again and again in one turn.
    pub fn is_possible_in(&mut self, block: BasicBlock) -> bool {
        let is_in_cycle = || {
            let next: Vec<BasicBlock> = self.successors.get(&block).cloned().unwrap_or_default();
            reach(&self.successors, next).contains(&block)
        };
        !self.at_barrier.contains(&block)
            && !self.failing.contains(&block)
            && (self.repeatable.contains(&block)
                || *self.known.entry(block).or_insert_with(is_in_cycle))
    }
}
