//! Standing in for the linker of a program's GPU code, where `offramp flags` has the compiler find this
//! program under that linker's name.
//!
//! It gives native code the JIT's repairs, its second try after a crash, and its account of what is missing.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use offramp_core::image::Format;
use offramp_core::image::gpu::{Vendor, warp_size_of};
use offramp_jit::toolkits::{LINKERS, Llvm};
use tempfile::TempDir;

use super::assembler::{self, LinkInput};
use super::ir::{self, IrModule};
use super::repair::regions::RegionSizes;
use super::repair::{self, Repair};
use super::{Result, compile, resources};

/// The real linker: the one beside the compiler that started this, or else the JIT's.
fn find_real(name: &OsStr) -> Result<PathBuf> {
    let compiler = fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
    let beside = |program: PathBuf| Some(program.with_file_name(name)).filter(|it| it.is_file());
    let found = compiler.ok().and_then(beside).or_else(|| beside(Llvm::find().ok()?.linker));
    found.ok_or_else(|| format!("cannot find {} beside the compiler", name.display()).into())
}

/// What the files of a link have in common.
#[derive(Default)]
struct Inputs {
    regions: RegionSizes,
    /// One of their modules, which gives the target of any that is added.
    sample: Option<IrModule>,
    has_bitcode: bool,
    has_finished_code: bool,
    /// The most stack that a call through a pointer is known to take.
    indirect_stack: usize,
}

impl Inputs {
    /// The repaired bitcode, unless it needs no repair or is from a later LLVM than the JIT's.
    fn add_bitcode(&mut self, bitcode: &[u8]) -> Result<Option<Vec<u8>>> {
        ir::load(&Llvm::find()?.library)?;
        self.has_bitcode = true;
        let Ok(module) = IrModule::parse(bitcode) else {
            self.regions.add_unknown();
            return Ok(None);
        };
        self.regions.add_module(module);
        self.sample = Some(module);
        self.indirect_stack = self.indirect_stack.max(resources::indirect_stack(module));

        let (vendor, Some(arch)) = (compile::vendor(module)?, compile::processor(module)) else {
            return Ok(None);
        };
        let machine = compile::gpu_machine(module, vendor, None, &arch)?;
        if repair::repair(module, vendor, warp_size_of(&arch), &machine)? == Repair::NotNeeded {
            return Ok(None);
        }
        module.verify()?;
        module.bitcode().map(Some)
    }

    /// Finished code is flang's if it has a region's function under flang's name for one.
    fn add_object(&mut self, code: &[u8]) {
        self.has_finished_code = true;
        let has = |name: &[u8]| code.windows(name.len()).any(|window| window == name);
        if has(b"__kmpc_parallel_60") {
            let is_flangs = has(b"omp_par") && !has(b"omp_outlined");
            if is_flangs { self.regions.add_flangs() } else { self.regions.add_unknown() }
        }
    }

    /// Bitcode that calls the regions of these inputs, in place of the runtime's function for any.
    /// For AMD it also notes the stack.
    fn addition(&self, vendor: Vendor) -> Result<Option<Vec<u8>>> {
        let mut text: String =
            self.regions.replacement(repair::stack_space(vendor)).unwrap_or_default();
        if vendor == Vendor::Amd && self.sample.is_some() && !self.has_finished_code {
            text += &resources::note_of(self.indirect_stack);
        }
        if text.is_empty() {
            return Ok(None);
        }

        let sample: IrModule = match self.sample {
            Some(module) => module,
            None => {
                ir::load(&Llvm::find()?.library)?;
                let empty =
                    IrModule::parse(format!("target triple = \"{}\"", vendor.triple()).as_bytes())?;
                empty.retarget(&compile::gpu_machine(empty, vendor, None, vendor.default_arch())?);
                empty
            }
        };
        sample.parse_companion(&text)?.bitcode().map(Some)
    }
}

fn repair_inputs(arguments: &mut Vec<OsString>, vendor: Vendor, folder: &Path) -> Result<()> {
    let mut inputs = Inputs::default();
    for (index, argument) in arguments.iter_mut().enumerate() {
        let extension = Path::new(argument).extension().unwrap_or_default();
        let is_object = extension == "o" || extension == "cubin";
        let Some(bytes) = is_object.then(|| fs::read(&argument).ok()).flatten() else { continue };
        if Format::of(&bytes) != Format::Bitcode {
            inputs.add_object(&bytes);
        } else if let Some(bitcode) = inputs.add_bitcode(&bytes)? {
            *argument = folder.join(format!("{index}.o")).into();
            fs::write(argument, bitcode)?;
        }
    }

    if let Some(bitcode) = inputs.addition(vendor)? {
        let file: PathBuf = folder.join("regions.o");
        fs::write(&file, bitcode)?;
        arguments.push(file.into());
    }

    let is_partial: bool = arguments.iter().any(|word| word == "-r" || word == "--relocatable");
    match (vendor, inputs.has_bitcode, inputs.has_finished_code) {
        (Vendor::Nvidia, true, false) if !is_partial => {
            assembler::install(folder, LinkInput::WholeProgram, arguments)
        }
        (Vendor::Nvidia, false, true) => assembler::install(folder, LinkInput::Runtime, arguments),
        _ => Ok(()),
    }
}

/// The names in lld's and nvlink's complaints.
fn undefined_in(errors: &str) -> impl Iterator<Item = &str> {
    errors.lines().filter_map(|line| {
        let of_lld = line
            .split_once("error: undefined ")
            .and_then(|(_, rest)| Some(rest.split_once("symbol: ")?.1));
        of_lld.or_else(|| line.split_once("Undefined reference to '")?.1.split('\'').next())
    })
}

/// Links, and gives the exit status.
pub fn link(name: &OsStr, mut arguments: Vec<OsString>) -> Result<u8> {
    let real = find_real(name)?;
    let folder = TempDir::new()?;
    let vendor = if name == LINKERS[0] { Vendor::Amd } else { Vendor::Nvidia };
    repair_inputs(&mut arguments, vendor, folder.path())?;
    if vendor == Vendor::Amd {
        arguments.extend(["--error-limit=0", "--no-demangle"].map(OsString::from));
    }

    let run = |more: &[&str]| -> io::Result<Output> {
        Command::new(&real).args(&arguments).args(more).output()
    };
    let mut outcome = run(&[])?;
    if outcome.status.code().is_none() {
        eprintln!(
            "offramp: warning: {} crashed, so the code is linked without LLVM's OpenMP optimiser",
            name.display()
        );
        outcome = run(&["-mllvm", "-openmp-opt-disable"])?;
    }

    if outcome.status.success() {
        assembler::deliver(folder.path(), &arguments)?;
    }

    io::stdout().write_all(&outcome.stdout)?;
    io::stderr().write_all(&outcome.stderr)?;
    let missing =
        offramp_core::missing::explain(undefined_in(&String::from_utf8_lossy(&outcome.stderr)));
    if !missing.is_empty() {
        eprintln!("offramp: error: device code uses what nothing defines for a GPU:{missing}");
    }
    Ok(outcome.status.code().map_or(1, |code| code as u8))
}
