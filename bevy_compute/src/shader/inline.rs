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
///
/// The text is kept for as long as the program runs, so it must be `'static`. Text that is formatted
/// can be `leak`ed in `compute_shader`, which is called once. Anywhere else it belongs in `Assets<Shader>`.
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
pub fn inline_shader(source: &'static str, origin: &'static str) -> ShaderRef {
    let id = Uuid::from_u128(
        XxHash3_128::oneshot(source.as_bytes()) ^ XxHash3_128::oneshot(origin.as_bytes()),
    );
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
