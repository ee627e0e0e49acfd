//! Keeping the GPU's layout of memory, though the code is compiled for the host.
//!
//! AMD's pointers to the stack and to shared memory have four bytes, and the host gives every pointer eight.
//! So only their low halves go to memory or become integers. The high half is found again from a nearby
//! address, since a stack and a block's shared memory are both far smaller than 2 GiB.

use offramp_jit::simulated::STACK_BYTES;

use crate::Result;
use crate::ir::{Builder, IrModule, Opcode, SHARED_MEMORY, TargetMachine, Type, Value};

/// The variable that stands for all of a block's shared memory.
const SHARED_ANCHOR: &str = "sim.anchor";

/// It must run while the module has the GPU's layout.
pub fn preserve(module: IrModule, gpu: &TargetMachine) -> Result<()> {
    let code = || module.functions().into_iter().flat_map(Value::instructions);
    let is_narrow = |of: Type| of.is_pointer() && module.size_of(of) < size_of::<usize>();
    let is_packed = |instruction: Value| {
        instruction.accessed_type().is_some_and(|of| !of.is_pointer() && of.contains(&is_narrow))
    };
    if code().any(is_packed) {
        gpu.run("function(instcombine<no-verify-fixpoint>,scalarizer<load-store>)", module)?;
    }
    if let Some(instruction) = code().find(|&it| is_packed(it)) {
        let name = instruction.function().name();
        return Err(
            format!("the simulator cannot copy the struct of stack pointers in `{name}`").into()
        );
    }

    let word = Type::integer(32);
    for instruction in code().collect::<Vec<Value>>() {
        let builder = Builder::before(instruction);
        let operands = instruction.operands();
        let of = instruction.type_of();
        match instruction.opcode() {
            Opcode::GET_ELEMENT_POINTER if of.is_pointer() => count_in_bytes(module, instruction),
            Opcode::STORE if is_narrow(operands[0].type_of()) => {
                let low = builder.cast(Opcode::POINTER_TO_INT, operands[0], word);
                instruction.set_operand(0, low);
            }
            Opcode::LOAD if is_narrow(of) => {
                instruction.supersede(widen(
                    module,
                    builder,
                    builder.load(word, operands[0]),
                    of,
                    instruction,
                ));
            }
            Opcode::INT_TO_POINTER if is_narrow(of) => {
                instruction.supersede(widen(
                    module,
                    builder,
                    builder.resize(operands[0], word),
                    of,
                    instruction,
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

/// The pointer whose low half is `low`.
fn widen(module: IrModule, builder: Builder, low: Value, of: Type, user: Value) -> Value {
    let (word, address) = (Type::integer(32), Type::integer(64));
    // Through the generic address space, since the builder would fold narrow casts by the GPU's rules.
    let near = |anchor: Value| {
        let near = builder.cast(
            Opcode::POINTER_TO_INT,
            builder.cast_pointer(anchor, Type::pointer()),
            address,
        );
        let distance = builder.binary(Opcode::SUBTRACT, low, builder.resize(near, word));
        (builder.binary(Opcode::ADD, near, builder.resize(distance, address)), distance)
    };

    let anchor = module
        .variable(SHARED_ANCHOR)
        .unwrap_or_else(|| module.add_words(SHARED_ANCHOR, 1, SHARED_MEMORY));
    let (mut whole, _) = near(anchor);
    if of.address_space() != SHARED_MEMORY {
        // The optimiser moves a main thread's variables to shared memory, whatever their pointers' types.
        let (on_stack, distance) = near(Builder::at_entry_of(user).reserve(word));
        let reach = word.constant(STACK_BYTES as u64);
        let stacks_away = builder.binary(Opcode::SIGNED_DIVIDE, distance, reach);
        whole = builder.select(builder.is_equal(stacks_away, word.constant(0)), on_stack, whole);
    }
    let whole = builder.select(builder.is_equal(low, word.constant(0)), address.constant(0), whole);
    builder.cast_pointer(builder.cast(Opcode::INT_TO_POINTER, whole, Type::pointer()), of)
}

/// Replaces an address computation through a type that the host might lay out differently.
fn count_in_bytes(module: IrModule, instruction: Value) {
    let of = instruction.indexed_type();
    let may_differ = |part: Type| {
        part.is_pointer() && module.size_of(part) < 8
            || part.is_integer() && module.size_of(part) > 8
    };
    if !of.contains(&may_differ) {
        return;
    }

    let offset = module.offset_from(instruction);
    instruction.supersede(Builder::before(instruction).offset(
        Type::integer(8),
        instruction.operands()[0],
        &[offset],
    ));
}

/// Makes each call pass what its callee takes. clang and flang give AMD's `float complex` different
/// types, which a GPU keeps in the same registers, and the host does not.
pub fn match_calls(module: IrModule) {
    let reinterpret = |builder: Builder, user: Value, value: Value, as_type: Type| {
        let slot = Builder::at_entry_of(user).reserve(value.type_of());
        builder.store(value, slot);
        builder.load(as_type, slot)
    };
    let same_size = |one: Type, other: Type| {
        one == other
            || one.is_sized() && other.is_sized() && module.size_of(one) == module.size_of(other)
    };

    for callee in module.functions().into_iter().filter(|function| !function.is_declaration()) {
        let (signature, parameters) = (callee.content_type(), callee.parameters());
        for call in callee.calls().into_iter().filter(|call| call.called_type() != signature) {
            let builder = Builder::before(call);
            let operands = call.operands();
            let pairs =
                || operands.iter().zip(&parameters).map(|(&given, taken)| (given, taken.type_of()));
            let fits = operands.len() == parameters.len() + 1
                && pairs().all(|(given, taken)| same_size(given.type_of(), taken));
            if fits && same_size(call.type_of(), signature.result()) && call.type_of().is_sized() {
                let arguments: Vec<Value> = pairs()
                    .map(|(given, taken)| reinterpret(builder, call, given, taken))
                    .collect();
                call.supersede(reinterpret(
                    builder,
                    call,
                    builder.call(callee, &arguments),
                    call.type_of(),
                ));
            }
        }
    }
}
