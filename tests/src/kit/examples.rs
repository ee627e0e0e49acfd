//! The Rust examples, with finished code in place of their bitcode, which would need LLVM to run.

use std::path::Path;
use std::{fs, ptr};

use anyhow::{Context, Error, Result};
use object::elf::{PF_R, PT_LOAD, PT_NOTE, Rela64};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSegment};
use offramp_core::image::gpu::Vendor;
use offramp_jit::{Compilation, Jit, Target};
use tempfile::TempDir;
use xtask::compilers::llvm_tool;
use xtask::dist::Profile;
use xtask::shell;

use super::Destination;
use crate::Double;
use crate::gpu::images_in;

pub const EXAMPLES: [&str; 4] = ["saxpy", "reduction", "matmul", "mandelbrot"];

pub(super) fn add_all(
    folder: &Path,
    archs: &[String],
    built: &Path,
    destination: Destination,
) -> Result<()> {
    // PTX for the oldest serves all of NVIDIA's.
    let (nvidia, amd): (Vec<&String>, Vec<&String>) =
        archs.iter().partition(|it| it.starts_with("sm_"));
    let oldest = nvidia
        .into_iter()
        .min_by_key(|arch| (arch.trim_end_matches(char::is_alphabetic).len(), *arch));
    let archs: Vec<&String> = oldest.into_iter().chain(amd).collect();

    for name in EXAMPLES {
        let program = folder.join(name);
        super::add(&built.join(name), &program)?;
        replace_images(&program, &archs, destination)?;
        super::pack(&program)?;
    }
    Ok(())
}

fn replace_images(program: &Path, archs: &[&String], destination: Destination) -> Result<()> {
    let jit = Jit::new(&Profile::Release.lib().join("offramp"), None).map_err(Error::msg)?;
    let (bitcode, work) = (images_in(program)?, TempDir::new()?);
    let mut packer = llvm_tool("llvm-offload-binary");
    for arch in archs {
        let triple: &str = Vendor::of_arch(arch).context("not a GPU")?.triple();
        let image =
            bitcode.iter().find(|image| image.triple() == triple).context("no such image")?;
        let compilation = Compilation::new(image.bytes(), [], Target::Gpu(arch.to_string()));
        let code: Vec<u8> = jit.compile(compilation).map_err(Error::msg)?.code;
        if destination == Destination::Doubles {
            Double::add_twin(&code, image.bytes())?;
        }
        fs::write(work.path().join(arch), code)?;
        packer.arg(format!("--image=file={arch},triple={triple},arch={arch}"));
    }
    shell::output(packer.current_dir(&work).args(["-o", "section"]))?;

    let repointed = with_images(fs::read(program)?, &fs::read(work.path().join("section"))?)?;
    Ok(fs::write(program, repointed)?)
}

/// The program, with `images` in a new segment, and its record of its images pointing there. The record
/// is an address and a length, and the new header takes the place of that of the build's notes.
fn with_images(mut file: Vec<u8>, images: &[u8]) -> Result<Vec<u8>> {
    const PAGE: u64 = 4096;
    let (order, program) = (LittleEndian, ElfFile64::<LittleEndian>::parse(&*file)?);
    let place_of = |record: *const u8| record.addr() - file.as_ptr().addr();

    let old: u64 =
        program.section_by_name(".llvm.offloading").context("it has no images")?.address();
    let table = program.section_by_name(".rela.dyn").context("it has no relocations")?.data()?;
    let relocations: &[Rela64<LittleEndian>] =
        object::slice_from_all_bytes(table).ok().context("bad table")?;
    let pointer =
        relocations.iter().find(|it| it.r_addend.get(order) as u64 == old).context("no record")?;
    let length: u64 = pointer.r_offset.get(order) + 8;
    let holder =
        program.segments().find(|it| (it.address()..it.address() + it.size()).contains(&length));
    let length_at =
        holder.map(|it| it.file_range().0 + length - it.address()).context("no segment")? as usize;

    let notes = program.elf_program_headers().iter().rfind(|it| it.p_type.get(order) == PT_NOTE);
    let header_at: usize = place_of(ptr::from_ref(notes.context("it has no notes")?).cast());
    let pointer_at: usize = place_of((&raw const pointer.r_addend).cast());
    let end: u64 = program.segments().map(|it| it.address() + it.size()).max().unwrap_or(0);
    let (address, offset) =
        (end.next_multiple_of(PAGE), (file.len() as u64).next_multiple_of(PAGE));

    let size = images.len() as u64;
    let header =
        [u64::from(PT_LOAD) | u64::from(PF_R) << 32, offset, address, address, size, size, PAGE];
    for (at, words) in [(header_at, &header[..]), (pointer_at, &[address]), (length_at, &[size])] {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        file[at..][..bytes.len()].copy_from_slice(&bytes);
    }
    file.resize(offset as usize, 0);
    file.extend(images);
    Ok(file)
}
