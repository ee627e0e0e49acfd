//! NVIDIA's machine code.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use object::elf;
use object::read::elf::{SectionHeader, Sym};

use super::{CodeContents, MAX_PARAMETERS, for_each_definition, stack};
use crate::image::elf::{ENDIAN, Elf, header_of};
use crate::image::{Allowance, ImageError};

/// From this version of a cubin on, which came with sm_100, the flags have another layout.
const SECOND_ABI: u8 = 8;

/// The bit of `st_other` that marks a kernel.
const IS_KERNEL: u8 = 0x10;

/// The type that a variable has until the cubin is linked.
const STT_CUDA_OBJECT: u8 = 13;

/// With a kernel's name, this names the section that has its attributes.
const ATTRIBUTES_PREFIX: &[u8] = b".nv.info.";

/// An attribute of this form has a length and that many bytes. The others have two bytes.
const SIZED_FORM: u8 = 4;
const PARAMETER: u8 = 0x17;
const LARGE_PARAMETER: u8 = 0x45;

/// This section has attributes of functions. Each is a symbol's index and a number.
const FUNCTION_ATTRIBUTES: &str = ".nv.info";
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;
const REGISTER_COUNT: u8 = 0x2F;
const UNKNOWN_SIZE: u32 = u32::MAX;

/// CUDA 13 no longer marks `sm_90a` and its kin in the flags, but with an attribute in this section.
const COMPATIBILITY: &str = ".nv.compat";
const IS_SPECIFIC: u8 = 9;

/// The number and the value of each attribute in a section, or nothing for one that is cut short.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = Option<(u8, &[u8])>> {
    core::iter::from_fn(move || {
        let (header @ &[form, attribute, low, high], rest) = bytes.split_first_chunk()?;
        let len = if form == SIZED_FORM { u16::from_le_bytes([low, high]).into() } else { 0 };
        let parts = rest.split_at_checked(len);
        bytes = parts.map_or(&[], |(_, rest)| rest);
        Some(
            parts.map(|(sized, _)| {
                (attribute, if form == SIZED_FORM { sized } else { &header[2..] })
            }),
        )
    })
}

fn is_marked_specific(bytes: &[u8]) -> bool {
    let marks = Elf::parse(bytes).ok().and_then(|file| file.section(COMPATIBILITY));
    attributes(marks.unwrap_or_default()).any(|it| matches!(it, Some((IS_SPECIFIC, [1, ..]))))
}

pub(super) fn arch(bytes: &[u8]) -> Option<String> {
    let header = header_of(bytes)?;
    let flags: u32 = header.e_flags.get(ENDIAN);
    let (number, is_specific) = match header.e_ident.abi_version {
        ..SECOND_ABI => (flags & 0xFF, flags & 0x800 != 0),
        _ => (flags >> 8 & 0xFF, flags & 0x8 != 0 || is_marked_specific(bytes)),
    };
    (number > 0).then(|| format!("sm_{number}{}", if is_specific { "a" } else { "" }))
}

pub(super) fn read(bytes: &[u8]) -> Result<CodeContents, ImageError> {
    let file = Elf::parse(bytes)?;
    let arch = arch(bytes).ok_or(ImageError::Invalid("its cubin names no target"))?;
    let mut contents = CodeContents { arch, ..CodeContents::default() };

    for_each_definition(&file, elf::SHT_SYMTAB, |name, symbol| match symbol.st_type() {
        elf::STT_FUNC if symbol.st_other() & IS_KERNEL != 0 => {
            contents.kernels.insert(name, None);
        }
        elf::STT_OBJECT | STT_CUDA_OBJECT => {
            contents.variables.insert(name, symbol.st_size(ENDIAN) as usize);
        }
        _ => {}
    })?;

    let mut allowance = Allowance::of(bytes);
    for section in file.sections().iter() {
        let name = allowance.spend(file.sections().section_name(ENDIAN, section)?)?;
        if let Some(kernel) = name.strip_prefix(ATTRIBUTES_PREFIX)
            && let Some(sizes) = contents.kernels.get_mut(&*String::from_utf8_lossy(kernel))
        {
            *sizes = parameter_sizes(allowance.spend(section.data(ENDIAN, bytes)?)?);
            if sizes.as_ref().is_some_and(|sizes| sizes.len() > MAX_PARAMETERS) {
                return Err(ImageError::TooManyParameters(MAX_PARAMETERS));
            }
        }
    }

    read_resources(&file, &mut contents)?;
    Ok(contents)
}

fn read_resources(file: &Elf<'_>, contents: &mut CodeContents) -> Result<(), ImageError> {
    let symbols = file.sections().symbols(ENDIAN, file.bytes(), elf::SHT_SYMTAB)?;
    let mut allowance = Allowance::of(file.bytes());
    let (mut kernels, mut functions) = (BTreeMap::<u32, usize>::new(), Vec::<usize>::new());
    let mut unbounded: Vec<u32> = Vec::new();

    for (attribute, value) in
        attributes(file.section(FUNCTION_ATTRIBUTES).unwrap_or_default()).flatten()
    {
        let (&[index, number], []) = value.as_chunks::<4>() else { continue };
        let (index, number) = (u32::from_le_bytes(index), u32::from_le_bytes(number));
        let Some(symbol) = symbols.symbols().get(index as usize) else { continue };
        match (attribute, symbol.st_other() & IS_KERNEL != 0) {
            (FRAME_SIZE, true) => drop(kernels.insert(index, number as usize)),
            (FRAME_SIZE, false) => functions.push(number as usize),
            (STACK_SIZE, true) if number == UNKNOWN_SIZE => unbounded.push(index),
            (REGISTER_COUNT, true) => {
                let name = allowance.spend(symbols.symbol_name(ENDIAN, symbol)?)?;
                contents.registers.insert(String::from_utf8_lossy(name).into(), number);
            }
            _ => {}
        }
    }

    let largest = unbounded.iter().map(|index| kernels.get(index).copied().unwrap_or(0)).max();
    contents.unbounded_stack = largest.map(|frame| stack::on_nvidia(frame, functions));
    Ok(())
}

fn parameter_sizes(section: &[u8]) -> Option<Vec<usize>> {
    let mut found: Vec<(usize, usize)> = Vec::new();
    for record in attributes(section) {
        let (attribute, value) = record?;
        if attribute == LARGE_PARAMETER {
            return None;
        } else if attribute == PARAMETER {
            let place = u16::from_le_bytes(*value.get(4..)?.first_chunk()?);
            let traits = u32::from_le_bytes(*value.get(8..)?.first_chunk()?);
            found.push((place.into(), (traits >> 18) as usize));
        }
    }

    found.sort_unstable();
    found
        .iter()
        .enumerate()
        .map(|(index, &(place, size))| (place == index).then_some(size))
        .collect()
}
