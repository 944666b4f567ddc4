//! Each misuse of the derive is an error at the user's token. `TRYBUILD=overwrite` updates them.

#[test]
fn misuses_do_not_compile() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
