//! The character intrinsics, for all three kinds.

use core::cmp::Ordering;

use crate::descriptor::Descriptor;
use crate::element::{Element, Type};
use crate::stop::{File, Source};

const BLANK: u32 = b' ' as u32;

/// A string of `len` characters that have `width` bytes each.
#[derive(Clone, Copy)]
pub(crate) struct Text {
    start: *mut u8,
    len: usize,
    width: usize,
}

impl Text {
    /// # Safety
    /// `start` must have that many bytes, aligned to the width, for as long as the result is used.
    pub(crate) unsafe fn of_bytes(start: *mut u8, bytes: usize, width: usize) -> Self {
        Self { start, len: bytes >> width.trailing_zeros(), width }
    }

    /// flang passes only strings where it wants one, so any other element can count as empty.
    fn of(element: Element) -> Self {
        element.text().unwrap_or(Self { start: element.address, len: 0, width: 1 })
    }

    /// Past the end it is a blank, as in a comparison.
    fn get(self, index: usize) -> u32 {
        // SAFETY: the index is in the string.
        unsafe {
            match self.width {
                _ if index >= self.len => BLANK,
                1 => self.start.add(index).read().into(),
                2 => self.start.cast::<u16>().add(index).read().into(),
                _ => self.start.cast::<u32>().add(index).read(),
            }
        }
    }

    fn fill(self, character: impl Fn(usize) -> u32) {
        for index in 0..self.len {
            // SAFETY: the index is in the string.
            unsafe {
                match self.width {
                    1 => self.start.add(index).write(character(index) as u8),
                    2 => self.start.cast::<u16>().add(index).write(character(index) as u16),
                    _ => self.start.cast::<u32>().add(index).write(character(index)),
                }
            }
        }
    }

    #[inline(never)]
    pub(crate) fn compare(self, other: Self) -> Ordering {
        let mut orders =
            (0..self.len.max(other.len)).map(|index| self.get(index).cmp(&other.get(index)));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn has(self, character: u32) -> bool {
        (0..self.len).any(|index| self.get(index) == character)
    }

    fn trimmed_len(self) -> usize {
        position(self.len, true, |index| self.get(index) != BLANK)
    }

    #[inline(never)]
    fn index(self, part: Self, is_back: bool) -> usize {
        let starts_at =
            |start: usize| (0..part.len).all(|index| self.get(start + index) == part.get(index));
        position((self.len + 1).saturating_sub(part.len), is_back, starts_at)
    }

    #[inline(never)]
    fn scan(self, set: Self, is_back: bool) -> usize {
        position(self.len, is_back, |index| set.has(self.get(index)))
    }

    #[inline(never)]
    fn verify(self, set: Self, is_back: bool) -> usize {
        position(self.len, is_back, |index| !set.has(self.get(index)))
    }
}

/// The first or last of `count` places that passes, counted from 1, or else 0.
fn position(count: usize, is_back: bool, passes: impl Fn(usize) -> bool) -> usize {
    let mut places = (0..count).map(|step| if is_back { count - 1 - step } else { step });
    places.find(|&place| passes(place)).map_or(0, |place| place + 1)
}

/// Gives each string of the result the original's characters from `first` on, which may be negative.
fn shift_each(result: Descriptor, strings: Descriptor, first: impl Fn(Text) -> usize) {
    result.allocate_result(strings.element_type(), strings.rank(), |axis| strings.extent(axis));
    for (shifted, original) in result.elements().zip(strings.elements().map(Text::of)) {
        let first = first(original);
        Text::of(shifted).fill(|index| original.get(index.wrapping_add(first)));
    }
}

/// Allocates a string of `len` characters like the original's, and repeats that to fill it.
fn repeat_to(result: Descriptor, original: Descriptor, len: impl FnOnce(Text) -> usize) {
    let text = Text::of(original.element(0));
    result.allocate_result(
        Type { size: len(text).saturating_mul(text.width), ..original.element_type() },
        0,
        |_| 1,
    );
    Text::of(result.element(0)).fill(|index| text.get(index % text.len.max(1)));
}

macro_rules! for_kinds {
    ($($kind:literal)*) => {$(
        export! {
            concat!("CharacterCompareScalar", $kind) => fn(left: *mut u8, right: *mut u8, len: usize, other_len: usize) -> i32 {
                Text { start: left, len, width: $kind }.compare(Text { start: right, len: other_len, width: $kind }) as i32
            }
        }
        for_kinds!(@ $kind, "Index" index, "Scan" scan, "Verify" verify);
    )*};
    (@ $kind:literal, $($name:literal $search:ident),*) => {
        export! {$(
            concat!($name, $kind) => fn(start: *mut u8, len: usize, other: *mut u8, other_len: usize, is_back: bool) -> usize {
                Text { start, len, width: $kind }.$search(Text { start: other, len: other_len, width: $kind }, is_back)
            }
        )*}
    };
}

for_kinds!(1 2 4);

macro_rules! elemental_searches {
    ($($name:literal $search:ident),*) => {
        export! {$(
            $name => fn(
                result: Descriptor, strings: Descriptor, others: Descriptor, back: Option<Descriptor>, kind: i32, _: File, _: u32,
            ) {
                let shape = [Some(others), back].into_iter().flatten().fold(strings, |widest, it| {
                    if it.rank() > widest.rank() { it } else { widest }
                });
                result.allocate_result(Type::integer(kind), shape.rank(), |axis| shape.extent(axis));
                for index in 0..result.count() {
                    let is_back = back.is_some_and(|back| back.element(index).is_true());
                    let found = Text::of(strings.element(index)).$search(Text::of(others.element(index)), is_back);
                    result.element(index).set((found as i64).into());
                }
            }
        )*}
    };
}

elemental_searches!("Index" index, "Scan" scan, "Verify" verify);

export! {
    "Adjustl" => fn(result: Descriptor, strings: Descriptor, _: File, _: u32) {
        shift_each(result, strings, |text| position(text.len, false, |index| text.get(index) != BLANK).saturating_sub(1))
    }
    "Adjustr" => fn(result: Descriptor, strings: Descriptor, _: File, _: u32) {
        shift_each(result, strings, |text| text.trimmed_len().wrapping_sub(text.len))
    }
    "Trim" => fn(result: Descriptor, string: Descriptor, _: File, _: u32) { repeat_to(result, string, Text::trimmed_len) }
    "Repeat" => fn(result: Descriptor, string: Descriptor, copies: i64, file: File, line: u32) {
        Source(file, line).check(copies >= 0, b"`repeat` was asked for a negative number of copies");
        repeat_to(result, string, |text| text.len.saturating_mul(copies as usize))
    }
}
