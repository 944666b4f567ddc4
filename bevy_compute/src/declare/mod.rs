//! What users declare: a struct's bindings, its shader, when it runs, and the events it gets.

pub(crate) mod append_vec;
pub(crate) mod binding_set;
pub(crate) mod codec;
mod compile;
pub(crate) mod custom;
pub(crate) mod events;
pub(crate) mod field;
pub(crate) mod gpu_vec;
pub(crate) mod insight;
pub(crate) mod job;
pub(crate) mod layout;
pub(crate) mod passes;
pub mod pick;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod shape;
pub(crate) mod staging;
pub(crate) mod wgsl_type;
