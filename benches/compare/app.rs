//! The windowless app that ours and stock both run in.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bevy::{
    app::PluginsState,
    camera::CameraPlugin,
    core_pipeline::CorePipelinePlugin,
    diagnostic::FrameCount,
    ecs::{batching::BatchingStrategy, component::Mutable},
    mesh::MeshPlugin,
    prelude::*,
    render::{RenderPlugin, pipelined_rendering::PipelinedRenderingPlugin},
};

use crate::workload::{self, Timing};

pub fn start(pipelined: bool, setup: impl FnOnce(&mut App)) -> App {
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
    app
}

/// A component with an input and, some frames later, its output.
pub trait Job: Component<Mutability = Mutable> {
    fn parts(&mut self) -> (&mut [u32], &[u32]);
}

/// The most frames that any result was behind.
#[derive(Resource, Default)]
struct Delay(AtomicU32);

/// Reads each job's result and changes its input.
pub fn play<J: Job>(app: &mut App) {
    let system = |mut jobs: Query<&mut J>, frame: Res<FrameCount>, worst: Res<Delay>| {
        jobs.par_iter_mut()
            .batching_strategy(BatchingStrategy::new().min_batch_size(1000))
            .for_each(|mut job| {
                let (input, output) = job.parts();
                let delay = workload::delay(output, frame.0).unwrap_or(u32::MAX);
                if delay > worst.0.load(Relaxed) {
                    worst.0.fetch_max(delay, Relaxed);
                }
                workload::stamp(input, frame.0);
            });
    };
    app.init_resource::<Delay>().add_systems(Update, system);
}

pub fn measure<J: Job>(mut app: App) -> Timing {
    let take_delay = |app: &mut App| app.world().resource::<Delay>().0.swap(0, Relaxed);
    let all_answered = (0..100_000).any(|_| {
        app.update();
        take_delay(&mut app) != u32::MAX
    });
    assert!(all_answered, "some jobs never got a result");

    let ms = workload::time(|| app.update());
    let world = app.world_mut();
    for mut job in world.query::<&mut J>().iter_mut(world) {
        let (input, output) = job.parts();
        workload::verify(input, output);
    }
    Timing {
        ms,
        delay: take_delay(&mut app),
    }
}
