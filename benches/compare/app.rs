//! The windowless app that ours and stock both run in.

use bevy::{
    app::PluginsState,
    camera::CameraPlugin,
    core_pipeline::CorePipelinePlugin,
    mesh::MeshPlugin,
    prelude::*,
    render::{RenderPlugin, pipelined_rendering::PipelinedRenderingPlugin, renderer::RenderDevice},
};

use crate::meter::Meter;

pub fn start(pipelined: bool, setup: impl FnOnce(&mut App)) -> (App, Meter) {
    let mut app = App::new();
    app.add_plugins((
        MinimalPlugins,
        TransformPlugin,
        WindowPlugin {
            primary_window: None,
            ..default()
        },
        AssetPlugin::default(),
        RenderPlugin {
            synchronous_pipeline_compilation: true,
            ..default()
        },
        ImagePlugin::default(),
        MeshPlugin,
        CameraPlugin,
        CorePipelinePlugin,
    ));
    if pipelined {
        app.add_plugins(PipelinedRenderingPlugin);
    }
    setup(&mut app);
    while app.plugins_state() == PluginsState::Adding {
        std::thread::yield_now();
    }
    app.finish();
    app.cleanup();
    let meter = Meter::start(app.world().resource::<RenderDevice>().wgpu_device());
    (app, meter)
}

/// Runs frames until `done` holds after one, and returns how many that took.
pub fn frames_until(app: &mut App, mut done: impl FnMut(&mut World) -> bool) -> u32 {
    let count = (1..100_000).find(|_| {
        app.update();
        done(app.world_mut())
    });
    count.expect("the right results never came")
}
