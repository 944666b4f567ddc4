//! Has `cargo test` compile the Rust in the manual.

#![cfg(doctest)]

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!($path)] mod $name {})*
    };
}

pages! {
    readme: "../README.md",
    bindings: "../docs/bindings.md",
    debugging: "../docs/debugging.md",
    errors: "../docs/errors.md",
    passes: "../docs/passes.md",
    read_now: "../docs/read-now.md",
    surfaces: "../docs/surfaces.md",
    testing: "../docs/testing.md",
    timing: "../docs/timing.md",
}
