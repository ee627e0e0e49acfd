//! Carrying out a kernel's Fortran output with the program's own Fortran library, so that it has the
//! host's formatting, units and buffers. `offramp flags --fortran` has the program export that library.

use std::ffi::{CString, c_char, c_void};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, ptr};

use offramp_device_protocol::output::{SPECIFIERS, Step};
use offramp_plugin::table::Load;
use offramp_system::fork::ForkMutex;
use offramp_system::{loader, stderr};

type IoStatement = *mut c_void;

/// flang's entry points, without their prefix `_FortranAio`.
#[derive(Clone, Copy)]
struct FortranIo {
    begin_list: unsafe extern "C" fn(i32, *const c_char, u32) -> IoStatement,
    begin_formatted: unsafe extern "C" fn(
        *const u8,
        usize,
        *const c_void,
        i32,
        *const c_char,
        u32,
    ) -> IoStatement,
    begin_flush: unsafe extern "C" fn(i32, *const c_char, u32) -> IoStatement,
    enable_handlers: unsafe extern "C" fn(IoStatement, bool, bool, bool, bool, bool),
    specifiers: [unsafe extern "C" fn(IoStatement, *const u8, usize) -> bool; SPECIFIERS.len()],
    output: unsafe extern "C" fn(IoStatement, *const Vector) -> bool,
    end: unsafe extern "C" fn(IoStatement) -> i32,
}

/// flang's descriptor of an array of rank 1.
#[repr(C)]
struct Vector {
    data: *const u8,
    element_size: usize,
    version: i32,
    rank_and_type: [u8; 4],
    lower_extent_and_stride: [usize; 3],
}

/// The libraries of the loaded images. A record names its own by number, since it cannot be trusted
/// with an address.
static LIBRARIES: ForkMutex<Vec<(u64, FortranIo)>> = ForkMutex::new();

fn with_libraries<T>(work: impl FnOnce(&mut Vec<(u64, FortranIo)>) -> T) -> T {
    work(&mut LIBRARIES.lock())
}

/// The Fortran library that an image's host code uses, for as long as the image is loaded.
pub struct HostLibrary(u64);

impl HostLibrary {
    /// It takes the loader lock.
    pub fn of(load: &Load<'_>) -> Option<Self> {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let host: usize = load.entries.get().first()?.host;
        let find = |name: &str| {
            loader::symbol_beside(host, &CString::new(format!("_FortranAio{name}")).ok()?)
        };
        macro_rules! function {
            ($name:expr) => {{
                let address: ptr::NonNull<c_void> = find($name)?;
                // SAFETY: flang's header gives the function the signature of the field that it is put in.
                unsafe { mem::transmute_copy(&address) }
            }};
        }

        let functions = FortranIo {
            begin_list: function!("BeginExternalListOutput"),
            begin_formatted: function!("BeginExternalFormattedOutput"),
            begin_flush: function!("BeginFlush"),
            enable_handlers: function!("EnableHandlers"),
            specifiers: SPECIFIERS
                .iter()
                .map(|name| Some(function!(&format!("Set{name}"))))
                .collect::<Option<Vec<_>>>()?
                .try_into()
                .ok()?,
            output: function!("OutputDescriptor"),
            end: function!("EndIoStatement"),
        };
        let number = LAST.fetch_add(1, Ordering::Relaxed) + 1;
        with_libraries(|all| all.push((number, functions)));
        Some(Self(number))
    }

    pub(crate) fn number(&self) -> u64 {
        self.0
    }
}

impl Drop for HostLibrary {
    fn drop(&mut self) {
        with_libraries(|all| all.retain(|(number, _)| *number != self.0));
    }
}

/// A step, its operand and its data.
type Part<'a> = (Step, u32, &'a [u8]);

fn parse(mut record: &[u8]) -> Option<Vec<Part<'_>>> {
    let mut parts: Vec<Part<'_>> = Vec::new();
    while let Some(&step) = record.split_off_first() {
        let mut number = || Some(u32::from_le_bytes(*record.split_off(..4)?.first_chunk()?));
        let (operand, len) = (number()?, number()?);
        parts.push((Step::of(step)?, operand, record.split_off(..len as usize)?));
    }
    Some(parts)
}

