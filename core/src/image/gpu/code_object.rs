//! AMD's machine code, of version 4 and later.

use alloc::string::String;
use alloc::vec::Vec;

use object::elf;
use object::read::elf::{SectionHeader, Sym};

use super::message_pack::Packed;
use super::{CodeContents, for_each_definition, stack};
use crate::image::elf::{ENDIAN, Elf};
use crate::image::{Allowance, ImageError};

const NT_AMDGPU_METADATA: u32 = 32;
const OLDEST_VERSION: u8 = 4;

/// The header counts versions from 2.
const FIRST_VERSION: u8 = 2;

/// As long as `init` and `fini`. HIP takes any kind but those two for an ordinary kernel.
const ORDINARY: &[u8; 4] = b"none";

/// A file has several of these if it was linked from several objects.
fn metadata<'a>(file: &Elf<'a>) -> Result<Vec<Packed<'a>>, ImageError> {
    let mut documents: Vec<Packed<'a>> = Vec::new();
    let mut allowance = Allowance::of(file.bytes());
    for section in file.sections().iter() {
        let Some(mut notes) = section.notes(ENDIAN, file.bytes())? else { continue };
        allowance.spend(section.data(ENDIAN, file.bytes())?)?;
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(ENDIAN) == NT_AMDGPU_METADATA {
                documents.push(Packed::take(&mut note.desc())?);
            }
        }
    }
    Ok(documents)
}

fn kernels<'a>(documents: &[Packed<'a>]) -> impl Iterator<Item = Packed<'a>> {
    documents.iter().flat_map(|document| document.items("amdhsa.kernels"))
}

/// The target `amdgcn-amd-amdhsa--gfx90a:xnack-` gives `gfx90a:xnack-`.
fn arch_in(documents: &[Packed<'_>]) -> Option<String> {
    let targets = documents.iter().filter_map(|it| it.get("amdhsa.target")?.text());
    let (_, arch) = targets.filter_map(|target| target.split_once("--")).next_back()?;
    (!arch.is_empty()).then(|| arch.into())
}

pub(super) fn arch(bytes: &[u8]) -> Option<String> {
    arch_in(&metadata(&Elf::parse(bytes).ok()?).ok()?)
}

/// The vector and the scalar registers of a kernel.
pub fn registers(bytes: &[u8], kernel: &str) -> Option<[usize; 2]> {
    let documents: Vec<Packed<'_>> = metadata(&Elf::parse(bytes).ok()?).ok()?;
    let found =
        kernels(&documents).find(|it| it.get(".name").and_then(Packed::text) == Some(kernel))?;
    Some([found.get(".vgpr_count")?.size()?, found.get(".sgpr_count")?.size()?])
}

fn parameter_sizes(kernel: Packed<'_>) -> Option<Vec<usize>> {
    let is_visible = |argument: &Packed<'_>| {
        let kind = argument.get(".value_kind").and_then(Packed::text);
        !kind.is_some_and(|kind| kind.starts_with("hidden_"))
    };
    kernel.items(".args").filter(is_visible).map(|argument| argument.get(".size")?.size()).collect()
}

pub(super) fn read(bytes: &[u8]) -> Result<CodeContents, ImageError> {
    let file = Elf::parse(bytes)?;
    let version = file.header().e_ident.abi_version.saturating_add(FIRST_VERSION);
    if version < OLDEST_VERSION {
        return Err(ImageError::OldCodeObject { version, oldest: OLDEST_VERSION });
    }

    let documents = metadata(&file)?;
    let arch = arch_in(&documents).ok_or(ImageError::Invalid("its code object names no target"))?;
    let mut contents = CodeContents { arch, version, ..CodeContents::default() };
    let mut direct_stack: Option<usize> = None;
    for kernel in kernels(&documents) {
        let name = kernel.get(".name").and_then(Packed::text);
        let name = name.ok_or(ImageError::Invalid("a kernel has no name"))?;
        contents.kernels.insert(name.into(), parameter_sizes(kernel));
        if kernel.get(".uses_dynamic_stack").is_some_and(Packed::is_true) {
            let known = kernel.get(".private_segment_fixed_size").and_then(Packed::size);
            direct_stack = direct_stack.max(known.or(Some(0)));
        }
    }

    for_each_definition(&file, elf::SHT_DYNSYM, |name, symbol| {
        if symbol.st_type() == elf::STT_OBJECT {
            contents.variables.insert(name, symbol.st_size(ENDIAN) as usize);
        }
    })?;

    let notes =
        contents.variables.keys().filter_map(|it| it.strip_prefix(stack::INDIRECT_NOTE_PREFIX));
    let indirect_stack: Option<usize> = notes.filter_map(|digits| digits.parse().ok()).max();
    contents.unbounded_stack = direct_stack.map(|direct| stack::on_amd(direct, indirect_stack));
    Ok(contents)
}

/// The `.kind` of each kernel that HIP runs by itself, as it loads or unloads the code object.
pub fn automatic_kernels(bytes: &[u8]) -> Result<Vec<&str>, ImageError> {
    let documents = metadata(&Elf::parse(bytes)?)?;
    let kinds = kernels(&documents).filter_map(|kernel| kernel.get(".kind")?.text());
    Ok(kinds.filter(|&kind| kind == "init" || kind == "fini").collect())
}

/// A copy in which HIP runs no kernel by itself. It would run the constructors before the image has
/// its heap, its console and its device number.
pub fn without_automatic_kernels(bytes: &[u8]) -> Result<Vec<u8>, ImageError> {
    let mut copy: Vec<u8> = bytes.into();
    for kind in automatic_kernels(bytes)? {
        let offset = kind.as_ptr().addr() - bytes.as_ptr().addr();
        copy[offset..][..ORDINARY.len()].copy_from_slice(ORDINARY);
    }
    Ok(copy)
}
