//! Looking into a MessagePack document where it lies, with no tree and no copies.

use rmp::Marker;
use rmp::decode::{read_array_len, read_int, read_map_len, read_str_from_slice};

use crate::image::ImageError;

/// A code object's metadata nests five deep.
const MAX_DEPTH: usize = 16;

const TRUNCATED: ImageError = ImageError::Invalid("its metadata is damaged: it ends too soon");
const TOO_DEEP: ImageError = ImageError::Invalid("its metadata is damaged: depth limit exceeded");

/// The bytes of one whole value. Each look into it takes time in proportion to them.
#[derive(Clone, Copy)]
pub(super) struct Packed<'a>(&'a [u8]);

impl<'a> Packed<'a> {
    /// Takes the value that `bytes` start with.
    pub(super) fn take(bytes: &mut &'a [u8]) -> Result<Self, ImageError> {
        let start: &[u8] = bytes;
        skip(bytes, MAX_DEPTH)?;
        Ok(Self(&start[..start.len() - bytes.len()]))
    }

    pub(super) fn text(self) -> Option<&'a str> {
        read_str_from_slice(self.0).ok().map(|(text, _)| text)
    }

    pub(super) fn size(mut self) -> Option<usize> {
        read_int(&mut self.0).ok()
    }

    pub(super) fn is_true(self) -> bool {
        self.0 == [Marker::True.to_u8()]
    }

    /// What this map has under `key`.
    pub(super) fn get(mut self, key: &str) -> Option<Self> {
        for _ in 0..read_map_len(&mut self.0).ok()? {
            let name = Self::take(&mut self.0).ok()?;
            let value = Self::take(&mut self.0).ok()?;
            if name.text() == Some(key) {
                return Some(value);
            }
        }
        None
    }

    /// The items of the array that this map has under `key`, if it has one.
    pub(super) fn items(self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        let mut rest: &[u8] = self.get(key).map_or(&[], |array| array.0);
        let count: u32 = read_array_len(&mut rest).unwrap_or(0);
        (0..count).map_while(move |_| Self::take(&mut rest).ok())
    }
}

/// Moves past one value, inside which others may nest fewer than `depth` deep.
fn skip(bytes: &mut &[u8], depth: usize) -> Result<(), ImageError> {
    if depth == 0 {
        return Err(TOO_DEEP);
    }

    let (len, children) = extent(bytes).ok_or(TRUNCATED)?;
    bytes.split_off(..len).ok_or(TRUNCATED)?;
    (0..children).try_for_each(|_| skip(bytes, depth - 1))
}

/// Takes a value's header, and says how many more bytes and how many nested values it has.
fn extent(bytes: &mut &[u8]) -> Option<(usize, usize)> {
    let marker = Marker::from_u8(*bytes.split_off_first()?);
    let mut count = |width: usize| -> Option<usize> {
        let digits = bytes.split_off(..width)?.iter();
        Some(digits.fold(0, |number: usize, &byte| number << 8 | usize::from(byte)))
    };

    // An extension has one more byte, for its type.
    Some(match marker {
        Marker::FixPos(_) | Marker::FixNeg(_) | Marker::True | Marker::False => (0, 0),
        Marker::Null | Marker::Reserved => (0, 0),
        Marker::U8 | Marker::I8 => (1, 0),
        Marker::U16 | Marker::I16 => (2, 0),
        Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
        Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
        Marker::FixStr(len) => (len.into(), 0),
        Marker::Str8 | Marker::Bin8 => (count(1)?, 0),
        Marker::Str16 | Marker::Bin16 => (count(2)?, 0),
        Marker::Str32 | Marker::Bin32 => (count(4)?, 0),
        Marker::FixExt1 => (1 + 1, 0),
        Marker::FixExt2 => (1 + 2, 0),
        Marker::FixExt4 => (1 + 4, 0),
        Marker::FixExt8 => (1 + 8, 0),
        Marker::FixExt16 => (1 + 16, 0),
        Marker::Ext8 => (1 + count(1)?, 0),
        Marker::Ext16 => (1 + count(2)?, 0),
        Marker::Ext32 => (count(4)?.checked_add(1)?, 0),
        Marker::FixArray(len) => (0, len.into()),
        Marker::Array16 => (0, count(2)?),
        Marker::Array32 => (0, count(4)?),
        Marker::FixMap(len) => (0, 2 * usize::from(len)),
        Marker::Map16 => (0, 2 * count(2)?),
        Marker::Map32 => (0, count(4)?.checked_mul(2)?),
    })
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::{Packed, TRUNCATED};

    /// `{"other": [nil, -1, 1.0, bytes, two extensions, {"sizes": 9}], "sizes": [7, 300], "name": "k"}`
    const SAMPLE: &[u8] =
        b"\x83\xA5other\x97\xC0\xFF\xCA\x3F\x80\0\0\xC4\x02ab\xD5\x01xy\xC7\x01\x01z\
        \xDE\0\x01\xA5sizes\x09\xA5sizes\xDC\0\x02\x07\xCD\x01\x2C\xA4name\xD9\x01k";

    #[test]
    fn a_key_is_found_behind_values_of_every_shape() {
        let map = Packed::take(&mut { SAMPLE }).unwrap();
        let sizes: Vec<Option<usize>> = map.items("sizes").map(Packed::size).collect();
        assert_eq!(sizes, [Some(7), Some(300)]);
        assert_eq!(map.get("name").and_then(Packed::text), Some("k"));
        assert_eq!(map.items("other").count(), 7);
        assert_eq!(map.items("name").chain(map.items("absent")).count(), 0);
    }

    #[test]
    fn a_document_that_is_cut_anywhere_is_refused() {
        for len in 0..SAMPLE.len() {
            assert_eq!(Packed::take(&mut &SAMPLE[..len]).err(), Some(TRUNCATED));
        }
    }
}
