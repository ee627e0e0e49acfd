//! Which of a library's images a device loads.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use super::library::{Library, Requirements};
use crate::image::Image;

/// What a device's plugin says of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Suitability {
    /// It is not of the plugin's kind, which needs no explanation.
    OtherKind,
    /// It is, but this device cannot run it.
    Declined(String),
    /// It runs, and the higher the rank the better.
    Ranked(i32),
}

/// The index of the first of the library's best images for a device, or why each is declined.
/// `sees_host` is whether the device's kernels can use the host's memory.
pub fn choose_image(
    library: &Library,
    sees_host: bool,
    mut ask: impl FnMut(&Image) -> Suitability,
) -> Result<usize, Vec<String>> {
    let requirements: Requirements = library.requirements.unwrap_or_default();
    if requirements.includes(Requirements::UNIFIED_SHARED_MEMORY) && !sees_host {
        return Err(vec!["the device lacks unified_shared_memory".into()]);
    }

    let mut best: Option<(i32, usize)> = None;
    let mut reasons: Vec<String> = Vec::new();
    for (index, image) in library.images.iter().enumerate() {
        match ask(image) {
            Suitability::Ranked(rank) if best.is_none_or(|(best, _)| rank > best) => {
                best = Some((rank, index));
            }
            Suitability::Ranked(_) | Suitability::OtherKind => {}
            Suitability::Declined(why) => reasons.push(format!("image {index}: {why}")),
        }
    }
    best.map(|(_, index)| index).ok_or(reasons)
}
