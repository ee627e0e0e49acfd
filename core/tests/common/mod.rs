//! Settings that every property test shares.

use proptest::test_runner::{Config, RngSeed};

/// Runs the same `cases` cases every time, and writes no files.
pub fn repeatable(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(0x0ff2_a3b1);
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}
