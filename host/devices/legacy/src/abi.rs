//! The records and functions of a `__tgt_rtl_*` library.

use std::ffi::{CString, c_char, c_void};
use std::ops::Range;

use offramp_plugin::Failure;
use offramp_system::loader::Scope;

/// Zero means success.
pub(crate) type LegacyStatus = i32;

/// A half-open range of records.
#[repr(C)]
pub(crate) struct LegacyRange<T> {
    pub(crate) start: *const T,
    pub(crate) end: *const T,
}

impl<T> LegacyRange<T> {
    pub(crate) fn of(items: &[T]) -> Self {
        let Range { start, end } = items.as_ptr_range();
        Self { start, end }
    }
}

#[repr(C)]
pub(crate) struct LegacyEntry {
    pub(crate) address: usize,
    pub(crate) name: *const c_char,
    /// Zero for a kernel.
    pub(crate) size: usize,
    pub(crate) flags_and_data: [u32; 2],
}

#[repr(C)]
pub(crate) struct LegacyImage {
    pub(crate) bytes: LegacyRange<u8>,
    pub(crate) entries: LegacyRange<LegacyEntry>,
}

#[repr(C)]
pub(crate) struct LegacyDescriptor {
    pub(crate) image_count: i32,
    pub(crate) images: *const LegacyImage,
    pub(crate) entries: LegacyRange<LegacyEntry>,
}

#[repr(C)]
pub(crate) struct LegacyKernelArguments {
    pub(crate) version: u32,
    pub(crate) count: u32,
    /// The arrays of the map clauses, which only a runtime reads.
    pub(crate) clauses: [usize; 6],
    pub(crate) trip_count: u64,
    pub(crate) flags: u64,
    pub(crate) teams: [u32; 3],
    pub(crate) threads: [u32; 3],
    pub(crate) group_memory: u32,
}

/// The asynchronous record as LLVM 16 has it: null, or a queue with work in it.
pub(crate) type LegacyQueue = *mut c_void;

type TransferFunction = unsafe extern "C" fn(i32, usize, usize, i64) -> LegacyStatus;
type RegisterFunction = unsafe extern "C" fn(*const LegacyDescriptor) -> LegacyStatus;
type LaunchFunction = unsafe extern "C" fn(
    i32,
    usize,
    *const usize,
    *const isize,
    &mut LegacyKernelArguments,
    Option<&mut LegacyQueue>,
) -> LegacyStatus;

/// `load_binary` has one name and two signatures.
pub(crate) enum InterfaceVersion {
    /// Loading gives a table with an address for each entry.
    Llvm16 {
        load_binary:
            unsafe extern "C" fn(i32, *const LegacyImage) -> *const LegacyRange<LegacyEntry>,
    },
    /// Loading gives a handle, in which symbols are looked up by name.
    Early2024 {
        load_binary: unsafe extern "C" fn(i32, *const LegacyImage, &mut usize) -> LegacyStatus,
        get_global: unsafe extern "C" fn(usize, u64, *const c_char, &mut usize) -> LegacyStatus,
        get_function: unsafe extern "C" fn(usize, *const c_char, &mut usize) -> LegacyStatus,
    },
}

/// Declares each function once, under its name less the prefix.
macro_rules! functions {
    (
        required { $($required:ident: $required_type:ty,)* }
        optional { $($optional:ident: $optional_type:ty,)* }
    ) => {
        pub(crate) struct LegacyFunctions {
            pub(crate) generation: InterfaceVersion,
            $(pub(crate) $required: $required_type,)*
            $(pub(crate) $optional: Option<$optional_type>,)*
        }

        impl LegacyFunctions {
            /// # Safety
            /// `library` must be a legacy plugin that stays loaded.
            pub(crate) unsafe fn find(library: Scope) -> Result<Self, Failure> {
                // SAFETY: a legacy plugin's function of each name has the type of its field.
                unsafe {
                    Ok(Self {
                        $($required: function(library, stringify!($required))?,)*
                        $($optional: function(library, stringify!($optional)).ok(),)*
                        generation: match function(library, "get_function") {
                            Err(_) => InterfaceVersion::Llvm16 {
                                load_binary: function(library, "load_binary")?,
                            },
                            Ok(get_function) => InterfaceVersion::Early2024 {
                                load_binary: function(library, "load_binary")?,
                                get_global: function(library, "get_global")?,
                                get_function,
                            },
                        },
                    })
                }
            }
        }
    };
}

functions! {
    required {
        number_of_devices: extern "C" fn() -> i32,
        is_valid_binary: unsafe extern "C" fn(&LegacyImage) -> i32,
        init_device: extern "C" fn(i32) -> LegacyStatus,
        data_alloc: extern "C" fn(i32, i64, usize, i32) -> usize,
        data_delete: unsafe extern "C" fn(i32, usize, i32) -> LegacyStatus,
        data_submit: TransferFunction,
        data_retrieve: TransferFunction,
        launch_kernel: LaunchFunction,
    }
    optional {
        init_plugin: extern "C" fn() -> LegacyStatus,
        init_requires: extern "C" fn(i64) -> i64,
        register_lib: RegisterFunction,
        unregister_lib: RegisterFunction,
        is_data_exchangable: extern "C" fn(i32, i32) -> i32,
        data_exchange: unsafe extern "C" fn(i32, usize, i32, usize, i64) -> LegacyStatus,
        synchronize: unsafe extern "C" fn(i32, &mut LegacyQueue) -> LegacyStatus,
        set_device_offset: extern "C" fn(i32) -> LegacyStatus,
        use_auto_zero_copy: extern "C" fn(i32) -> i32,
    }
}

/// # Safety
/// If the library has the function, `F` must be its type.
unsafe fn function<F: Copy>(library: Scope, name: &str) -> Result<F, Failure> {
    let symbol: String = format!("__tgt_rtl_{name}");
    // SAFETY: the caller's promise.
    let found =
        CString::new(symbol.as_str()).ok().and_then(|name| unsafe { library.function(&name) });
    found.ok_or_else(|| Failure::new(format_args!("it lacks the function `{symbol}`")))
}

/// A legacy plugin gives no reason for failing, though it may print one.
pub(crate) fn check(function: &str, status: LegacyStatus) -> Result<(), Failure> {
    match status {
        0 => Ok(()),
        _ => Err(Failure::new(format_args!("`__tgt_rtl_{function}` returned {status}"))),
    }
}
