//! Damaged images are reported or read, and never panic.

use offramp_core::image::elf::{ENDIAN, Elf};
use offramp_core::image::{Format, Image, container};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::common::repeatable;
use crate::samples::{code_object, packed_object, shared_object};

fn samples() -> [Vec<u8>; 3] {
    [shared_object(), packed_object(1), packed_object(2)]
}

fn read_everything(bytes: &[u8]) {
    for part in container::split(bytes) {
        assert_eq!(container::parse(part).map(|container| container.size), Ok(part.len()));
    }
    for image in Image::unpack(bytes) {
        assert!(image.to_string().ends_with(" bytes"));
        if image.format() != Format::Elf {
            continue;
        }
        let parsed = Elf::parse(image.bytes());
        assert_eq!(parsed.as_ref().err(), image.defect());
        let Ok(elf) = parsed else { continue };
        for segment in elf.segments() {
            let (offset, len) = (segment.p_offset.get(ENDIAN), segment.p_filesz.get(ENDIAN));
            assert!(len == 0 || offset + len <= image.bytes().len() as u64);
        }
        let _ = (elf.dynamic_symbols(), elf.imports(), elf.definitions(), elf.clang_version());
    }
}

#[test]
fn every_truncation_is_a_defect() {
    for sample in samples() {
        // Anything shorter has no magic number.
        for len in 4..sample.len() {
            let images = Image::unpack(&sample[..len]);
            assert!(matches!(&images[..], [image] if image.defect().is_some()), "at {len}");
            assert!(container::split(&sample[..len]).is_empty(), "at {len}");
        }
    }
}

#[test]
fn any_one_field_may_hold_an_extreme() {
    for sample in samples() {
        for (width, fill) in [(2, 0x00), (2, 0xFF), (4, 0xFF), (8, 0x00), (8, 0xFF)] {
            for offset in (0..=sample.len() - width).step_by(width) {
                let mut bytes = sample.clone();
                bytes[offset..][..width].fill(fill);
                read_everything(&bytes);
            }
        }
    }
}

proptest! {
    #![proptest_config(repeatable(2000))]

    #[test]
    fn any_bytes_may_change(
        mut bytes in select(samples().to_vec()),
        changes in vec((any::<Index>(), any::<u8>()), 1..12),
    ) {
        for (position, value) in changes {
            *position.get_mut(&mut bytes) = value;
        }
        read_everything(&bytes);
    }

    #[test]
    fn any_words_may_follow_a_valid_start(
        sample in select(samples().to_vec()),
        kept in select(vec![0, 8, 16, 32, 64]),
        words in vec(prop_oneof![4 => 0..4_u64, 4 => 0..128_u64, 1 => any::<u64>()], 0..32),
    ) {
        let tail = words.iter().flat_map(|word| word.to_le_bytes());
        read_everything(&sample[..kept].iter().copied().chain(tail).collect::<Vec<u8>>());
    }
}

#[test]
fn gpu_code_names_its_architecture_however_it_is_cut() {
    let elf = |machine: u8, abi: u8, flags: u32| {
        let mut header = [0; 64];
        header[..4].copy_from_slice(b"\x7fELF");
        (header[8], header[18]) = (abi, machine);
        header[48..52].copy_from_slice(&flags.to_le_bytes());
        header.to_vec()
    };
    for (bytes, arch) in [
        (elf(190, 7, 0x50_0550), "sm_80"),
        (elf(190, 8, 0x600_780A), "sm_120a"),
        (code_object(b"\x81\xADamdhsa.target\xB9amdgcn-amd-amdhsa--gfx942"), "gfx942"),
        (
            code_object(b"\x81\xADamdhsa.target\xD9\x20amdgcn-amd-amdhsa--gfx90a:xnack-"),
            "gfx90a:xnack-",
        ),
        (b".version 8.0\n.target sm_70, debug\n".into(), "sm_70"),
    ] {
        assert_eq!(Image::bare(&bytes).arch(), arch);
        assert!((0..bytes.len()).all(|len| arch.starts_with(Image::bare(&bytes[..len]).arch())));
    }
}
