//! Joining an image with its providers, and removing what ties them to a host program.

use offramp_jit::sycl::Lowering;

use crate::ir::{IrModule, Linkage, Type};
use crate::{Result, link};

pub fn joined(job: &Lowering<'_>) -> Result<IrModule> {
    let module: IrModule = read(job.image)?;
    // Unrelated objects repeat names, and a provider's must not displace the image's own.
    for function in module.functions() {
        if function.is_offered() {
            function.set_linkage(Linkage::EXTERNAL);
        }
    }
    for provider in &job.providers {
        let provider = read(provider).map_err(|why| format!("in a library that it uses, {why}"))?;
        link::link_weakly(module, provider)?;
    }
    // Code for a program would reach its thread-local variables in a way that no library may.
    module.clear_flag("PIE Level");
    Ok(module)
}

fn read(bitcode: &[u8]) -> Result<IrModule> {
    let module = IrModule::parse(bitcode)?;
    let triple: String = module.triple();
    if module.size_of(Type::pointer()) != 8 {
        return Err(format!("the bitcode is for `{triple}`, whose pointers are not 8 bytes").into());
    }
    module.strip_debug_info();
    module.strip_assembly();
    module.drop_lists();
    Ok(module)
}

/// The host's compiler knew nothing of barriers, so any function may hold one.
pub fn make_inlinable(module: IrModule) {
    for function in module.functions() {
        if function.name().starts_with("llvm.") {
            continue;
        }
        function.forget_processor();
        for name in ["noinline", "optnone", "ssp", "sspstrong", "sspreq"] {
            function.remove_attribute(name);
        }
        function.add_attribute("nounwind");
        if !function.is_declaration() {
            function.add_attribute("alwaysinline");
        }
        if !function.is_declaration() || !function.has_attribute("memory") {
            function.add_attribute("convergent");
        }
    }
}

pub fn forget_exceptions(module: IrModule) {
    for function in module.functions().into_iter().filter(|it| !it.is_declaration()) {
        function.remove_personality();
    }
}
