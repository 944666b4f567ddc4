//! Jobs of one type share a dispatch, and give the same results when they cannot.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Add, Particles, Rig, Seen::*, add, limits, particles, run_both_ways, shader};

#[test]
fn ten_thousand_jobs_are_one_dispatch_and_one_submit() {
    let mut rig = Rig::<Add>::ready();
    (0..10_000).for_each(|i| _ = rig.spawn(add(i, 0..32)));
    assert!(
        rig.frames(2)
            .into_iter()
            .eq((0..10_000).map(|i| Done(add(i, i..i + 32))))
    );
    assert_eq!(
        (
            rig.stats().runs,
            rig.stats().dispatches,
            rig.stats().submits
        ),
        (10_000, 1, 1)
    );
}

#[test]
fn jobs_spawned_over_many_frames_still_share_a_dispatch_and_keep_their_state() {
    let mut rig = Rig::<Particles>::ready();
    let mut jobs = Vec::new();
    for _ in 0..40 {
        jobs.extend(
            (0..25).map(|i| rig.spawn((particles(i, vec![0; 100]), ComputeMode::EveryFrame))),
        );
        rig.frames(1);
    }
    rig.frames(1);
    assert_eq!(rig.stats().dispatches, 41);
    for (n, job) in (0..).zip(jobs) {
        assert_eq!(rig.job(job).first, (n % 25) * (40 - n / 25));
    }
}

#[test]
fn ragged_jobs_agree_fused_and_unfused() {
    let mut rng = fastrand::Rng::with_seed(1);
    let jobs: Vec<_> = (0..400)
        .map(|_| {
            let scale = rng.u32(0..14);
            add(
                rng.u32(..),
                (0..rng.u32(0..=1 << scale)).map(|_| rng.u32(..)),
            )
        })
        .collect();
    let expected: Vec<_> = jobs
        .iter()
        .map(|job| add(job.step, job.data.iter().map(|x| x.wrapping_add(job.step))))
        .collect();
    assert!(run_both_ways(jobs) == expected);
}

#[test]
fn jobs_that_fill_several_pages_are_all_right() {
    let options = limits(|limits| limits.max_storage_buffer_binding_size = 64 << 10);
    let mut test = crate::support::start_with(options, |_| {}).unwrap();
    let job = |i: u32, done: u32| add(i, (0..i * 7 % 900).map(|x| x + done * i));
    assert!(
        test.run_all((0..600).map(|i| job(i, 0)))
            .unwrap()
            .into_iter()
            .eq((0..600).map(|i| job(i, 1)))
    );
}

#[test]
fn a_type_with_all_the_bindings_the_device_allows_runs_unfused() {
    #[derive(Component, AsComputeBindGroup, Debug, PartialEq)]
    struct Wide(
        #[uniform(0)] u32,
        #[uniform(3)] u32,
        #[storage(1, read_only)] u32,
        #[storage(2, staging)] u32,
    );
    shader!(
        Wide,
        "@group(0) @binding(0) var<uniform> a: u32;
         @group(0) @binding(3) var<uniform> b: u32;
         @group(0) @binding(1) var<storage, read> c: u32;
         @group(0) @binding(2) var<storage, read_write> d: u32;
         @compute @workgroup_size(1) fn main() { d = a * 100u + b * 10u + c; }"
    );
    let mut test = crate::support::start_with(
        limits(|limits| limits.max_storage_buffers_per_shader_stage = 4),
        |_| {},
    )
    .unwrap();
    assert_eq!(
        test.run_all([Wide(1, 2, 3, 0), Wide(4, 5, 6, 0)]).unwrap(),
        [Wide(1, 2, 3, 123), Wide(4, 5, 6, 456)]
    );
    assert_eq!(test.app.world().resource::<ComputeStats>().dispatches, 2);
}

#[test]
fn random_churn_matches_a_cpu_twin() {
    let options = limits(|limits| limits.max_storage_buffer_binding_size = 256 << 10);
    let mut rig = Rig::<Add>::ready_with(options, |_| {});
    let mut rng = fastrand::Rng::with_seed(7);
    let mut twins: Vec<(Entity, Add)> = Vec::new();
    for frame in 0..300 {
        // The population swells and then collapses, so that pages grow and shrink.
        let (spawns, despawns) = if frame < 100 { (6, 2) } else { (1, 8) };
        for _ in 0..rng.usize(..=spawns) {
            let len = if rng.u8(..20) == 0 { 5000 } else { 300 };
            let job = add(rng.u32(..100), 0..rng.u32(..len));
            twins.push((rig.spawn((job.clone(), ComputeMode::EveryFrame)), job));
        }
        for _ in 0..rng.usize(..=despawns).min(twins.len().saturating_sub(5)) {
            let (entity, _) = twins.swap_remove(rng.usize(..twins.len()));
            rig.world().despawn(entity);
        }
        for (entity, twin) in &mut twins {
            if rng.u8(..30) == 0 {
                twin.data = (0..rng.u32(..400)).collect();
                rig.edit(*entity).data.clone_from(&twin.data);
            }
        }
        // The results that arrive in this frame are of the runs sent in the last.
        rig.frames(1);
        for (entity, twin) in &mut twins {
            assert_eq!(rig.job(*entity), twin, "in frame {frame}");
            twin.data.iter_mut().for_each(|x| *x += twin.step);
        }
    }
}
