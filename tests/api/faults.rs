//! Each fault gives one clear error, and harms nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bevy::{
    prelude::*,
    render::{
        error_handler::{RenderErrorHandler, RenderErrorPolicy},
        renderer::RenderDevice,
    },
    shader::{ShaderRef, ValidateShader},
};
use bevy_compute::{TestOptions, prelude::*};

use crate::{
    delivery::Slow,
    device_loss::recovering,
    isolation::{Caps, USUAL, isolated},
    support::{
        ADD, Add, Bench, Rig, Seen::*, add, assert_mentions, limits, with_and_without_pipelining,
    },
};

/// `Add`, with passes that can go wrong.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Faulty {
    #[uniform(0)]
    step: u32,
    #[storage(1, staging)]
    data: Vec<u32>,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    PanicInPasses,
    PanicInCustomPass,
    TooManyItems,
}

impl Compute for Faulty {
    fn compute_shader() -> ShaderRef {
        wgsl!(ADD)
    }

    fn passes(&self, passes: &mut Passes) {
        let pass = passes.run_main();
        match self.fault {
            Some(Fault::PanicInPasses) => panic!("no passes today"),
            Some(Fault::PanicInCustomPass) => passes.custom(|_| panic!("no sort today")),
            Some(Fault::TooManyItems) => _ = pass.over(UVec3::MAX),
            None => {}
        }
    }
}

fn faulty(fault: Option<Fault>) -> Faulty {
    Faulty {
        step: 1,
        data: vec![10],
        fault,
    }
}

#[test]
fn a_panic_in_a_job_s_passes_fails_that_job_alone() {
    let mut rig = Rig::<Faulty>::ready();
    for (fault, message) in [
        (Fault::PanicInPasses, "no passes today"),
        (Fault::PanicInCustomPass, "no sort today"),
    ] {
        let [bad, good] = [Some(fault), None].map(|fault| rig.spawn(faulty(fault)));
        let [Failed(error), Done(_)] = &rig.wait_for(2)[..] else {
            panic!("expected a failure and a result")
        };
        assert_mentions(&error.to_string(), &["Faulty", message]);
        rig.edit(bad).fault = None;
        rig.wait_for(1);
        assert_eq!([bad, good].map(|job| rig.job(job).data[0]), [11, 11]);
    }
}

#[test]
fn a_failed_request_hands_its_edits_to_the_next() {
    let mut rig = Rig::<Faulty>::ready();
    rig.spawn(faulty(Some(Fault::TooManyItems)));
    rig.only_error();
    let job = rig.spawn((faulty(Some(Fault::TooManyItems)), ComputeMode::Manual));
    for fault in [
        Some(Fault::TooManyItems),
        Some(Fault::TooManyItems),
        None,
        None,
    ] {
        rig.edit(job).fault = fault;
        rig.request(job);
    }
    let seen = rig.wait_for(4);
    assert!(
        matches!(&seen[..], [Failed(_), Failed(_), Done(a), Done(b)] if a.data == [11] && b.data == [12]),
        "{seen:?}"
    );
    rig.request(job);
    assert!(matches!(&rig.frames(2)[..], [Done(job)] if job.data == [13]));
}

