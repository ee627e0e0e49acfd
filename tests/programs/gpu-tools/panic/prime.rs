//! Device code that panics when it is given too large an index.

#![no_std]

extern crate offramp_device;

#[unsafe(no_mangle)]
extern "C" fn prime(index: u32) -> i32 {
    [2, 3, 5][index as usize]
}
