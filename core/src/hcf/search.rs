//! Finding objects in a program's constant data, where nothing points to them once it is stripped.

use alloc::vec::Vec;

use memchr::memmem;

use super::document::{BYTE_ORDER_MARK, parse_header};
use super::object::ID;
use super::{HcfError, MARKER};

/// An object inside other data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Embedded<'a> {
    /// Where it starts.
    pub offset: usize,
    /// Its bytes, or why its end cannot be found.
    pub bytes: Result<&'a [u8], HcfError>,
}

/// Whether `bytes` start like an object, which may still be cut short or damaged.
pub fn is_hcf(bytes: &[u8]) -> bool {
    let text = bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let text: &[u8] = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
    [ID, "generator", "{."].iter().any(|start| text.starts_with(start.as_bytes()))
        || text.first().is_some_and(u8::is_ascii_alphabetic)
            && memmem::find(text, MARKER.as_bytes()).is_some()
}

/// The objects in `data`, in order.
pub fn embedded(data: &[u8]) -> Vec<Embedded<'_>> {
    let (markers, ids) = (memmem::Finder::new(MARKER), memmem::Finder::new("object-id="));
    let (mut found, mut done): (Vec<Embedded<'_>>, usize) = (Vec::new(), 0);
    while let Some(marker) = markers.find(&data[done..]).map(|distance| done + distance) {
        // The text has no NUL, and the marker is also in programs as a string of its own.
        let text: usize = done + memchr::memrchr(0, &data[done..marker]).map_or(0, |nul| nul + 1);
        done = marker + MARKER.len();
        let has_number = |&start: &usize| {
            let rest: &[u8] = &data[start + ids.needle().len()..marker];
            let digits: usize = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            digits > 0 && rest.get(digits).is_some_and(u8::is_ascii_whitespace)
        };
        let mut starts = ids.find_iter(&data[text..marker]).map(|distance| text + distance);
        let Some(offset) = starts.find(has_number) else { continue };
        let extent =
            parse_header(&data[offset..marker]).and_then(|it| it.extent(data.len() - done));
        done += extent.as_ref().unwrap_or(&0);
        found.push(Embedded { offset, bytes: extent.map(|_| &data[offset..done]) });
    }
    found
}
