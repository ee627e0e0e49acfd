//! The few functions of the site's MPI library that Offramp calls, found when a job starts.
//!
//! One build serves both binary interfaces, so nothing is linked. Open MPI's handles are addresses of
//! its globals, and MPICH's (with MVAPICH, Intel MPI and Cray MPICH) are 32-bit constants. On a
//! little-endian machine a word passes for either.

use std::ffi::{CStr, OsString, c_char, c_int, c_void};

use offramp_system::environment;
use offramp_system::loader::Scope;

const _: () = assert!(cfg!(target_endian = "little"));

const LIBRARY_VARIABLE: &str = "OFFRAMP_MPI_LIBRARY";
const OPEN_MPI: [&str; 1] = ["libmpi.so.40"];
const MPICH: [&str; 3] = ["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];

pub(super) const THREAD_SERIALIZED: c_int = 2;

pub(super) type Handle = usize;

/// Room for an `MPI_Status` of either kind.
pub(super) type Status = [usize; 8];

type Transfer =
    unsafe extern "C" fn(*mut c_void, c_int, Handle, c_int, c_int, Handle, &mut Handle) -> c_int;

pub(super) struct MpiLibrary {
    /// The file that was opened.
    pub(super) name: String,
    pub(super) world: Handle,
    pub(super) byte: Handle,
    pub(super) errors_return: Handle,
    pub(super) init_thread:
        unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char, c_int, &mut c_int) -> c_int,
    pub(super) finalize: unsafe extern "C" fn() -> c_int,
    pub(super) set_errhandler: unsafe extern "C" fn(Handle, Handle) -> c_int,
    pub(super) rank: unsafe extern "C" fn(Handle, &mut c_int) -> c_int,
    pub(super) size: unsafe extern "C" fn(Handle, &mut c_int) -> c_int,
    pub(super) isend: Transfer,
    pub(super) irecv: Transfer,
    pub(super) test: unsafe extern "C" fn(&mut Handle, &mut c_int, &mut Status) -> c_int,
    pub(super) get_count: unsafe extern "C" fn(&Status, Handle, &mut c_int) -> c_int,
}

/// The libraries that could belong with this job's launcher, in order.
fn candidates() -> Vec<OsString> {
    if let Some(named) = environment::path(LIBRARY_VARIABLE) {
        return vec![named.into()];
    }
    let is_set = |name: &str| std::env::var_os(name).is_some();
    let names: Vec<&str> = match (is_set("OMPI_COMM_WORLD_RANK"), is_set("PMI_RANK")) {
        (true, _) => OPEN_MPI.into(),
        (_, true) => MPICH.into(),
        _ => [&OPEN_MPI[..], &MPICH].concat(),
    };
    names.into_iter().chain(["libmpi.so"]).map(OsString::from).collect()
}

impl MpiLibrary {
    pub(super) fn open() -> Result<Self, String> {
        let mut reasons: Vec<String> = Vec::new();
        for name in candidates() {
            let Ok(file) = std::ffi::CString::new(name.as_encoded_bytes()) else { continue };
            // SAFETY: it is the site's own library. Its components may need its symbols to be global.
            match unsafe { Scope::add_to_global(&file) } {
                Ok(()) => return Self::bind(name.display().to_string()),
                Err(why) => reasons.push(why),
            }
        }
        Err(format!(
            "cannot load an MPI library ({}); load the site's MPI module, or set {LIBRARY_VARIABLE}",
            reasons.join("; ")
        ))
    }

    fn bind(name: String) -> Result<Self, String> {
        let address =
            |symbol: &CStr| Some(Scope::GLOBAL.symbol(symbol)?.as_ptr().expose_provenance());
        let lacks = |symbol: &CStr| format!("{name} lacks `{}`", symbol.to_string_lossy());
        macro_rules! function {
            ($symbol:literal) => {
                // SAFETY: the field has the signature that the MPI standard gives the function.
                unsafe { Scope::GLOBAL.function($symbol) }.ok_or_else(|| lacks($symbol))?
            };
        }

        let globals = [c"ompi_mpi_comm_world", c"ompi_mpi_byte", c"ompi_mpi_errors_return"];
        let [world, byte, errors_return]: [Handle; 3] = match globals.map(address) {
            [Some(world), Some(byte), Some(errors_return)] => [world, byte, errors_return],
            // MPICH's header names this function, so all that keep its interface have it.
            _ if address(c"MPIR_Dup_fn").is_some() => [0x4400_0000, 0x4c00_010d, 0x5400_0001],
            _ => return Err(format!("{name} has neither Open MPI's interface nor MPICH's")),
        };
        Ok(Self {
            world,
            byte,
            errors_return,
            init_thread: function!(c"MPI_Init_thread"),
            finalize: function!(c"MPI_Finalize"),
            set_errhandler: function!(c"MPI_Comm_set_errhandler"),
            rank: function!(c"MPI_Comm_rank"),
            size: function!(c"MPI_Comm_size"),
            isend: function!(c"MPI_Isend"),
            irecv: function!(c"MPI_Irecv"),
            test: function!(c"MPI_Test"),
            get_count: function!(c"MPI_Get_count"),
            name,
        })
    }
}
