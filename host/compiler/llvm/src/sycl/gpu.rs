//! Making a flattened kernel what a compiler for NVIDIA or AMD would have emitted.

use offramp_core::image::gpu::Vendor;
use offramp_jit::sycl::LoweringTarget;
use offramp_jit::toolkits::ptx_feature;

use super::reflection::BUILTIN_PREFIX;
use super::supply;
use crate::Result;
use crate::ir::{
    Builder, GLOBAL_MEMORY, IrModule, Linkage, Opcode, OptLevel, TargetMachine, Type, Value,
};

const AMD_PRIVATE_MEMORY: u32 = 5;

/// Intrinsics that a host leaves to its C library, and that GPUs lack or only approximate.
const LIBRARY_INTRINSICS: &str =
    "acos asin atan atan2 cos cosh exp exp10 exp2 ldexp log log10 log2 pow powi sin sinh tan tanh";

pub fn finish(
    module: IrModule,
    kernel: Value,
    vendor: Vendor,
    destination: &LoweringTarget,
) -> Result<Vec<u8>> {
    let processor: &str = destination.processor();
    let features: &str = if vendor == Vendor::Nvidia { ptx_feature(processor) } else { "" };
    let machine = TargetMachine::new(vendor.triple(), processor, features, OptLevel::DEFAULT)?;
    module.retarget(&machine);

    move_variables(module);
    if vendor == Vendor::Amd {
        move_stacks(module);
    }

    call_library_math(module);
    let unresolved = supply::builtins(module, destination, &[])?;

    kernel.remove_attribute("alwaysinline");
    kernel.export();
    kernel.make_kernel(vendor);
    kernel.add_setting("uniform-work-group-size", "true");
    for function in module.functions().into_iter().filter(|it| !it.is_declaration()) {
        function.remove_attribute("uwtable");
        function.add_setting("frame-pointer", "none");
        function.add_setting("target-cpu", processor);
    }

    machine.run("always-inline,globaldce,lto-pre-link<O2>", module)?;
    unresolved.refuse(module)?;
    module.bitcode()
}

/// A GPU has no variables in the generic address space.
fn move_variables(module: IrModule) {
    for old in module.variables() {
        if old.address_space() != 0 || old.is_declaration() {
            continue;
        }

        let new = module.add_variable("__offramp_constant", old.content_type(), GLOBAL_MEMORY);
        new.set_initializer(old.initializer());
        new.set_alignment(old.alignment());
        new.set_constant(old.is_constant());
        new.set_linkage(Linkage::INTERNAL);

        old.replace_with(new.generic_address());
        old.delete();
    }
}

/// AMD's stack is an address space of its own, which the target's layout now gives a new variable.
fn move_stacks(module: IrModule) {
    for marker in module.functions() {
        if marker.name().starts_with("llvm.lifetime.") {
            for call in marker.calls() {
                call.erase();
            }
        }
    }
    for old in module.functions().into_iter().flat_map(Value::instructions) {
        if old.opcode() != Opcode::ALLOCATE || old.address_space() == AMD_PRIVATE_MEMORY {
            continue;
        }
        let builder = Builder::before(old);
        let new = builder.reserve_array(old.allocated_type(), old.operands()[0]);
        new.set_alignment(old.alignment());
        old.supersede(builder.cast_pointer(new, Type::pointer()));
    }
}

/// Turns the math that the host's compiler made intrinsics or instructions back into builtins.
fn call_library_math(module: IrModule) {
    let builtin =
        |name: &str, signature: Type| module.declare(&format!("{BUILTIN_PREFIX}{name}"), signature);
    for intrinsic in module.functions() {
        if let ["llvm", name, width @ ("f32" | "f64"), ..] =
            intrinsic.name().split('.').collect::<Vec<&str>>()[..]
            && LIBRARY_INTRINSICS.split(' ').any(|known| known == name)
        {
            let name: &str = if name == "powi" { "pown" } else { name };
            intrinsic.replace_with(builtin(&format!("{name}_{width}"), intrinsic.content_type()));
        }
    }
    for instruction in module.functions().into_iter().flat_map(Value::instructions) {
        let of: Type = instruction.type_of();
        if instruction.opcode() == Opcode::REAL_REMAINDER
            && of.is_real()
            && let size @ (4 | 8) = module.size_of(of)
        {
            let fmod: Value = builtin(&format!("fmod_f{}", 8 * size), of.function(&[of, of]));
            instruction.supersede(Builder::before(instruction).call(fmod, &instruction.operands()));
        }
    }
}
