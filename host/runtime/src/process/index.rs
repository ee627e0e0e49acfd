//! glibc's index from addresses to objects, which saves a walk over every loaded object.

use std::ffi::{c_char, c_int};
use std::mem;

use offramp_core::HostAddr;

/// The least that the loader maps of an object's start.
const PAGE: usize = 4096;

pub(crate) enum Found {
    /// The object's bias, name and program headers.
    Object(libc::dl_phdr_info),
    Nothing,
    /// There is no index, or the object's headers are not at its start.
    Unknown,
}

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
}

/// `struct dl_find_object`.
#[repr(C)]
struct Record {
    flags: u64,
    start: *const u8,
    end: *const u8,
    link_map: *const LinkMap,
    rest: [usize; 8],
}

type FindObject = unsafe extern "C" fn(usize, *mut Record) -> c_int;

/// `_dl_find_object`, which came with glibc 2.35. It is linked weakly, since `dlsym` would take the
/// loader lock.
#[cfg(target_arch = "x86_64")]
fn function() -> Option<FindObject> {
    let address: usize;
    // SAFETY: this reads one entry of the offset table, which is null or that function.
    unsafe {
        std::arch::asm!(
            ".weak _dl_find_object",
            "mov {}, qword ptr [rip + _dl_find_object@GOTPCREL]",
            out(reg) address,
            options(pure, readonly, nostack, preserves_flags),
        );
        mem::transmute::<*const (), Option<FindObject>>(std::ptr::with_exposed_provenance(address))
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn function() -> Option<FindObject> {
    None
}

/// The object whose addresses include `address`.
///
/// # Safety
/// No object may be unloaded while this runs, or while its answer is in use.
pub(crate) unsafe fn find(address: HostAddr) -> Found {
    let Some(find_object) = function() else { return Found::Unknown };
    // SAFETY: zeros are valid for both records. glibc fills the first if it succeeds, and the object's
    // link map and first page live as long as the caller has promised.
    unsafe {
        let mut record: Record = mem::zeroed();
        if find_object(address.0, &raw mut record) != 0 {
            return Found::Nothing;
        }
        if !record.start.addr().is_multiple_of(PAGE) {
            return Found::Unknown;
        }
        let header: libc::Elf64_Ehdr = record.start.cast::<libc::Elf64_Ehdr>().read();
        let size: usize = usize::from(header.e_phnum) * size_of::<libc::Elf64_Phdr>();
        let offset: usize = header.e_phoff as usize;
        if !header.e_ident.starts_with(b"\x7fELF") || offset.saturating_add(size) > PAGE {
            return Found::Unknown;
        }
        Found::Object(libc::dl_phdr_info {
            dlpi_addr: (*record.link_map).bias,
            dlpi_name: (*record.link_map).name,
            dlpi_phdr: record.start.add(offset).cast(),
            dlpi_phnum: header.e_phnum,
            ..mem::zeroed()
        })
    }
}

#[cfg(all(test, not(loom), target_arch = "x86_64"))]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn the_index_knows_a_librarys_code_and_not_the_heap() {
        let (code, heap) = (HostAddr(libc::getpid as *const () as usize), Box::new(0));
        // SAFETY: the test unloads nothing, and the loader's names are C strings.
        unsafe {
            let Found::Object(object) = find(code) else { panic!("glibc is older than 2.35") };
            assert!(CStr::from_ptr(object.dlpi_name).to_bytes().ends_with(b"/libc.so.6"));
            assert!(matches!(find(HostAddr::of(&raw const *heap)), Found::Nothing));
        }
    }
}
