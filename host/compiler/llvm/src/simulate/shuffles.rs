//! Joining the two shuffles that move a value of 64 bits, which halves the turns of a reduction.

use std::collections::HashSet;

use super::intrinsics::PAIR_SUFFIX;
use crate::ir::{Builder, IrModule, Opcode, Type, Value};

/// Which operand is the value in these intrinsics. The others say which lanes meet, and which to read.
const VALUE: usize = 1;

fn is_shuffle(function: Value) -> bool {
    let name: String = function.name();
    name == "llvm.amdgcn.ds.bpermute"
        || name.starts_with("llvm.nvvm.shfl.sync.") && name.ends_with(".i32")
}

pub fn join_pairs(module: IrModule) {
    for shuffle in module.functions().into_iter().filter(|&function| is_shuffle(function)) {
        let callers: HashSet<Value> = shuffle.calls().into_iter().map(Value::function).collect();
        for function in module.functions().into_iter().filter(|it| callers.contains(it)) {
            let mut calls: Vec<Value> = function.instructions();
            calls.retain(|it| it.called_function() == Some(shuffle));

            let mut rest: &[Value] = &calls;
            while let [first, second, ..] = *rest {
                rest = &rest[if join(module, first, second) { 2 } else { 1 }..];
            }
        }
    }
}

/// The instructions between the two that need the first's result, if there is only arithmetic between them.
fn dependents_between(first: Value, second: Value) -> Option<Vec<Value>> {
    let mut dependents: Vec<Value> = Vec::new();
    let mut instruction: Value = first.next_instruction()?;
    while instruction != second {
        let opcode: Opcode = instruction.opcode();
        if !opcode.is_binary() && !opcode.is_conversion() {
            return None;
        }
        if instruction.operands().iter().any(|it| *it == first || dependents.contains(it)) {
            dependents.push(instruction);
        }
        instruction = instruction.next_instruction()?;
    }
    Some(dependents)
}

fn join(module: IrModule, first: Value, second: Value) -> bool {
    let (mut operands, mut others) = (first.operands(), second.operands());
    let (low, high) = (operands.remove(VALUE), others.remove(VALUE));
    let Some(dependents) = dependents_between(first, second) else { return false };
    if operands != others || high == first || dependents.contains(&high) {
        return false;
    }

    let (builder, word, wide) = (Builder::before(second), Type::integer(32), Type::integer(64));
    let widen = |half: Value| builder.cast(Opcode::ZERO_EXTEND, half, wide);
    let raised: Value = builder.binary(Opcode::SHIFT_LEFT, widen(high), wide.constant(32));
    operands.pop();
    operands.insert(VALUE, builder.binary(Opcode::XOR, widen(low), raised));

    let types: Vec<Type> = operands.iter().map(|operand| operand.type_of()).collect();
    let name: String = format!("{}{PAIR_SUFFIX}", first.callee().name());
    let joined: Value = module.declare(&name, wide.function(&types));
    joined.add_attribute("convergent");
    let both: Value = builder.call(joined, &operands);

    first.supersede(builder.resize(both, word));
    dependents.into_iter().for_each(|dependent| builder.adopt(dependent));
    let lowered: Value = builder.binary(Opcode::SHIFT_RIGHT, both, wide.constant(32));
    second.supersede(builder.resize(lowered, word));
    true
}
