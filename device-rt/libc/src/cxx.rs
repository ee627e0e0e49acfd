//! C++: static locals, and the functions through which libstdc++ throws. A kernel cannot throw, so
//! they stop it with the exception's message.

use core::sync::atomic::{AtomicU32, Ordering};

use offramp_device::console::{self, Arguments, decimal};
use offramp_device::target;
use offramp_device_protocol::{Argument, DEVICE_PAUSE, Piece, Pieces};

use crate::stdlib::fail_assertion;
use crate::{start_of, text};

/// The compiler's guard of a static local. It tests the first byte itself.
#[repr(C)]
struct Guard {
    is_made: AtomicU32,
    /// The number in the grid, plus one, of the warp that has begun to make the variable.
    maker: AtomicU32,
}

/// Answers 1 to the one thread that is to make the variable, and 0 to the others once it is made.
#[unsafe(no_mangle)]
extern "C" fn __cxa_guard_acquire(guard: &Guard) -> i32 {
    let thread = target::block().wrapping_mul(1024).wrapping_add(target::thread());
    let warp = (thread >> target::warp_size().trailing_zeros()) + 1;
    let maker = guard.maker.compare_exchange(0, warp, Ordering::Relaxed, Ordering::Relaxed);

    // The maker's neighbours in lock-step must not spin. They wait where the compiler's branches join,
    // which the simulator learns from the barrier.
    let is_beside_maker = target::IS_LOCK_STEP && maker == Err(warp);
    if is_beside_maker {
        // SAFETY: in lock-step the barrier waits for no lane.
        unsafe { target::sync_warp(0) };
    }
    while maker.is_err() && !is_beside_maker && guard.is_made.fetch_or(0, Ordering::Acquire) == 0 {
        target::pause::<DEVICE_PAUSE>();
    }
    maker.is_ok().into()
}

#[unsafe(no_mangle)]
extern "C" fn __cxa_guard_release(guard: &Guard) {
    guard.is_made.swap(1, Ordering::Release);
}

/// The destructor of a static local is not run: no kernel is left to run it when its image is unloaded.
#[unsafe(no_mangle)]
extern "C" fn __cxa_atexit(_destructor: *const (), _object: *const (), _library: *const ()) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn atexit(_destructor: *const ()) -> i32 {
    0
}

/// Only its address is used.
#[unsafe(export_name = "__dso_handle")]
static LIBRARY: u8 = 0;

macro_rules! stops {
    ($($symbol:literal $(($detail:ident))? => $message:literal;)*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn stop($($detail: *const u8)?) -> ! {
                console::fail(&[$message $(, b": ",
                    // SAFETY: libstdc++ passes a string.
                    unsafe { text($detail) }
                )?])
            }
        };
    )*};
}

stops! {
    "__cxa_pure_virtual" => b"a pure virtual function was called";
    "__cxa_deleted_virtual" => b"a deleted virtual function was called";
    "__cxa_throw_bad_array_new_length" => b"std::bad_array_new_length";
    "_ZSt9terminatev" => b"std::terminate was called";
    "_ZSt17__throw_bad_allocv" => b"std::bad_alloc";
    "_ZSt28__throw_bad_array_new_lengthv" => b"std::bad_array_new_length";
    "_ZSt16__throw_bad_castv" => b"std::bad_cast";
    "_ZSt18__throw_bad_typeidv" => b"std::bad_typeid";
    "_ZSt21__throw_bad_exceptionv" => b"std::bad_exception";
    "_ZSt25__throw_bad_function_callv" => b"std::bad_function_call";
    "_ZSt19__throw_logic_errorPKc"(detail) => b"std::logic_error";
    "_ZSt20__throw_domain_errorPKc"(detail) => b"std::domain_error";
    "_ZSt24__throw_invalid_argumentPKc"(detail) => b"std::invalid_argument";
    "_ZSt20__throw_length_errorPKc"(detail) => b"std::length_error";
    "_ZSt20__throw_out_of_rangePKc"(detail) => b"std::out_of_range";
    "_ZSt21__throw_runtime_errorPKc"(detail) => b"std::runtime_error";
    "_ZSt19__throw_range_errorPKc"(detail) => b"std::range_error";
    "_ZSt22__throw_overflow_errorPKc"(detail) => b"std::overflow_error";
    "_ZSt23__throw_underflow_errorPKc"(detail) => b"std::underflow_error";
}

/// libstdc++'s formats have only `%s` and `%zu`, and no more than three of them.
#[unsafe(export_name = "_ZSt24__throw_out_of_range_fmtPKcz")]
unsafe extern "C" fn out_of_range(format: *const u8, arguments: ...) -> ! {
    let mut arguments = Arguments(start_of(&arguments));
    let mut parts: [&[u8]; 8] = [b""; 8];
    let mut spaces = [[0; 20]; 7];
    parts[0] = b"std::out_of_range: ";

    // SAFETY: libstdc++ has the arguments match the format.
    unsafe {
        for ((part, space), piece) in
            parts[1..].iter_mut().zip(&mut spaces).zip(Pieces(text(format)))
        {
            *part = match piece {
                Piece::Text(plain) => plain,
                Piece::Conversion(conversion) => match conversion.argument {
                    Argument::String => text(arguments.next()),
                    Argument::Long => decimal(arguments.next(), space),
                    _ => conversion.text,
                },
            };
        }
    }
    console::fail(&parts)
}

#[unsafe(export_name = "_ZSt21__glibcxx_assert_failPKciS0_S0_")]
unsafe extern "C" fn assertion(
    file: *const u8,
    line: u32,
    function: *const u8,
    condition: *const u8,
) -> ! {
    // SAFETY: libstdc++ passes strings, or null.
    unsafe { fail_assertion(condition, (file, line), function) }
}
