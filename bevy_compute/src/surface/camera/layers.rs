//! Renders the entities that are drawn on surfaces. The layers that depend on no other go together,
//! in one round.

use bevy::{
    camera::{
        CameraOutputMode, ManualTextureViewHandle, RenderTarget,
        visibility::{RenderLayers, VisibilityClass, VisibleEntities},
    },
    core_pipeline::{Core2d, Core2dSystems, Core3d, Core3dSystems, upscaling::upscaling},
    ecs::entity::EntityHashSet,
    prelude::*,
    render::{
        RenderApp,
        camera::{CameraRenderGraph, ExtractedCamera},
        renderer::{RenderContext, ViewQuery},
        texture::{ManualTextureView, ManualTextureViews},
        view::ViewTarget,
    },
    utils::TypeIdMap,
};

use super::out_of_turn::{Renderer, with_renderer};
use crate::{
    ComputeError, ComputeWorld, WorldGpuExt, declare::plan::Inputs,
    executor::textures::copy_texture, sharing::OutOfTurn, surface::sheets::Layer,
    world::needs::Goal,
};

/// Each layer of a round has a render layer to itself, from this one on.
const FIRST_RENDER_LAYER: usize = 512;
/// The 2D entities of a layer are spread from 0 to this `z`, which a 2D camera sees.
const DEPTH: f32 = 900.0;

#[derive(Clone, Copy)]
pub(in crate::surface) enum Wanted<'a> {
    NeededBy(&'a Inputs),
    /// By the ranks of their gates, in order.
    Layers(&'a [u64]),
}

pub(super) fn install(app: &mut App) {
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        let copy = || {
            copy_out
                .before(upscaling)
                .run_if(resource_exists::<OutOfTurn>)
        };
        render_app
            .add_systems(Core2d, copy().after(Core2dSystems::PostProcess))
            .add_systems(Core3d, copy().after(Core3dSystems::PostProcess));
    }
}

/// Where the camera's own texture has the layer's format, a copy does what Bevy would draw for.
fn copy_out(view: ViewQuery<(&ViewTarget, &mut ExtractedCamera)>, mut context: RenderContext) {
    let (target, mut camera) = view.into_inner();
    let from = target.main_texture();
    if let Some(to) = target.out_texture().map(|view| view.texture())
        && from.format().remove_srgb_suffix() == to.format()
        && from.usage().contains(wgpu::TextureUsages::COPY_SRC)
    {
        copy_texture(from, to, context.command_encoder());
        camera.output_mode = CameraOutputMode::Skip;
    }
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
        match render(world, Wanted::Layers(&[rank])) {
            Ok(()) | Err(ComputeError::NotReady { .. } | ComputeError::InRenderGraph { .. }) => {}
            Err(error) => {
                let mut compute = world.resource_mut::<ComputeWorld>();
                let surface = compute.withdraw_layer(rank);
                compute
                    .sheets()
                    .failures
                    .list()
                    .extend(surface.map(|surface| (surface, error)));
            }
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

/// Bevy draws entities of one `z` in no set order. This keeps them in order of `z`, and then of `drawn`.
fn spread_in_depth(world: &mut World, drawn: &[Entity]) {
    let depth_of =
        |&entity: &Entity| Some((world.get::<Transform>(entity)?.translation.z + 0.0, entity));
    let mut depths: Vec<_> = drawn.iter().filter_map(depth_of).collect();
    depths.sort_by(|a, b| a.0.total_cmp(&b.0));
    let step = DEPTH / depths.len() as f32;
    for (place, (_, entity)) in depths.into_iter().enumerate() {
        world
            .get_mut::<Transform>(entity)
            .into_iter()
            .for_each(|mut transform| transform.translation.z = place as f32 * step);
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
            lens,
            ..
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

        let mut spawned = Vec::from_iter(lens.map(|lens| super::spawn_stand_in(lens, world)));
        let camera = spawned.first().copied().unwrap_or(surface);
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

        let own_layer = FIRST_RENDER_LAYER + index;
        let own_layers = RenderLayers::none().with(own_layer);
        let drawn = spawns.into_iter().map(|insert| {
            // In this order the large bundle is not moved again.
            let mut entity = world.spawn(own_layers.clone());
            insert(&mut entity);
            if !entity.is_despawned()
                && (entity.contains::<Children>() || entity.get() != Some(&own_layers))
            {
                entity.insert_recursive::<Children>(own_layers.clone());
            }
            entity.id()
        });
        let drawn: Vec<_> = drawn.collect();
        if world.get::<Camera2d>(camera).is_some() {
            spread_in_depth(world, &drawn);
        }
        spawned.extend(drawn);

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
            super::look_at_target_again(camera.insert((self.before, RenderLayers::none())));
        }
        self.spawned
            .into_iter()
            .for_each(|entity| _ = world.try_despawn(entity));
    }
}
