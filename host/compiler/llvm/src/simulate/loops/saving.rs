//! Cutting a kernel at its waits, and finding the values that a thread must keep across each.

use std::collections::{HashMap, HashSet};

use offramp_jit::simulated::MAX_THREADS;

use crate::Result;
use crate::ir::{BasicBlock, Builder, IrModule, Opcode, TargetMachine, Type, Value};
use crate::simulate::records::field;

/// The length of a kept variable's array. The spare elements keep the arrays in different sets of the cache.
const ARRAY_LENGTH: usize = MAX_THREADS as usize + 80;

/// A place where a thread's turn ends.
pub struct Cut {
    /// It branches to `after`.
    pub before: BasicBlock,
    pub after: BasicBlock,
}

/// A variable whose value a thread needs in a later turn.
pub struct Kept {
    variable: Value,
    /// Where its next turns may start.
    restored_in: Vec<BasicBlock>,
}

/// Whether only plain loads and stores use this `alloca`, so that it can become a register again.
pub fn is_variable(alloca: Value) -> bool {
    alloca.users().into_iter().all(|user| {
        user.accessed_type() == Some(alloca.allocated_type())
            && !user.is_atomic_or_volatile()
            && (user.opcode() == Opcode::LOAD || user.operands()[0] != alloca)
    })
}

/// Removes the `waits`, and leaves every value that outlives its basic block in a variable.
pub fn cut(host: &TargetMachine, kernel: Value, waits: &[Value]) -> Result<Vec<Cut>> {
    // The first run removes the phi nodes, which splitting cannot keep right.
    host.run_on("reg2mem", kernel)?;
    let mut cuts: Vec<Cut> = Vec::new();
    for &wait in waits {
        let (before, after) = BasicBlock::split_before(wait);
        wait.erase();
        cuts.push(Cut { before, after });
    }
    host.run_on("reg2mem", kernel)?;
    Ok(cuts)
}

pub fn kept_variables(kernel: Value, cuts: &[Cut]) -> Vec<Kept> {
    let mut predecessors: HashMap<BasicBlock, Vec<BasicBlock>> = HashMap::new();
    for block in kernel.blocks() {
        for successor in block.successors() {
            predecessors.entry(successor).or_default().push(block);
        }
    }

    let kept = accesses_in(kernel).into_iter().map(|(variable, accesses)| {
        let live: HashSet<BasicBlock> = accesses.live_on_entry(&predecessors);
        let starts = cuts.iter().map(|cut| cut.after);
        Kept { variable, restored_in: starts.filter(|it| live.contains(it)).collect() }
    });
    kept.filter(|kept| !kept.restored_in.is_empty()).collect()
}

/// Gives each variable an array at `saved`, with an element for the thread `number`, and gives the bytes of all.
///
/// The element is written whenever the variable is, and not at each wait. So a turn touches only the values
/// that it uses: the loads of the others have no users.
pub fn keep(module: IrModule, kept: Vec<Kept>, saved: Value, number: Value) -> usize {
    let mut bytes: usize = 0;
    for Kept { variable, restored_in } in kept {
        let of: Type = variable.allocated_type();
        let element =
            |builder: Builder| builder.offset(of, field(builder, saved, bytes), &[number]);

        for store in variable.users().into_iter().filter(|it| it.opcode() == Opcode::STORE) {
            let builder = Builder::before(store);
            builder.store_unaligned(store.operands()[0], element(builder));
        }
        for block in restored_in {
            let builder = Builder::before(block.instructions()[0]);
            let value: Value = builder.load(of, element(builder));
            value.set_alignment(1);
            builder.store(value, variable);
        }
        bytes += module.size_of(of) * ARRAY_LENGTH;
    }
    bytes
}

/// Where one variable is used.
#[derive(Default)]
struct Accesses {
    /// The blocks that read it before they write it.
    reading: Vec<BasicBlock>,
    writing: HashSet<BasicBlock>,
}

impl Accesses {
    fn live_on_entry(
        self,
        predecessors: &HashMap<BasicBlock, Vec<BasicBlock>>,
    ) -> HashSet<BasicBlock> {
        let mut live: HashSet<BasicBlock> = HashSet::new();
        let mut pending: Vec<BasicBlock> = self.reading;
        while let Some(block) = pending.pop() {
            if live.insert(block) {
                let earlier = predecessors.get(&block).into_iter().flatten();
                pending.extend(earlier.filter(|it| !self.writing.contains(it)));
            }
        }
        live
    }
}

/// The kernel's variables, in their order.
fn accesses_in(kernel: Value) -> Vec<(Value, Accesses)> {
    let code: Vec<Value> = kernel.instructions();
    let variables = code.iter().filter(|it| it.opcode() == Opcode::ALLOCATE && is_variable(**it));
    let mut all: Vec<(Value, Accesses)> = variables.map(|&it| (it, Accesses::default())).collect();
    let places: HashMap<Value, usize> =
        all.iter().enumerate().map(|(place, &(variable, _))| (variable, place)).collect();

    for access in code.into_iter().filter(|it| it.accessed_type().is_some()) {
        let Some(&place) = access.operands().last().and_then(|it| places.get(it)) else { continue };
        let (accesses, block) = (&mut all[place].1, access.block());
        if access.opcode() == Opcode::STORE {
            accesses.writing.insert(block);
        } else if !accesses.writing.contains(&block) {
            accesses.reading.push(block);
        }
    }
    all
}
