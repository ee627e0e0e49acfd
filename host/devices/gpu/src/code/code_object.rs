//! AMD's machine code, of version 4 and later.

use object::elf;
use object::read::elf::{SectionHeader, Sym};
use offramp_core::image::elf::{ENDIAN, Elf};
use rmpv::ValueRef;
use rmpv::decode::read_value_ref_with_max_depth;

use super::{Allowance, Contents, for_each_definition, spend};

const NT_AMDGPU_METADATA: u32 = 32;
const OLDEST_VERSION: u8 = 4;

/// The header counts versions from 2.
const FIRST_VERSION: u8 = 2;

/// The metadata nests five deep, and the reader counts each level twice.
const MAX_DEPTH: usize = 32;

/// As long as `init` and `fini`. HIP takes any kind but those two for an ordinary kernel.
const ORDINARY: &[u8; 4] = b"none";

fn get<'a, 'b>(map: &'b ValueRef<'a>, key: &str) -> Option<&'b ValueRef<'a>> {
    let ValueRef::Map(pairs) = map else { return None };
    pairs.iter().find(|(name, _)| as_text(name) == Some(key)).map(|(_, value)| value)
}

fn as_text<'a>(value: &ValueRef<'a>) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.into_str() } else { None }
}

fn list<'a, 'b>(map: &'b ValueRef<'a>, key: &str) -> &'b [ValueRef<'a>] {
    if let Some(ValueRef::Array(items)) = get(map, key) { items } else { &[] }
}

/// A file has several of these if it was linked from several objects.
fn metadata<'a>(file: &Elf<'a>, bytes: &'a [u8]) -> Result<Vec<ValueRef<'a>>, String> {
    let damaged = |why: &dyn std::fmt::Display| format!("its metadata is damaged: {why}");
    let (mut documents, mut allowance) = (Vec::new(), Allowance::of(bytes));
    for section in file.sections().iter() {
        let notes = section.notes(ENDIAN, bytes).map_err(|why| damaged(&why))?;
        let Some(mut notes) = notes else { continue };
        spend(&mut allowance, section.data(ENDIAN, bytes))?;
        while let Some(note) = notes.next().map_err(|why| damaged(&why))? {
            if note.name() == b"AMDGPU" && note.n_type(ENDIAN) == NT_AMDGPU_METADATA {
                let document = read_value_ref_with_max_depth(&mut note.desc(), MAX_DEPTH);
                documents.push(document.map_err(|why| damaged(&why))?);
            }
        }
    }
    Ok(documents)
}

pub(super) fn read(bytes: &[u8]) -> Result<Contents, String> {
    let file = Elf::parse(bytes).map_err(|why| why.to_string())?;
    let version = file.header().e_ident.abi_version.saturating_add(FIRST_VERSION);
    if version < OLDEST_VERSION {
        return Err(format!(
            "its code object has version {version}, and {OLDEST_VERSION} is the oldest known"
        ));
    }
    let mut contents = Contents { version, ..Contents::default() };
    for document in metadata(&file, bytes)? {
        let target = get(&document, "amdhsa.target").and_then(as_text);
        if let Some((_, arch)) = target.and_then(|target| target.split_once("--")) {
            contents.arch = arch.into();
        }
        for kernel in list(&document, "amdhsa.kernels") {
            let name = get(kernel, ".name").and_then(as_text).ok_or("a kernel has no name")?;
            let is_visible = |argument: &&ValueRef<'_>| {
                let kind = get(argument, ".value_kind").and_then(as_text);
                !kind.is_some_and(|kind| kind.starts_with("hidden_"))
            };
            let visible = list(kernel, ".args").iter().filter(is_visible);
            let sizes = visible.map(|argument| Some(get(argument, ".size")?.as_u64()? as usize));
            contents.kernels.insert(name.into(), sizes.collect());
        }
    }
    if contents.arch.is_empty() {
        return Err("its code object names no target".into());
    }
    for_each_definition((&file, bytes), elf::SHT_DYNSYM, |name, symbol| {
        if symbol.st_type() == elf::STT_OBJECT {
            contents.variables.insert(name, symbol.st_size(ENDIAN) as usize);
        }
    })?;
    Ok(contents)
}

/// The `.kind` of each kernel that HIP runs by itself, as it loads or unloads the code object.
pub fn automatic_kernels(bytes: &[u8]) -> Result<Vec<&str>, String> {
    let file = Elf::parse(bytes).map_err(|why| why.to_string())?;
    let documents = metadata(&file, bytes)?;
    let kernels = documents.iter().flat_map(|document| list(document, "amdhsa.kernels"));
    let kinds = kernels.filter_map(|kernel| as_text(get(kernel, ".kind")?));
    Ok(kinds.filter(|&kind| kind == "init" || kind == "fini").collect())
}

/// A copy in which HIP runs no kernel by itself. It would run the constructors before the image has
/// its heap, its console and its device number.
pub fn without_automatic_kernels(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut copy: Vec<u8> = bytes.into();
    for kind in automatic_kernels(bytes)? {
        let offset = kind.as_ptr().addr() - bytes.as_ptr().addr();
        copy[offset..][..ORDINARY.len()].copy_from_slice(ORDINARY);
    }
    Ok(copy)
}
