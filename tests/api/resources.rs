//! A resource can be a job.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Rig, Seen::*, shader};

#[derive(Resource, AsComputeBindGroup, Clone, Debug, PartialEq, Default)]
struct Counter {
    #[storage(0)]
    on_gpu: u32,
    #[storage(1, staging)]
    runs: u32,
}

const COUNT: &str = "
    @group(0) @binding(0) var<storage, read_write> on_gpu: u32;
    @group(0) @binding(1) var<storage, read_write> runs: u32;
    @compute @workgroup_size(1) fn main() { on_gpu += 1u; runs = on_gpu; }";
shader!(Counter, COUNT);

fn counted(runs: u32) -> Counter {
    Counter { on_gpu: 0, runs }
}

#[test]
fn a_resource_inserted_before_the_plugin_runs() {
    let mut test = crate::support::start_with(default(), |app| {
        app.init_resource::<Counter>()
            .add_plugins(ComputePlugin::<Counter>::default());
    })
    .unwrap();
    let runs =
        test.update_until(|world| Some(world.resource::<Counter>().runs).filter(|&runs| runs > 0));
    assert_eq!(runs, Ok(1));
}

#[test]
fn resource_scope_is_an_edit_and_inserting_over_starts_afresh() {
    let mut rig = Rig::<Counter>::ready();
    rig.world().init_resource::<Counter>();
    rig.frames(1);
    rig.world().resource_scope(|_, _: Mut<Counter>| {});
    assert_eq!(rig.frames(4), [Done(counted(1)), Done(counted(2))]);

    rig.world().insert_resource(counted(0));
    assert_eq!(rig.frames(4), [Done(counted(1))]);
}

#[test]
fn a_removed_resource_is_forgotten() {
    let mut rig = Rig::<Counter>::ready();
    rig.world().init_resource::<Counter>();
    rig.frames(1);
    rig.world().remove_resource::<Counter>();
    assert_eq!(rig.frames(2), []);
    rig.world().init_resource::<Counter>();
    assert_eq!(rig.frames(3), [Done(counted(1))]);
}

#[test]
fn a_resource_can_require_its_mode_and_be_requested() {
    #[derive(Resource, AsComputeBindGroup, Clone, Debug, PartialEq, Default)]
    #[require(ComputeMode::Manual)]
    struct OnRequest(#[storage(0)] u32, #[storage(1, staging)] u32);
    shader!(OnRequest, COUNT);

    let mut rig = Rig::<OnRequest>::ready_with(default(), |app| {
        app.add_systems(Update, |job: Single<(Entity, &OnRequest)>, mut gpu: Gpu| {
            if job.1.1 < 2 {
                gpu.request(job.0, job.1).unwrap();
            }
        });
    });
    rig.world().init_resource::<OnRequest>();
    assert_eq!(
        rig.frames(6),
        [Done(OnRequest(0, 1)), Done(OnRequest(0, 2))]
    );
}

#[test]
fn the_harness_runs_a_resource_more_than_once() {
    let mut test = crate::support::start();
    assert_eq!(test.run(counted(0)), Ok(counted(1)));
    assert_eq!(test.run(counted(0)), Ok(counted(1)));
}
