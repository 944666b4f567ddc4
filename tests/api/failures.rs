//! A failure is one event with its cause, and harms nothing else.

use bevy::{
    prelude::*,
    render::{RenderPlugin, settings::WgpuSettings},
};
use bevy_compute::prelude::*;

use crate::support::{
    Add, Particles, Rig, Seen::*, add, assert_mentions, limits, particles, shader,
};

#[test]
fn an_oversize_field_fails_with_the_sizes_and_keeps_the_gpu_state() {
    let options = limits(|limits| limits.max_storage_buffer_binding_size = 4096);
    let mut rig = Rig::<Particles>::ready_with(options, |_| {});
    let job = rig.spawn(particles(1, vec![0; 1024]));
    let neighbour = rig.spawn(particles(1, [0]));
    rig.frames(2);

    rig.edit(job).positions.push(0);
    rig.edit(neighbour).speed = 5;
    let error = ComputeError::TooLarge {
        field: "Particles::positions".into(),
        bytes: 4100,
        limit: 4096,
    };
    assert_eq!(
        rig.frames(5),
        [
            Failed(error),
            Done(Particles {
                first: 6,
                ..particles(5, [0])
            })
        ]
    );
    assert_eq!(
        rig.job(job),
        &Particles {
            first: 1,
            ..particles(1, vec![0; 1025])
        }
    );

    rig.world().entity_mut(job).insert(ComputeMode::Manual);
    assert_eq!(
        crate::reads::read_positions(&mut rig, job, None),
        Ok(vec![1; 1024])
    );
    rig.edit(job).positions = vec![40];
    rig.request(job);
    assert_eq!(
        rig.frames(2),
        [Done(Particles {
            first: 41,
            ..particles(1, [40])
        })]
    );
}

#[test]
fn a_failure_keeps_its_place_among_a_job_s_runs() {
    let options = limits(|limits| limits.max_storage_buffer_binding_size = 4096);
    let mut rig = Rig::<Add>::ready_with(options, |_| {});
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    for data in [vec![1], vec![0; 2000], vec![2]] {
        rig.edit(job).data = data;
        rig.request(job);
    }
    assert!(
        matches!(&rig.frames(2)[..], [Outdated(_), Failed(ComputeError::TooLarge { .. }), Done(job)] if job.data == [3])
    );
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Broken(#[storage(0, staging)] Vec<u32>);
shader!(
    Broken,
    "@compute @workgroup_size(1)\nfn main() { let x = nonsense; }"
);

#[test]
fn a_bad_shader_is_reported_once_and_other_jobs_go_on() {
    let mut rig = Rig::<Broken>::loading(default(), |_| {});
    let job = rig.spawn((Broken(vec![1]), ComputeMode::EveryFrame));
    assert_mentions(
        &rig.only_error(),
        &["failures.rs", ":2:", "let x = nonsense;"],
    );
    assert_eq!(rig.job(job), &Broken(vec![1]));
    assert_eq!(rig.run(add(1, [1])), Ok(add(1, [2])));
    assert_eq!(rig.frames(5), []);
}

#[test]
fn a_shader_past_the_device_s_limits_is_an_error() {
    #[derive(Component, AsComputeBindGroup, Debug)]
    struct Huge(#[storage(0)] Vec<u32>);
    shader!(Huge, "@compute @workgroup_size(512, 64) fn main() {}");
    let mut test = crate::support::start();
    assert_mentions(
        &test.run(Huge(vec![1])).unwrap_err().to_string(),
        &["512", "limit"],
    );
    assert_eq!(test.run(add(1, [1])), Ok(add(1, [2])));
}

#[test]
fn a_request_for_something_that_is_not_a_job_is_an_error() {
    let mut rig = Rig::<Add>::ready();
    let entity = rig.spawn(Broken(vec![]));
    let not_a_job = ComputeError::NotAJob {
        entity,
        job: "Add".into(),
    };
    assert_eq!(
        rig.gpu(move |gpu| gpu.request(entity, &add(1, []))),
        Err(not_a_job.clone())
    );
    rig.request(entity);
    assert_eq!(rig.frames(3), [Failed(not_a_job)]);

    let no_plugin = rig
        .gpu(move |gpu| gpu.request(entity, &Broken(vec![])))
        .unwrap_err();
    assert_mentions(
        &no_plugin.to_string(),
        &["ComputePlugin::<Broken>::default()"],
    );
}

#[test]
fn without_a_renderer_a_job_fails_rather_than_waits() {
    #[derive(Resource, Default)]
    struct Errors(Vec<ComputeError>);

    let no_backend = |app: &mut App| {
        let render_creation = WgpuSettings {
            backends: None,
            ..default()
        }
        .into();
        app.add_plugins((
            AssetPlugin::default(),
            WindowPlugin::default(),
            RenderPlugin {
                render_creation,
                ..default()
            },
        ))
        .add_plugins((
            ImagePlugin::default(),
            bevy::mesh::MeshPlugin,
            bevy::camera::CameraPlugin,
        ));
    };
    for setup in [|_: &mut App| {}, no_backend] {
        let mut app = App::new();
        setup(app.add_plugins((MinimalPlugins, ComputePlugin::<Add>::default())));
        app.init_resource::<Errors>().add_observer(
            |run: On<ComputeFailed>, mut errors: ResMut<Errors>| errors.0.push(run.error.clone()),
        );
        app.finish();
        app.cleanup();
        app.world_mut().spawn(add(1, [1]));
        (0..5).for_each(|_| app.update());
        assert_eq!(
            app.world().resource::<Errors>().0,
            [ComputeError::NoRenderer]
        );
    }
}
