//! Renders the entities that are drawn on surfaces. The layers that depend on no other go together,
//! in one round.

use bevy::{
    camera::{
        CameraOutputMode, ManualTextureViewHandle, RenderTarget,
        visibility::{RenderLayers, VisibilityClass, VisibleEntities},
    },
    ecs::entity::EntityHashSet,
    prelude::*,
    render::{
        camera::CameraRenderGraph,
        texture::{ManualTextureView, ManualTextureViews},
    },
    utils::TypeIdMap,
};

use super::out_of_turn::{Renderer, with_renderer};
use crate::{
    ComputeError, ComputeWorld, WorldGpuExt,
    declare::plan::Inputs,
    surface::{Surface, sheets::Layer},
    world::needs::Goal,
};

/// Each layer of a round has a render layer to itself, from this one on.
const FIRST_RENDER_LAYER: usize = 512;
/// How far in front of the one before each 2D entity is put.
const DEPTH_STEP: f32 = 1.0 / 1024.0;

#[derive(Clone, Copy)]
pub(in crate::surface) enum Wanted<'a> {
    NeededBy(&'a Inputs),
    /// By the ranks of their gates, in order.
    Layers(&'a [u64]),
}

/// After an error, the layers that were not rendered are still waiting.
pub(in crate::surface) fn render(world: &mut World, wanted: Wanted) -> Result<(), ComputeError> {
    let goal = match wanted {
        Wanted::NeededBy(inputs) => Goal::reading(inputs),
        Wanted::Layers(gates) => Goal {
            gates,
            ..Goal::reading(Inputs::NONE)
        },
    };
    loop {
        let mut compute = world.resource_mut::<ComputeWorld>();
        let gates = if compute.sheets().layers.is_empty() {
            Vec::new()
        } else {
            compute.first_gates(goal)
        };
        if gates.is_empty() {
            return Ok(());
        }
        with_renderer(world, |world, renderer| {
            world.with_gpu(|gpu| {
                gpu.now(|now| {
                    now.flush(Goal {
                        gates: &gates,
                        ..Goal::reading(Inputs::NONE)
                    })
                })
            })?;
            render_round(world, renderer, &gates);
            Ok(())
        })?;
    }
}

/// As [`render`], but what has to wait for something is no error.
pub(in crate::surface) fn render_or_leave(
    world: &mut World,
    wanted: Wanted,
) -> Result<(), ComputeError> {
    match render(world, wanted) {
        Err(ComputeError::NotReady { .. } | ComputeError::InRenderGraph { .. }) => Ok(()),
        result => result,
    }
}

pub(in crate::surface) fn render_all(world: &mut World) {
    let ranks: Vec<_> = world
        .resource_mut::<ComputeWorld>()
        .sheets()
        .layers
        .keys()
        .copied()
        .collect();
    if render(world, Wanted::Layers(&ranks)).is_ok() {
        return;
    }
    // One that is held up must not hold up the others.
    for rank in ranks {
        if let Err(error) = render_or_leave(world, Wanted::Layers(&[rank])) {
            let mut compute = world.resource_mut::<ComputeWorld>();
            compute.remove_gates(&[rank]);
            let sheets = compute.sheets();
            let layer = sheets.layers.remove(&rank);
            sheets
                .failures
                .list()
                .extend(layer.map(|layer| (layer.surface, error)));
        }
    }
}

fn render_round(world: &mut World, renderer: &mut Renderer, gates: &[u64]) {
    let mut compute = world.resource_mut::<ComputeWorld>();
    let layers: Vec<_> = gates
        .iter()
        .filter_map(|rank| compute.sheets().layers.remove(rank))
        .collect();
    let shots: Vec<_> = layers
        .into_iter()
        .enumerate()
        .filter_map(|(index, layer)| Shot::set_up(world, layer, index))
        .collect();
    let cameras = shots.iter().map(|shot| shot.camera).collect();
    _ = world.run_system_cached_with(show_one_of_each_class, &cameras);
    renderer.render(world, &cameras);
    shots.into_iter().for_each(|shot| shot.take_down(world));
    world.resource_mut::<ComputeWorld>().remove_gates(gates);
}

/// Bevy lays out text only for cameras that saw some in the frame before, which these have not.
fn show_one_of_each_class(
    InRef(cameras): InRef<EntityHashSet>,
    classes: Query<(Entity, &VisibilityClass)>,
    mut seen: Query<&mut VisibleEntities>,
) {
    let mut examples = TypeIdMap::default();
    for (entity, classes) in &classes {
        examples.extend(classes.iter().map(|&class| (class, entity)));
    }
    for mut visible in seen.iter_many_unique_mut(cameras) {
        examples
            .iter()
            .for_each(|(&class, &entity)| visible.push(entity, class));
    }
}

/// A camera that is pointed at a layer's texture, and what it was before.
struct Shot {
    camera: Entity,
    view: ManualTextureViewHandle,
    before: (Camera, RenderTarget),
    spawned: Vec<Entity>,
}

impl Shot {
    fn set_up(
        world: &mut World,
        Layer {
            surface,
            texture,
            shown,
            spawns,
        }: Layer,
        index: usize,
    ) -> Option<Self> {
        let mut compute = world.resource_mut::<ComputeWorld>();
        let texture = &compute
            .executor()?
            .memory
            .textures
            .get(&texture.0.id())?
            .raw;
        let view = texture.create_view(&wgpu::TextureViewDescriptor {
            format: Some(texture.format().add_srgb_suffix()),
            usage: Some(wgpu::TextureUsages::RENDER_ATTACHMENT),
            ..default()
        });
        let view = ManualTextureView::with_default_format(
            view.into(),
            UVec2::new(texture.width(), texture.height()),
        );

        // Another surface may have been drawn with one that is gone by now.
        let mut spawned = Vec::new();
        let mut camera = surface;
        if world.get::<Surface>(surface).is_none() {
            let mut stand_in = world.spawn(Msaa::Off);
            super::make_camera(&mut stand_in);
            camera = *spawned.push_mut(stand_in.id());
        }
        if world.get::<CameraRenderGraph>(camera).is_none() {
            let error = ComputeError::CannotRender {
                reason: "the app has no `CorePipelinePlugin`",
            };
            world
                .resource_mut::<ComputeWorld>()
                .sheets()
                .failures
                .list()
                .push((surface, error));
            spawned
                .into_iter()
                .for_each(|entity| _ = world.despawn(entity));
            return None;
        }

        let (own_layer, is_2d) = (
            FIRST_RENDER_LAYER + index,
            world.get::<Camera2d>(camera).is_some(),
        );
        for (order, spawn) in spawns.into_iter().enumerate() {
            let entity = *spawned.push_mut(spawn(world));
            if let Some(mut transform) = world.get_mut::<Transform>(entity).filter(|_| is_2d) {
                transform.translation.z += order as f32 * DEPTH_STEP;
            }
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.insert_recursive::<Children>(RenderLayers::none().with(own_layer));
            }
        }

        let handle = ManualTextureViewHandle(u32::MAX - index as u32);
        let mut entity = world.get_entity_mut(camera).ok()?;
        let before = (
            entity.get::<Camera>()?.clone(),
            entity.get::<RenderTarget>()?.clone(),
        );
        let pointed = Camera {
            is_active: true,
            clear_color: Color::NONE.into(),
            output_mode: CameraOutputMode::Write {
                blend_state: None,
                clear_color: Color::NONE.into(),
            },
            ..before.0.clone()
        };
        entity.insert((
            pointed,
            RenderTarget::TextureView(handle),
            shown.with(own_layer),
        ));
        world
            .resource_mut::<ManualTextureViews>()
            .insert(handle, view);
        Some(Self {
            camera,
            view: handle,
            before,
            spawned,
        })
    }

    fn take_down(self, world: &mut World) {
        world
            .resource_mut::<ManualTextureViews>()
            .remove(&self.view);
        if let Ok(mut camera) = world.get_entity_mut(self.camera) {
            camera.insert((self.before, RenderLayers::none()));
        }
        self.spawned
            .into_iter()
            .for_each(|entity| _ = world.try_despawn(entity));
    }
}
