//! The `AsComputeBindGroup` derive. Use it through `bevy_compute`, which documents it.
//!
//! A struct goes through four stages, one file each: `attributes` parses, `model` gathers,
//! `checks` finds contradictions and `expand` writes the code.

mod attributes;
mod checks;
mod errors;
mod expand;
mod model;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

use crate::{errors::Errors, model::Job};

/// Binds a struct's fields to a compute shader. The trait of the same name lists the attributes.
#[proc_macro_derive(
    AsComputeBindGroup,
    attributes(uniform, storage, staging, copy_src, texture, storage_texture, sampler)
)]
pub fn derive_as_compute_bind_group(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let mut errors = Errors::default();
    let job = Job::gather(&input, &mut errors);
    checks::check(&job, &mut errors);

    // The impl is written even after a mistake, so that its users raise no errors of their own.
    let mut output = expand::expand(&job);
    output.extend(errors.into_compile_errors());
    output.into()
}
