//! Which variable an address is in, where the code itself shows that.

use super::helpers::word;
use crate::ir::{Builder, IrModule, Opcode, Value, ValueKind};

/// What an instruction or a constant expression does.
fn operation(value: Value) -> Option<Opcode> {
    match value.kind() {
        ValueKind::INSTRUCTION => Some(value.opcode()),
        ValueKind::CONSTANT_EXPRESSION => Some(value.expression_opcode()),
        _ => None,
    }
}

/// Whether it is an address that is worked out from its first operand alone.
pub(super) fn is_step(value: Value) -> bool {
    matches!(operation(value), Some(Opcode::GET_ELEMENT_POINTER | Opcode::ADDRESS_SPACE_CAST))
        && value.type_of().is_pointer()
}

fn path(address: Value) -> impl Iterator<Item = Value> {
    std::iter::successors(Some(address), |&it| is_step(it).then(|| it.operands()[0]))
}

/// The pointer that `address` is counted from.
pub(super) fn root_of(address: Value) -> Value {
    path(address).last().unwrap_or(address)
}

/// How far `address` is from its root.
pub(super) fn offset_of(module: IrModule, builder: Builder, address: Value) -> Value {
    let moves =
        |&step: &Value| is_step(step) && operation(step) == Some(Opcode::GET_ELEMENT_POINTER);
    let offsets = path(address).filter(moves).map(|step| module.offset_at(builder, step));
    offsets.fold(word(0), |sum, offset| builder.binary(Opcode::ADD, sum, offset))
}
