//! Runs in a browser, and logs whether bevy_compute gave the right values there.

use bevy::{
    camera::CameraPlugin, log::LogPlugin, mesh::MeshPlugin, prelude::*, render::RenderPlugin,
    shader::ShaderRef,
};
use bevy_compute::prelude::*;

/// Reverses each workgroup's items and adds to them. A browser is strict about what precedes a barrier.
#[derive(Component, AsComputeBindGroup)]
struct Reverse {
    #[uniform(0)]
    step: u32,
    #[storage(1, staging)]
    data: Vec<u32>,
}

impl Compute for Reverse {
    fn compute_shader() -> ShaderRef {
        wgsl!(
            "#import bevy_compute::bindings::{step, data}
            var<workgroup> tile: array<u32, 8>;
            @compute @workgroup_size(8)
            fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
                tile[7u - lane] = data[id.x];
                workgroupBarrier();
                data[id.x] = tile[lane] + step;
            }"
        )
    }
}

fn job(index: u32) -> Reverse {
    Reverse {
        step: 1000 * index,
        data: (0..8 * (1 + index % 5)).collect(),
    }
}

fn is_right(index: u32, done: &Reverse) -> bool {
    job(index)
        .data
        .iter()
        .map(|item| (item ^ 7) + 1000 * index)
        .eq(done.data.iter().copied())
}

#[derive(Resource, Default)]
struct Failures(Vec<ComputeError>);

/// Lets the browser go on, and runs frames until `done` has a value.
async fn until<T>(app: &mut App, mut done: impl FnMut(&mut World) -> Option<T>) -> T {
    loop {
        pause().await;
        app.update();
        if let Some(value) = done(app.world_mut()) {
            return value;
        }
    }
}

async fn pause() {
    #[cfg(target_arch = "wasm32")]
    gloo_timers::future::TimeoutFuture::new(4).await;
}

async fn check() -> Result {
    let mut app = App::new();
    let no_window = WindowPlugin {
        primary_window: None,
        exit_condition: bevy::window::ExitCondition::DontExit,
        ..default()
    };
    app.add_plugins((
        LogPlugin::default(),
        MinimalPlugins,
        TransformPlugin,
        no_window,
        AssetPlugin::default(),
    ))
    .add_plugins((
        RenderPlugin::default(),
        ImagePlugin::default(),
        MeshPlugin,
        CameraPlugin,
    ))
    .add_plugins((
        ComputePlugin::<Reverse>::default(),
        ComputePlugin::<DynamicJob>::default(),
        SurfacePlugin,
    ))
    .init_resource::<Failures>()
    .add_observer(|failed: On<ComputeFailed>, mut all: ResMut<Failures>| {
        all.0.push(failed.error.clone())
    });
    while app.plugins_state() == bevy::app::PluginsState::Adding {
        pause().await;
    }
    app.finish();
    app.cleanup();

    let jobs: Vec<_> = app.world_mut().spawn_batch((0..200).map(job)).collect();
    let are_right = |world: &mut World| {
        assert_eq!(world.resource::<Failures>().0, []);
        (0..)
            .zip(&jobs)
            .all(|(index, &job)| world.get(job).is_some_and(|job| is_right(index, job)))
            .then_some(())
    };
    until(&mut app, are_right).await;
    assert_eq!(app.world().resource::<ComputeStats>().dispatches, 1);
    info!("checked: 200 jobs in one dispatch");

    let world = app.world_mut();
    assert_eq!(
        world.with_gpu(|gpu| gpu.run_now(&mut job(1))),
        Err(ComputeError::CannotBlock)
    );
    let mut future = world.with_gpu(|gpu| Ok(gpu.run_async(job(3))))?;
    assert!(is_right(3, &until(&mut app, |_| future.try_take()).await?));
    info!("checked: a blocking call is an error, and its future has the result");

    let surface = app.world_mut().spawn(Surface::new(3, 2)).id();
    let mut canvas = app.world_mut().surface(surface)?;
    canvas.begin_draw()?;
    canvas.clear(argb(0xff00_00ff))?;
    canvas.rect(Rect::new(1.0, 1.0, 3.0, 2.0), argb(0xffff_0000))?;
    canvas.end_draw()?;
    assert_eq!(canvas.load_pixels(), Err(ComputeError::CannotBlock));
    let (mut pixels, [blue, red]) = (canvas.load_pixels_async(), [0xff00_00ff, 0xffff_0000]);
    assert_eq!(
        until(&mut app, |_| pixels.try_take()).await?,
        [blue, blue, blue, blue, red, red]
    );
    assert_eq!(app.world().resource::<Failures>().0, []);
    info!("checked: a surface's pixels load asynchronously");

    let out = "@group(0) @binding(0) var<storage, read_write> out";
    for (source, cause) in [
        (
            format!(
                "{out}: array<u32>; @compute @workgroup_size(8) fn main() {{ if out[0] > 0u {{ workgroupBarrier(); }} }}"
            ),
            "uniform",
        ),
        (
            format!(
                "struct Wide {{ @size(8) a: u32 }} var<private> wide: Wide; {out}: array<u32>; @compute @workgroup_size(8) fn main() {{ out[0] = wide.a; }}"
            ),
            "`@size`",
        ),
    ] {
        app.world_mut()
            .spawn(DynamicJob::new(wgsl!(source.leak())).with("out", vec![0_u32; 8]));
        let error = until(&mut app, |world| world.resource_mut::<Failures>().0.pop())
            .await
            .to_string();
        assert!(
            error.contains("does not compile") && error.contains(cause),
            "{error}"
        );
    }
    let last = app.world_mut().spawn(job(7)).id();
    until(&mut app, |world| {
        world.get(last).filter(|job| is_right(7, job)).map(drop)
    })
    .await;
    info!("checked: a shader that the browser cannot run fails its own job");
    Ok(())
}

fn main() {
    bevy::app::PanicHandlerPlugin.build(&mut App::empty());
    let pool = bevy::tasks::IoTaskPool::get_or_init(default);
    pool.spawn_local(async {
        match check().await {
            Ok(()) => info!("verdict: passed"),
            Err(error) => error!("verdict: {error}"),
        }
    })
    .detach();
}
