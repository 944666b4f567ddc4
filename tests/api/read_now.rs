//! Results within the call that asks for them.

use std::sync::{Arc, Mutex, mpsc};

use bevy::{
    ecs::system::RunSystemOnce,
    prelude::*,
    render::{
        Render, RenderApp, RenderSystems,
        pipelined_rendering::PipelinedRenderingPlugin,
        render_resource::{Extent3d, TextureDimension, TextureFormat},
    },
    shader::ShaderRef,
};
use bevy_compute::prelude::*;

use crate::{
    gpu_vec::Resident,
    support::{
        ADD, Add, Bench, Particles, Rig, Seen::*, add, assert_mentions, assets_in, limits,
        particles, shader, with_and_without_pipelining,
    },
    textures::{self, blank, data},
};

fn resident(step: u32, data: &GpuVec<u32>) -> Resident {
    Resident {
        step,
        data: data.share(),
    }
}

fn run_on<C: Compute>(
    world: &mut World,
    entity: Entity,
    edit: fn(&mut C),
    later_edit: Option<fn(&mut C)>,
) -> Result<(), ComputeError> {
    let system = move |mut gpu: Gpu, mut jobs: Query<&mut C>| {
        let mut job = jobs.get_mut(entity).unwrap();
        edit(&mut job);
        let result = gpu.run_now_on(entity, job.reborrow());
        later_edit.into_iter().for_each(|edit| edit(&mut job));
        result
    };
    world
        .run_system_once::<_, Result<(), ComputeError>, _>(system)
        .unwrap()
}

#[test]
fn a_bare_value_runs_in_systems_observers_and_exclusive_systems_from_the_first_frame() {
    #[derive(Resource, Default)]
    struct Results(Vec<Vec<u32>>);
    #[derive(Event)]
    struct Ask;

    fn run(gpu: &mut Gpu, step: u32) -> Result<Vec<u32>, ComputeError> {
        let mut job = add(step, [10, 20]);
        gpu.run_now(&mut job).map(|()| job.data)
    }

    with_and_without_pipelining(|pipelining| {
        let mut bench = Bench::with(default(), |app| {
            let ordinary = |mut gpu: Gpu, mut results: ResMut<Results>, mut commands: Commands| {
                results.0.push(run(&mut gpu, 1).unwrap());
                commands.trigger(Ask);
            };
            let exclusive = |world: &mut World| {
                let result = world.with_gpu(|gpu| run(gpu, 3)).unwrap();
                world.resource_mut::<Results>().0.push(result);
            };
            app.add_plugins(ComputePlugin::<Add>::default())
                .init_resource::<Results>()
                .add_systems(Update, (ordinary, exclusive).chain())
                .add_observer(|_: On<Ask>, mut gpu: Gpu, mut results: ResMut<Results>| {
                    results.0.push(run(&mut gpu, 2).unwrap())
                });
            pipelining(app);
        });
        bench.frames(5);
        assert_eq!(
            bench.world().resource::<Results>().0,
            [[11, 21], [12, 22], [13, 23]].repeat(5)
        );
    });
}

#[test]
fn a_computed_observer_can_run_its_own_job_again_at_once() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn(add(1, [0]));
    let apart = rig.spawn(add(5, [0]));
    rig.world().entity_mut(job).observe(
        |run: On<Computed<Add>>, mut gpu: Gpu, mut jobs: Query<&mut Add>| {
            gpu.run_now_on(run.entity, jobs.get_mut(run.entity).unwrap())
                .unwrap();
        },
    );
    assert_eq!(rig.frames(6).len(), 2);
    assert_eq!([rig.job(job), rig.job(apart)], [&add(1, [2]), &add(5, [5])]);
}

#[test]
fn an_entity_s_run_uses_its_state_and_is_the_run_that_it_was_owed() {
    let mut rig = Rig::<Particles>::ready();
    let job = rig.spawn(particles(1, [100; 50]));
    rig.frames(2);
    let uploaded = rig.stats().bytes_uploaded;

    run_on::<Particles>(rig.world(), job, |job| job.speed = 10, None).unwrap();
    assert_eq!(rig.job(job).first, 111);
    assert_eq!(rig.frames(3), []);
    assert_eq!(rig.stats().bytes_uploaded, uploaded + 4);
    assert_eq!(
        rig.gpu(move |gpu| gpu.read_now(job, Particles::FIRST)),
        Ok(111)
    );
    assert_eq!(
        rig.gpu(move |gpu| gpu.read_range_now(job, Particles::POSITIONS, 48..50)),
        Ok(vec![111, 111])
    );

    run_on::<Particles>(rig.world(), job, |_| {}, Some(|job| job.speed = 1000)).unwrap();
    assert_eq!(rig.job(job).first, 121);
    assert_eq!(rig.frames(3).len(), 1);
    assert_eq!(rig.job(job).first, 1121);
}

