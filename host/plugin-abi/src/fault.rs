//! What a kernel did wrong, where, and on which of its threads.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::mem::ManuallyDrop;
use std::ptr;

/// The kinds of `offramp_fault`.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// A trap, a `stop`, an `abort`, or anything else.
    Other = 0,
    /// A read, a write or a call at an address that is not the kernel's.
    Access = 1,
    /// A thread ran out of stack.
    StackOverflow = 2,
    /// A C assertion failed.
    Assertion = 3,
    /// A Rust kernel panicked.
    Panic = 4,
    /// Threads wait for each other.
    Deadlock = 5,
}

/// A line of a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file, as its compiler named it.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
}

/// Why a kernel stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What kind of thing went wrong.
    pub kind: FaultKind,
    /// The whole report, for the user. Nothing reads facts back out of it.
    pub report: String,
    /// The kernel's own words, such as a panic's message. It may be empty.
    pub message: String,
    /// Where it happened.
    pub place: Option<SourceLine>,
    /// The team, or block, on each axis.
    pub team: Option<[u32; 3]>,
    /// The thread within that team.
    pub thread: Option<[u32; 3]>,
}

impl Fault {
    /// A fault of which only the kind is known so far.
    pub fn new(kind: FaultKind, report: String) -> Self {
        Self { kind, report, message: String::new(), place: None, team: None, thread: None }
    }

    /// Decodes the record that a GPU kernel leaves in its console. That record is text, which
    /// device runtimes that are linked into programs will always write.
    pub fn from_console(record: &str, report: String) -> Self {
        let (kind, place, message) = if let Some((place, message)) = panic_in(record) {
            (FaultKind::Panic, Some(place), message)
        } else if let Some((place, message)) = assertion_in(record) {
            (FaultKind::Assertion, Some(place), message)
        } else {
            (FaultKind::Other, None, record)
        };
        Self { place, message: message.into(), ..Self::new(kind, report) }
    }
}

/// `panicked at FILE:LINE:COLUMN:`, a new line, and the message.
fn panic_in(record: &str) -> Option<(SourceLine, &str)> {
    let (place, message) = record.strip_prefix("panicked at ")?.split_once(":\n")?;
    Some((source_line(place.rsplit_once(':')?.0)?, message))
}

/// `FILE:LINE: assertion`, and the rest of the message.
fn assertion_in(record: &str) -> Option<(SourceLine, &str)> {
    let (place, message) = record.split_at(record.find(": assertion `")?);
    Some((source_line(place)?, &message[": ".len()..]))
}

fn source_line(place: &str) -> Option<SourceLine> {
    let (file, line) = place.rsplit_once(':')?;
    Some(SourceLine { file: file.into(), line: line.parse().ok()? })
}

/// What a record has for a team or thread that is not known.
const UNKNOWN: [u32; 3] = [u32::MAX; 3];

/// `offramp_fault`, which the C header describes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the C header is the one description of this record")]
pub struct FaultRecord {
    pub kind: u32,
    pub line: u32,
    pub file: *const c_char,
    pub message: *const c_char,
    pub team: [u32; 3],
    pub thread: [u32; 3],
}

impl Default for FaultRecord {
    fn default() -> Self {
        let (file, message) = (ptr::null(), ptr::null());
        Self { kind: 0, line: 0, file, message, team: UNKNOWN, thread: UNKNOWN }
    }
}

impl FaultRecord {
    /// # Safety
    /// Both strings must be null or C strings.
    pub(crate) unsafe fn read(&self, report: String) -> Fault {
        use FaultKind::{Access, Assertion, Deadlock, Other, Panic, StackOverflow};

        let text = |start: *const c_char| -> Option<String> {
            // SAFETY: the caller's promise.
            (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy().into())
        };
        let kinds = [Access, StackOverflow, Assertion, Panic, Deadlock];
        Fault {
            kind: kinds.into_iter().find(|&kind| kind as u32 == self.kind).unwrap_or(Other),
            report,
            message: text(self.message).unwrap_or_default(),
            place: text(self.file).map(|file| SourceLine { file, line: self.line }),
            team: Some(self.team).filter(|&team| team != UNKNOWN),
            thread: Some(self.thread).filter(|&thread| thread != UNKNOWN),
        }
    }
}

/// A record, with the strings that it points to.
struct OwnedRecord {
    record: FaultRecord,
    _strings: (Option<CString>, CString),
}

thread_local! {
    /// The fault behind this thread's last failure. A destructor would take the loader lock.
    static LAST: ManuallyDrop<Cell<Option<OwnedRecord>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

/// Keeps the fault, if a failure has one, for the table's `last_fault`.
pub(crate) fn remember(fault: Option<&Fault>) {
    let c_string = |text: &str| CString::new(text.replace('\0', "\\0")).unwrap_or_default();
    let owned = fault.map(|fault| {
        let file: Option<CString> = fault.place.as_ref().map(|place| c_string(&place.file));
        let message: CString = c_string(&fault.message);
        let record = FaultRecord {
            kind: fault.kind as u32,
            line: fault.place.as_ref().map_or(0, |place| place.line),
            file: file.as_deref().map_or(ptr::null(), CStr::as_ptr),
            message: message.as_ptr(),
            team: fault.team.unwrap_or(UNKNOWN),
            thread: fault.thread.unwrap_or(UNKNOWN),
        };
        OwnedRecord { record, _strings: (file, message) }
    });
    LAST.with(|last| last.set(owned));
}

/// The table's `last_fault`, for any plugin in Rust.
pub(crate) extern "C" fn last_fault(out: &mut FaultRecord) -> i32 {
    LAST.with(|last| {
        let owned: Option<OwnedRecord> = last.take();
        let is_known: bool = owned.as_ref().map(|owned| *out = owned.record).is_some();
        last.set(owned);
        is_known.into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_console_record_gives_its_kind_place_and_message() {
        let read = |record: &str| {
            let fault = Fault::from_console(record, String::new());
            (fault.kind, fault.place.map(|place| (place.file, place.line)), fault.message)
        };
        assert_eq!(
            read("panicked at c:/a.rs:7:9:\nno: assertion `x`:\n"),
            (FaultKind::Panic, Some(("c:/a.rs".into(), 7)), "no: assertion `x`:\n".into())
        );
        assert_eq!(
            read("a.c:12: assertion `i < n` failed in f"),
            (
                FaultKind::Assertion,
                Some(("a.c".into(), 12)),
                "assertion `i < n` failed in f".into()
            )
        );
        assert_eq!(read("abort was called"), (FaultKind::Other, None, "abort was called".into()));
    }

    #[test]
    fn a_fault_crosses_the_table_whole() {
        let fault = Fault {
            message: "long ".repeat(400),
            place: Some(SourceLine { file: "a.rs".into(), line: 3 }),
            team: Some([1, 0, 2]),
            ..Fault::new(FaultKind::Panic, "report".into())
        };
        let mut record = FaultRecord::default();
        remember(Some(&fault));
        assert_eq!(last_fault(&mut record), 1);
        // SAFETY: the strings are kept until the next failure.
        assert_eq!(unsafe { record.read("report".into()) }, fault);
        remember(None);
        assert_eq!(last_fault(&mut record), 0);
    }
}
