#![doc = include_str!("guide.md")]
#![deny(
    clippy::expect_used,
    clippy::panic,
    clippy::unreachable,
    clippy::unwrap_used,
    clippy::undocumented_unsafe_blocks
)]

// The derive names everything through this crate.
#[cfg(feature = "surfaces")]
extern crate self as bevy_compute;

mod commands;
mod declare;
mod diagnostics;
mod dynamic;
mod error;
mod executor;
mod gpu;
mod panics;
mod parallel;
mod plugin;
mod png;
mod schedule;
mod shader;
mod sharing;
mod stats;
#[cfg(feature = "surfaces")]
mod surface;
#[cfg(not(target_arch = "wasm32"))]
mod testing;
mod world;

pub use bevy_compute_derive::{AsComputeBindGroup, WgslType};

#[cfg(not(target_arch = "wasm32"))]
pub use crate::testing::{ComputeTest, ShaderCheck, TestOptions, check_shader};

#[cfg(feature = "surfaces")]
pub use crate::surface::{Blend, Canvas, Placement, Surface, SurfacePlugin, WorldSurfaceExt, argb};
pub use crate::{
    declare::{
        append_vec::AppendVec,
        codec::{ImageField, ShaderValue},
        custom::{GpuSlice, PassContext},
        events::{ComputeFailed, ComputeRead, Computed, ImageRegion},
        field::{CopySrc, Elements, Field, IsCopySrc},
        gpu_vec::GpuVec,
        insight::{JobStatus, NotFused, Unfused, Wait},
        job::{AsComputeBindGroup, Compute},
        passes::{Count, Items, MAX_PASSES, Pass, Passes},
        policy::{
            ComputeDelivery, ComputeMode, ComputeOrder, ComputePlacement, ComputeSettings,
            ComputeSystems,
        },
        wgsl_type::WgslType,
    },
    diagnostics::ComputeDiagnosticsPlugin,
    dynamic::{DynamicJob, DynamicValue},
    error::ComputeError,
    gpu::{Gpu, Pending, RequestRunExt, WorldGpuExt},
    plugin::{ComputeAppExt, ComputePlugin},
    png::save_png,
    shader::declarations::binding_declarations,
    sharing::materials::ComputeMaterialPlugin,
    stats::ComputeStats,
    world::{
        ComputeWorld,
        open::{AppWorld, ComputeExtract, ComputeInject},
        request::{MAX_PENDING, MAX_QUEUED_REQUESTS},
    },
};

/// A browser's thread cannot wait, and hears of errors later.
const IS_WEB: bool = cfg!(target_arch = "wasm32");

/// What most programs need.
pub mod prelude {
    pub use crate::{
        AppendVec, AsComputeBindGroup, Compute, ComputeAppExt, ComputeDelivery,
        ComputeDiagnosticsPlugin, ComputeError, ComputeFailed, ComputeMaterialPlugin, ComputeMode,
        ComputeOrder, ComputePlacement, ComputePlugin, ComputeRead, ComputeSettings, ComputeStats,
        ComputeSystems, Computed, DynamicJob, Gpu, GpuVec, ImageRegion, Passes, Pending,
        RequestRunExt, ShaderValue, WgslType, WorldGpuExt, save_png, wgsl,
    };
    #[cfg(feature = "surfaces")]
    pub use crate::{Blend, Canvas, Placement, Surface, SurfacePlugin, WorldSurfaceExt, argb};
    #[cfg(not(target_arch = "wasm32"))]
    pub use crate::{ComputeTest, check_shader};
}

/// What generated code names. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use std::vec::Vec;

    pub use bevy::render::render_resource::ShaderType;
    pub use inventory;

    pub use crate::{
        declare::{
            codec::Codec,
            job::{Derived, FieldInfo, Flags, Kind},
            pick,
            wgsl_type::{Declaration, Structs, Written},
        },
        shader::inline::inline_shader,
    };
}
