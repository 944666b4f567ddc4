//! Counters of what the runtime has done.

use std::time::Duration;

use bevy::{
    ecs::{reflect::ReflectResource, resource::Resource},
    reflect::{Reflect, std_traits::ReflectDefault},
};

/// What all jobs have cost so far. Updated at the end of each frame.
#[derive(Resource, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Resource, Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ComputeStats {
    /// Runs sent to the GPU.
    pub runs: u64,
    /// Dispatches that those runs took.
    pub dispatches: u64,
    /// Submits that carried work.
    pub submits: u64,
    /// The submits among those that were made in the middle of a frame, for results at once or to
    /// flush a surface.
    pub flushes: u64,
    /// Times that Bevy's renderer ran between frames, to draw entities on surfaces.
    pub renders_out_of_turn: u64,
    /// Bytes of fields sent to the GPU.
    pub bytes_uploaded: u64,
    /// Bytes of fields read back.
    pub bytes_downloaded: u64,
    /// The time that the CPU has waited for the GPU.
    pub waited: Duration,
    /// Buffers and bind groups created.
    pub objects_created: u64,
    /// Bytes of GPU buffers held now, staging memory included.
    pub bytes_held: u64,
}
