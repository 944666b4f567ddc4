//! When a job runs, and when its results arrive.

use std::time::Duration;

use bevy::{
    ecs::{
        component::Component,
        reflect::{ReflectComponent, ReflectResource},
        resource::Resource,
        schedule::SystemSet,
        world::World,
    },
    reflect::{Reflect, std_traits::ReflectDefault},
};

/// When the jobs on this entity run. Without it they run [`OnChange`](Self::OnChange).
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Clone, Debug, Default, PartialEq)]
pub enum ComputeMode {
    /// Once when the job is inserted or changed, and once when its shader reloads.
    #[default]
    OnChange,
    /// Once a frame.
    EveryFrame,
    /// Once for each [request](crate::Gpu::request).
    Manual,
}

/// When the jobs on this entity get their results. Without it they get them
/// [`NextFrame`](Self::NextFrame).
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Clone, Debug, Default, PartialEq)]
pub enum ComputeDelivery {
    /// In `PreUpdate` of the next frame, which waits for the GPU if it must.
    #[default]
    NextFrame,
    /// In the first frame that finds them done. The CPU never waits.
    ///
    /// A job has at most [`MAX_IN_FLIGHT`](Self::MAX_IN_FLIGHT) such runs on the GPU. Past that,
    /// requests queue and automatic runs merge into one.
    WhenReady,
}

impl ComputeDelivery {
    /// How many [`WhenReady`](Self::WhenReady) runs of one job can be on the GPU at once.
    pub const MAX_IN_FLIGHT: u32 = 4;
}

/// Where on wgpu's one queue the jobs on this entity run.
///
/// Without it a job runs [`AfterCameras`](Self::AfterCameras) if it binds an image that a camera
/// draws to, and [`AheadOfFrame`](Self::AheadOfFrame) otherwise. Either way, a run moves later if
/// something that it depends on is there.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[reflect(Component, Clone, Debug, Default, PartialEq)]
pub enum ComputePlacement {
    /// After the last frame's rendering, and before anything of this frame's.
    #[default]
    AheadOfFrame,
    /// In the render graph, after the frame's assets are prepared and before its cameras draw.
    /// Results take one frame more.
    BeforeCameras,
    /// In the render graph, after the cameras draw. Results take one frame more.
    AfterCameras,
}

/// Orders the automatic runs of one frame: lower goes first, and absent is 0.
///
/// Among equals, writers of shared data go before its readers, and the rest go by insertion.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[reflect(Component, Clone, Debug, Default, PartialEq)]
pub struct ComputeOrder(pub i32);

/// Settings shared by all job types.
#[derive(Resource, Reflect, Clone, Debug, PartialEq, Eq)]
#[reflect(Resource, Clone, Debug, Default, PartialEq)]
pub struct ComputeSettings {
    /// Whether jobs of one type share a dispatch. Results are the same either way; without it each
    /// job shows on its own in a GPU debugger. On by default.
    pub fusion: bool,
    /// How long to wait for a shader that nothing is known to be loading, such as a named
    /// `#import` or a bare handle, before its jobs fail. They recover if it arrives later.
    /// Five seconds by default.
    pub shader_timeout: Duration,
    /// How many bytes of [`AppendVec`](crate::AppendVec) capacity can be on the GPU at once. Runs
    /// past it wait for a later frame, though one always goes. 256 MiB by default.
    pub append_budget: u64,
}

impl ComputeSettings {
    const DEFAULT: Self = Self {
        fusion: true,
        shader_timeout: Duration::from_secs(5),
        append_budget: 256 << 20,
    };

    /// A user can remove the resource.
    pub(crate) fn of(world: &World) -> &Self {
        Self::or_default(world.get_resource())
    }

    pub(crate) fn or_default(settings: Option<&Self>) -> &Self {
        settings.unwrap_or(&Self::DEFAULT)
    }
}

impl Default for ComputeSettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// The runtime's systems, to order yours against.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComputeSystems {
    /// In `PreUpdate`: waits for the last frame's runs, writes their results into their
    /// components and triggers their events.
    Inject,
    /// In `PreUpdate`, after that: takes the measurements of
    /// [`ComputeDiagnosticsPlugin`](crate::ComputeDiagnosticsPlugin).
    Diagnose,
    /// In the render app's `RenderGraph`: submits the work placed
    /// [before the cameras](ComputePlacement::BeforeCameras), and writes meshes.
    BeforeCameras,
    /// In the render app's `RenderGraph`: submits the work placed
    /// [after the cameras](ComputePlacement::AfterCameras).
    AfterCameras,
}
