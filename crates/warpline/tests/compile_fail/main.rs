//! Programs that must not build.

#[test]
#[ignore = "builds the crate a second time"]
fn misuse_of_views_and_elements_does_not_build() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/cases/*.rs");
}
