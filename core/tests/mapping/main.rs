//! The mapping table, driven as a runtime drives it, over simulated memory.

#[path = "../common/mod.rs"]
mod common;
mod leases;
mod machine;
mod model;
mod orderings;
mod pool;
mod programs;
mod rules;