#[test]
fn an_observer_s_panic_reaches_the_app_after_every_other_answer() {
    #[derive(Component)]
    struct Cursed;

    let mut rig = Rig::<Add>::ready();
    let jobs = [0, 1, 2].map(|first| rig.spawn((add(1, [first]), ComputeMode::Manual)));
    rig.world().entity_mut(jobs[0]).insert(Cursed).observe(
        |run: On<Computed<Add>>, cursed: Query<&Cursed>| {
            assert!(!cursed.contains(run.entity), "the curse strikes");
        },
    );
    [jobs, jobs]
        .concat()
        .into_iter()
        .for_each(|job| rig.request(job));
    rig.frames(1);
    // Bevy cannot run a schedule again that a panic has gone through, so this one is kept.
    let mut schedule = rig
        .world()
        .resource_mut::<Schedules>()
        .remove(PreUpdate)
        .unwrap();
    let panic = catch_unwind(AssertUnwindSafe(|| schedule.run(rig.world()))).unwrap_err();
    rig.world().add_schedule(schedule);
    assert_eq!(panic.downcast_ref::<&str>(), Some(&"the curse strikes"));
    assert_eq!(jobs.map(|job| rig.job(job).data[0]), [2, 3, 4]);
    assert_eq!(
        rig.frames(0)
            .iter()
            .filter(|seen| matches!(seen, Done(job) if job.data[0] > 2))
            .count(),
        3
    );

    rig.world().entity_mut(jobs[0]).remove::<Cursed>();
    jobs.into_iter().for_each(|job| rig.request(job));
    assert_eq!(rig.frames(2), [3, 4, 5].map(|item| Done(add(1, [item]))));
}

#[test]
fn what_the_device_cannot_do_is_named_in_the_user_s_terms() {
    let mut bench = Bench::with(limits(|_| {}), |_| {});
    let data = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;";
    let main = |body| {
        format!(
            "@compute @workgroup_size(64)\nfn main(@builtin(local_invocation_index) i: u32) {{\n{body}\n}}"
        )
    };
    let cases = [
        (
            format!("enable f16;\n{data}\n{}", main("data[i] = u32(f16(i));")),
            "f16",
        ),
        (
            format!("{data}\n{}", main("data[i] = subgroupAdd(i);")),
            "SUBGROUP",
        ),
        (
            format!("{data}\n{}", main("data[i] = u32(f64(i) * 2.0lf);")),
            "f64",
        ),
        (
            format!(
                "{data}\nvar<workgroup> tile: array<u32, 100000>;\n{}",
                main("tile[i] = i; data[i] = tile[1];")
            ),
            "400000 bytes of workgroup memory",
        ),
        (
            format!("{data}\noverride scale: u32;\n{}", main("data[i] = scale;")),
            "scale",
        ),
        (
            format!("{data}\n{}", main("data[i] = i;").replace("64", "1024")),
            "1024",
        ),
    ];
    for (source, cause) in cases {
        let shader = bench
            .world()
            .add_asset(Shader::from_wgsl(source, "mine.wgsl"));
        let error = bench.error_of(DynamicJob::new(shader).with("data", vec![0_u32; 64]));
        assert_mentions(&error, &["mine.wgsl", cause]);
        assert!(
            !error.to_lowercase().contains("bevy_compute_") && !error.contains("BevyCompute"),
            "{error}"
        );
    }
    assert_eq!(bench.run(add(1, [1])), Ok(add(1, [2])));
}

#[test]
fn a_shader_that_asks_to_be_validated_runs_as_any_other() {
    let mut bench = Bench::new();
    let source = ADD.replace(
        "data[id.x] += step;",
        "for (var n = 0u; n < step; n++) { data[id.x] += 2u; }",
    );
    let shader = bench.world().add_asset(Shader {
        validate_shader: ValidateShader::Enabled,
        ..Shader::from_wgsl(source, "mod.wgsl")
    });
    let job = bench
        .run(
            DynamicJob::new(shader)
                .with("step", 5_u32)
                .with("data", vec![1_u32]),
        )
        .unwrap();
    assert_eq!(job.get::<Vec<u32>>("data"), Ok(&vec![11]));
}

