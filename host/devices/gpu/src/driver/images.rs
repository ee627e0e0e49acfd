//! Which images a GPU can run, and turning one into code that its driver loads.

use offramp_core::image::gpu::{
    CodeContents, CodeKind, Vendor, code_object, fatbinary, fit, warp_size_of,
};
use offramp_jit::{Compilation, ImportedVariable, Jit, Target};
use offramp_plugin::table::{FORMAT_BITCODE, Image, Load};

use super::gpu::Gpu;

/// Bitcode usually ends with a table of strings, and that with its target.
const BITCODE_TAIL: usize = 4096;

/// Code in the form that a driver takes.
pub(super) struct Prepared {
    pub(super) code: Vec<u8>,
    /// Unknown if the code is compressed.
    pub(super) contents: Option<CodeContents>,
    pub(super) imports: Vec<ImportedVariable>,
}

/// Bitcode counts unless it is plainly the other vendor's, so as not to start a driver for nothing.
pub(super) fn recognizes(vendor: Vendor, image: &Image<'_>) -> bool {
    let bytes = image.bytes.get();
    if image.format != FORMAT_BITCODE {
        return CodeKind::of(bytes).is_some_and(|kind| kind.vendor() == vendor);
    }
    let tail = &bytes[bytes.len().saturating_sub(BITCODE_TAIL)..];
    let names = |vendor: Vendor| {
        tail.windows(vendor.triple().len()).any(|window| window == vendor.triple().as_bytes())
    };
    names(vendor) || !(names(Vendor::Nvidia) || names(Vendor::Amd))
}

fn read(bytes: &[u8]) -> Result<CodeContents, String> {
    CodeContents::read(bytes).map_err(|why| why.to_string())
}

fn rank_contents(gpu: &Gpu, kind: CodeKind, contents: &CodeContents) -> Result<i32, String> {
    let rank = fit(kind, &contents.arch, &gpu.arch).ok_or_else(|| {
        let what = if kind == CodeKind::Ptx { "PTX" } else { "code" };
        format!("it has {} {what}, which {} cannot run", contents.arch, gpu.arch)
    })?;
    gpu.driver.backend.objection(contents).map_or(Ok(rank), Err)
}

/// The rank of a fat binary's best member, and that member unless it is compressed.
fn best_member<'a>(gpu: &Gpu, bytes: &'a [u8]) -> Result<(i32, Option<&'a [u8]>), String> {
    let members = fatbinary::members(bytes).map_err(|why| why.to_string())?;
    let ranked = members
        .iter()
        .filter_map(|member| Some((fit(member.kind, &member.arch, &gpu.arch)?, member.plain)));
    ranked.max_by_key(|&(rank, _)| rank).ok_or_else(|| {
        let offered: Vec<&str> = members.iter().map(|member| member.arch.as_str()).collect();
        format!("its fat binary has [{}], none of which {} can run", offered.join(", "), gpu.arch)
    })
}

pub(super) fn rank_code(gpu: &Gpu, bytes: &[u8]) -> Result<i32, String> {
    match CodeKind::of(bytes).ok_or("it is not GPU code")? {
        CodeKind::Fatbinary => match best_member(gpu, bytes)? {
            (_, Some(plain)) => rank_code(gpu, plain),
            (rank, None) => Ok(rank),
        },
        kind => rank_contents(gpu, kind, &read(bytes)?),
    }
}

pub(super) fn rank_bitcode(
    gpu: &Gpu,
    vendor: Vendor,
    jit: &Jit,
    bytes: &[u8],
) -> Result<i32, String> {
    let symbols = jit.symbols(bytes)?;
    let arch = &gpu.arch;
    if symbols.vendor != vendor {
        return Err(format!("its bitcode is for {}", symbols.vendor.triple()));
    }
    gpu.driver.backend.jit_target(arch)?;
    let Some(built_for) = symbols.built_for else { return Ok(2) };
    if warp_size_of(&built_for) != gpu.warp_size {
        return Err(format!(
            "its bitcode relies on the warp size of {built_for}, which {arch} does not have"
        ));
    }
    // Bitcode for another GPU compiles too, unless it uses an instruction that this one lacks.
    let kind = if vendor == Vendor::Nvidia { CodeKind::Ptx } else { CodeKind::CodeObject };
    let is_exact = arch.split(':').next() == Some(&built_for);
    Ok(if is_exact { 4 } else { fit(kind, &built_for, arch).map_or(1, |_| 3) })
}

pub(super) fn compile(gpu: &Gpu, jit: &Jit, load: &Load<'_>) -> Result<Prepared, String> {
    let providers = load.providers.get().iter().map(|provider| provider.bytes.get());
    let target = Target::Gpu(gpu.driver.backend.jit_target(&gpu.arch)?);
    let compiled = jit.compile(Compilation::new(load.image.bytes.get(), providers, target))?;
    Ok(Prepared { imports: compiled.imports, ..prepare(gpu, &compiled.code)? })
}

pub(super) fn prepare(gpu: &Gpu, bytes: &[u8]) -> Result<Prepared, String> {
    let kind = CodeKind::of(bytes).ok_or("it is not GPU code")?;
    let (code, contents) = match kind {
        CodeKind::Fatbinary => match best_member(gpu, bytes)? {
            (_, Some(plain)) => return prepare(gpu, plain),
            (_, None) => (bytes.into(), None),
        },
        CodeKind::Cubin => (bytes.into(), Some(read(bytes)?)),
        CodeKind::Ptx => ([bytes, b"\0"].concat(), Some(read(bytes)?)),
        CodeKind::CodeObject => (
            code_object::without_automatic_kernels(bytes).map_err(|why| why.to_string())?,
            Some(read(bytes)?),
        ),
    };
    contents.iter().try_for_each(|contents| rank_contents(gpu, kind, contents).map(drop))?;
    Ok(Prepared { code, contents, imports: Vec::new() })
}
