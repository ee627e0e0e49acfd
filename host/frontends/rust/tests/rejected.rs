//! What must not compile. No message may quote `core`, whose sources a machine may lack.

#[test]
fn races_and_wrong_arguments_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/rejected/*.rs");
}