#[test]
fn an_earlier_request_goes_first_and_does_not_overwrite_the_later_result() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    let earlier = Arc::new(Mutex::new(Vec::new()));
    let seen = earlier.clone();
    rig.world()
        .add_observer(move |run: On<Computed<Add>>, jobs: Query<&Add>| {
            seen.lock()
                .unwrap()
                .clone_from(run.result(jobs.get(run.entity).unwrap(), Add::DATA));
        });
    rig.request(job);
    run_on::<Add>(rig.world(), job, |job| job.step = 10, None).unwrap();
    assert_eq!(rig.job(job).data, [11]);
    assert_eq!(rig.frames(3), [Outdated(add(10, [11]))]);
    assert_eq!(*earlier.lock().unwrap(), [1]);
}

#[test]
fn only_what_the_data_depends_on_is_submitted() {
    let mut bench = Bench::new();
    let (mut wanted, apart) = (GpuVec::from(vec![1, 2]), GpuVec::from(vec![1]));
    let writer = bench.spawn(resident(10, &wanted), ComputeMode::Manual);
    let bystander = bench.spawn(resident(10, &apart), ComputeMode::Manual);
    let world = bench.world();
    for job in [writer, bystander, writer] {
        world.entity_mut(job).request_run::<Resident>();
    }
    wanted.set(0, 7).unwrap();

    let (values, stats) = world
        .with_gpu(|gpu| Ok((gpu.read_vec_now(&wanted, ..)?, gpu.stats())))
        .unwrap();
    assert_eq!((values, stats.runs, stats.flushes), (vec![7, 22], 2, 1));
    bench.frames(2);
    assert_eq!(bench.stats().runs, 3);
    assert_eq!(
        bench.world().with_gpu(|gpu| gpu.read_vec_now(&apart, ..1)),
        Ok(vec![11])
    );
}

#[test]
fn an_earlier_reader_of_what_is_overwritten_sees_the_old_data() {
    #[derive(Component, AsComputeBindGroup)]
    struct First(
        #[storage(0, read_only)] GpuVec<u32>,
        #[storage(1, staging, dispatch)] [u32; 1],
    );
    shader!(
        First,
        "@group(0) @binding(0) var<storage, read> data: array<u32>;
         @group(0) @binding(1) var<storage, read_write> first: array<u32, 1>;
         @compute @workgroup_size(1) fn main() { first[0] = data[0]; }"
    );
    let (mut bench, data) = (Bench::new(), GpuVec::from(vec![5]));
    bench.prepare::<Resident>().unwrap();
    let reader = bench.spawn(First(data.share(), [0]), ComputeMode::Manual);
    bench.world().entity_mut(reader).request_run::<First>();
    bench
        .world()
        .with_gpu(|gpu| gpu.run_now(&mut resident(1, &data)))
        .unwrap();
    bench.frames(2);
    assert_eq!(bench.get::<First>(reader).1, [5]);
    assert_eq!(
        bench.world().with_gpu(|gpu| gpu.read_vec_now(&data, ..)),
        Ok(vec![6])
    );
}

