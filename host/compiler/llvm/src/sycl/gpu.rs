//! Making a flattened kernel what a compiler for NVIDIA or AMD would have emitted.

use offramp_core::image::gpu::Vendor;
use offramp_jit::sycl::Destination;
use offramp_jit::toolkits::ptx_feature;

use super::reflection::BUILTIN_PREFIX;
use super::supply;
use crate::Result;
use crate::ir::{Builder, GLOBAL_MEMORY, Machine, Module, Type, Value, linkage, llvm, opcode};

const AMD_PRIVATE_MEMORY: u32 = 5;

/// Intrinsics that a host leaves to its C library, and that GPUs lack or only approximate.
const LIBRARY_INTRINSICS: &str =
    "acos asin atan atan2 cos cosh exp exp10 exp2 ldexp log log10 log2 pow powi sin sinh tan tanh";

pub fn finish(
    module: Module,
    kernel: Value,
    vendor: Vendor,
    destination: &Destination,
) -> Result<Vec<u8>> {
    let processor: &str = destination.processor();
    let features: &str = if vendor == Vendor::Nvidia { ptx_feature(processor) } else { "" };
    let machine = Machine::new(vendor.triple(), processor, features, 2)?;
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
fn move_variables(module: Module) {
    for old in module.variables() {
        if old.address_space() != 0 || old.is_declaration() {
            continue;
        }
        let name = c"__offramp_constant".as_ptr();
        let new =
            llvm!(AddGlobalInAddressSpace(module.0, old.content_type().0, name, GLOBAL_MEMORY));
        let (content, alignment) = (llvm!(GetInitializer(old.0)), llvm!(GetAlignment(old.0)));
        llvm!(SetInitializer(new, content));
        llvm!(SetAlignment(new, alignment));
        llvm!(SetGlobalConstant(new, old.is_constant().into()));
        Value(new).set_linkage(linkage::INTERNAL);
        old.replace_with(Value(llvm!(ConstAddrSpaceCast(new, Type::pointer().0))));
        old.delete();
    }
}

/// AMD's stack is an address space of its own, which the target's layout now gives a new variable.
fn move_stacks(module: Module) {
    for marker in module.functions() {
        if marker.name().starts_with("llvm.lifetime.") {
            for call in marker.calls() {
                llvm!(InstructionEraseFromParent(call.0));
            }
        }
    }
    for old in module.functions().into_iter().flat_map(Value::instructions) {
        if llvm!(GetInstructionOpcode(old.0)) != opcode::ALLOCATE
            || old.address_space() == AMD_PRIVATE_MEMORY
        {
            continue;
        }
        let (builder, count) = (Builder::before(old), old.operands()[0]);
        let (of, alignment) = (llvm!(GetAllocatedType(old.0)), llvm!(GetAlignment(old.0)));
        let new = Value(llvm!(BuildArrayAlloca(builder.0, of, count.0, c"".as_ptr())));
        llvm!(SetAlignment(new.0, alignment));
        old.replace_with(builder.cast_pointer(new, Type::pointer()));
        llvm!(InstructionEraseFromParent(old.0));
    }
}

/// Turns the math that the host's compiler made intrinsics or instructions back into builtins.
fn call_library_math(module: Module) {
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
        if llvm!(GetInstructionOpcode(instruction.0)) == opcode::REAL_REMAINDER
            && of.is_real()
            && let size @ (4 | 8) = module.size_of(of)
        {
            let fmod: Value = builtin(&format!("fmod_f{}", 8 * size), of.function(&[of, of]));
            instruction
                .replace_with(Builder::before(instruction).call(fmod, &instruction.operands()));
            llvm!(InstructionEraseFromParent(instruction.0));
        }
    }
}
