//! The functions that a scout replaces in its own copy of the program.
//!
//! MPI hands a large buffer to another process to read, so no fault would show that it is sent.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::OnceLock;

use offramp_system::loader::Scope;
use offramp_system::{libomp, sandbox, signal};

use super::scout::with_scout;

/// A type's handle, which is a pointer in Open MPI and an integer in MPICH.
type Datatype = usize;

struct TypeQueries {
    size: unsafe extern "C" fn(Datatype, &mut c_int) -> c_int,
    true_extent: unsafe extern "C" fn(Datatype, &mut isize, &mut isize) -> c_int,
}

static QUERIES: OnceLock<TypeQueries> = OnceLock::new();

/// Each function's address, with its replacement's.
#[derive(Default)]
pub(super) struct Diversions(Vec<(usize, usize)>);

/// The bytes of a buffer. Of a type with holes, only the first is known to be used.
fn bytes_of(buffer: usize, count: c_int, datatype: Datatype) -> Range<usize> {
    let (mut size, mut first, mut extent) = (0, 0, 0);
    if let Some(queries) = QUERIES.get().filter(|_| count > 0) {
        // SAFETY: the program was about to give MPI this type.
        unsafe {
            (queries.size)(datatype, &mut size);
            (queries.true_extent)(datatype, &mut first, &mut extent);
        }
    }
    let start: usize = buffer.wrapping_add_signed(first);
    let len: usize =
        if size as isize == extent { size as usize * count.max(0) as usize } else { 1 };
    start..start.saturating_add(len)
}

extern "C" fn send(buffer: usize, count: c_int, datatype: Datatype) -> c_int {
    let bytes: Range<usize> = bytes_of(buffer, count, datatype);
    with_scout(|scout| scout.uses(&bytes, (true, false), None));
    0
}

extern "C" fn post_receive(buffer: usize, count: c_int, datatype: Datatype) -> c_int {
    let bytes: Range<usize> = bytes_of(buffer, count, datatype);
    with_scout(|scout| scout.uses(&bytes, (false, true), None));
    0
}

/// What comes back cannot be made up.
extern "C" fn exchange(buffer: usize, count: c_int, datatype: Datatype) -> ! {
    send(buffer, count, datatype);
    sandbox::end()
}

extern "C" fn reduce(buffer: usize, _result: usize, count: c_int, datatype: Datatype) -> ! {
    exchange(buffer, count, datatype)
}

extern "C" fn wait() -> ! {
    sandbox::end()
}

extern "C" fn succeed() -> c_int {
    0
}

impl Diversions {
    /// This takes the loader lock.
    pub(super) fn find() -> Self {
        // The first backtrace loads the unwinder, which a scout could not.
        let _: [usize; 1] = signal::backtrace(None);

        // SAFETY: MPI's functions have these types.
        let queries = unsafe {
            Scope::GLOBAL
                .function(c"PMPI_Type_size")
                .zip(Scope::GLOBAL.function(c"PMPI_Type_get_true_extent"))
        };
        if let Some((size, true_extent)) = queries {
            QUERIES.get_or_init(|| TypeQueries { size, true_extent });
        }

        let groups: [(*const (), &[&CStr]); 6] = [
            (
                send as _,
                &[
                    c"PMPI_Send",
                    c"PMPI_Ssend",
                    c"PMPI_Bsend",
                    c"PMPI_Rsend",
                    c"PMPI_Isend",
                    c"PMPI_Issend",
                    c"PMPI_Put",
                ],
            ),
            (post_receive as _, &[c"PMPI_Irecv"]),
            (
                exchange as _,
                &[
                    c"PMPI_Sendrecv",
                    c"PMPI_Sendrecv_replace",
                    c"PMPI_Gather",
                    c"PMPI_Gatherv",
                    c"PMPI_Allgather",
                    c"PMPI_Allgatherv",
                    c"PMPI_Alltoall",
                ],
            ),
            (reduce as _, &[c"PMPI_Reduce", c"PMPI_Allreduce", c"PMPI_Scan"]),
            // The requests that these would be given have not been made.
            (
                wait as _,
                &[
                    c"PMPI_Wait",
                    c"PMPI_Waitall",
                    c"PMPI_Waitany",
                    c"PMPI_Waitsome",
                    c"PMPI_Test",
                    c"PMPI_Testall",
                    c"PMPI_Testany",
                    c"PMPI_Recv",
                    c"PMPI_Bcast",
                    c"PMPI_Finalize",
                ],
            ),
            // `free` looks into a block, and would let its bytes be used for something else.
            (succeed as _, &[c"PMPI_Barrier", c"free"]),
        ];
        let pairs = groups
            .into_iter()
            .flat_map(|(other, names)| names.iter().map(move |name| (name, other)));
        let found = pairs.filter_map(|(name, other)| {
            Some((Scope::GLOBAL.symbol(name)?.addr().get(), other.addr()))
        });
        Self(found.collect())
    }

    /// # Safety
    /// This process must be a scout.
    pub(super) unsafe fn apply(&self) {
        for &(function, other) in &self.0 {
            // SAFETY: the caller's promise. Each replacement takes the first arguments of its function.
            let _ = unsafe { sandbox::divert_function(function, other) };
        }
        // A scout has no other threads to run a parallel region with.
        if let Some(regions) = libomp::get().and_then(|libomp| libomp.regions.as_ref()) {
            (regions.set_max_active_levels)(0);
        }
    }
}
