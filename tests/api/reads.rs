//! Reading a field on demand.

use std::ops::Range;

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Particles, Rig, Seen::*, particles};

#[derive(Resource, Default)]
struct Reads(Vec<Vec<u32>>);

fn record_reads(rig: &mut Rig<Particles>) -> Entity {
    rig.world().insert_resource(Reads::default());
    let record = |read: On<ComputeRead<Particles>>, mut reads: ResMut<Reads>| {
        reads.0.extend(read.get(Particles::POSITIONS).cloned());
        reads
            .0
            .extend(read.get(Particles::FIRST).map(|&first| vec![first]));
    };
    rig.world().add_observer(record).id()
}

pub fn read_positions(
    rig: &mut Rig<Particles>,
    job: Entity,
    range: Option<Range<usize>>,
) -> Result<Vec<u32>, ComputeError> {
    let observer = record_reads(rig);
    rig.gpu(move |gpu| match range.clone() {
        Some(range) => gpu.read_range(job, Particles::POSITIONS, range),
        None => gpu.read(job, Particles::POSITIONS),
    })?;
    let seen = rig.frames(2);
    rig.world().despawn(observer);
    match seen.into_iter().last() {
        Some(Failed(error)) => Err(error),
        _ => Ok(rig.world().resource_mut::<Reads>().0.remove(0)),
    }
}

#[test]
fn a_read_sees_the_run_of_its_frame_and_leaves_the_component_alone() {
    let mut rig = Rig::<Particles>::ready();
    rig.spawn(particles(1, 500..600));
    let job = rig.spawn(particles(100, 0..10));
    assert_eq!(
        read_positions(&mut rig, job, Some(2..5)),
        Ok(vec![102, 103, 104])
    );
    assert_eq!(read_positions(&mut rig, job, Some(10..10)), Ok(vec![]));
    assert!(rig.job(job).positions.iter().copied().eq(0..10));
}

#[test]
fn a_read_past_the_end_is_an_error_with_the_sizes() {
    let mut rig = Rig::<Particles>::ready();
    let job = rig.spawn(particles(1, 0..10));
    let error = read_positions(&mut rig, job, Some(8..12)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "8..12 is out of range for `Particles::positions`, which has 10 elements"
    );
    assert_eq!(read_positions(&mut rig, job, Some(8..10)), Ok(vec![9, 10]));
}

#[test]
fn a_read_before_the_first_run_is_an_error() {
    let mut rig = Rig::<Particles>::ready();
    let job = rig.spawn((particles(1, [1]), ComputeMode::Manual));
    let field = "Particles::positions".into();
    assert_eq!(
        read_positions(&mut rig, job, None),
        Err(ComputeError::NotOnGpu { field })
    );
}

#[test]
fn reads_take_their_turn_among_requests() {
    let mut rig = Rig::<Particles>::ready();
    record_reads(&mut rig);
    let job = rig.spawn((particles(1, [0, 10]), ComputeMode::Manual));
    for _ in 0..2 {
        rig.request(job);
        rig.gpu(move |gpu| {
            gpu.read(job, Particles::POSITIONS)
                .and(gpu.read(job, Particles::FIRST))
        })
        .unwrap();
    }
    rig.frames(2);
    assert_eq!(
        rig.world().resource::<Reads>().0,
        [vec![1, 11], vec![1], vec![2, 12], vec![2]]
    );
}

#[test]
fn reads_do_not_use_up_a_when_ready_job_s_runs() {
    let mut rig = Rig::<Particles>::ready_with(default(), |app| {
        app.add_systems(
            Update,
            |job: Single<Entity, With<Particles>>, mut gpu: Gpu| {
                (0..8).for_each(|_| gpu.read(*job, Particles::FIRST).unwrap());
            },
        );
    });
    let job = rig.spawn((
        particles(1, [0]),
        ComputeMode::EveryFrame,
        ComputeDelivery::WhenReady,
    ));
    rig.update_until(|world| (world.get::<Particles>(job)?.first >= 10).then_some(()))
        .unwrap();
}

#[test]
fn a_request_made_as_a_job_is_removed_does_not_hinder_the_next() {
    let mut rig = Rig::<Particles>::ready();
    rig.world().add_observer(
        |removed: On<Remove, Particles>, job: Single<&Particles>, mut gpu: Gpu| {
            gpu.request(removed.entity, *job).unwrap();
        },
    );
    let job = rig.spawn(particles(1, [0]));
    rig.world().entity_mut(job).remove::<Particles>();
    assert_eq!(rig.frames(3), []);
    rig.world().entity_mut(job).insert(particles(5, [0]));
    assert_eq!(
        rig.frames(3),
        [Done(Particles {
            first: 5,
            ..particles(5, [0])
        })]
    );
}
