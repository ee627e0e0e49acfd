//! Calling a parallel region's function, which takes each captured variable as a parameter.
//!
//! A GPU call must match its callee's signature, so each count has a call of its own. Where the count
//! is a constant, inlining leaves only that call. Nothing is inlined into flang's code for NVIDIA, or folded
//! at `-O0`, so Offramp's linker and JIT replace the function with one for the counts that the program has.

use core::mem::transmute;

use offramp_device::console;

use crate::team::Place;

pub(crate) type Word = *mut ();

/// # Safety
/// `region` must take two thread ids by address, and then the `count` words at `arguments`.
#[linkage = "weak"]
#[unsafe(export_name = "__ompx_call_region")]
pub(crate) unsafe extern "C" fn invoke(
    region: *const (),
    place: Place,
    arguments: *const Word,
    count: usize,
) {
    let bound: i32 = 0;
    macro_rules! word {
        ($index:literal) => {
            Word
        };
    }
    macro_rules! calls {
        ([$($index:literal)*] $next:literal $($later:literal)*) => {
            if count == $next {
                type Region = unsafe extern "C" fn(&Place, &i32, $(word!($index)),*);
                // SAFETY: the caller's promise.
                return unsafe {
                    transmute::<*const (), Region>(region)(&place, &bound, $(*arguments.add($index)),*)
                };
            }
            calls!([$($index)* $next] $($later)*);
        };
        ([$($index:literal)*]) => {};
    }
    calls!([]
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
        16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
        32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47
        48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
        64 65 66 67 68 69 70 71 72 73 74 75 76 77 78 79
        80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95
        96 97 98 99 100 101 102 103 104 105 106 107 108 109 110 111
        112 113 114 115 116 117 118 119 120 121 122 123 124 125 126 127
    );
    console::fail(&[b"a parallel region uses more than 127 variables; gather some in a struct"])
}
