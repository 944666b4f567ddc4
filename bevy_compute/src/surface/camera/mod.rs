//! A surface's camera: it renders entities for the surface, and shows the surface in its window.

mod engine_systems;
pub(super) mod layers;
pub(super) mod out_of_turn;
#[cfg(not(target_arch = "wasm32"))]
mod render_thread;
pub(super) mod window;

use bevy::{
    camera::{CameraMainTextureUsages, CameraOutputMode, RenderTarget, visibility::RenderLayers},
    prelude::*,
    window::WindowRef,
};
use wgpu::TextureUsages;

use self::window::Presenter;
use super::{Surface, lens::Lens};

pub(super) const WRITE: CameraOutputMode = CameraOutputMode::Write {
    blend_state: None,
    clear_color: ClearColorConfig::None,
};

pub(super) fn install(app: &mut App) {
    engine_systems::install(app);
    out_of_turn::install(app);
    layers::install(app);
    window::install(app);
}

pub(super) fn attach(mut entity: EntityWorldMut, image: Handle<Image>, window: Option<WindowRef>) {
    make_camera(&mut entity);
    look_at_target_again(&mut entity);
    match window {
        Some(window) => entity.insert((RenderTarget::Window(window), Presenter::new(image))),
        None => entity
            .insert(RenderTarget::from(image))
            .remove::<Presenter>(),
    };
}

/// Makes it a camera that does nothing until it is told to.
fn make_camera(entity: &mut EntityWorldMut) {
    if !entity.contains::<Camera3d>() {
        entity.insert_if_new((Camera2d, CompositingSpace::Srgb));
    }
    // Bevy hands out a camera's textures by their descriptors. With another usage, this one is never
    // given a texture whose contents an ordinary camera counts on.
    let usages = entity
        .get::<CameraMainTextureUsages>()
        .copied()
        .unwrap_or_default();
    entity.insert((usages.with(TextureUsages::COPY_DST), RenderLayers::none()));
    if let Some(mut camera) = entity.get_mut::<Camera>() {
        (camera.is_active, camera.output_mode, camera.clear_color) =
            (false, CameraOutputMode::Skip, ClearColorConfig::None);
    }
}

/// Bevy does not notice that a camera has another target, unless its projection changes too.
fn look_at_target_again(camera: &mut EntityWorldMut) {
    camera
        .get_mut::<Projection>()
        .iter_mut()
        .for_each(Mut::set_changed);
}

/// A camera in place of that of a surface that is gone.
fn spawn_stand_in(lens: Lens, world: &mut World) -> Entity {
    let mut camera = lens.spawn(world);
    make_camera(&mut camera);
    camera.id()
}

/// Lets go of the image, unless the surface was only replaced.
pub(super) fn detach(mut entity: EntityWorldMut) {
    if !entity.contains::<Surface>() {
        entity
            .remove::<Presenter>()
            .insert(RenderTarget::None { size: UVec2::ONE });
        entity
            .get_mut::<Camera>()
            .into_iter()
            .for_each(|mut camera| camera.is_active = false);
    }
}
