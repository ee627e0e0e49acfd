//! Exported names that are jumps to Rust functions.
//!
//! rustc cannot give a `no_mangle` symbol a version, but a version script can give one to a jump.

use offramp_core::HostAddr;

/// Where an exported function was called from, and whether its name is a marked one.
///
/// [`export_with_caller`](crate::export_with_caller) loads this into the first floating-point register.
/// So a function that takes no floats gets it by listing it anywhere among its parameters.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Caller(f64);

impl Caller {
    /// No address has this bit.
    #[doc(hidden)]
    pub const MARK_BIT: u32 = 63;

    /// The address that the call returns to.
    #[inline]
    pub fn address(self) -> HostAddr {
        HostAddr(self.0.to_bits() as usize & !(1 << Self::MARK_BIT))
    }

    /// Whether the call came through a marked name.
    #[inline]
    pub fn is_marked(self) -> bool {
        self.0.to_bits() >> Self::MARK_BIT != 0
    }

    /// The same, and marked too if `is_marked`.
    #[inline]
    pub fn with_mark(self, is_marked: bool) -> Self {
        Self(f64::from_bits(self.0.to_bits() | u64::from(is_marked) << Self::MARK_BIT))
    }
}

/// Defines the symbol `$name` as a jump to `$function`, which may take a [`Caller`](crate::arch::Caller).
#[macro_export]
macro_rules! export_with_caller {
    ($name:ident => $function:path, marked: $is_marked:expr) => {
        ::std::arch::global_asm!(
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", @function"),
            concat!(stringify!($name), ":"),
            ".if {is_marked}",
            "mov r11, [rsp]",
            "bts r11, {bit}",
            "movq xmm0, r11",
            ".else",
            "movq xmm0, qword ptr [rsp]",
            ".endif",
            "jmp {function}",
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            is_marked = const $is_marked as u32,
            bit = const $crate::arch::Caller::MARK_BIT,
            function = sym $function,
        );
    };
}

/// Defines `$name@$version` as a jump to `$function`, by way of a symbol with `$prefix` before the name.
#[macro_export]
macro_rules! export_versioned {
    ($name:ident => $function:path, version: $version:literal, prefix: $prefix:literal) => {
        ::std::arch::global_asm!(
            concat!(".globl ", $prefix, stringify!($name)),
            concat!(".type ", $prefix, stringify!($name), ", @function"),
            concat!(".symver ", $prefix, stringify!($name), ", ", stringify!($name), "@", $version),
            concat!($prefix, stringify!($name), ": jmp {}"),
            sym $function,
        );
    };
}
