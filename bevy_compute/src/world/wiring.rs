//! The two phases, as the app's world calls them.

use bevy::{
    prelude::*,
    render::renderer::{RenderAdapter, RenderDevice, RenderQueue},
};

use super::{
    ComputeWorld,
    extract::Frame,
    inject::deliver_answers,
    open::{ComputeExtract, ComputeInject, run_schedule},
    renderer::Renderer,
    view::Viewer,
    watch,
};
use crate::{ComputeSettings, ComputeStats};

pub(crate) fn add_runtime(world: &mut World) {
    world.insert_resource(ComputeWorld::new());
    world.init_resource::<ComputeSettings>();
    world.init_resource::<ComputeStats>();
    watch::install(world);
}

/// Takes up Bevy's device. Returns whether that is new.
pub(crate) fn connect(world: &mut World) -> bool {
    let renderer = || {
        let (device, queue) = (
            world.get_resource::<RenderDevice>()?,
            world.get_resource::<RenderQueue>()?,
        );
        Some((
            device.clone(),
            queue.clone(),
            world.get_resource::<RenderAdapter>()?.clone(),
        ))
    };
    let Some((device, queue, adapter)) = renderer() else {
        return false;
    };
    let (tables, backend, own_world) = world.resource_mut::<ComputeWorld>().into_inner().parts();
    let is_new = backend.connect(&device, &queue, &adapter, tables);
    if is_new {
        own_world.insert_resource(device);
        own_world.insert_resource(queue);
    }
    is_new
}

/// Runs the systems that come before [`extract`].
pub(crate) fn prepare_extract(world: &mut World) {
    world.flush();
    run_schedule(world, ComputeExtract);
    watch::wake_changed(world);
}

/// Sends the frame's work to the GPU.
pub(crate) fn extract(
    world: &World,
    compute: &mut ComputeWorld,
    renderer: Option<&mut dyn Renderer>,
) {
    let _span = info_span!("compute extract").entered();
    let (tables, backend, own_world) = compute.parts();
    let renderer = renderer.map(|renderer| renderer as &mut dyn Renderer);
    Frame {
        viewer: Viewer::new(world),
        settings: ComputeSettings::of(world),
        tables,
        backend,
        renderer,
        own_world,
        jobs_copy_from_others: false,
    }
    .extract();
}

/// Instead of [`extract`], when the renderer is used in the middle of a frame: lets it see what has
/// been submitted so far.
pub(crate) fn catch_up(compute: &mut ComputeWorld, renderer: &mut dyn Renderer) {
    let (tables, backend, own_world) = compute.parts();
    if let Ok(executor) = &mut backend.executor {
        let news = renderer.refresh(own_world, &mut executor.memory.textures, &executor.device);
        tables.hear(news, &executor.memory.textures);
        executor.restore_vecs();
        backend.submit(tables, true);
    }
}

pub(crate) fn publish_stats(world: &mut World) {
    let stats = world.resource::<ComputeWorld>().stats();
    world
        .get_resource_or_init::<ComputeStats>()
        .set_if_neq(stats);
}

/// Nothing can run, but every job must still be told so.
pub(crate) fn extract_without_renderer(world: &mut World) {
    prepare_extract(world);
    world
        .resource_scope(|world, mut compute: Mut<ComputeWorld>| extract(world, &mut compute, None));
}

pub(crate) fn inject(world: &mut World) {
    let _span = info_span!("compute inject").entered();
    world.flush();
    deliver_answers(world);
    run_schedule(world, ComputeInject);
    // A world keeps a note of each removal until this.
    world.resource_mut::<ComputeWorld>().world.clear_trackers();
}
