//! Telling the checker of barriers and fences.

use offramp_jit::checked::{Hook, atomic};

use super::Instrumenter;
use super::helpers::word;
use super::prepare::{LOCK, REGION_BARRIERS, calls};
use crate::ir::{Atomicity, Builder, Opcode, Type, Value};

const AMD_BARRIER: &str = "llvm.amdgcn.s.barrier";

/// The bits that describe the order and scope of an atomic instruction.
pub(super) fn ordering_bits(instruction: Value, atomicity: Atomicity) -> usize {
    let bits = [
        (atomicity.acquires, atomic::ACQUIRES),
        (atomicity.releases, atomic::RELEASES),
        (atomicity.is_within_block, atomic::IN_TEAM),
        (atomicity.is_exchange, atomic::EXCHANGES),
        (instruction.has_mark(LOCK), atomic::IS_LOCK),
    ];
    bits.into_iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum()
}

impl Instrumenter {
    pub(super) fn follow_synchronization(&mut self, code: &[Value], index: usize) {
        let instruction: Value = code[index];
        let name: String = instruction.called_function().map(Value::name).unwrap_or_default();
        let Some(next) = instruction.next_instruction() else { return };
        let tell = |at: Value, hook: Hook, words: &[Value]| {
            self.helpers.ask(Builder::before(at), hook, Type::integer(32).constant(0), words);
        };
        let barrier = |lanes: Value, is_regions: bool| {
            tell(instruction, Hook::Arrive, &[lanes, word(is_regions.into())]);
            tell(next, Hook::Depart, &[lanes]);
        };
        let both: usize = atomic::ACQUIRES | atomic::RELEASES;

        match &*name {
            AMD_BARRIER => barrier(word(0), false),
            _ if name.starts_with("llvm.nvvm.barrier.cta.sync") => barrier(word(0), false),
            _ if REGION_BARRIERS.contains(&&*name) && !self.with_runtime => barrier(word(0), true),
            "llvm.amdgcn.wave.barrier" => barrier(word(u64::MAX), false),
            "llvm.nvvm.bar.warp.sync" => barrier(instruction.operands()[0], false),
            "llvm.nvvm.membar.cta" => {
                tell(next, Hook::Fence, &[word((both | atomic::IN_TEAM) as u64)])
            }
            "llvm.nvvm.membar.gl" | "llvm.nvvm.membar.sys" => {
                tell(next, Hook::Fence, &[word(both as u64)])
            }
            _ => {}
        }

        if let Some(atomicity) =
            instruction.atomicity().filter(|_| instruction.opcode() == Opcode::FENCE)
        {
            // A barrier orders all that these do.
            let mut neighbours =
                [index.wrapping_sub(1), index + 1].into_iter().filter_map(|at| code.get(at));
            if !(atomicity.is_within_block && neighbours.any(|&it| calls(it, AMD_BARRIER))) {
                tell(next, Hook::Fence, &[word(ordering_bits(instruction, atomicity) as u64)]);
            }
        }
    }
}