#[test]
fn what_is_still_to_come_is_an_error_that_says_so() {
    #[derive(Component, AsComputeBindGroup)]
    struct FromFile(#[uniform(0)] u32, #[storage(1, staging)] Vec<u32>);
    impl Compute for FromFile {
        fn compute_shader() -> ShaderRef {
            "add.wgsl".into()
        }
    }

    let folder = tempfile::TempDir::new().unwrap();
    std::fs::write(folder.path().join("add.wgsl"), ADD).unwrap();
    let mut bench = Bench::with(assets_in(folder.path()), |app| {
        _ = app.add_plugins(ComputePlugin::<FromFile>::default())
    });
    let mut job = FromFile(1, vec![1]);
    let error = bench
        .world()
        .with_gpu(|gpu| gpu.run_now(&mut job))
        .unwrap_err();
    assert_mentions(&error.to_string(), &["the shader of `FromFile` to load"]);
    bench
        .update_until(|world| {
            world
                .with_gpu(|gpu| gpu.is_ready::<FromFile>())
                .unwrap()
                .then_some(())
        })
        .unwrap();
    bench.world().with_gpu(|gpu| gpu.run_now(&mut job)).unwrap();
    assert_eq!(job.1, [2]);

    let data = GpuVec::from(vec![1]);
    bench.spawn(resident(1, &data), ());
    let error = bench
        .world()
        .with_gpu(|gpu| gpu.read_vec_now(&data, ..))
        .unwrap_err();
    assert_mentions(&error.to_string(), &["`Resident`, which writes its data"]);
    bench.frames(1);
    assert_eq!(
        bench.world().with_gpu(|gpu| gpu.read_vec_now(&data, ..)),
        Ok(vec![2])
    );
}

#[test]
fn a_call_that_fails_names_the_cause_and_changes_nothing() {
    #[derive(Component, AsComputeBindGroup)]
    struct Broken(#[storage(0, staging)] Vec<u32>);
    shader!(Broken, "not WGSL");

    let mut bench = Bench::with(
        limits(|limits| limits.max_storage_buffer_binding_size = 1 << 20),
        |app| {
            app.add_plugins((
                ComputePlugin::<Add>::default(),
                ComputePlugin::<Broken>::default(),
            ));
        },
    );
    let (world, mut large) = (bench.world(), add(1, 0..1 << 19));
    let mut error = |call: &mut dyn FnMut(&mut Gpu) -> Result<(), ComputeError>| {
        world.with_gpu(call).unwrap_err().to_string()
    };
    assert_mentions(
        &error(&mut |gpu| gpu.run_now(&mut Broken(vec![1]))),
        &["does not compile"],
    );
    assert_mentions(
        &error(&mut |gpu| gpu.run_now(&mut large)),
        &["Add::data", "2097152"],
    );
    assert_mentions(
        &error(&mut |gpu| gpu.run_now(&mut particles(1, [0]))),
        &["ComputePlugin::<Particles>"],
    );
    assert_mentions(
        &error(&mut |gpu| {
            gpu.read_vec_now(&GpuVec::from(vec![Vec3::X; 3]), 2..5)
                .map(drop)
        }),
        &["2..5", "3 elements"],
    );
    assert_mentions(
        &error(&mut |gpu| gpu.read_now(Entity::PLACEHOLDER, Add::DATA).map(drop)),
        &["has no `Add`"],
    );
    assert_eq!(large, add(1, 0..1 << 19));
    assert_eq!(
        world.with_gpu(|gpu| gpu.read_vec_now(&GpuVec::from(vec![Vec3::X, Vec3::Z]), 1..)),
        Ok(vec![Vec3::Z])
    );
    bench.frames(3);
}

#[test]
fn work_in_the_render_graph_is_an_error_and_not_a_wait() {
    with_and_without_pipelining(|pipelining| {
        let (mut bench, data) = (Bench::with(default(), pipelining), GpuVec::from(vec![1]));
        let job = bench.spawn(
            resident(1, &data),
            (ComputeMode::Manual, ComputePlacement::AfterCameras),
        );
        let read = |bench: &mut Bench| bench.world().with_gpu(|gpu| gpu.read_vec_now(&data, ..));
        bench.world().entity_mut(job).request_run::<Resident>();
        assert_mentions(
            &read(&mut bench).unwrap_err().to_string(),
            &["render graph", "`Resident`"],
        );

        bench.frames(1);
        match bench.app.is_plugin_added::<PipelinedRenderingPlugin>() {
            true => assert!(matches!(
                read(&mut bench),
                Err(ComputeError::InRenderGraph { .. })
            )),
            false => assert_eq!(read(&mut bench), Ok(vec![2])),
        }
        // Other work of the same type is not held up.
        let apart = GpuVec::from(vec![7]);
        bench
            .world()
            .with_gpu(|gpu| gpu.run_now(&mut resident(1, &apart)))
            .unwrap();
        bench.frames(1);
        assert_eq!(read(&mut bench), Ok(vec![2]));
    });
}

#[test]
fn it_does_not_wait_for_a_render_thread_that_is_stuck() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let mut bench = Bench::with(default(), |app| {
        let stall = move |_: &mut World| _ = released.lock().unwrap().recv();
        app.sub_app_mut(RenderApp)
            .add_systems(Render, stall.in_set(RenderSystems::Prepare));
        app.add_plugins((ComputePlugin::<Add>::default(), PipelinedRenderingPlugin));
    });
    bench.frames(1);
    let mut job = add(1, 0..1_000_000);
    let result = bench.world().with_gpu(|gpu| gpu.run_now(&mut job));
    drop(release);
    assert_eq!((result, job), (Ok(()), add(1, 1..1_000_001)));
}

#[test]
fn many_calls_in_one_frame_use_the_same_memory() {
    let mut rig = Rig::<Add>::ready();
    let mut job = add(1, [0; 1000]);
    let mut after = |calls: usize| {
        let calls = |gpu: &mut Gpu| {
            (0..calls)
                .try_for_each(|_| gpu.run_now(&mut job))
                .map(|()| gpu.stats())
        };
        rig.world().with_gpu(calls).unwrap().objects_created
    };
    assert_eq!(after(10), after(500));
    assert_eq!(job, add(1, [510; 1000]));
    rig.frames(130);
    assert_eq!(rig.stats().bytes_held, 0);
}

#[derive(Component, AsComputeBindGroup)]
struct Brighten(
    #[texture(0, dispatch)] Handle<Image>,
    #[storage_texture(1, staging)] Handle<Image>,
);
shader!(
    Brighten,
    "@group(0) @binding(0) var input: texture_2d<f32>;
     @group(0) @binding(1) var output: texture_storage_2d<rgba8unorm, write>;
     @compute @workgroup_size(8, 8)
     fn main(@builtin(global_invocation_id) id: vec3u) { textureStore(output, id.xy, textureLoad(input, id.xy, 0) + 1.0 / 255.0); }"
);

#[test]
fn images_are_seen_as_they_are_at_the_call() {
    let grey = |value| {
        let size = Extent3d {
            width: 3,
            height: 2,
            depth_or_array_layers: 1,
        };
        Image::new_fill(
            size,
            TextureDimension::D2,
            &[value; 4],
            TextureFormat::Rgba8UnormSrgb,
            default(),
        )
    };
    with_and_without_pipelining(|pipelining| {
        let mut bench = Bench::with(default(), |app| {
            pipelining(app.add_plugins(ComputePlugin::<Brighten>::default()))
        });
        let (input, output) = (
            bench.world().add_asset(grey(0)),
            bench.world().add_asset(grey(0)),
        );
        let on_gpu = |bench: &mut Bench| {
            bench
                .world()
                .with_gpu(|gpu| gpu.read_image_now(&output, default()))
                .unwrap()
                .data
                .unwrap()
        };
        for (value, frames) in [(10, 0), (20, 1), (30, 3), (40, 1), (50, 0)] {
            let call = |gpu: &mut Gpu| {
                gpu.images()?.insert(&input, grey(value)).unwrap();
                gpu.run_now(&mut Brighten(input.clone(), output.clone()))
            };
            bench.world().with_gpu(call).unwrap();
            assert_eq!(data(&bench, &output), [value + 1; 24]);
            bench.frames(frames);
            assert_eq!(on_gpu(&mut bench), [value + 1; 24]);
        }

        bench
            .world()
            .resource_mut::<Assets<Image>>()
            .insert(&output, grey(99))
            .unwrap();
        bench.frames(2);
        assert_eq!(on_gpu(&mut bench), [99; 24]);
    });
}

#[test]
fn an_edit_after_a_call_that_failed_is_not_lost() {
    let mut rig = Rig::<Add>::ready_with(
        limits(|limits| limits.max_storage_buffer_binding_size = 1 << 20),
        |_| {},
    );
    let job = rig.spawn(add(1, [0]));
    rig.frames(2);
    let result = run_on::<Add>(
        rig.world(),
        job,
        |job| job.data = vec![0; 1 << 19],
        Some(|job| job.data = vec![7]),
    );
    assert!(matches!(result, Err(ComputeError::TooLarge { .. })));
    assert_eq!(rig.frames(3), [Done(add(1, [8]))]);
}

#[test]
fn an_edit_that_the_call_has_seen_causes_no_second_run() {
    let (mut bench, mut data) = (Bench::new(), GpuVec::from(vec![0]));
    let image = blank(&mut bench, UVec3::ONE, TextureFormat::Rgba8Unorm);
    let output = blank(&mut bench, UVec3::ONE, TextureFormat::Rgba8Unorm);
    let adding = bench.spawn(resident(1, &data), ());
    let brightening = bench.spawn(Brighten(image.clone(), output.clone()), ());
    bench.frames(3);
    let before = bench.stats().runs;

    let set_texel = |bench: &mut Bench, value| {
        bench
            .world()
            .resource_mut::<Assets<Image>>()
            .get_mut(&image)
            .unwrap()
            .data = Some(vec![value; 4])
    };
    for edits_again in [false, true] {
        data.set(0, 10).unwrap();
        set_texel(&mut bench, 10 + u8::from(edits_again));
        bench.world().run_now_on::<Resident>(adding).unwrap();
        bench.world().run_now_on::<Brighten>(brightening).unwrap();
        if edits_again {
            data.set(0, 20).unwrap();
            set_texel(&mut bench, 20);
        }
        bench.frames(3);
        let (runs, value) = if edits_again { (6, 21) } else { (2, 11) };
        assert_eq!(
            (
                bench.stats().runs - before,
                textures::data(&bench, &output)[0]
            ),
            (runs, value)
        );
        assert_eq!(
            bench.world().with_gpu(|gpu| gpu.read_vec_now(&data, ..)),
            Ok(vec![value.into()])
        );
    }
}

#[test]
fn a_lost_device_is_the_call_s_error_and_no_event() {
    let mut rig = Rig::<Add>::ready_with(default(), crate::device_loss::recovering);
    let job = rig.spawn(add(1, [0]));
    rig.frames(2);
    crate::device_loss::destroy_device(rig.world());
    assert!(rig.world().run_now_on::<Add>(job).is_err());
    assert_eq!(rig.frames(10), []);
    rig.update_until(|world| world.run_now_on::<Add>(job).ok())
        .unwrap();
    assert_eq!(rig.job(job).data, [2]);
}

#[test]
fn it_does_not_wait_for_a_task_pool_that_is_full() {
    let pool = || bevy::tasks::AsyncComputeTaskPool::get();
    let mut rig = Rig::<Add>::loading(default(), |_| {});
    let (release, released) = mpsc::channel::<()>();
    let released = Arc::new(Mutex::new(released));
    for released in vec![released; pool().thread_num()] {
        pool()
            .spawn(async move { _ = released.lock().unwrap().recv() })
            .detach();
    }
    rig.frames(1);
    let mut job = add(1, [1]);
    let result = rig.world().with_gpu(|gpu| gpu.run_now(&mut job));
    drop(release);
    assert_eq!((result, job.data), (Ok(()), vec![2]));
}

#[test]
fn an_image_that_only_the_renderer_has_comes_a_frame_later_or_says_why_not() {
    let mut bench = Bench::new();
    for usage in [wgpu::TextureUsages::COPY_SRC, wgpu::TextureUsages::empty()] {
        let mut image = Image::new(
            Extent3d::default(),
            TextureDimension::D2,
            vec![9],
            TextureFormat::R8Unorm,
            bevy::asset::RenderAssetUsages::RENDER_WORLD,
        );
        image.texture_descriptor.usage =
            wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::COPY_DST | usage;
        let image = bench.world().add_asset(image);
        bench.frames(3);
        let read = |bench: &mut Bench| {
            bench
                .world()
                .with_gpu(|gpu| gpu.read_image_now(&image, default()))
                .map(|image| image.data)
        };
        assert!(matches!(
            read(&mut bench),
            Err(ComputeError::NotReady { .. })
        ));
        bench.frames(1);
        match usage.is_empty() {
            true => assert_mentions(&read(&mut bench).unwrap_err().to_string(), &["`COPY_SRC`"]),
            false => assert_eq!(read(&mut bench), Ok(Some(vec![9]))),
        }
    }
}

#[test]
fn each_pass_of_a_bare_value_has_all_of_its_uniforms() {
    #[derive(Component, AsComputeBindGroup)]
    struct Uniforms(
        #[uniform(0)] u32,
        #[uniform(1)] [UVec4; 20],
        #[uniform(2)] UVec3,
        #[storage(3, staging, dispatch)] Vec<u32>,
    );
    impl Compute for Uniforms {
        fn compute_shader() -> ShaderRef {
            wgsl!(
                "@group(0) @binding(0) var<uniform> a: u32;
                 @group(0) @binding(1) var<uniform> b: array<vec4u, 20>;
                 @group(0) @binding(2) var<uniform> c: vec3u;
                 @group(0) @binding(3) var<storage, read_write> out: array<u32>;
                 @compute @workgroup_size(1) fn all() { out[0] += a + b[19].w + c.z; }
                 @compute @workgroup_size(1) fn last() { out[0] *= c.x; }"
            )
        }

        fn passes(&self, passes: &mut Passes) {
            passes.run("all");
            passes.run("last");
        }
    }

    let mut bench = Bench::with(default(), |app| {
        _ = app.add_plugins(ComputePlugin::<Uniforms>::default())
    });
    let mut job = Uniforms(1, [UVec4::splat(20); 20], UVec3::new(2, 0, 300), vec![0]);
    bench.world().with_gpu(|gpu| gpu.run_now(&mut job)).unwrap();
    assert_eq!(job.3, [642]);
    let pending = bench
        .world()
        .with_gpu(|gpu| Ok(gpu.run_async(job)))
        .unwrap();
    assert_eq!(
        crate::futures::answer(&mut bench, pending).unwrap().3,
        [2 * (642 + 321)]
    );
}
