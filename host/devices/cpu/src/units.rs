//! A kernel's Fortran output. flang links a copy of its library into each image, with units and buffers
//! of its own, so the kernel's text would come out after the program's, or never.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use offramp_core::image::elf::Definition;
use offramp_plugin::table::Load;
use offramp_system::loader;

const PREFIX: &[u8] = b"_FortranAio";

/// The program's own function for each of the image's, if it exports them all. The image calls them by
/// name only if it was linked to, as `offramp flags` has both be.
pub(crate) fn of_host(
    definitions: &[Definition<'_>],
    load: &Load<'_>,
) -> Option<Vec<(CString, usize)>> {
    let host: usize = load.entries.get().first()?.host;
    let mut names: Vec<&[u8]> =
        definitions.iter().map(|it| it.name).filter(|it| it.starts_with(PREFIX)).collect();
    names.sort_unstable();
    names.dedup();

    let bind = |name: &[u8]| {
        let name = CString::new(name).ok()?;
        loader::symbol_beside(host, &name)
            .map(|function| (name, function.as_ptr().expose_provenance()))
    };
    names.into_iter().map(bind).collect()
}

/// The functions with which an image that keeps its own library flushes standard output.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct FortranFlush {
    begin: unsafe extern "C" fn(i32, *const c_char, i32) -> *mut c_void,
    end: unsafe extern "C" fn(*mut c_void) -> i32,
}

impl FortranFlush {
    /// `find` gives the address of a function of the image.
    pub(crate) fn of(find: impl Fn(&[u8]) -> Option<usize>) -> Option<Self> {
        let (begin, end) = (find(b"_FortranAioBeginFlush")?, find(b"_FortranAioEndIoStatement")?);
        // SAFETY: flang's header gives the two these signatures.
        Some(unsafe { std::mem::transmute::<[usize; 2], Self>([begin, end]) })
    }

    /// # Safety
    /// The image must be loaded.
    pub(crate) unsafe fn run(self) {
        const STANDARD_OUTPUT: i32 = 6;
        // SAFETY: the caller's promise.
        unsafe { (self.end)((self.begin)(STANDARD_OUTPUT, ptr::null(), 0)) };
    }
}
