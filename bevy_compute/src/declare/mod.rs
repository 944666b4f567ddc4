//! What users declare: a struct's bindings, its shader, when it runs, and the events it gets.

pub(crate) mod binding_set;
pub(crate) mod codec;
pub(crate) mod events;
pub(crate) mod job;
pub(crate) mod layout;
pub mod pick;
pub(crate) mod policy;
pub(crate) mod shape;
