//! Answers to why a job has not run, and why jobs do not share a dispatch.

use std::fmt;

use bevy::ecs::entity::Entity;

use crate::ComputeError;

/// Where a job stands. See [`Gpu::status`](crate::Gpu::status).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobStatus {
    /// It has had every run that it is owed.
    UpToDate,
    /// It is [`Manual`](crate::ComputeMode::Manual), and has no request waiting.
    NotRequested,
    /// It goes to the GPU at the end of this frame, unless something keeps it.
    Due,
    /// Something kept it at the end of the last frame.
    Waiting(Wait),
    /// Its answer is on the way.
    OnGpu,
    /// Its last run failed. It runs again when it, or what it lacked, changes.
    Failed(ComputeError),
}

/// What keeps a job from the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Its entity is disabled.
    Disabled,
    /// A shader or an import is loading or compiling.
    Shader,
    /// An image or a mesh is loading, or is yet to come from the renderer.
    Asset,
    /// Earlier work on data that it uses is waiting too.
    EarlierWork,
    /// It has as many runs on the GPU as it may, or some with another delivery.
    RunsInFlight,
    /// Other runs have all of [`append_budget`](crate::ComputeSettings::append_budget).
    AppendBudget,
}

/// One answer of [`Gpu::why_not_fused`](crate::Gpu::why_not_fused).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotFused {
    /// What kept jobs apart.
    pub reason: Unfused,
    /// One job that it kept from the others, unless that was a bare value or is gone.
    pub example: Option<Entity>,
}

/// Why jobs of one type took more than one dispatch for a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unfused {
    /// [`ComputeSettings::fusion`](crate::ComputeSettings::fusion) is off.
    TurnedOff,
    /// A binding is a struct that ends in a runtime-sized array.
    StructEndsInArray,
    /// A pass is indirect.
    Indirect,
    /// The job table would be one storage buffer more than the device allows.
    TooManyBindings,
    /// The jobs differ in their passes, repeat counts, shaders, defs or constants.
    DifferentPasses,
    /// Some runs must follow others, or differ in their placement or delivery.
    Ordered,
    /// The jobs bind different `GpuVec`s or images, or are too large for one buffer.
    DifferentMemory,
    /// A job has a million items or more, and is quicker alone.
    Large,
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::UpToDate => "it is up to date, and runs again when it changes",
            Self::NotRequested => "it is `Manual`, and has no request",
            Self::Due => "it goes to the GPU at the end of this frame",
            Self::Waiting(Wait::Disabled) => "its entity is disabled",
            Self::Waiting(Wait::Shader) => "its shader is loading or compiling",
            Self::Waiting(Wait::Asset) => "an image or a mesh of it is still to come",
            Self::Waiting(Wait::EarlierWork) => "earlier work on its data is waiting",
            Self::Waiting(Wait::RunsInFlight) => "it waits for its runs on the GPU",
            Self::Waiting(Wait::AppendBudget) => "it waits for room to append in",
            Self::OnGpu => "it is on the GPU",
            Self::Failed(error) => return write!(f, "it failed: {error}"),
        })
    }
}

impl fmt::Display for NotFused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.reason.fmt(f)?;
        self.example
            .map_or(Ok(()), |entity| write!(f, " (see {entity})"))
    }
}

impl fmt::Display for Unfused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::TurnedOff => "`ComputeSettings::fusion` is off",
            Self::StructEndsInArray => {
                "a struct ends in a runtime-sized array; bind the array by itself"
            }
            Self::Indirect => "a pass is indirect",
            Self::TooManyBindings => {
                "the device allows no more storage buffers; merge two bindings"
            }
            Self::DifferentPasses => {
                "the jobs differ in their passes, repeat counts, shaders, defs or constants"
            }
            Self::Ordered => "some runs must follow others, or differ in placement or delivery",
            Self::DifferentMemory => {
                "the jobs bind different `GpuVec`s or images, or fill several buffers"
            }
            Self::Large => "a job has a million items or more, and is quicker alone",
        })
    }
}
