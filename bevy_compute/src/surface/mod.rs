//! Images that keep their pixels, and are drawn on in immediate mode.

mod camera;
mod canvas;
mod drawing;
mod frame;
mod jobs;
mod lens;
mod pixels;
mod rects;
mod scratch;
mod sheets;
mod style;

use bevy::{prelude::*, window::WindowRef};

pub use self::{
    canvas::{Canvas, WorldSurfaceExt},
    style::{Blend, Placement, argb},
};
use crate::{ComputePlugin, plugin::add_runtime};

/// Makes an entity a picture that keeps its pixels, as Processing's `PGraphics` does. It starts
/// transparent. Draw on it through [`Gpu::surface`](crate::Gpu::surface) or
/// [`World::surface`](WorldSurfaceExt::surface).
///
/// The entity is also the camera that [entities](Canvas::draw) are drawn through: a `Camera2d` with
/// one unit to a pixel, unless you add a `Camera3d`. Its transform, projection and effects are
/// yours to set. Its target, render layers, output mode and whether it is active are the surface's.
#[derive(Component, Clone, Copy, Debug)]
#[component(immutable)]
#[require(Msaa::Off)]
pub struct Surface {
    size: UVec2,
    window: Option<WindowRef>,
}

impl Surface {
    /// An off-screen surface. Show it by putting its [image](Canvas::image) in a sprite or a material.
    ///
    /// A size of zero, or past the device's limit, triggers [`ComputeFailed`](crate::ComputeFailed),
    /// and is the error of every call on the surface.
    pub fn new(width: u32, height: u32) -> Self {
        Self {
            size: UVec2::new(width, height),
            window: None,
        }
    }

    /// Has [`end_draw`](Canvas::end_draw) show it in a window too, stretched to fill that.
    #[must_use]
    pub fn in_window(self, window: WindowRef) -> Self {
        Self {
            window: Some(window),
            ..self
        }
    }
}

/// Makes [`Surface`]s work.
///
/// It renders entities out of turn, so it takes the render sub-app out of the `App` once that has
/// started, as pipelined rendering does. It also sets the executors of `PostUpdate` and of the
/// render app's schedules.
#[derive(Default)]
pub struct SurfacePlugin;

impl Plugin for SurfacePlugin {
    fn build(&self, app: &mut App) {
        add_runtime(app);
        app.add_plugins((
            ComputePlugin::<jobs::Fill>::default(),
            ComputePlugin::<rects::Rects>::default(),
            ComputePlugin::<jobs::DrawPixels>::default(),
            ComputePlugin::<jobs::DrawImage>::default(),
            ComputePlugin::<jobs::DrawLayer>::default(),
            ComputePlugin::<jobs::ToImage>::default(),
        ));
        frame::install(app);
    }

    fn finish(&self, app: &mut App) {
        camera::install(app);
    }

    fn cleanup(&self, app: &mut App) {
        camera::out_of_turn::take_over(app, frame::finish);
    }
}
