//! Inline assembly, which is written for a GPU and cannot be compiled for the host.

use super::intrinsics::UNSUPPORTED;
use crate::Result;
use crate::ir::{Builder, IrModule, Opcode, Value, ValueKind};

/// What the simulator then says that it lacks.
const LACKED: &str = "inline assembly";

/// Drops assembly that has no instructions and no result, such as that of Rust's `black_box`, whose work
/// is done once the code is optimised. Any other fails when it is reached, so that the other kernels run.
pub fn replace(module: IrModule, functions: &[Value]) -> Result<()> {
    let report: Value =
        module.function(UNSUPPORTED).ok_or("the simulator's intrinsics are missing")?;
    let is_foreign = |call: &Value| {
        call.opcode() == Opcode::CALL
            && call.callee().kind() == ValueKind::INLINE_ASSEMBLY
            && !call.callee().is_empty_assembly()
    };

    for call in functions.iter().flat_map(|function| function.instructions()).filter(is_foreign) {
        let (builder, result) = (Builder::before(call), call.type_of());
        if result.is_sized() || call.callee().has_instructions() {
            builder.call(report, &[builder.string(LACKED)]);
        }
        if result.is_sized() {
            // The report does not return, so any value will do.
            call.replace_with(builder.load(result, Builder::at_entry_of(call).reserve(result)));
        }
        call.erase();
    }
    Ok(())
}
