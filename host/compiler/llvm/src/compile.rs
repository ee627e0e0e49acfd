//! From bitcode to code for a GPU or the simulator.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fs;
use std::path::Path;

use offramp_core::image::gpu::{Vendor, warp_size_of};
use offramp_jit::protocol::{DUMP_AFTER, DUMP_BEFORE, Effort, MathLibrary};
use offramp_jit::toolkits::{is_vendor_math, ptx_feature};
use offramp_jit::{
    BitcodeSymbols, CONSTRUCTOR, Compilation, Compiled, CompiledKernel, DESTRUCTOR, Target,
};
use offramp_system::environment;

use super::instrument::{self, originals};
use super::ir::{
    self, FileType, IrModule, Linkage, OptLevel, SHARED_MEMORY, TargetMachine, Type, Value,
    ValueKind,
};
use super::link::{self, link_shared};
use super::simulate::{self, Threading};
use super::{Result, repair, resources};

pub fn vendor(module: IrModule) -> Result<Vendor> {
    let triple: String = module.triple();
    let other = || format!("the bitcode is for `{triple}`, which is not nvptx64 or amdgcn").into();
    Vendor::of_triple(&triple).ok_or_else(other)
}

/// The GPU that the module was built for.
pub fn processor(module: IrModule) -> Option<String> {
    module.functions().into_iter().find_map(|function| function.setting("target-cpu"))
}

/// What the module uses and another image would have to define.
pub fn imports(module: IrModule) -> Vec<Value> {
    let is_import = |symbol: &Value| {
        symbol.is_declaration()
            && !symbol.users().is_empty()
            && symbol.address_space() != SHARED_MEMORY
            && !symbol.name().starts_with("llvm.")
    };
    module.symbols().into_iter().filter(is_import).collect()
}

pub fn symbols(image: &[u8]) -> Result<BitcodeSymbols> {
    let module = IrModule::parse(image)?;
    let defined = module.symbols().into_iter().filter(|symbol| symbol.is_offered());
    let imported = imports(module).into_iter().filter(|symbol| !is_vendor_math(&symbol.name()));
    Ok(BitcodeSymbols {
        vendor: vendor(module)?,
        built_for: processor(module),
        defined: defined.map(Value::name).collect(),
        imported: imported
            .map(|symbol| (symbol.name(), symbol.linkage() == Linkage::EXTERNAL_WEAK))
            .collect(),
    })
}

