//! Why a run could not be done.

use std::time::Duration;

use bevy::{ecs::entity::Entity, render::render_resource::TextureFormat};
use thiserror::Error;

/// Why a run or a read could not be done. Each message names its cause.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message explains its fields")]
pub enum ComputeError {
    /// A shader, or one of its imports, did not load.
    #[error("shader `{shader}` is missing: {reason}")]
    ShaderMissing { shader: String, reason: String },

    /// A shader does not compile.
    #[error("shader `{shader}` does not compile: {message}")]
    ShaderInvalid { shader: String, message: String },

    /// A shader has no entry point of that name, or several and none was named.
    #[error("shader `{shader}` {problem}")]
    NoEntryPoint { shader: String, problem: String },

    /// The adapter cannot use a storage texture as the shader declares it.
    #[error(
        "this adapter cannot bind `{variable}` as a {access} storage texture of format {format:?}; {advice}"
    )]
    UnsupportedFormat {
        variable: String,
        format: TextureFormat,
        access: &'static str,
        advice: &'static str,
    },

    /// An image or a mesh did not load.
    #[error("the asset of `{field}` is missing: {reason}")]
    AssetMissing { field: String, reason: String },

    /// An image cannot be used as the job asks.
    #[error("the image of `{field}` cannot be used: {problem}")]
    ImageMismatch { field: String, problem: String },

    /// A job's passes cannot be run as they are written.
    #[error("the passes of `{job}` cannot run: {problem}")]
    InvalidPasses { job: String, problem: String },

    /// The source of a copy is larger than its destination.
    #[error("cannot copy `{from}`, of {from_bytes} bytes, into `{to}`, of {to_bytes} bytes")]
    CopyDoesNotFit {
        from: String,
        from_bytes: u64,
        to: String,
        to_bytes: u64,
    },

    /// The shader appended more than an [`AppendVec`](crate::AppendVec) has room for.
    #[error("`{field}` needed room for {needed} elements, and its capacity is {capacity}")]
    Overflow {
        field: String,
        needed: u32,
        capacity: u32,
    },

    /// A job that writes what this one uses has failed.
    #[error("it depends on a `{job}` that failed: {cause}")]
    ProducerFailed {
        job: String,
        cause: Box<ComputeError>,
    },

    /// A [`DynamicJob`](crate::DynamicJob) was asked for a value that it does not have.
    #[error("the job has no `{name}` of that type; it has {}", known.join(", "))]
    UnknownName { name: String, known: Vec<String> },

    /// An image could not be saved.
    #[error("cannot save `{path}`: {reason}")]
    NotSaved { path: String, reason: String },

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

    /// A read or a patch asked for elements that the field does not have.
    #[error("{start}..{end} is out of range for `{field}`, which has {len} elements")]
    OutOfRange {
        field: String,
        start: usize,
        end: usize,
        len: usize,
    },

    /// A read came before the job's first run.
    #[error("cannot read `{field}`: it is not on the GPU until its job has run")]
    NotOnGpu { field: String },

    /// A call for results at once needs something that is still to come. Nothing was sent.
    #[error("it is waiting for {waiting_for}; try again in a later frame")]
    NotReady { waiting_for: String },

    /// A call for results at once depends on work in the render graph. Nothing was sent.
    #[error(
        "cannot wait for the render graph: `{job}` {problem}. Use the call that returns a future"
    )]
    InRenderGraph { job: String, problem: &'static str },

    /// A call for results at once was made in a browser. Nothing was sent.
    #[error("a browser cannot wait for the GPU; use the call that returns a future")]
    CannotBlock,

    /// A call depends on entities that are drawn on a surface, and has no world to render them in.
    #[error(
        "entities are waiting to be drawn on a surface, which takes the whole world; use \
         `world.surface(..)` in an exclusive system, or the call that returns a future"
    )]
    NeedsWorld,

    /// A call named an entity that has no surface, or no longer has one.
    #[error(
        "entity {entity} has no `Surface`; it was despawned, or its commands have not been applied"
    )]
    NotASurface { entity: Entity },

    /// A call on a surface was made in an app that cannot have any.
    #[error("surfaces need their plugin; add `SurfacePlugin` to the app")]
    NoSurfacePlugin,

    /// A surface would have no pixels, or more than the device allows.
    #[error(
        "a surface cannot be {width}x{height}: each side must be 1 to {max_side}, with at most {max_pixels} pixels in all"
    )]
    SurfaceSize {
        width: u32,
        height: u32,
        max_side: u32,
        max_pixels: u64,
    },

    /// A buffer of pixels is not as long as its region is large.
    #[error("{given} pixels do not fill a region of {width}x{height}")]
    PixelCount {
        given: usize,
        width: u32,
        height: u32,
    },

    /// A call on a surface came before one that it needs.
    #[error("`{call}` needs `{needs}` first")]
    OutOfOrder {
        call: &'static str,
        needs: &'static str,
    },

    /// The entities that were drawn on a surface cannot be rendered.
    #[error("cannot render a surface's entities: {reason}")]
    CannotRender { reason: &'static str },

    /// The job behind a future was removed, or the app ended.
    #[error("there will be no answer: the job was removed, or the app has ended")]
    Cancelled,

    /// A request named an entity that does not hold the job.
    #[error("entity {entity} has no `{job}`; insert it before you ask for a run or a read")]
    NotAJob { entity: Entity, job: String },

    /// A request named a type that was never registered.
    #[error("`{job}` is not registered; add `ComputePlugin::<{job}>::default()` to the app")]
    NoPlugin { job: String },

    /// A job has too many requests waiting for its shader or for the GPU.
    #[error("this `{job}` already has {limit} requests waiting; let some finish first")]
    TooManyRequests { job: String, limit: u32 },

    /// The app has too many futures and surface draws without an answer.
    #[error("{limit} futures and surface draws are without an answer; let a frame pass first")]
    TooManyPending { limit: u32 },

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
