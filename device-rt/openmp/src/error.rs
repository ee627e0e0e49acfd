//! OpenMP's `error` directive at execution time.

use offramp_device::console::{self, c_string};
use offramp_device_protocol::output::Kind;

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_error(_: crate::Ident, severity: i32, message: *const u8) {
    const WARNING: i32 = 1;
    let message =
        if message.is_null() { c"an error directive was reached".as_ptr().cast() } else { message };
    // SAFETY: the compiler passes a string.
    unsafe {
        if severity != WARNING {
            console::fail(&[c_string(message, usize::MAX)]);
        }
        console::print(
            Kind::FormatOut,
            c"warning: %s\n".as_ptr().cast(),
            (&raw const message).cast(),
        );
    }
}