pub fn compile(
    job: &Compilation<'_>,
    math: &MathLibrary,
    effort: Effort,
    linker: &Path,
) -> Result<Compiled> {
    let is_checked: bool = matches!(job.target, Target::Checked { .. });
    let module: IrModule = read(job.image, &job.target)?;
    let vendor = vendor(module)?;
    let built_for: Option<String> = processor(module);
    let mut options: Vec<&CStr> = Vec::new();
    options.extend((effort == Effort::WithoutOpenMp).then_some(c"-openmp-opt-disable"));
    options.extend(instrument::OPTIONS.into_iter().filter(|_| is_checked));
    let arch: &str = match &job.target {
        Target::Gpu(arch) => arch,
        // The simulator runs the code as it would be optimised for the GPU that it was built for.
        Target::Simulator | Target::Checked { .. } => {
            options.extend([
                c"-amdgpu-enable-lower-module-lds=false",
                c"-expand-variadics-override=lowering",
            ]);
            built_for.as_deref().unwrap_or(vendor.default_arch())
        }
    };
    ir::set_options(&options);
    let machine = gpu_machine(module, vendor, built_for.as_deref(), arch)?;
    // clang 19 gives AMD's kernels NVIDIA's annotation too, which LLVM's reader takes at its word.
    kernels(module).into_iter().for_each(|kernel| kernel.make_kernel(vendor));
    add_list_kernel(module, vendor, "llvm.global_ctors", CONSTRUCTOR);
    add_list_kernel(module, vendor, "llvm.global_dtors", DESTRUCTOR);
    let names: HashMap<Value, String> =
        module.variables().into_iter().map(|it| (it, it.name())).collect();
    let exports = link::export_own(module);
    let homes = link_providers(module, job, built_for.as_deref())?;
    if !job.target.is_simulated() {
        link_math(module, math)?;
    }
    let is_unoptimised = effort == Effort::Least
        || kernels(module).iter().any(|kernel| kernel.has_attribute("optnone"));
    link::internalize(module, &exports);
    if !homes.is_empty() {
        machine.run("globaldce", module)?;
    }
    let warp_size: u32 = warp_size_of(arch);
    repair::repair(module, vendor, warp_size, &machine)?;
    repair::regions::narrow_calls(module, repair::stack_space(vendor))?;
    let imported_variables = link::route_imports(module, &homes)?;
    if !job.target.is_simulated() {
        module.functions().into_iter().for_each(Value::forget_processor);
    }
    // NVIDIA's math asks this about the GPU, and only the pipelines that run before linking answer.
    if !job.target.is_simulated() && module.function("__nvvm_reflect").is_some() {
        machine.run("globaldce", module)?;
        machine.run("default<O0>", module)?;
    }
    dump(module, DUMP_BEFORE)?;
    match job.target {
        Target::Checked { with_runtime } => {
            instrument::instrument(module, &machine, with_runtime, names)?
        }
        _ if is_unoptimised => machine.run("always-inline,globaldce", module)?,
        _ => machine.run("lto<O2>", module)?,
    }
    dump(module, DUMP_AFTER)?;
    reject_unresolved(module, &job.target)?;
    if let Err(why) = module.verify() {
        // Less optimisation may mend it, as it may a crash.
        eprintln!("{why}");
        std::process::exit(1);
    }

    let describe = |kernel: Value| CompiledKernel {
        name: kernel.name(),
        parameter_sizes: kernel.passed_types().into_iter().map(|of| module.size_of(of)).collect(),
    };
    let kernels: Vec<CompiledKernel> = kernels(module).into_iter().map(describe).collect();
    let code = match (&job.target, vendor) {
        (Target::Simulator | Target::Checked { .. }, _) => {
            // Instrumented code needs more of a GPU than the program's own.
            if !is_checked {
                resources::enforce(module, vendor, arch)?;
            }
            let threads =
                if is_unoptimised || is_checked { Threading::Fibers } else { Threading::Loops };
            link_shared(linker, &simulate::emit(module, &machine, warp_size, threads)?, &[])?
        }
        (Target::Gpu(_), Vendor::Nvidia) => machine.emit(module, FileType::ASSEMBLY)?,
        (Target::Gpu(_), Vendor::Amd) => {
            let note: String = resources::note_of(resources::indirect_stack(module));
            module.link(module.parse_companion(&note)?)?;
            link_shared(linker, &machine.emit(module, FileType::OBJECT)?, &["--no-undefined"])?
        }
    };
    Ok(Compiled { code, warp_size, kernels, imports: imported_variables })
}

/// Writes the module's text to the file that `variable` names, if it is set.
fn dump(module: IrModule, variable: &str) -> Result<()> {
    let Some(file) = environment::path(variable) else { return Ok(()) };
    fs::write(&file, module.text())
        .map_err(|why| format!("{variable}={} cannot be written: {why}", file.display()).into())
}

fn read(bitcode: &[u8], target: &Target) -> Result<IrModule> {
    let module = IrModule::parse(bitcode)?;
    if matches!(target, Target::Checked { .. }) {
        return originals::restore(module);
    }
    originals::discard(module);
    Ok(module)
}

fn link_providers(
    module: IrModule,
    job: &Compilation<'_>,
    built_for: Option<&str>,
) -> Result<link::Homes> {
    let mut homes = link::Homes::new();

    for (index, provider) in job.providers.iter().enumerate() {
        let provider: IrModule = read(provider, &job.target)?;
        if vendor(provider)? != vendor(module)? {
            return Err(
                "it imports from a library that is built for the other vendor's GPUs".into()
            );
        }
        if let Some((own, other)) = built_for.zip(processor(provider))
            && warp_size_of(own) != warp_size_of(&other)
        {
            return Err(format!(
                "it imports from a library that is built for {other}, which has another warp size"
            )
            .into());
        }
        link::link_provider(module, provider, index, &mut homes)?;
    }

    Ok(homes)
}

