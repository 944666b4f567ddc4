//! Shaders written in Rust source.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use bevy::{
    asset::{AssetId, uuid::Uuid},
    shader::{Shader, ShaderRef},
};
use twox_hash::XxHash3_128;

/// A [`ShaderRef`] for WGSL that is part of the program, for
/// [`Compute::compute_shader`](crate::Compute::compute_shader).
///
/// Give it a string, or `include_str!("sort.wgsl")`. Imports and shader defs work as in a file.
#[macro_export]
macro_rules! wgsl {
    ($source:expr $(,)?) => {
        $crate::__private::inline_shader(
            $source,
            ::core::concat!("wgsl! at ", ::core::file!(), ":", ::core::line!()),
        )
    };
}

/// `compute_shader` has no world to put an asset in, so sources wait here under their handle's id.
static SOURCES: Mutex<BTreeMap<Uuid, Shader>> = Mutex::new(BTreeMap::new());

#[doc(hidden)]
pub fn inline_shader(source: impl Into<String>, origin: &'static str) -> ShaderRef {
    let source = source.into();
    let id = Uuid::from_u128(XxHash3_128::oneshot(
        format!("{origin}\n{source}").as_bytes(),
    ));
    let mut sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    sources
        .entry(id)
        .or_insert_with(|| Shader::from_wgsl(source, origin));
    ShaderRef::Handle(id.into())
}

pub(super) fn find(id: AssetId<Shader>) -> Option<Shader> {
    let AssetId::Uuid { uuid } = id else {
        return None;
    };
    let sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    sources.get(&uuid).cloned()
}
