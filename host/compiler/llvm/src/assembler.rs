//! Standing in for `ptxas` during a link.
//!
//! The linker has it compile each function apart, with no limit on its registers, and a kernel then gets
//! as many as the hungriest function that it could call. So an `assert` that never fires would slow it.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use offramp_core::image::gpu::CodeContents;
use offramp_system::environment;

use super::Result;

/// The name of the stand-in.
pub const NAME: &str = "ptxas";

/// Beside the stand-in: a link to the real program, a mark of what the code is, and the finished cubin.
const REAL: &str = "real-ptxas";
const IS_WHOLE: &str = "is-whole";
const IS_RUNTIME: &str = "is-runtime";
const FINISHED: &str = "whole.cubin";

/// What a function of the runtime may use. More makes none of its loops quicker.
const RUNTIME_REGISTERS: u32 = 48;

/// What the bitcode of a link is.
#[derive(Clone, Copy)]
pub enum LinkInput {
    /// All the code that there is.
    WholeProgram,
    /// Only the runtime, for kernels that are cubins already.
    Runtime,
}

fn value_of<'a>(arguments: &'a [OsString], option: &str) -> Option<&'a Path> {
    arguments.iter().rev().find_map(|word| word.to_str()?.strip_prefix(option)).map(Path::new)
}

/// Makes `toolkit` a CUDA folder with the stand-in, and has the linker use it. Does nothing if the user has
/// named a `ptxas`, or none is to be found.
pub fn install(toolkit: &Path, bitcode: LinkInput, arguments: &mut Vec<OsString>) -> Result<()> {
    let find = |name: &str| {
        let named = value_of(arguments, "--cuda-path=").map(|root| root.join("bin"));
        let folders = named.into_iter().chain(environment::paths("PATH"));
        std::path::absolute(folders.map(|it| it.join(name)).find(|file| file.is_file())?).ok()
    };
    let (Some(real), Some(linker), None) =
        (find(NAME), find("nvlink"), value_of(arguments, "--ptxas-path="))
    else {
        return Ok(());
    };

    let folder: PathBuf = toolkit.join("bin");
    fs::create_dir(&folder)?;
    symlink(real, folder.join(REAL))?;
    symlink(linker, folder.join("nvlink"))?;
    symlink(env::current_exe()?, folder.join(NAME))?;
    let mark = if let LinkInput::WholeProgram = bitcode { IS_WHOLE } else { IS_RUNTIME };
    fs::write(folder.join(mark), "")?;
    arguments.push([OsStr::new("--cuda-path="), toolkit.as_os_str()].into_iter().collect());
    Ok(())
}

/// If the stand-in has made a finished cubin, makes that the link's output. nvlink passes over such a file.
pub fn deliver(toolkit: &Path, arguments: &[OsString]) -> Result<()> {
    let finished: PathBuf = toolkit.join("bin").join(FINISHED);
    if finished.exists() {
        fs::write(output_of(arguments).unwrap_or("a.out".as_ref()), fs::read(finished)?)?;
    }
    Ok(())
}

fn output_of(arguments: &[OsString]) -> Option<&OsStr> {
    arguments.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| &*pair[1])
}

/// Only a linked cubin says that a kernel's stack is not known, which the plugin must hear of.
fn has_known_stack(arguments: &[OsString]) -> bool {
    let source =
        arguments.iter().find(|word| Path::new(word).extension().is_some_and(|it| it == "s"));
    let contents = source.and_then(|file| CodeContents::read(&fs::read(file).ok()?).ok());
    contents.is_some_and(|contents| contents.unbounded_stack.is_none())
}

/// Runs the real program for the stand-in at `own`, and gives the exit status.
pub fn assemble(own: &Path, arguments: &[OsString]) -> Result<u8> {
    let real: PathBuf = fs::read_link(own.with_file_name(REAL))?;
    if own.with_file_name(IS_WHOLE).exists()
        && has_known_stack(arguments)
        && let Some(output) = output_of(arguments)
    {
        // If something is undefined, nvlink will say so better.
        let whole = arguments.iter().filter(|&word| word != "-c");
        let outcome = Command::new(&real).args(whole).stdout(Stdio::inherit()).output()?;
        if outcome.status.success() {
            eprint!("{}", String::from_utf8_lossy(&outcome.stderr));
            fs::copy(output, own.with_file_name(FINISHED))?;
            return Ok(0);
        }
    }

    let limit = format!("--device-function-maxrregcount={RUNTIME_REGISTERS}");
    let limit = own.with_file_name(IS_RUNTIME).exists().then_some(limit);
    Ok(Command::new(real).args(arguments).args(limit).status()?.code().map_or(1, |code| code as u8))
}
