//! glibc's index from addresses to objects, which saves a walk over every loaded object.

use std::ffi::{c_char, c_int};
use std::mem;

use offramp_core::HostAddr;

use crate::arch;
use crate::memory::page_size;

pub(super) enum Holder {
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
struct FoundObject {
    flags: u64,
    start: *const u8,
    end: *const u8,
    link_map: *const LinkMap,
    rest: [usize; 8],
}

type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;

fn function() -> Option<FindObject> {
    let address: *const () = std::ptr::with_exposed_provenance(arch::glibc_find_object());
    // SAFETY: the address is null, or that of `_dl_find_object`, which has this signature.
    unsafe { mem::transmute::<*const (), Option<FindObject>>(address) }
}

/// The object whose addresses include `address`.
///
/// # Safety
/// No object may be unloaded while this runs, or while its answer is in use.
pub(super) unsafe fn find(address: HostAddr) -> Holder {
    let Some(find_object) = function() else { return Holder::Unknown };
    // SAFETY: zeros are valid for both records. glibc fills the first if it succeeds, and the object's
    // link map and first page live as long as the caller has promised.
    unsafe {
        let mut record: FoundObject = mem::zeroed();
        if find_object(address.0, &raw mut record) != 0 {
            return Holder::Nothing;
        }

        // The loader maps at least the first page of an object.
        if !record.start.addr().is_multiple_of(page_size()) {
            return Holder::Unknown;
        }
        let header: libc::Elf64_Ehdr = record.start.cast::<libc::Elf64_Ehdr>().read();
        let size: usize = usize::from(header.e_phnum) * size_of::<libc::Elf64_Phdr>();
        let offset: usize = header.e_phoff as usize;
        if !header.e_ident.starts_with(b"\x7fELF") || offset.saturating_add(size) > page_size() {
            return Holder::Unknown;
        }

        Holder::Object(libc::dl_phdr_info {
            dlpi_addr: (*record.link_map).bias,
            dlpi_name: (*record.link_map).name,
            dlpi_phdr: record.start.add(offset).cast(),
            dlpi_phnum: header.e_phnum,
            ..mem::zeroed()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn the_index_knows_a_librarys_code_and_not_the_heap() {
        let (code, heap) = (HostAddr(libc::getpid as *const () as usize), Box::new(0));
        // SAFETY: the test unloads nothing, and the loader's names are C strings.
        unsafe {
            let Holder::Object(object) = find(code) else { panic!("glibc is older than 2.35") };
            assert!(CStr::from_ptr(object.dlpi_name).to_bytes().ends_with(b"/libc.so.6"));
            assert!(matches!(find(HostAddr::of(&raw const *heap)), Holder::Nothing));
        }
    }
}
