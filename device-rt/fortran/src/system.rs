//! Clocks and random numbers.

use core::sync::atomic::{AtomicU64, Ordering};

use offramp_device::{environment, target};

use crate::descriptor::Descriptor;
use crate::stop::File;

/// All threads draw from one sequence, SplitMix64, in which a call takes its numbers with one addition.
static STATE: AtomicU64 = AtomicU64::new(0);
const STEP: u64 = 0x9E37_79B9_7F4A_7C15;

fn scrambled(state: u64) -> u64 {
    let bits = (state ^ state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

fn seed(state: u64) {
    STATE.swap(state, Ordering::Relaxed);
}

/// The ticks in one count of a clock of this kind. A narrow one counts milliseconds, so as to last.
fn ticks_per_count(kind: i32) -> u64 {
    if kind >= 8 { 1 } else { (environment::device().clock_frequency / 1000).max(1) }
}

fn greatest(kind: i32) -> u64 {
    u64::MAX >> (65 - 8 * kind.clamp(1, 8))
}

export! {
    "RandomNumber" => fn(harvest: Descriptor, _: File, _: u32) {
        let mut state = STATE.fetch_add(harvest.count().wrapping_mul(STEP), Ordering::Relaxed);
        // No more bits than the type has, or rounding could give 1.
        let digits = if harvest.header().element_size == 4 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        for number in harvest.elements() {
            state = state.wrapping_add(STEP);
            number.set(((scrambled(state) >> (64 - digits)) as f64 / (1u64 << digits) as f64).into());
        }
    }
    "RandomInit" => fn(is_repeatable: bool, _: bool) { seed(if is_repeatable { 0 } else { scrambled(target::ticks()) }) }
    "RandomSeedDefaultPut" => fn() { seed(0) }
    "RandomSeedSize" => fn(size: Descriptor, _: File, _: u32) { size.element(0).set(2.into()) }
    "RandomSeedPut" => fn(halves: Descriptor, _: File, _: u32) {
        seed(halves.elements().take(2).fold(0, |state, half| state << 32 | u64::from(half.integer() as u32)))
    }
    "RandomSeedGet" => fn(halves: Descriptor, _: File, _: u32) {
        let state = STATE.fetch_add(0, Ordering::Relaxed);
        halves.elements().zip([state >> 32, state]).for_each(|(half, bits)| half.set(i64::from(bits as i32).into()));
    }

    "CpuTime" => fn() -> f64 { target::ticks() as f64 / environment::device().clock_frequency as f64 }
    "SystemClockCount" => fn(kind: i32) -> u64 { (target::ticks() / ticks_per_count(kind)) & greatest(kind) }
    "SystemClockCountRate" => fn(kind: i32) -> u64 { environment::device().clock_frequency / ticks_per_count(kind) }
    "SystemClockCountMax" => fn(kind: i32) -> u64 { greatest(kind) }
}
