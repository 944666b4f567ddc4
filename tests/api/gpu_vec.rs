//! `GpuVec`: patches, growth, mirrors and reads.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{ADD, Bench, limits, shader};

/// Adds `step` to each item of an array that Rust has no copy of.
#[derive(Component, AsComputeBindGroup, Debug)]
pub struct Resident {
    #[uniform(0)]
    pub step: u32,
    #[storage(1)]
    pub data: GpuVec<u32>,
}
shader!(Resident, ADD);

#[derive(Component, AsComputeBindGroup, Debug)]
struct Mirrored(#[uniform(0)] u32, #[storage(1, staging)] GpuVec<u32>);
shader!(Mirrored, ADD);

pub fn contents(bench: &mut Bench, job: Entity) -> Vec<u32> {
    let take = |read: &ComputeRead<Resident>| read.elements(Resident::DATA).map(<[_]>::to_vec);
    bench
        .read(move |gpu| gpu.read(job, Resident::DATA), take)
        .unwrap()
}

#[test]
fn a_patch_uploads_only_itself_and_leaves_the_rest_as_the_gpu_has_it() {
    let mut bench = Bench::new();
    let job = bench.spawn(
        Resident {
            step: 1,
            data: GpuVec::zeroed(1_000_000),
        },
        (),
    );
    bench.frames(2);
    assert_eq!(bench.stats().bytes_uploaded, 4);

    bench.edit::<Resident>(job).data.set(500_000, 70).unwrap();
    bench.frames(2);
    assert_eq!((bench.stats().bytes_uploaded, bench.stats().runs), (8, 2));
    let take = |read: &ComputeRead<Resident>| read.elements(Resident::DATA).map(<[_]>::to_vec);
    assert_eq!(
        bench.read(
            move |gpu| gpu.read_range(job, Resident::DATA, 499_999..500_002),
            take
        ),
        Ok(vec![2, 71, 2])
    );
    assert_eq!(bench.stats().bytes_downloaded, 12);
    assert!(bench.get::<Resident>(job).data.mirror().is_empty());
}

#[test]
fn growth_keeps_what_was_there() {
    let mut bench = Bench::new();
    let job = bench.spawn(
        Resident {
            step: 10,
            data: vec![1, 2].into(),
        },
        (),
    );
    bench.frames(2);
    bench.edit::<Resident>(job).data.push(3);
    bench.edit::<Resident>(job).data.resize(100_000);
    let all = contents(&mut bench, job);
    assert_eq!(
        (all.len(), &all[..4], all[99_999]),
        (100_000, &[21, 22, 13, 10][..], 10)
    );
}

#[test]
fn random_patches_among_requests_match_a_cpu_twin() {
    let mut bench = Bench::new();
    let mut rng = fastrand::Rng::with_seed(11);
    let job = bench.spawn(
        Resident {
            step: 1,
            data: default(),
        },
        ComputeMode::Manual,
    );
    let mut twin: Vec<u32> = Vec::new();
    for _ in 0..40 {
        for _ in 0..rng.usize(..12) {
            let (value, data) = (
                rng.u32(..1000),
                &mut bench.edit::<Resident>(job).into_inner().data,
            );
            match rng.u8(..4) {
                0 => {
                    data.push(value);
                    twin.push(value);
                }
                1 => {
                    twin.resize(rng.usize(..300), 0);
                    data.resize(twin.len());
                }
                2 => {
                    let index = rng.usize(..twin.len() + 2);
                    assert_eq!(
                        data.set(index, value).is_ok(),
                        twin.get_mut(index).map(|x| *x = value).is_some()
                    );
                }
                _ => {
                    bench.world().entity_mut(job).request_run::<Resident>();
                    twin.iter_mut().for_each(|x| *x += 1);
                }
            }
        }
        bench.frames(1);
        assert_eq!(contents(&mut bench, job), twin);
    }
}

#[test]
fn a_staging_field_mirrors_the_results_and_keeps_a_later_patch() {
    let mut bench = Bench::new();
    let job = bench.spawn(Mirrored(1, GpuVec::mirrored(vec![1, 2])), ());
    bench.frames(1);
    bench.edit::<Mirrored>(job).1.set(0, 50).unwrap();
    let (sender, results) = std::sync::mpsc::channel();
    bench
        .world()
        .add_observer(move |run: On<Computed<Mirrored>>, job: Single<&Mirrored>| {
            sender
                .send((
                    run.outdated,
                    run.elements(&job, Mirrored::FIELD_1).to_vec(),
                    job.1.mirror().to_vec(),
                ))
                .unwrap();
        });
    bench.frames(4);
    assert_eq!(
        results.try_iter().collect::<Vec<_>>(),
        [
            (true, vec![2, 3], vec![50, 2]),
            (false, vec![51, 4], vec![51, 4])
        ]
    );
}

#[test]
fn an_array_that_outgrows_the_device_fails_its_job_and_loses_nothing() {
    let mut bench = Bench::with(
        limits(|limits| limits.max_storage_buffer_binding_size = 4096),
        |_| {},
    );
    let job = bench.spawn(
        Resident {
            step: 1,
            data: vec![5, 6].into(),
        },
        (),
    );
    bench.frames(2);
    bench.edit::<Resident>(job).data.resize(usize::MAX / 8);
    assert!(matches!(
        bench.failures_after(3)[..],
        [(_, ComputeError::TooLarge { limit: 4096, .. })]
    ));
    bench.edit::<Resident>(job).data.resize(3);
    assert_eq!(contents(&mut bench, job), [7, 8, 1]);
}

#[test]
fn memory_goes_with_the_last_share() {
    let mut bench = Bench::new();
    let data = GpuVec::zeroed(1 << 20);
    let job = bench.spawn(
        Resident {
            step: 1,
            data: data.share(),
        },
        (),
    );
    bench.frames(2);
    bench.world().despawn(job);
    bench.frames(70);

    let job = bench.spawn(Resident { step: 1, data }, ());
    assert_eq!(contents(&mut bench, job), vec![2; 1 << 20]);
    bench.world().despawn(job);
    bench
        .update_until(|world| (world.resource::<ComputeStats>().bytes_held == 0).then_some(()))
        .unwrap();
}
