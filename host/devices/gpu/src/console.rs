//! Printing what a kernel has left in its console.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::Ordering;

use offramp_device_protocol::output::{HEADER_BYTES, Kind};
use offramp_device_protocol::{Argument, CONSOLE_CAPACITY, Console, Conversion, Piece, Pieces};
use offramp_system::stdio::CStream;
use offramp_system::{memory, stderr};

use crate::fortran;

/// Prints the kernel's output through the program's own streams, so that it keeps its place among the
/// program's, and empties the console. Returns the message that the kernel failed with, if any.
pub fn drain(console: &mut Console) -> Option<String> {
    let claimed = console.used.swap(0, Ordering::Acquire) as usize;
    if claimed > 0 {
        let output = &mut console.output[..claimed.min(CONSOLE_CAPACITY)];
        // A kernel can scribble on the records, so nothing in them is trusted.
        let _ = records(output).try_for_each(|(kind, body)| print(kind, body));
        // A record that did not fit, or that a fault cut short, must read as the end next time.
        output.fill(0);
    }
    if claimed > CONSOLE_CAPACITY {
        let megabytes = CONSOLE_CAPACITY >> 20;
        stderr::warn(format_args!("a kernel printed more than {megabytes} MiB; the rest is lost"));
    }
    *console.has_failed.get_mut() = 0;
    let len = console.failure_end.swap(0, Ordering::Acquire).checked_sub(1)?;
    Some(String::from_utf8_lossy(console.failure.get(..len as usize)?).into_owned())
}

/// The message that a kernel has failed with, which stays in the console.
///
/// # Safety
/// The console must be valid, and not be emptied while the message is in use.
pub unsafe fn failure<'a>(console: *const Console) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise. A kernel writes the message once, before its length.
    unsafe {
        let len = (*console).failure_end.load(Ordering::Acquire).checked_sub(1)?;
        let message: &[u8] = &(*console).failure;
        message.get(..len as usize)
    }
}

/// The kind and body of each whole record.
fn records(mut output: &[u8]) -> impl Iterator<Item = (Kind, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, len) = Kind::of(*output.first_chunk()?)?;
        Some((kind, output.split_off(..len)?.get(HEADER_BYTES..)?))
    })
}

/// Gives nothing if the record is damaged.
fn print(kind: Kind, body: &[u8]) -> Option<()> {
    let text: Cow<'_, [u8]> = match kind {
        Kind::FormatOut | Kind::FormatError => format_record(PrintfRecord(body))?.into(),
        Kind::BytesOut | Kind::BytesError => body.into(),
        Kind::Fortran => return fortran::carry_out(body),
    };
    let is_out = matches!(kind, Kind::FormatOut | Kind::BytesOut);
    let stream = if is_out { CStream::Out } else { CStream::Error };
    stream.write(&text);
    Some(())
}

struct PrintfRecord<'a>(&'a [u8]);

impl<'a> PrintfRecord<'a> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    fn string(&mut self) -> Option<&'a CStr> {
        let string = CStr::from_bytes_until_nul(self.0).ok()?;
        self.0.split_off(..=string.count_bytes()).map(|_| string)
    }
}

fn format_record(mut record: PrintfRecord<'_>) -> Option<Vec<u8>> {
    let mut text: Vec<u8> = Vec::new();
    for piece in Pieces(record.string()?.to_bytes()) {
        match piece {
            Piece::Text(plain) => text.extend(plain),
            Piece::Conversion(conversion) => format_conversion(conversion, &mut record, &mut text)?,
        }
    }
    Some(text)
}

fn format_conversion(
    conversion: Conversion<'_>,
    record: &mut PrintfRecord<'_>,
    text: &mut Vec<u8>,
) -> Option<()> {
    let (&letter, modifiers) = conversion.text.split_last()?;
    // Rebuilt with each star as its number, and with the length that the argument really has.
    let mut format: Vec<u8> = Vec::new();
    for &byte in modifiers {
        match byte {
            b'*' => match record.word()? as i32 {
                ..0 if format.last() == Some(&b'.') => format.truncate(format.len() - 1),
                number => format.extend(number.to_string().bytes()),
            },
            b'h' if conversion.argument != Argument::Int => {}
            b'l' | b'z' | b'j' | b't' | b'L' => {}
            _ => format.push(byte),
        }
    }

    if conversion.argument == Argument::Long && letter != b'p' {
        format.push(b'l');
    }
    format.push(letter);
    let format = CString::new(format).ok()?;

    let mut printed: *mut c_char = std::ptr::null_mut();
    // SAFETY: the format is one conversion that writes nothing, and it gets the type that it takes.
    // `asprintf` gives that many bytes from `malloc` unless it fails.
    unsafe {
        let len = match conversion.argument {
            Argument::None => {
                text.extend(if letter == b'%' { &conversion.text[..1] } else { conversion.text });
                return Some(());
            }
            Argument::Long if letter == b'n' => return record.word().map(drop),
            Argument::Int => asprintf(&mut printed, format.as_ptr(), record.word()? as i32),
            Argument::Long => asprintf(&mut printed, format.as_ptr(), record.word()?),
            Argument::Double => {
                asprintf(&mut printed, format.as_ptr(), f64::from_bits(record.word()?))
            }
            Argument::String => asprintf(&mut printed, format.as_ptr(), record.string()?.as_ptr()),
        };
        let len = usize::try_from(len).ok()?;
        text.extend(std::slice::from_raw_parts(printed.cast::<u8>(), len));
        memory::free(printed.cast());
    }
    Some(())
}

unsafe extern "C" {
    fn asprintf(printed: *mut *mut c_char, format: *const c_char, ...) -> i32;
}

#[cfg(test)]
mod tests {
    fn format_records(output: &[u8]) -> Vec<u8> {
        let texts = super::records(output)
            .map_while(|(_, body)| super::format_record(super::PrintfRecord(body)));
        texts.flatten().collect()
    }

    fn record(format: &str, arguments: &[&[u8]]) -> Vec<u8> {
        let body = [format.as_bytes(), b"\0", &arguments.concat()].concat();
        [&(body.len() as u32 + 4).to_le_bytes()[..], &body].concat()
    }

    #[test]
    fn stars_lengths_and_writes_are_handled_on_the_host() {
        let word = |value: i64| value.to_le_bytes();
        let arguments: [&[u8]; 7] =
            [&word(-4), &word(7), &word(-1), b"abc\0", &word(1 << 40), &word(0), &word(300)];
        let text = format_records(&record("[%*d] %.*s %zu%n %hhu %% %y", &arguments));
        assert_eq!(String::from_utf8(text).unwrap(), "[7   ] abc 1099511627776 44 % %y");
    }

    #[test]
    fn a_damaged_record_ends_the_output() {
        let records =
            [record("one ", &[]), record("%s", &[b"no end"]), record("three", &[])].concat();
        assert_eq!(format_records(&records), b"one ");
        assert_eq!(format_records(&[0; 16]), b"");
    }
}
