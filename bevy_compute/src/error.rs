//! Why a run could not be done.

use std::time::Duration;

use bevy::ecs::entity::Entity;
use thiserror::Error;

/// Why a run or a read could not be done. Each message names its cause.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message explains its fields")]
pub enum ComputeError {
    /// A shader, or one of its imports, did not load.
    #[error("shader `{shader}` is missing: {reason}")]
    ShaderMissing { shader: String, reason: String },

    /// A shader does not compile, or has no entry point to run.
    #[error("shader `{shader}` does not compile: {message}")]
    ShaderInvalid { shader: String, message: String },

    /// The struct and its shader disagree about their bindings.
    #[error("`{job}` does not match `{shader}`:\n- {}", problems.join("\n- "))]
    Mismatch {
        job: String,
        shader: String,
        problems: Vec<String>,
    },

    /// Nothing says how many invocations to run.
    #[error("`{job}` does not say how many invocations to run: {advice}")]
    NoItemCount { job: String, advice: String },

    /// A field is larger than the device can bind.
    #[error("`{field}` takes {bytes} bytes, and this device can bind at most {limit} of it")]
    TooLarge {
        field: String,
        bytes: u64,
        limit: u64,
    },

    /// A read asked for elements that the field does not have.
    #[error("cannot read {start}..{end} of `{field}`, which has {len} elements on the GPU")]
    OutOfRange {
        field: String,
        start: usize,
        end: usize,
        len: usize,
    },

    /// A read came before the job's first run.
    #[error("cannot read `{field}`: it is not on the GPU until its job has run")]
    NotOnGpu { field: String },

    /// A request named an entity that does not hold the job.
    #[error("entity {entity} has no `{job}`; insert it before you ask for a run or a read")]
    NotAJob { entity: Entity, job: String },

    /// A request named a type that was never registered.
    #[error("`{job}` is not registered; add `ComputePlugin::<{job}>::default()` to the app")]
    NoPlugin { job: String },

    /// A job has too many requests waiting for its shader or for the GPU.
    #[error("this `{job}` already has {limit} requests waiting; let some finish first")]
    TooManyRequests { job: String, limit: u32 },

    /// The device could not allocate a buffer.
    #[error("the GPU has no memory for a buffer of {bytes} bytes")]
    OutOfMemory { bytes: u64 },

    /// The device refused work.
    #[error("the GPU refused the work: {message}")]
    Refused { message: String },

    /// The device is gone, and Bevy has not replaced it.
    #[error("the GPU device was lost")]
    DeviceLost,

    /// The job's state went with a lost device.
    #[error("`{job}` kept state on a GPU device that was lost; insert it again to start afresh")]
    StateLost { job: String },

    /// The app has no renderer to take a device from.
    #[error("the app has no GPU device; add Bevy's `RenderPlugin`, with a backend enabled")]
    NoRenderer,

    /// The machine has neither a GPU nor a software driver.
    #[error(
        "no GPU adapter was found ({reason}). Install a GPU driver, or software Vulkan: on Debian \
         and Ubuntu, `apt-get install mesa-vulkan-drivers libvulkan1`"
    )]
    NoAdapter { reason: String },

    /// A [`ComputeTest`](crate::ComputeTest) gave up waiting.
    #[error("what the test waited for did not happen within {waited:?}")]
    TimedOut { waited: Duration },
}
