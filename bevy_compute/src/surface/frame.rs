//! What surfaces do when they are inserted and removed, and at each end of a frame.

use std::any::TypeId;

use bevy::{
    app::MainScheduleOrder,
    asset::RenderAssetUsages,
    camera::CameraOutputMode,
    ecs::{
        entity_disabling::Disabled, message::MessageUpdateSystems, query::Allow,
        resource::IsResource, schedule::ScheduleLabel,
    },
    image::ToExtents,
    prelude::*,
};
use wgpu::{TextureDimension, TextureFormat};

use super::{
    Surface,
    camera::{self, layers, out_of_turn::Unextracted, window::Presenter},
    jobs::Encoding,
    lens::Lens,
    sheets::{Sheet, Sheets},
};
use crate::{
    ComputeFailed, ComputeSystems, ComputeWorld, Gpu, declare::plan::Shared, sharing::drafts,
};

/// Comes just before `PostUpdate`. Rendering out of turn costs more after that.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct FinishSurfaces;

pub(super) fn install(app: &mut App) {
    app.world_mut()
        .resource_mut::<ComputeWorld>()
        .world_mut()
        .init_resource::<Sheets>();
    app.world_mut()
        .resource_mut::<MainScheduleOrder>()
        .insert_before(PostUpdate, FinishSurfaces);
    let before_post_update = |world: &mut World| {
        finish(world);
        world.resource_mut::<Unextracted>().0 = true;
    };
    app.init_resource::<Unextracted>()
        .add_observer(add_surface)
        .add_observer(remove_surface)
        .add_systems(First, start.after(MessageUpdateSystems))
        .add_systems(
            PreUpdate,
            report_failures
                .after(ComputeSystems::Inject)
                .after(ComputeSystems::Diagnose),
        )
        .add_systems(FinishSurfaces, before_post_update);
}

fn add_surface(
    insert: On<Insert, Surface>,
    surfaces: Query<(&Surface, Option<&CompositingSpace>, Has<Camera3d>), Allow<Disabled>>,
    mut gpu: Gpu,
    mut commands: Commands,
) {
    let entity = insert.entity;
    let Ok((&Surface { size, window }, space, is_3d)) = surfaces.get(entity) else {
        return;
    };
    let sheet = gpu.compute.check_surface_size(size).and_then(|()| {
        let image = Image::new_uninit(
            size.to_extents(),
            TextureDimension::D2,
            TextureFormat::Rgba8UnormSrgb,
            RenderAssetUsages::default(),
        );
        let image = gpu.images()?.add(image);
        drafts::claim_early(gpu.compute.world_mut(), image.id());
        let target = image.clone();
        commands
            .entity(entity)
            .queue_silenced(move |entity: EntityWorldMut| camera::attach(entity, target, window));
        Ok(Sheet::new(
            size,
            image,
            Encoding::srgb_if(space.map_or(!is_3d, |space| *space == CompositingSpace::Srgb)),
        ))
    });
    let sheets = gpu.compute.sheets();
    sheets
        .failures
        .list()
        .extend(sheet.as_ref().err().map(|error| (entity, error.clone())));
    sheets.all.insert(entity, sheet);
}

fn remove_surface(
    discard: On<Discard, Surface>,
    cameras: Query<EntityRef, (With<Surface>, Without<IsResource>)>,
    mut compute: ResMut<ComputeWorld>,
    mut commands: Commands,
) {
    let (entity, sheets) = (discard.entity, compute.sheets());
    if let Some(Ok(sheet)) = sheets.all.remove(&entity) {
        sheets
            .orphans
            .extend(sheet.may_be_on_show().then(|| sheet.image.id()));
    }
    for layer in sheets
        .layers
        .values_mut()
        .filter(|layer| layer.surface == entity && layer.lens.is_none())
    {
        layer.lens = cameras.get(entity).ok().and_then(Lens::of);
    }
    commands.entity(entity).queue_silenced(camera::detach);
}

fn start(
    mut cameras: Query<(&mut Camera, Option<&mut Presenter>), With<Surface>>,
    mut compute: ResMut<ComputeWorld>,
) {
    for (mut camera, presenter) in &mut cameras {
        if camera.is_active || !matches!(camera.output_mode, CameraOutputMode::Skip) {
            (camera.is_active, camera.output_mode) = (false, CameraOutputMode::Skip);
        }
        if let Some(mut presenter) = presenter {
            let size = camera.physical_target_size();
            // The window is shown the same picture again if it has lost it, or if that was late.
            if std::mem::replace(&mut presenter.window_size, size) != size
                || compute.is_about_to_write(Shared::Image(presenter.image.id()))
            {
                presenter.wanted += u64::from(presenter.wanted > 0);
            }
        }
    }
    let mut orphans = std::mem::take(&mut compute.sheets().orphans);
    orphans.retain(|&image| compute.is_about_to_write(Shared::Image(image)));
    compute.sheets().orphans = orphans;
    compute.with_scratches(|scratches, executor| scratches.drop_unused(executor));
}

fn report_failures(
    mut compute: ResMut<ComputeWorld>,
    mut commands: Commands,
    mut last_logged: Local<Option<crate::ComputeError>>,
) {
    let sheets = compute.sheets();
    let mut failures = std::mem::take(&mut *sheets.failures.list());
    failures.dedup();
    for (entity, error) in failures
        .into_iter()
        .filter(|(entity, _)| sheets.all.contains_key(entity))
    {
        if last_logged.replace(error.clone()).as_ref() != Some(&error) {
            error!("surface {entity}: {error}");
        }
        commands.trigger(ComputeFailed {
            entity,
            error,
            job: TypeId::of::<Surface>(),
        });
    }
}

/// Makes commands of all that has been drawn, and renders the entities among it.
pub(super) fn finish(world: &mut World) {
    let mut compute = world.resource_mut::<ComputeWorld>();
    for surface in std::mem::take(&mut compute.sheets().batching) {
        if let Err(error) = compute.commit(surface) {
            compute.sheets().failures.list().push((surface, error));
        }
    }
    layers::render_all(world);
    show_ended(world);
}

/// Puts the cameras of the surfaces whose drawing has ended on `Write`.
pub(super) fn show_ended(world: &mut World) {
    for surface in std::mem::take(&mut world.resource_mut::<ComputeWorld>().sheets().ended) {
        if let Some(mut presenter) = world.get_mut::<Presenter>(surface) {
            presenter.wanted += 1;
        } else if let Some(mut camera) = world.get_mut::<Camera>(surface) {
            // A job has the image written, so the camera need not be active.
            camera.output_mode = camera::WRITE;
        }
    }
    _ = world.run_system_cached(camera::window::activate);
}
