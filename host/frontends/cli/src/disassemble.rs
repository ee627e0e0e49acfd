//! `offramp disassemble`.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::Args;
use offramp_core::image::gpu::{CodeKind, Vendor, code_object, fit};
use offramp_inspect::{FileReport, ImageReport, OffloadModel, list_contents};
use offramp_jit::toolkits::Llvm;
use offramp_jit::{Compilation, Jit, Target};
use offramp_system::text::printable;

use crate::installation::Installation;

#[derive(Args)]
pub struct DisassembleOptions {
    /// The GPU, such as sm_90 or gfx942. This machine need not have it
    #[arg(long)]
    arch: String,
    /// Any file that `offramp inspect` reads
    file: PathBuf,
    /// The kernel's number, symbol or name as `offramp inspect` shows it, or a part of the name
    kernel: String,
}

pub fn run(installation: &Installation, request: &DisassembleOptions) -> Result<ExitCode> {
    // Any part of the text may come from a file.
    let clean = |text: &str| -> Vec<String> {
        text.lines().map(|line| printable(&line.replace('\t', "    "))).collect()
    };
    match listing(installation, request) {
        Ok(text) => crate::print(&(clean(&text).join("\n") + "\n")),
        Err(error) => Err(anyhow!(clean(&format!("{error:#}")).join("\n  "))),
    }
}

fn listing(
    installation: &Installation,
    DisassembleOptions { arch, file, kernel }: &DisassembleOptions,
) -> Result<String> {
    let vendor: Vendor = Vendor::of_arch(arch).with_context(|| {
        format!("`{arch}` is not a GPU's architecture, as `sm_90` and `gfx942` are")
    })?;
    let (path, mut file) = (file.display(), FileReport::open(file));
    file.errors.first().map_or(Ok(()), |why| Err(anyhow!("{path}: {why}")))?;
    let jit: Jit = crate::inspect::jit(installation).map_err(Error::msg)?;
    list_contents(&mut file, Ok(&jit));

    let versions = file.find_kernel(kernel).map_err(|lines| anyhow!(lines.join("\n")))?;
    let ranked = versions.iter().filter_map(|it| Some((rank(it.0, vendor, arch)?, it)));
    let (_, (image, kernel)) = ranked.max_by_key(|&(rank, _)| rank).with_context(|| {
        format!("{path} has no bitcode, PTX or code object of `{kernel}` for {arch}")
    })?;
    let code: Vec<u8> = match CodeKind::of(&image.bytes) {
        Some(_) => image.bytes.clone(),
        None => {
            let compilation = Compilation::new(&image.bytes, [], Target::Gpu(arch.clone()));
            jit.compile(compilation).map_err(Error::msg)?.code
        }
    };

    let (name, symbol) = (&kernel.names.name, &kernel.names.symbol);
    let (registers, text) = match vendor {
        Vendor::Nvidia => {
            let registers: String = match jit.assembled_registers(&code, arch, symbol) {
                Ok(count) => format!("{count} registers"),
                Err(why) => format!("its registers are not known: {}", why.replace('\n', "; ")),
            };
            (registers, without_other_kernels(&String::from_utf8_lossy(&code), symbol))
        }
        Vendor::Amd => {
            let [vector, scalar] = code_object::registers(&code, symbol)
                .context("the code object does not record the kernel's registers")?;
            (format!("{vector} vector and {scalar} scalar registers"), disassemble(&code, symbol)?)
        }
    };
    Ok(format!("// {name} on {arch}: {registers}\n{text}"))
}

/// As a device would choose, among the images that have text or can be given it.
fn rank(image: &ImageReport, vendor: Vendor, arch: &str) -> Option<i32> {
    match CodeKind::of(&image.bytes) {
        Some(kind @ (CodeKind::Ptx | CodeKind::CodeObject)) => {
            fit(kind, image.arch.as_ref()?, arch)
        }
        Some(CodeKind::Cubin | CodeKind::Fatbinary) => None,
        None => {
            let is_vendors: bool = Vendor::of_triple(image.triple.as_ref()?) == Some(vendor);
            (is_vendors && image.model != OffloadModel::Sycl).then_some(0)
        }
    }
}

/// One kernel of the PTX. A function ends with the first closing brace that starts a line.
fn without_other_kernels(ptx: &str, symbol: &str) -> String {
    let heading: String = format!(".entry {symbol}(");
    let mut kept: Vec<&str> = Vec::new();
    for line in ptx.lines().skip_while(|line| !line.contains(&heading)) {
        kept.push(line);
        if line == "}" {
            return kept.join("\n");
        }
    }
    // It is laid out in another way than LLVM's.
    ptx.into()
}

fn disassemble(code: &[u8], symbol: &str) -> Result<String> {
    let program: PathBuf = Llvm::find().map_err(Error::msg)?.linker.with_file_name("llvm-objdump");
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, code)?;

    let mut command = Command::new(&program);
    command.arg(format!("--disassemble-symbols={symbol}")).arg(file.path());
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(
        output.status.success(),
        "llvm-objdump failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.lines().skip_while(|line| !line.ends_with(">:")).collect::<Vec<&str>>().join("\n"))
}
