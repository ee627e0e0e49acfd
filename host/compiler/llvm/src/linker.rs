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
use offramp_core::image::gpu::warp_size_of;
use offramp_jit::toolkits::{LINKERS, Llvm};
use tempfile::TempDir;

use super::ir::{self, IrModule};
use super::repair::{self, Repair};
use super::{Result, compile};

/// The real linker: the one beside the compiler that started this, or else the JIT's.
fn find_real(name: &OsStr) -> Result<PathBuf> {
    let compiler = fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
    let beside = |program: PathBuf| Some(program.with_file_name(name)).filter(|it| it.is_file());
    let found = compiler.ok().and_then(beside).or_else(|| beside(Llvm::find().ok()?.linker));
    found.ok_or_else(|| format!("cannot find {} beside the compiler", name.display()).into())
}

/// The repaired bitcode, unless it needs no repair or is from a later LLVM than the JIT's.
fn repaired(bitcode: &[u8]) -> Result<Option<Vec<u8>>> {
    ir::load(&Llvm::find()?.library)?;
    let Ok(module) = IrModule::parse(bitcode) else { return Ok(None) };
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

fn repair_inputs(arguments: &mut [OsString], folder: &Path) -> Result<()> {
    for (index, argument) in arguments.iter_mut().enumerate() {
        let is_object = Path::new(argument).extension().is_some_and(|extension| extension == "o");
        let bitcode = is_object
            .then(|| fs::read(&argument).ok())
            .flatten()
            .filter(|it| Format::of(it) == Format::Bitcode);
        if let Some(bitcode) = bitcode.map(|bitcode| repaired(&bitcode)).transpose()?.flatten() {
            *argument = folder.join(format!("{index}.o")).into();
            fs::write(argument, bitcode)?;
        }
    }
    Ok(())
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
    repair_inputs(&mut arguments, folder.path())?;
    if name == LINKERS[0] {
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

    io::stdout().write_all(&outcome.stdout)?;
    io::stderr().write_all(&outcome.stderr)?;
    let missing =
        offramp_core::missing::explain(undefined_in(&String::from_utf8_lossy(&outcome.stderr)));
    if !missing.is_empty() {
        eprintln!("offramp: error: device code uses what nothing defines for a GPU:{missing}");
    }
    Ok(outcome.status.code().map_or(1, |code| code as u8))
}
