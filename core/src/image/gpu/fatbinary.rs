//! NVIDIA's container of cubins and PTX.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{CodeContents, CodeKind};
use crate::image::ImageError;

const FILE_HEADER: usize = 16;
const LEAST_MEMBER_HEADER: usize = 48;
const PTX: usize = 1;
const CUBIN: usize = 2;

/// The flag of code that runs only on its very architecture.
const IS_SPECIFIC: usize = 1 << 20;

/// One image in a fat binary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FatbinaryMember<'a> {
    /// Whether it is a cubin or PTX.
    pub kind: CodeKind,
    /// What it is built for.
    pub arch: String,
    /// The image, unless it is compressed, in which case only the driver can read it.
    pub plain: Option<&'a [u8]>,
}

/// The little-endian number of `len` bytes at `offset`.
fn field(bytes: &[u8], offset: usize, len: usize) -> Option<usize> {
    let bytes = bytes.get(offset..)?.get(..len)?;
    Some(bytes.iter().rfold(0, |number: usize, &byte| number << 8 | usize::from(byte)))
}

/// The cubins and PTX in a fat binary.
pub fn members(bytes: &[u8]) -> Result<Vec<FatbinaryMember<'_>>, ImageError> {
    let read = || {
        let start = field(bytes, 6, 2).filter(|&start| start >= FILE_HEADER)?;
        let mut rest = bytes.get(start..)?.get(..field(bytes, 8, 8)?)?;
        let mut members: Vec<FatbinaryMember<'_>> = Vec::new();
        while !rest.is_empty() {
            let header = field(rest, 4, 4).filter(|&len| len >= LEAST_MEMBER_HEADER)?;
            let (header, payload) = rest.split_at_checked(header)?;
            let (payload, next) = payload.split_at_checked(field(header, 8, 8)?)?;
            rest = next;

            let kind = match field(header, 0, 2)? {
                PTX => CodeKind::Ptx,
                CUBIN => CodeKind::Cubin,
                _ => continue,
            };
            let suffix = if field(header, 40, 8)? & IS_SPECIFIC == 0 { "" } else { "a" };
            let is_plain = field(header, 16, 4)? == 0 && CodeContents::read(payload).is_ok();
            let arch = format!("sm_{}{suffix}", field(header, 28, 4)?);
            members.push(FatbinaryMember { kind, arch, plain: is_plain.then_some(payload) });
        }
        Some(members)
    };
    read().ok_or(ImageError::Invalid("its fat binary is truncated or damaged"))
}
