//! How an instruction is atomic.

use super::api::llvm;
use super::enums::{AtomicOperation, AtomicOrdering};
use super::{Opcode, Value};

/// Both vendors' names for the scopes that are no wider than a block.
const NARROW_SCOPES: [&str; 6] =
    ["singlethread", "wavefront", "wavefront-one-as", "workgroup", "workgroup-one-as", "block"];

#[derive(Clone, Copy)]
pub struct Atomicity {
    pub acquires: bool,
    pub releases: bool,
    pub is_within_block: bool,
    pub is_exchange: bool,
}

impl Value {
    /// For any instruction.
    pub fn atomicity(self) -> Option<Atomicity> {
        let opcode: Opcode = self.opcode();
        let ordering: AtomicOrdering = match opcode {
            Opcode::COMPARE_EXCHANGE => llvm!(GetCmpXchgSuccessOrdering(self)),
            Opcode::LOAD | Opcode::STORE | Opcode::FENCE | Opcode::ATOMIC_UPDATE => {
                llvm!(GetOrdering(self))
            }
            _ => return None,
        };
        if ordering == AtomicOrdering::NOT_ATOMIC {
            return None;
        }

        let (context, scope) = (llvm!(GetGlobalContext()), llvm!(GetAtomicSyncScopeID(self)));
        let is_scope =
            |name: &&str| llvm!(GetSyncScopeID(context, name.as_ptr(), name.len())) == scope;
        let does_both: bool =
            matches!(ordering, AtomicOrdering::ACQUIRE_RELEASE | AtomicOrdering::SEQUENTIAL);
        Some(Atomicity {
            acquires: does_both || ordering == AtomicOrdering::ACQUIRE,
            releases: does_both || ordering == AtomicOrdering::RELEASE,
            is_within_block: NARROW_SCOPES.iter().any(is_scope),
            is_exchange: opcode == Opcode::ATOMIC_UPDATE
                && llvm!(GetAtomicRMWBinOp(self)) == AtomicOperation::EXCHANGE,
        })
    }
}
