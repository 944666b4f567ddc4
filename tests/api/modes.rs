//! A job runs when it should, and each run has one answer, in order.

use std::time::Duration;

use bevy::{
    camera::RenderTarget, core_pipeline::CorePipelinePlugin, ecs::entity_disabling::Disabled,
    prelude::*, render::render_resource::TextureFormat, time::TimeUpdateStrategy,
};
use bevy_compute::{MAX_QUEUED_REQUESTS, prelude::*};

use crate::support::{
    Add, Log, Particles, Rig, Seen::*, add, particles, shader, with_and_without_pipelining,
};

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Scale {
    #[uniform(0)]
    factor: u32,
    #[storage(1, read_only)]
    input: Vec<u32>,
    #[storage(2, staging, len = input)]
    output: Vec<u32>,
}

shader!(
    Scale,
    "@group(0) @binding(0) var<uniform> factor: u32;
     @group(0) @binding(1) var<storage, read> input: array<u32>;
     @group(0) @binding(2) var<storage, read_write> output: array<u32>;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u) { output[id.x] = input[id.x] * factor; }"
);

fn scale() -> Scale {
    Scale {
        factor: 0,
        input: vec![1, 10],
        output: vec![],
    }
}

fn outputs(seen: Vec<crate::support::Seen<Scale>>) -> Vec<Vec<u32>> {
    let output = |seen| match seen {
        Done(Scale { output, .. }) | Outdated(Scale { output, .. }) => output,
        Failed(error) => panic!("{error}"),
    };
    seen.into_iter().map(output).collect()
}

#[test]
fn a_job_spawned_before_its_shader_is_ready_gets_one_computed_result() {
    let mut rig = Rig::<Add>::loading(default(), |app| {
        app.add_systems(Startup, |mut commands: Commands| {
            _ = commands.spawn(add(5, [1, 2]))
        });
    });
    assert_eq!(rig.wait_for(1), [Done(add(5, [6, 7]))]);
}

#[test]
fn one_run_is_one_event_however_many_frames_pass() {
    let mut rig = Rig::<Add>::ready();
    rig.spawn(add(1, [0]));
    assert_eq!(rig.frames(20), [Done(add(1, [1]))]);

    let manual = rig.spawn((add(2, [0]), ComputeMode::Manual));
    assert_eq!(rig.frames(5), []);
    rig.request(manual);
    assert_eq!(rig.frames(20), [Done(add(2, [2]))]);
}

#[test]
fn several_edits_in_one_frame_are_one_run() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn(add(1, [0]));
    rig.frames(2);
    rig.edit(job).step = 10;
    rig.edit(job).step = 20;
    assert_eq!(rig.frames(5), [Done(add(20, [21]))]);
}

#[test]
fn every_frame_is_one_step_a_frame_with_any_number_of_cameras() {
    with_and_without_pipelining(|pipelining| {
        for cameras in [0, 2] {
            let mut rig = Rig::<Add>::ready_with(default(), |app| {
                pipelining(app.add_plugins(CorePipelinePlugin))
            });
            for order in 0..cameras {
                let image = Image::new_target_texture(8, 8, TextureFormat::Rgba8UnormSrgb, None);
                let image = rig.world().resource_mut::<Assets<Image>>().add(image);
                rig.spawn((
                    Camera2d,
                    Camera { order, ..default() },
                    RenderTarget::from(image),
                ));
            }
            rig.spawn((add(1, [0]), ComputeMode::EveryFrame));
            assert_eq!(rig.frames(1), []);
            for step in 1..=10 {
                assert_eq!(rig.frames(1), [Done(add(1, [step]))]);
            }
        }
    });
}

#[test]
fn each_request_runs_on_the_values_it_was_made_with() {
    #[derive(Resource)]
    struct Requests(u32);

    let mut rig = Rig::<Scale>::ready_with(default(), |app| {
        app.insert_resource(Requests(0)).add_systems(
            Update,
            |mut jobs: Query<(Entity, &mut Scale)>,
             mut gpu: Gpu,
             mut requests: ResMut<Requests>| {
                for (entity, mut job) in &mut jobs {
                    for factor in 1..=std::mem::take(&mut requests.0) {
                        job.factor = factor;
                        gpu.request(entity, &*job).unwrap();
                    }
                    job.factor = 999;
                }
            },
        );
    });
    rig.spawn((scale(), ComputeMode::Manual));
    for count in [0, 1, 16] {
        rig.world().insert_resource(Requests(count));
        let expected: Vec<_> = (1..=count)
            .map(|factor| vec![factor, 10 * factor])
            .collect();
        assert_eq!(outputs(rig.frames(2)), expected);
    }
}