#[test]
fn running_out_of_gpu_memory_fails_only_the_jobs_that_got_none() {
    #[derive(Component, AsComputeBindGroup)]
    struct Hog(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
    impl Compute for Hog {
        fn compute_shader() -> ShaderRef {
            wgsl!(ADD)
        }

        fn passes(&self, passes: &mut Passes) {
            passes.run_main().over(1);
        }
    }

    // The cap is what a software driver runs into, and the budget what a GPU does.
    isolated(
        Caps {
            mebibytes: 2000,
            ..USUAL
        },
        || {
            let mut options = TestOptions::default();
            options
                .wgpu
                .instance_memory_budget_thresholds
                .for_resource_creation = Some(25);
            let mut bench = Bench::with(options, |app| {
                app.insert_resource(RenderErrorHandler(|error, _, _| {
                    panic!("{:?}: {}", error.ty, error.description)
                }));
            });
            let small = bench.spawn(add(1, [0]), ComputeMode::EveryFrame);
            // Large, so that the one that fails leaves Bevy some memory.
            let bytes = bench
                .world()
                .resource::<RenderDevice>()
                .limits()
                .max_storage_buffer_binding_size
                .min(1 << 30);
            let hog = || Hog(1, GpuVec::zeroed(bytes as usize / 4));
            bench.run(hog()).unwrap();
            let (mut hogs, before) = (Vec::new(), bench.get::<Add>(small).data[0]);
            let failures = std::iter::repeat_with(|| {
                hogs.push(bench.world().spawn(hog()).id());
                bench.failures_after(2)
            })
            .take(1000)
            .find(|failures| !failures.is_empty());
            let last = hogs.pop().unwrap();
            assert_eq!(
                failures,
                Some(vec![(last, ComputeError::OutOfMemory { bytes })])
            );
            assert_eq!(
                bench.get::<Add>(small).data[0],
                before + 2 * (hogs.len() as u32 + 1)
            );

            hogs.into_iter()
                .for_each(|hog| _ = bench.world().despawn(hog));
            bench.frames(3);
            bench.edit::<Hog>(last).0 = 7;
            bench.frames(2);
            let vec = bench.get::<Hog>(last).1.share();
            assert_eq!(
                bench.world().with_gpu(|gpu| gpu.read_vec_now(&vec, ..2)),
                Ok(vec![7, 0])
            );
        },
    );
}

#[test]
fn an_app_exits_cleanly_with_work_in_flight() {
    isolated(USUAL, || {
        with_and_without_pipelining(|pipelining| {
            let mut rig = Rig::<Slow>::ready_with(default(), pipelining);
            let slow = Slow::for_adapter(rig.world());
            rig.spawn((
                slow.clone(),
                ComputeMode::EveryFrame,
                ComputeDelivery::WhenReady,
            ));
            let mut sent = rig
                .world()
                .with_gpu(|gpu| Ok(gpu.run_async(slow.clone())))
                .unwrap();
            rig.app.update();
            let mut unsent = rig.world().with_gpu(|gpu| Ok(gpu.run_async(slow))).unwrap();
            rig.app.set_runner(|mut app| {
                app.world_mut().write_message(AppExit::Success);
                app.should_exit().unwrap()
            });
            assert_eq!(rig.app.run(), AppExit::Success);
            for future in [&mut sent, &mut unsent] {
                assert_eq!(
                    future.try_take().map(|answer| answer.err()),
                    Some(Some(ComputeError::Cancelled))
                );
            }
        });
    });
}

#[test]
fn slow_runs_that_are_asked_for_each_frame_all_get_an_answer_when_the_device_is_lost() {
    for recovers in [false, true] {
        let mut rig = Rig::<Slow>::ready_with(default(), |app| match recovers {
            true => recovering(app),
            false => {
                _ = app.insert_resource(RenderErrorHandler(|_, _, _| {
                    RenderErrorPolicy::StopRendering
                }))
            }
        });
        let slow = Slow::for_adapter(rig.world());
        let job = rig.spawn((slow, ComputeMode::Manual, ComputeDelivery::WhenReady));
        let held: Vec<_> = (0..8)
            .map(|_| {
                (0..2).for_each(|_| rig.request(job));
                rig.app.update();
                rig.stats().bytes_held
            })
            .collect();
        assert!(held[7] < 2 * held[0], "{held:?}");
        rig.request(job);
        // With no poll, so that it is the runtime that finds out.
        rig.world()
            .resource::<RenderDevice>()
            .wgpu_device()
            .destroy();
        let seen = rig.wait_for(17);
        let done = seen
            .iter()
            .zip(1..)
            .take_while(|(seen, runs)| matches!(seen, Done(job) if job.runs == *runs))
            .count();
        let is_a_loss = |seen: &_| matches!(seen, Failed(ComputeError::DeviceLost));
        assert!(
            seen.len() == 17 && done < 17 && seen[done..].iter().all(is_a_loss),
            "{done} of {} were done",
            seen.len()
        );
    }
}

#[test]
fn jobs_can_come_and_go_while_the_compute_world_is_borrowed() {
    let mut rig = Rig::<Add>::ready();
    let [replaced, despawned] = [1, 2].map(|first| rig.spawn(add(1, [first])));
    rig.frames(2);
    rig.world()
        .resource_scope(|world, _: Mut<bevy_compute::ComputeWorld>| {
            world
                .entity_mut(replaced)
                .insert((add(1, [10]), ComputeMode::OnChange));
            world.despawn(despawned);
            world.spawn(add(1, [20]));
        });
    assert_eq!(rig.frames(3), [11, 21].map(|item| Done(add(1, [item]))));
}

#[test]
fn the_settings_can_be_removed() {
    let (mut rig, mut bare) = (Rig::<Add>::ready(), add(2, [1]));
    rig.world().remove_resource::<ComputeSettings>();
    rig.spawn(add(1, [1]));
    rig.world().with_gpu(|gpu| gpu.run_now(&mut bare)).unwrap();
    assert_eq!(
        (rig.frames(3), bare.data),
        (vec![Done(add(1, [2]))], vec![3])
    );
}

#[test]
fn each_of_the_errors_that_many_jobs_share_is_logged_once() {
    #[derive(Component, AsComputeBindGroup)]
    struct Huge(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
    crate::support::shader!(Huge, crate::support::ADD);

    let mut bench = Bench::new();
    bench.prepare::<Huge>().unwrap();
    let spawn = |n: usize| {
        bench
            .world()
            .spawn((
                Huge(1, GpuVec::zeroed(1 << (40 + n % 2))),
                Name::new(format!("job {n}")),
            ))
            .id()
    };
    let jobs: Vec<_> = (0..10).map(spawn).collect();
    let lines = crate::printing::logged(|| assert_eq!(bench.failures_after(3).len(), 10));
    assert_eq!(lines.len(), 2);
    assert_mentions(
        &lines[1].1,
        &[
            &format!("Huge on \"job 1\" ({})", jobs[1]),
            "8796093022208 bytes",
        ],
    );
}

#[test]
fn a_missing_image_or_mesh_fails_only_the_jobs_that_use_it() {
    #[derive(Component, AsComputeBindGroup)]
    struct Paint(
        #[storage_texture(0, dispatch)] Option<Handle<Image>>,
        #[storage(1, copy_src)] u32,
        Option<Handle<Mesh>>,
    );
    impl Compute for Paint {
        fn compute_shader() -> bevy::shader::ShaderRef {
            wgsl!(
                "@group(0) @binding(0) var out: texture_storage_2d<rgba8unorm, write>;
                 @compute @workgroup_size(1) fn main() { textureStore(out, vec2(0), vec4(1.0)); }"
            )
        }

        fn passes(&self, passes: &mut Passes) {
            passes.run_main();
            self.2
                .iter()
                .for_each(|mesh| passes.write_mesh(Self::FIELD_1, mesh));
        }
    }

    let mut bench = Bench::new();
    let [used, unused] = [(); 2].map(|()| {
        bench.world().add_asset(Image::new_target_texture(
            1,
            1,
            wgpu::TextureFormat::Rgba8Unorm,
            None,
        ))
    });
    let mesh = bench.world().resource::<Assets<Mesh>>().reserve_handle();
    assert_mentions(
        &bench.error_of(Paint(None, 0, None)),
        &["`Paint::0`", "it is `None`"],
    );
    assert_mentions(
        &bench.error_of(Paint(Some(used.clone()), 0, Some(mesh))),
        &["is missing", "`Assets<Mesh>` does not hold it"],
    );

    let healthy = bench.spawn(add(1, [0]), ComputeMode::EveryFrame);
    let painter = bench.spawn(Paint(Some(used.clone()), 0, None), ComputeMode::EveryFrame);
    bench.frames(4);
    let mut images = bench.world().resource_mut::<Assets<Image>>();
    [&used, &unused]
        .into_iter()
        .for_each(|image| _ = images.remove(image));
    let orphan = bench
        .world()
        .spawn((Paint(Some(unused), 0, None), ComputeMode::EveryFrame))
        .id();
    let (runs, failures) = (bench.get::<Add>(healthy).data[0], bench.failures_after(4));
    let [(failed, error)] = &failures[..] else {
        panic!("one job should fail, once: {failures:?}")
    };
    assert_eq!(
        (*failed, bench.get::<Add>(healthy).data[0]),
        (orphan, runs + 4)
    );
    assert_mentions(
        &error.to_string(),
        &["`Paint::0`", "`Assets<Image>` does not hold it"],
    );

    // As for Bevy's renderer, a texture that is in use lasts as long as its handles.
    let painted = bench.read(
        move |gpu| gpu.read(painter, Paint::FIELD_0),
        |read: &ComputeRead<Paint>| read.image(Paint::FIELD_0)?.data.clone(),
    );
    assert_eq!(painted, Ok(vec![255; 4]));
}

#[test]
fn a_request_that_succeeds_sets_a_failed_job_going_again() {
    let mut rig = Rig::<Faulty>::ready();
    let job = rig.spawn((faulty(Some(Fault::TooManyItems)), ComputeMode::EveryFrame));
    rig.only_error();
    rig.edit(job).bypass_change_detection().fault = None;
    rig.request(job);
    assert_eq!(rig.frames(4).len(), 3);
    assert_eq!(rig.job(job).data, [13]);
}

#[test]
fn a_job_that_was_mended_right_after_a_failed_request_runs_in_its_next_mode() {
    let mut rig = Rig::<Faulty>::ready();
    let job = rig.spawn((faulty(Some(Fault::TooManyItems)), ComputeMode::Manual));
    rig.request(job);
    rig.edit(job).fault = None;
    rig.only_error();
    rig.world().entity_mut(job).insert(ComputeMode::EveryFrame);
    assert_eq!(rig.frames(4).len(), 3);
    assert_eq!(rig.job(job).data, [13]);
}

#[test]
fn a_run_after_a_failed_request_goes_by_the_length_that_the_field_has() {
    let mut rig = Rig::<Faulty>::ready();
    rig.spawn(faulty(Some(Fault::TooManyItems)));
    rig.only_error();
    let job = rig.spawn((faulty(None), ComputeMode::EveryFrame));
    rig.frames(2);
    *rig.edit(job).bypass_change_detection() = Faulty {
        data: vec![0; 9],
        ..faulty(Some(Fault::TooManyItems))
    };
    rig.request(job);
    *rig.edit(job).bypass_change_detection() = faulty(None);
    assert!(matches!(&rig.frames(2)[..], [Outdated(_), Failed(_), Done(job)] if job.data == [11]));
}

#[derive(Component, AsComputeBindGroup)]
struct Generic<T: ShaderValue>(#[uniform(0)] T);

#[test]
fn a_job_whose_type_has_no_plugin_is_reported_once() {
    /// It is no job.
    #[derive(Component)]
    struct Generic<const N: u8>;

    let mut bench = Bench::new();
    bench.world().spawn_batch([add(1, [0]), add(2, [0])]);
    bench.world().spawn((add(3, [0]), ComputeMode::EveryFrame));
    bench.world().spawn((self::Generic(0_u32), Generic::<0>));
    bench.world().spawn(DynamicJob::new(wgsl!("")));
    let lines = crate::printing::logged(|| bench.frames(3));
    let line = |job: &str| {
        (
            bevy::log::Level::ERROR,
            ComputeError::NoPlugin { job: job.into() }.to_string(),
        )
    };
    assert_eq!(lines, ["Add", "Generic<u32>", "DynamicJob"].map(line));
}
