//! The derives of `bevy_compute`. Use them through that crate, which documents them.
//!
//! A job goes through four stages, one file each: `attributes` parses, `model` gathers,
//! `checks` finds contradictions and `expand` writes the code.

mod attributes;
mod checks;
mod errors;
mod expand;
mod image_type;
mod model;
mod wgsl_type;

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

/// Lets a shader import this struct's declaration. See the trait of the same name.
#[proc_macro_derive(WgslType, attributes(wgsl))]
pub fn derive_wgsl_type(input: TokenStream) -> TokenStream {
    wgsl_type::expand(parse_macro_input!(input))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
