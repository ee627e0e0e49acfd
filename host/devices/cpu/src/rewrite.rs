//! Editing an image's private copy, so that the loader binds it to this device and not to the host.

use std::ffi::{CStr, CString};

use object::elf::{self, Dyn64, ProgramHeader64, Rela64, Sym64};
use object::read::elf::{Dyn, ProgramHeader, SectionHeader};
use object::{LittleEndian, U32, U64, pod};
use offramp_core::image::elf::{ENDIAN, Elf, is_system_library};
use offramp_core::image::{Allowance, ImageError};
use offramp_plugin::table::Binding;
use offramp_system::memory::page_of;

use crate::builtins;
use crate::run::ImageNeeds;
use crate::teams::symbols::{self, Fallback};

/// An image's private copy, and what was learned in making it.
pub struct RewrittenImage {
    /// As long as the original.
    pub bytes: Vec<u8>,
    pub(crate) needs: ImageNeeds,
    /// The name by which the image asks for libomp, if it uses it.
    pub(crate) libomp: Option<CString>,
    /// The imports that go on to libomp from outside a kernel.
    pub(crate) fallbacks: Vec<(Box<[u8]>, &'static Fallback)>,
}

/// The image with its builtins and `bindings` fixed as absolute symbols. So are those of its own functions
/// that are `replaced`.
pub fn rewrite(
    original: &[u8],
    device: usize,
    bindings: &[Binding<'_>],
    replaced: &[Binding<'_>],
) -> Result<RewrittenImage, ImageError> {
    let elf = Elf::parse(original)?;
    let imports = elf.imports()?;
    let needs = ImageNeeds::of(imports.iter().map(|import| import.name), !bindings.is_empty());
    let mut rewritten =
        RewrittenImage { bytes: original.into(), needs, libomp: None, fallbacks: Vec::new() };
    let symbols = elf.dynamic_symbols()?;
    let bound: hashbrown::HashMap<&[u8], usize> =
        bindings.iter().map(|binding| (binding.name.get().to_bytes(), binding.address)).collect();

    let mut uses_openmp = false;
    let mut uses_user_libraries = false;
    for import in imports {
        uses_openmp |= import.name.starts_with(b"omp_") || import.name.starts_with(b"__kmpc_");
        uses_openmp |= import.name == symbols::GROUP_MEMORY;

        let builtin = builtins::replacement(import.name, device, &needs).or_else(|| {
            let served = symbols::find(import.name).filter(|_| needs.is_served)?;
            rewritten.fallbacks.push((import.name.into(), served.fallback));
            Some(served.address.expose_provenance())
        });
        let Some(address) = builtin.or_else(|| bound.get(import.name).copied()) else {
            uses_user_libraries |= !import.is_system && !import.is_weak;
            continue;
        };
        make_absolute(&mut rewritten.bytes, original, &symbols.symbols()[import.index], address);
    }

    for symbol in symbols.iter().filter(|_| !replaced.is_empty()) {
        let name: &[u8] = symbols.symbol_name(ENDIAN, symbol)?;
        if let Some(binding) = replaced.iter().find(|binding| binding.name.get().to_bytes() == name)
        {
            make_absolute(&mut rewritten.bytes, original, symbol, binding.address);
        }
    }

    // Kernels of other images may use OpenMP on this one's behalf.
    let uses_openmp = uses_openmp || !bindings.is_empty();
    edit_dynamic_section(&elf, original, uses_openmp, uses_user_libraries, &mut rewritten)?;
    join_read_only_segments(&elf, original, &mut rewritten.bytes);
    Ok(rewritten)
}

fn make_absolute(copy: &mut [u8], original: &[u8], symbol: &Sym64<LittleEndian>, address: usize) {
    let mut fixed: Sym64<LittleEndian> = *symbol;
    fixed.st_shndx.set(ENDIAN, elf::SHN_ABS);
    fixed.st_value.set(ENDIAN, address as u64);
    fixed.st_other = elf::STV_HIDDEN;
    overwrite(copy, original, symbol, &fixed);
}

/// Makes the leading read-only segments one, as `-z noseparate-code` would have. Each mapping costs
/// microseconds, and a process may have only about 65,000.
fn join_read_only_segments(elf: &Elf<'_>, original: &[u8], copy: &mut [u8]) {
    let is_joinable = |segment: &&ProgramHeader64<LittleEndian>| {
        segment.p_flags(ENDIAN) & elf::PF_W == 0
            && segment.p_offset(ENDIAN) == segment.p_vaddr(ENDIAN)
            && segment.p_filesz(ENDIAN) == segment.p_memsz(ENDIAN)
    };
    let loaded = elf.segments().iter().filter(|segment| segment.p_type(ENDIAN) == elf::PT_LOAD);
    let mut joinable = loaded.take_while(is_joinable);
    let Some(first) = joinable.next() else { return };

    let mut joined = *first;
    for segment in joinable {
        let size = (segment.p_offset(ENDIAN) + segment.p_filesz(ENDIAN))
            .saturating_sub(first.p_offset(ENDIAN));
        (joined.p_filesz, joined.p_memsz) = (U64::new(ENDIAN, size), U64::new(ENDIAN, size));
        joined.p_flags.set(ENDIAN, joined.p_flags(ENDIAN) | segment.p_flags(ENDIAN));
        overwrite(
            copy,
            original,
            segment,
            &ProgramHeader64 { p_type: U32::new(ENDIAN, elf::PT_NULL), ..*segment },
        );
    }
    overwrite(copy, original, first, &joined);
}

/// Makes the image bind to its own symbols first, and drops its claims on the user's libraries,
/// which would keep them loaded after a `dlclose`.
fn edit_dynamic_section(
    elf: &Elf<'_>,
    original: &[u8],
    uses_openmp: bool,
    uses_user_libraries: bool,
    rewritten: &mut RewrittenImage,
) -> Result<(), ImageError> {
    let Some((tags, strings)) = elf.sections().dynamic(ENDIAN, original)? else { return Ok(()) };
    let strings = elf.sections().strings(ENDIAN, original, strings)?;

    let mut allowance = Allowance::of(original);
    let mut versioned: hashbrown::HashSet<&[u8]> = hashbrown::HashSet::new();
    if let Some((mut needs, _)) = elf.sections().gnu_verneed(ENDIAN, original)? {
        while let Some((need, _)) = needs.next()? {
            versioned.insert(allowance.spend(need.file(ENDIAN, strings)?)?);
        }
    }

    let symbolic =
        Dyn64 { d_tag: U64::new(ENDIAN, elf::DT_SYMBOLIC.into()), d_val: U64::new(ENDIAN, 0) };
    let mut is_symbolic = false;
    for (index, tag) in tags.iter().enumerate() {
        let is_spare = match tag.tag32(ENDIAN) {
            Some(elf::DT_NEEDED) => {
                let name = allowance.spend(tag.string(ENDIAN, strings)?)?;
                if uses_openmp && (name.starts_with(b"libomp.") || name.starts_with(b"libiomp5.")) {
                    rewritten.libomp = CString::new(name).ok();
                }
                let is_runtime = name.starts_with(b"libomptarget.");
                let is_wanted = !is_runtime && (uses_user_libraries || is_system_library(name));
                !is_wanted && !versioned.contains(name)
            }
            Some(elf::DT_NULL) => !is_symbolic && index + 1 < tags.len(),
            other => {
                is_symbolic |= other == Some(elf::DT_SYMBOLIC);
                false
            }
        };
        if is_spare {
            overwrite(&mut rewritten.bytes, original, tag, &symbolic);
            is_symbolic = true;
        }
    }
    Ok(())
}

/// Writes `value` into `copy` at the place where `record` lies in `original`.
fn overwrite<T: pod::Pod>(copy: &mut [u8], original: &[u8], record: &T, value: &T) {
    let offset = std::ptr::from_ref(record).addr() - original.as_ptr().addr();
    copy[offset..][..size_of::<T>()].copy_from_slice(pod::bytes_of(value));
}

/// A word of the loaded image that holds the address of an import.
pub struct ImportSlot {
    pub(crate) offset: usize,
    pub(crate) addend: usize,
    /// The loader made its page read-only after relocating it.
    pub(crate) is_protected: bool,
}

/// Every word that the loader filled from the import `name`.
pub fn slots(original: &[u8], name: &CStr) -> Result<Vec<ImportSlot>, ImageError> {
    let elf = Elf::parse(original)?;
    let imports = elf.imports()?;
    let Some(import) = imports.iter().find(|import| import.name == name.to_bytes()) else {
        return Ok(Vec::new());
    };

    let relro = elf.segments().iter().find(|segment| segment.p_type(ENDIAN) == elf::PT_GNU_RELRO);
    let protected = relro.map_or(0..0, |segment| {
        let start = segment.p_vaddr(ENDIAN) as usize;
        page_of(start)..page_of(start.saturating_add(segment.p_memsz(ENDIAN) as usize))
    });
    let slot = |relocation: &Rela64<LittleEndian>| ImportSlot {
        offset: relocation.r_offset.get(ENDIAN) as usize,
        addend: relocation.r_addend.get(ENDIAN) as usize,
        is_protected: protected.contains(&(relocation.r_offset.get(ENDIAN) as usize)),
    };

    let mut slots: Vec<ImportSlot> = Vec::new();
    for section in elf.sections().iter() {
        if let Some((relocations, _)) = section.rela(ENDIAN, original)? {
            let of_import =
                |r: &&Rela64<LittleEndian>| r.r_sym(ENDIAN, false) as usize == import.index;
            slots.extend(relocations.iter().filter(of_import).map(slot));
        }
    }
    Ok(slots)
}
