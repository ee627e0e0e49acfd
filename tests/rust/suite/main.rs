//! The Rust API. The tests in `anywhere` run here on the CPU, and again in a child for each other device.

mod anywhere;
mod devices;
mod foreign;
mod host;
mod packages;

#[test]
fn races_and_wrong_arguments_do_not_compile() {
    trybuild::TestCases::new().compile_fail("rejected/*.rs");
}
