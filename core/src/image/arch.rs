//! The GPU that finished code says it is for. Compilers register most images with no container to tell.

use alloc::format;
use alloc::string::String;

use object::elf::{EM_AMDGPU, EM_CUDA};

use super::Format;

/// From this version of a cubin on, which came with sm_100, the flags have another layout.
const SECOND_CUDA_ABI: u8 = 8;

/// In a code object's metadata, this is followed by a MessagePack string.
const AMD_TARGET_KEY: &[u8] = b"amdhsa.target";

fn after<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    let start = bytes.windows(marker.len()).position(|window| window == marker)?;
    Some(&bytes[start + marker.len()..])
}

/// The architecture of a cubin, a code object or PTX, such as `sm_90a` or `gfx942:xnack-`.
pub fn gpu_arch(bytes: &[u8]) -> Option<String> {
    match (Format::of(bytes), u16::from_le_bytes(*bytes.get(18..)?.first_chunk()?)) {
        (Format::Elf, EM_CUDA) => {
            let flags = u32::from_le_bytes(*bytes.get(48..)?.first_chunk()?);
            let (number, is_specific) = match bytes[8] {
                ..SECOND_CUDA_ABI => (flags & 0xFF, flags & 0x800 != 0),
                _ => (flags >> 8 & 0xFF, flags & 0x8 != 0),
            };
            (number > 0).then(|| format!("sm_{number}{}", if is_specific { "a" } else { "" }))
        }
        (Format::Elf, EM_AMDGPU) => {
            let target = match after(bytes, AMD_TARGET_KEY)? {
                [short @ 0xA0..=0xBF, rest @ ..] => rest.get(..usize::from(short - 0xA0))?,
                [0xD9, len, rest @ ..] => rest.get(..usize::from(*len))?,
                _ => return None,
            };
            Some(str::from_utf8(target).ok()?.split_once("--")?.1.into())
        }
        (Format::Ptx, _) => {
            let name =
                after(bytes, b"\n.target ")?.split(|byte| b", \t\r\n".contains(byte)).next()?;
            Some(str::from_utf8(name).ok()?.into())
        }
        _ => None,
    }
}