#[test]
fn three_fixed_steps_in_a_frame_are_three_runs() {
    let step = Duration::from_millis(10);
    let mut rig = Rig::<Particles>::ready_with(default(), |app| {
        app.insert_resource(Time::<Fixed>::from_duration(step))
            .insert_resource(TimeUpdateStrategy::ManualDuration(3 * step))
            .add_systems(
                FixedUpdate,
                |job: Single<(Entity, &Particles)>, mut gpu: Gpu| {
                    gpu.request(job.0, job.1).unwrap();
                },
            );
    });
    rig.spawn((particles(1, [0]), ComputeMode::Manual));
    assert_eq!(
        rig.frames(2),
        [1, 2, 3].map(|first| Done(Particles {
            first,
            ..particles(1, [0])
        }))
    );
}

#[test]
fn requests_made_while_the_shader_loads_keep_their_values() {
    let mut rig = Rig::<Scale>::loading(default(), |app| {
        app.add_systems(Startup, |mut commands: Commands| {
            let mut job = commands.spawn((scale(), ComputeMode::Manual));
            for factor in [2, 3] {
                job.entry::<Scale>()
                    .and_modify(move |mut job| job.factor = factor);
                job.request_run::<Scale>();
            }
        });
    });
    assert_eq!(outputs(rig.wait_for(2)), [[2, 20], [3, 30]]);
}

#[test]
fn an_add_observer_can_request() {
    let mut rig = Rig::<Add>::ready();
    rig.world().add_observer(
        |added: On<bevy::prelude::Add, Add>, jobs: Query<&Add>, mut gpu: Gpu| {
            gpu.request(added.entity, jobs.get(added.entity).unwrap())
                .unwrap();
        },
    );
    rig.spawn((add(3, [1]), ComputeMode::Manual));
    assert_eq!(rig.frames(4), [Done(add(3, [4]))]);
}

#[test]
fn changing_the_mode_takes_effect() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    assert_eq!(rig.frames(3), []);

    rig.world().entity_mut(job).remove::<ComputeMode>();
    assert_eq!(rig.frames(4), [Done(add(1, [1]))]);

    rig.world().entity_mut(job).insert(ComputeMode::EveryFrame);
    rig.frames(3);
    *rig.world().get_mut(job).unwrap() = ComputeMode::OnChange;
    assert_eq!(rig.frames(4), [Done(add(1, [4]))]);
}

#[test]
fn a_disabled_job_waits_until_it_is_enabled() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), Disabled));
    assert_eq!(rig.frames(4), []);
    rig.world().entity_mut(job).remove::<Disabled>();
    assert_eq!(rig.frames(4), [Done(add(1, [1]))]);
}

#[test]
fn events_come_in_the_order_asked_across_types() {
    #[derive(Resource, Default)]
    struct Order(Vec<Entity>);

    let mut rig = Rig::<Add>::ready();
    rig.prepare::<Scale>().unwrap();
    let world = rig.world();
    world.init_resource::<Order>();
    world.add_observer(|run: On<Computed<Add>>, mut order: ResMut<Order>| order.0.push(run.entity));
    world.add_observer(|run: On<Computed<Scale>>, mut order: ResMut<Order>| {
        order.0.push(run.entity)
    });

    let automatic = [
        rig.spawn(scale()),
        rig.spawn(add(1, [0])),
        rig.spawn(scale()),
        rig.spawn(add(1, [0])),
    ];
    let a = rig.spawn((add(1, [0]), ComputeMode::Manual));
    let b = rig.spawn((scale(), ComputeMode::Manual));
    rig.request(a);
    rig.world().entity_mut(b).request_run::<Scale>();
    rig.request(a);
    rig.frames(2);
    assert_eq!(
        rig.world().resource::<Order>().0,
        [&[a, b, a][..], &automatic].concat()
    );
}

#[test]
fn requests_past_the_limit_are_refused_and_the_rest_run() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    (0..=MAX_QUEUED_REQUESTS).for_each(|_| rig.request(job));
    let refused = ComputeError::TooManyRequests {
        job: "Add".into(),
        limit: MAX_QUEUED_REQUESTS,
    };
    assert_eq!(
        rig.world().resource::<Log<Add>>().0,
        [(job, Failed(refused))]
    );

    assert_eq!(rig.frames(2).len(), 1 + MAX_QUEUED_REQUESTS as usize);
    assert_eq!(rig.job(job).data, [MAX_QUEUED_REQUESTS]);
}

#[test]
fn an_edit_of_a_disabled_job_runs_once_it_is_enabled() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn(add(1, [0]));
    rig.frames(3);
    rig.world().entity_mut(job).insert(Disabled);
    rig.edit(job).step = 5;
    assert_eq!(rig.frames(3), []);
    rig.world().entity_mut(job).remove::<Disabled>();
    assert_eq!(rig.frames(3), [Done(add(5, [6]))]);
}
