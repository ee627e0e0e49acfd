//! Walking the loader's list of objects, and their segments. None of this takes the loader lock.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use offramp_core::{HostAddr, HostRange};

use super::index::{self, Holder};
use crate::fork;
use crate::sync::debug_assert_no_leaf_held;

/// The first answer that `ask` gives for a loaded object. It must not call the loader.
/// This does not take the lock that `dlopen` holds while constructors run.
pub(crate) fn find_object<T>(mut ask: impl FnMut(&libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn step(
        object: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the closure that `find_object` gave it.
        unsafe { (*visit.cast::<Visit<'_>>())(&*object).into() }
    }

    debug_assert_no_leaf_held();
    // glibc locks the list meanwhile, and a child would inherit that lock with no thread to release it.
    let _no_fork = fork::postpone();

    let mut answer: Option<T> = None;
    let mut visit: Visit<'_> = &mut |object| {
        answer = ask(object);
        answer.is_some()
    };
    // SAFETY: `step` expects the closure, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    answer
}

fn headers(object: &libc::dl_phdr_info) -> &[libc::Elf64_Phdr] {
    // SAFETY: the loader's record points to this many program headers.
    unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) }
}

pub(super) fn constructor_count(object: &libc::dl_phdr_info) -> usize {
    const DT_INIT_ARRAYSZ: usize = 27;
    let Some(dynamic) = headers(object).iter().find(|header| header.p_type == libc::PT_DYNAMIC)
    else {
        return 0;
    };
    let start =
        ptr::with_exposed_provenance(object.dlpi_addr.wrapping_add(dynamic.p_vaddr) as usize);
    // SAFETY: the dynamic segment is loaded, and is an array of tags and values.
    let tags: &[[usize; 2]] =
        unsafe { slice::from_raw_parts(start, dynamic.p_memsz as usize / size_of::<[usize; 2]>()) };
    tags.iter()
        .find(|[tag, _]| *tag == DT_INIT_ARRAYSZ)
        .map_or(0, |[_, bytes]| bytes / size_of::<usize>())
}

pub(super) fn readable_segments(object: &libc::dl_phdr_info) -> impl Iterator<Item = HostRange> {
    segments_with(object, libc::PF_R)
}

pub(super) fn segments_with(
    object: &libc::dl_phdr_info,
    access: u32,
) -> impl Iterator<Item = HostRange> {
    let allows = move |header: &&libc::Elf64_Phdr| {
        header.p_type == libc::PT_LOAD && header.p_flags & access != 0
    };
    headers(object).iter().filter(allows).filter_map(|header| {
        let start = HostAddr(object.dlpi_addr.wrapping_add(header.p_vaddr) as usize);
        HostRange::new(start, header.p_memsz as usize).ok()
    })
}

pub(super) fn segment_holding(object: &libc::dl_phdr_info, address: HostAddr) -> Option<HostRange> {
    // Most objects are ruled out without a look at their headers, which are seldom in the cache.
    if address.0 < object.dlpi_addr as usize {
        return None;
    }
    readable_segments(object).find(|segment| segment.contains(address))
}

/// What `ask` answers for the object that holds `address`. It may be asked about others too.
pub(super) fn ask_holder<T>(
    address: HostAddr,
    mut ask: impl FnMut(&libc::dl_phdr_info) -> Option<T>,
) -> Option<T> {
    let mut is_first = true;
    let settled = find_object(|object| {
        if let Some(answer) = ask(object) {
            return Some(Some(answer));
        }
        // SAFETY: no object can be unloaded during this callback.
        match std::mem::take(&mut is_first).then(|| unsafe { index::find(address) })? {
            Holder::Object(holder) => Some(ask(&holder)),
            Holder::Nothing => Some(None),
            Holder::Unknown => None,
        }
    });
    settled.flatten()
}
