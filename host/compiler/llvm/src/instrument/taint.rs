//! Following a loaded value's taint through the instructions that work on it.

use std::collections::HashMap;

use offramp_core::check::shadow::Taint;

use super::helpers::{Helpers, word};
use crate::ir::{Builder, Opcode, Type, Value, ValueKind};

/// The taints of one function's values. Each is worked out only once something needs it.
#[derive(Default)]
pub(super) struct Taints {
    known: HashMap<Value, Option<Value>>,
    /// Phi nodes, each with its taint, which has no operands yet.
    open: Vec<(Value, Value)>,
}

/// How an instruction's result depends on its operands.
enum Flow {
    /// It is one of them, perhaps as another type.
    Whole,
    /// It is some of the bits of one, which may be the filled ones.
    Part,
    /// They are some of its bits.
    Assembly,
    /// It works on bits one by one.
    Logic,
    Arithmetic,
    None,
}

fn flow_of(instruction: Value) -> Flow {
    let is_math = |callee: Value| {
        let name: String = callee.name();
        callee.is_declaration()
            && !["llvm.nvvm.", "llvm.amdgcn."].iter().any(|it| name.starts_with(it))
    };
    match instruction.opcode() {
        Opcode::BIT_CAST
        | Opcode::ADDRESS_SPACE_CAST
        | Opcode::POINTER_TO_INT
        | Opcode::INT_TO_POINTER
        | Opcode::ZERO_EXTEND
        | Opcode::FREEZE => Flow::Whole,
        Opcode::TRUNCATE
        | Opcode::SHIFT_LEFT
        | Opcode::SHIFT_RIGHT
        | Opcode::SIGNED_SHIFT_RIGHT
        | Opcode::EXTRACT_ELEMENT
        | Opcode::EXTRACT_VALUE => Flow::Part,
        Opcode::INSERT_ELEMENT | Opcode::INSERT_VALUE | Opcode::SHUFFLE_VECTOR => Flow::Assembly,
        Opcode::AND | Opcode::OR | Opcode::XOR => Flow::Logic,
        Opcode::ALLOCATE | Opcode::LOAD | Opcode::ATOMIC_UPDATE | Opcode::COMPARE_EXCHANGE => {
            Flow::None
        }
        Opcode::CALL if !instruction.called_function().is_some_and(is_math) => Flow::None,
        _ if instruction.operands().first().is_some_and(|it| !it.type_of().is_scalar()) => {
            Flow::Logic
        }
        _ => Flow::Arithmetic,
    }
}

impl Taints {
    pub(super) fn set(&mut self, value: Value, taint: Value) {
        self.known.insert(value, Some(taint));
    }

    /// Nothing, if the value can have none.
    pub(super) fn of(&mut self, helpers: &Helpers, value: Value) -> Option<Value> {
        if value.kind() != ValueKind::INSTRUCTION {
            return None;
        }
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        // Code that is never reached may use its own result.
        self.known.insert(value, None);
        let taint: Option<Value> = match value.opcode() {
            Opcode::PHI => Some(self.of_phi(value)),
            Opcode::SELECT => self.of_select(helpers, value),
            _ => self.of_result(helpers, value),
        };
        self.known.insert(value, taint);
        taint
    }

    /// Its operands are left for [`Taints::finish`], since they may lead back to what is being worked out.
    fn of_phi(&mut self, phi: Value) -> Value {
        let taint: Value = Builder::before(phi).phi(Type::integer(64));
        self.open.push((phi, taint));
        taint
    }

    pub(super) fn finish(mut self, helpers: &Helpers) {
        while let Some((phi, taint)) = self.open.pop() {
            for (value, from) in phi.incoming() {
                taint.add_incoming(self.of(helpers, value).unwrap_or(word(0)), from);
            }
        }
    }

    fn of_select(&mut self, helpers: &Helpers, select: Value) -> Option<Value> {
        let [condition, if_so, if_not] = select.operands()[..] else { return None };
        if !condition.type_of().is_integer() {
            return None;
        }
        let [decider, first, second] = [condition, if_so, if_not].map(|it| self.of(helpers, it));
        decider.or(first).or(second)?;

        let builder = Builder::before(select);
        let chosen = builder.select(condition, first.unwrap_or(word(0)), second.unwrap_or(word(0)));
        Some(decider.map_or(chosen, |decider| {
            let decider = builder.binary(Opcode::OR, decider, word(Taint::COMPUTED));
            builder.call(helpers.either, &[decider, chosen])
        }))
    }

    fn of_result(&mut self, helpers: &Helpers, instruction: Value) -> Option<Value> {
        let (drops_partial, flag) = match flow_of(instruction) {
            Flow::Whole => (false, 0),
            Flow::Part => (true, 0),
            Flow::Assembly => (false, Taint::PARTIAL),
            Flow::Logic => (true, Taint::COMPUTED),
            Flow::Arithmetic => (false, Taint::COMPUTED),
            Flow::None => return None,
        };
        let operands = instruction.operands().into_iter();
        let taints: Vec<Value> = operands.filter_map(|it| self.of(helpers, it)).collect();

        let builder = Builder::before(instruction);
        let kept = taints.into_iter().map(|taint| match drops_partial {
            true => builder.call(helpers.unless_partial, &[taint]),
            false => taint,
        });
        let taint = kept.reduce(|one, other| builder.call(helpers.either, &[one, other]))?;
        Some(builder.binary(Opcode::OR, taint, word(flag)))
    }
}