/// Whether an element of an intrinsic type with this code can have this size.
fn is_intrinsic(code: u8, size: usize) -> bool {
    match code {
        // Integers, logicals and unsigned integers, which double in size.
        7..=11 => size == 1 << (code - 7),
        12..=15 => size == 1 << (code - 12),
        45..=49 => size == 1 << (code - 45),
        39 => size == 1,
        // Reals, and then complex numbers, from half precision up.
        25..=38 => {
            size == [2, 2, 4, 8, 16, 16, 16][usize::from(code - 25) % 7] << ((code - 25) / 7)
        }
        40 | 43 | 44 => true,
        _ => false,
    }
}

/// Carries out the statement in a record. Gives nothing if the record is damaged.
pub(crate) fn carry_out(record: &[u8]) -> Option<()> {
    let (library, steps) = record.split_first_chunk::<8>()?;
    let parts = parse(steps)?;
    let [(Step::Place, line, file), (beginning, unit, format), rest @ ..] = &parts[..] else {
        return None;
    };
    let file = CString::new(*file).ok()?;
    let unit = *unit as i32;
    let place = || format!("{}:{line}", file.to_string_lossy().escape_debug());

    let is_it = |(number, _): &&(u64, FortranIo)| *number == u64::from_le_bytes(*library);
    let Some((_, functions)) = with_libraries(|all| all.iter().find(is_it).copied()) else {
        stderr::warn(format_args!(
            "{}: a kernel's output is lost, since the program does not export its Fortran library; \
             link it with `offramp flags --fortran`",
            place()
        ));
        return Some(());
    };

    // SAFETY: the calls come in the order that flang makes them in, with lengths that are the data's.
    let status = unsafe {
        let statement = match beginning {
            Step::List => (functions.begin_list)(unit, file.as_ptr(), *line),
            Step::Formatted => (functions.begin_formatted)(
                format.as_ptr(),
                format.len(),
                ptr::null(),
                unit,
                file.as_ptr(),
                *line,
            ),
            Step::Flush => (functions.begin_flush)(unit, file.as_ptr(), *line),
            _ => return None,
        };
        let _ = rest.iter().try_for_each(|part| functions.continue_with(statement, *part));
        (functions.end)(statement)
    };
    if status != 0 {
        stderr::warn(format_args!(
            "{}: a kernel's output failed with iostat {status}, after the kernel had ended",
            place()
        ));
    }
    Some(())
}

impl FortranIo {
    /// # Safety
    /// The statement must have begun, and not ended.
    unsafe fn continue_with(
        &self,
        statement: IoStatement,
        (step, operand, data): Part<'_>,
    ) -> Option<()> {
        let (code, size) = (operand as u8, operand as usize >> 8);

        // SAFETY: the caller's promise. The descriptor is true to the aligned copy.
        unsafe {
            match step {
                Step::Tolerate => {
                    (self.enable_handlers)(statement, true, false, false, false, false)
                }
                Step::Specifier => {
                    _ = self.specifiers.get(operand as usize)?(statement, data.as_ptr(), data.len())
                }
                Step::Items if is_intrinsic(code, size) => {
                    let mut aligned: Vec<u128> = vec![0; data.len() / size_of::<u128>() + 1];
                    aligned
                        .as_mut_ptr()
                        .cast::<u8>()
                        .copy_from_nonoverlapping(data.as_ptr(), data.len());
                    let items = Vector {
                        data: aligned.as_ptr().cast(),
                        element_size: size,
                        version: 20240719,
                        rank_and_type: [1, code, 0, 0],
                        lower_extent_and_stride: [
                            1,
                            data.len().checked_div(size).unwrap_or(1),
                            size,
                        ],
                    };
                    (self.output)(statement, &items).then_some(())?;
                }
                _ => return None,
            }
        }
        Some(())
    }
}
