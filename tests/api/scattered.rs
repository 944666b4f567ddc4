//! Work on jobs and elements that do not lie side by side, and on those that do.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Add, Bench, Particles, Rig, add, particles, shader};

#[test]
fn a_random_few_of_many_jobs_get_their_own_results() {
    let (mut rig, mut rng) = (Rig::<Add>::ready(), fastrand::Rng::with_seed(1));
    let random = |rng: &mut fastrand::Rng| {
        // Some are too long to be moved with the rest.
        let len = if rng.u8(..50) == 0 {
            20_000
        } else {
            rng.usize(..700)
        };
        add(rng.u32(1..9), (0..len).map(|_| rng.u32(..1000)))
    };
    let mut jobs: Vec<_> = (0..1500)
        .map(|_| random(&mut rng))
        .map(|job| (rig.spawn(job.clone()), job))
        .collect();
    for round in 0..6 {
        for (entity, right) in jobs.iter_mut() {
            match if round == 0 { 0 } else { rng.u8(..8) } {
                0 => rig.edit(*entity).set_changed(),
                1 => {
                    right.data.reverse();
                    rig.edit(*entity).data.reverse();
                }
                2 => {
                    *right = random(&mut rng);
                    rig.world().despawn(*entity);
                    *entity = rig.spawn(right.clone());
                }
                _ => continue,
            }
            right.data.iter_mut().for_each(|item| *item += right.step);
        }
        let dispatches = rig.stats().dispatches;
        rig.frames(2);
        assert_eq!(rig.stats().dispatches, dispatches + 1);
        assert!(
            jobs.iter().all(|(entity, right)| rig.job(*entity) == right),
            "in round {round}"
        );
    }
}

#[test]
fn equal_jobs_are_told_apart_at_every_size() {
    let mut test = crate::support::start();
    // Packed by invocation, and then in layers of whole and of partly idle workgroups.
    for (jobs, len) in [(9000, 1), (700, 63), (300, 64), (40, 1000), (3, 70_000)] {
        let done = test
            .run_all((0..jobs).map(|job| add(job, job..job + len)))
            .unwrap();
        assert!(
            (0..)
                .zip(done)
                .all(|(job, done)| done == add(job, 2 * job..2 * job + len))
        );
    }
}

#[test]
fn more_equal_jobs_than_an_axis_has_workgroups_still_fuse() {
    let mut test = crate::support::start();
    let done = test
        .run_all((0..70_000).map(|job| particles(job, [1; 64])))
        .unwrap();
    assert!(
        (1..)
            .zip(done)
            .all(|(first, job): (_, Particles)| job.first == first)
    );
    assert_eq!(test.app.world().resource::<ComputeStats>().dispatches, 1);
}

#[derive(Component, AsComputeBindGroup)]
struct Count(#[storage(0)] GpuVec<UVec3>);

shader!(
    Count,
    "@group(0) @binding(0) var<storage, read_write> items: array<vec3u>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) { items[id.x].z += 1u; }"
);

#[test]
fn a_large_patch_of_plain_words_lands_whole() {
    #[derive(Component, AsComputeBindGroup)]
    struct Raise(#[uniform(0)] u32, #[storage(1, staging)] GpuVec<u32>);
    shader!(Raise, crate::support::ADD);

    let (mut bench, values) = (Bench::new(), Vec::from_iter(1..300_002));
    let job = bench.spawn(Raise(1, GpuVec::zeroed(300_003)), ());
    bench.frames(2);
    bench.edit::<Raise>(job).1.set_slice(1, &values).unwrap();
    bench.frames(2);
    assert!(
        bench
            .get::<Raise>(job)
            .1
            .mirror()
            .iter()
            .copied()
            .eq([2].into_iter().chain(2..300_003).chain([2]))
    );
}

#[test]
fn patches_of_any_size_and_overlap_land_in_order() {
    const LEN: usize = 60_000;
    let (mut bench, mut rng) = (Bench::new(), fastrand::Rng::with_seed(2));
    let (mut vec, mut right) = (GpuVec::<UVec3>::zeroed(LEN), vec![UVec3::ZERO; LEN]);
    bench.spawn(Count(vec.share()), ());
    for _ in 0..4 {
        for _ in 0..400 {
            // The longest go straight to staging memory, once the array is on the GPU.
            let len = [1, 1, 3, 300, 20_001][rng.usize(..4) + usize::from(rng.u8(..20) == 0)];
            let start = rng.usize(..=right.len() - len);
            let values: Vec<_> = (0..len)
                .map(|_| UVec3::new(rng.u32(..), rng.u32(..), 0))
                .collect();
            vec.set_slice(start, &values).unwrap();
            right[start..][..len].copy_from_slice(&values);
            if rng.u8(..100) == 0 {
                let len = rng.usize(LEN / 2..=LEN);
                vec.resize(len);
                right.resize(len, UVec3::ZERO);
            }
        }
        bench.frames(2);
        right.iter_mut().for_each(|item| item.z += 1);
        assert!(
            bench
                .world()
                .with_gpu(|gpu| gpu.read_vec_now(&vec, ..))
                .unwrap()
                == right
        );
    }
    let (len, mut mirrored) = (vec.len(), GpuVec::mirrored(vec![1_u32, 2, 3]));
    assert!(
        matches!(vec.set_slice(1, &right), Err(ComputeError::OutOfRange { end, .. }) if end == len + 1)
    );
    mirrored.set_slice(1, &[7, 8]).unwrap();
    assert_eq!(mirrored.mirror(), [1, 7, 8]);
}

#[test]
fn a_simulation_that_nothing_waits_for_loses_no_step_when_its_delivery_changes() {
    let (mut bench, vec) = (Bench::new(), GpuVec::<UVec3>::zeroed(1));
    let job = bench.spawn(Count(vec.share()), ComputeMode::EveryFrame);
    bench.frames(3);
    bench
        .world()
        .entity_mut(job)
        .insert(ComputeDelivery::WhenReady);
    bench.frames(2);
    assert_eq!(
        bench.world().with_gpu(|gpu| gpu.read_vec_now(&vec, ..)),
        Ok(vec![UVec3::new(0, 0, 5)])
    );
}

#[test]
fn an_observer_hears_of_a_run_that_reads_nothing_back_in_the_next_frame() {
    #[derive(Resource, Default)]
    struct Heard(u32);

    let mut bench = Bench::with(default(), |app| _ = app.init_resource::<Heard>());
    let vec = GpuVec::<UVec3>::zeroed(3);
    bench.spawn(Count(vec.share()), ComputeMode::EveryFrame);
    bench.frames(5);
    bench
        .world()
        .add_observer(|_: On<Computed<Count>>, mut heard: ResMut<Heard>| heard.0 += 1);
    bench.frames(1);
    let before = bench.world().resource::<Heard>().0;
    bench.frames(3);
    assert_eq!(bench.world().resource::<Heard>().0, before + 3);
    assert_eq!(
        bench.world().with_gpu(|gpu| gpu.read_vec_now(&vec, ..)),
        Ok(vec![UVec3::new(0, 0, 9); 3])
    );
}