fn kernels(module: IrModule) -> Vec<Value> {
    module
        .functions()
        .into_iter()
        .filter(|function| function.is_kernel() && !function.is_local())
        .collect()
}

pub fn gpu_machine(
    module: IrModule,
    vendor: Vendor,
    built_for: Option<&str>,
    arch: &str,
) -> Result<TargetMachine> {
    if Vendor::of_arch(arch) != Some(vendor) {
        return Err(format!(
            "the bitcode is for {}, so it cannot be compiled for {arch}",
            module.triple()
        )
        .into());
    }
    if let Some(built_for) =
        built_for.filter(|built_for| warp_size_of(built_for) != warp_size_of(arch))
    {
        return Err(format!(
            "the bitcode relies on the warp size of {built_for}, which {arch} does not have"
        )
        .into());
    }

    let mut parts = arch.split(':');
    let processor = parts.next().unwrap_or_default();
    let features = match vendor {
        Vendor::Nvidia => ptx_feature(processor).into(),
        // `xnack+` is spelled `+xnack` as a feature.
        Vendor::Amd => parts
            .filter_map(|part| part.split_at_checked(part.len().checked_sub(1)?))
            .map(|(name, sign)| format!("{sign}{name}"))
            .collect::<Vec<String>>()
            .join(","),
    };
    TargetMachine::new(&module.triple(), processor, &features, OptLevel::DEFAULT)
}

/// Replaces LLVM's list of constructors or destructors with a kernel that calls them.
fn add_list_kernel(module: IrModule, vendor: Vendor, list: &str, name: &CStr) {
    let Some(list) = module.variable(list) else { return };
    let record = |record: Value| match record.operands()[..] {
        [priority, function, ..] if function.kind() == ValueKind::FUNCTION => {
            Some((priority.integer()?, function))
        }
        _ => None,
    };
    let mut calls: Vec<(u64, Value)> =
        list.initializer().into_iter().flat_map(Value::operands).filter_map(record).collect();
    calls.sort_by_key(|&(priority, _)| priority);
    if name == DESTRUCTOR {
        calls.reverse();
    }
    list.delete();
    let (kernel, builder) = module.define(&name.to_string_lossy(), Type::procedure(&[]));
    kernel.make_kernel(vendor);
    for (_, function) in calls {
        builder.call(function, &[]);
    }
    builder.finish();
}

fn link_math(module: IrModule, library: &MathLibrary) -> Result<()> {
    let Some(wanted) =
        imports(module).into_iter().map(Value::name).find(|name| is_vendor_math(name))
    else {
        return Ok(());
    };
    let files = library
        .as_ref()
        .map_err(|why| format!("`{wanted}` needs the vendor's math library, but {why}"))?;
    files.iter().try_for_each(|file| link::link_weakly(module, IrModule::parse(&fs::read(file)?)?))
}

fn reject_unresolved(module: IrModule, target: &Target) -> Result<()> {
    /// NVIDIA's driver supplies these, and LLVM's own device runtime counts on it.
    const OF_THE_DRIVER: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];
    let has_driver =
        matches!(target, Target::Gpu(arch) if Vendor::of_arch(arch) == Some(Vendor::Nvidia));
    let is_supplied = |name: &str| {
        has_driver && OF_THE_DRIVER.contains(&name) || target.is_simulated() && is_vendor_math(name)
    };
    let required =
        imports(module).into_iter().filter(|symbol| symbol.linkage() != Linkage::EXTERNAL_WEAK);
    let missing: Vec<String> =
        required.map(Value::name).filter(|name| !is_supplied(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let missing = offramp_core::missing::explain(missing.iter().map(String::as_str));
    Err(format!("device code uses what nothing defines for a GPU:{missing}").into())
}
