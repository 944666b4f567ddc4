//! Compute shaders for Bevy.

mod commands;
mod declare;
mod error;
mod executor;
mod parallel;
mod plugin;
mod requests;
mod shader;
mod stats;
mod testing;
mod world;

pub use bevy_compute_derive::AsComputeBindGroup;

pub use crate::{
    declare::{
        codec::ShaderValue,
        events::{ComputeFailed, ComputeRead, Computed},
        job::{AsComputeBindGroup, Compute, Field},
        policy::{ComputeDelivery, ComputeMode, ComputeSettings},
    },
    error::ComputeError,
    plugin::{ComputePlugin, ComputeSystems},
    requests::{Gpu, RequestRunExt},
    stats::ComputeStats,
    testing::{ComputeTest, TestOptions, check_shader, check_shader_with},
    world::{ComputeWorld, request::MAX_QUEUED_REQUESTS},
};

/// What most programs need.
pub mod prelude {
    pub use crate::{
        AsComputeBindGroup, Compute, ComputeDelivery, ComputeError, ComputeFailed, ComputeMode,
        ComputePlugin, ComputeRead, ComputeSettings, ComputeStats, ComputeSystems, ComputeTest,
        Computed, Gpu, RequestRunExt, ShaderValue, check_shader, wgsl,
    };
}

/// What generated code names. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use std::vec::Vec;

    pub use crate::{
        declare::{
            codec::Codec,
            job::{FieldInfo, Flags},
            pick::{self, is_array, is_vec},
        },
        shader::inline::inline_shader,
    };
}
