//! Runs and reads that answer with a future.

use bevy::{
    prelude::*,
    render::render_resource::TextureFormat,
    tasks::{AsyncComputeTaskPool, futures::check_ready},
};
use bevy_compute::prelude::*;

use crate::{
    gpu_vec::Resident,
    support::{Add, Bench, Rig, Seen::*, add, with_and_without_pipelining},
    textures::blank,
};

pub fn answer<T: Send + 'static>(
    test: &mut ComputeTest,
    mut pending: Pending<T>,
) -> Result<T, ComputeError> {
    test.update_until(|_| pending.try_take()).unwrap()
}

fn ask<T>(test: &mut ComputeTest, call: impl FnOnce(&mut Gpu) -> T) -> T {
    test.app.world_mut().with_gpu(|gpu| Ok(call(gpu))).unwrap()
}

#[test]
fn bare_values_come_back_to_a_task_and_share_a_dispatch() {
    with_and_without_pipelining(|pipelining| {
        let mut rig = Rig::<Add>::loading(default(), pipelining);
        let pending: Vec<_> = ask(&mut rig, |gpu| {
            (0..100).map(|i| gpu.run_async(add(i, 0..i))).collect()
        });
        let mut task = AsyncComputeTaskPool::get().spawn(async move {
            let mut jobs = Vec::new();
            for job in pending {
                jobs.push(job.await.unwrap());
            }
            jobs
        });
        let jobs = rig.update_until(|_| check_ready(&mut task)).unwrap();
        assert_eq!(jobs, (0..100).map(|i| add(i, i..2 * i)).collect::<Vec<_>>());
        assert_eq!((rig.stats().dispatches, rig.frames(1)), (1, vec![]));
    });
}

#[test]
fn each_takes_its_turn_and_waits_for_the_render_graph() {
    with_and_without_pipelining(|pipelining| {
        let (mut bench, data) = (Bench::with(default(), pipelining), GpuVec::from(vec![1, 2]));
        let job = bench.spawn(
            Resident {
                step: 10,
                data: data.share(),
            },
            (ComputeMode::Manual, ComputePlacement::AfterCameras),
        );
        let before = ask(&mut bench, |gpu| gpu.read_vec_async(&data, ..));
        bench.world().entity_mut(job).request_run::<Resident>();
        let between = ask(&mut bench, |gpu| {
            gpu.read_range_async(job, Resident::DATA, 1..2)
        });
        drop(ask(&mut bench, |gpu| {
            gpu.run_async(Resident {
                step: 100,
                data: data.share(),
            })
        }));
        let after = ask(&mut bench, |gpu| gpu.read_vec_async(&data, ..));
        assert_eq!(
            [before, between, after].map(|pending| answer(&mut bench, pending).unwrap()),
            [vec![1, 2], vec![12], vec![111, 112]]
        );
    });
}

#[test]
fn a_request_has_its_event_too_and_a_removed_job_s_is_cancelled() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [5]), ComputeMode::Manual));
    let run = ask(&mut rig, |gpu| gpu.request_async(job, &add(1, [5])));
    let read = ask(&mut rig, |gpu| gpu.read_async(job, Add::DATA));
    assert_eq!(answer(&mut rig, run), Ok(()));
    assert_eq!(answer(&mut rig, read), Ok(vec![6]));
    assert_eq!(rig.frames(0), [Done(add(1, [6]))]);

    let past_the_end = ask(&mut rig, |gpu| gpu.read_range_async(job, Add::DATA, 0..2));
    assert!(matches!(
        answer(&mut rig, past_the_end),
        Err(ComputeError::OutOfRange { len: 1, .. })
    ));
    let run = ask(&mut rig, |gpu| gpu.request_async(job, &add(1, [6])));
    rig.frames(1);
    rig.world().despawn(job);
    assert_eq!(answer(&mut rig, run), Err(ComputeError::Cancelled));
    assert_eq!(rig.frames(2), []);
}

#[test]
fn a_region_of_an_image_comes_back_with_no_job() {
    let mut bench = Bench::new();
    let image = blank(&mut bench, UVec3::new(4, 2, 1), TextureFormat::R8Unorm);
    bench
        .world()
        .resource_mut::<Assets<Image>>()
        .get_mut(&image)
        .unwrap()
        .data = Some((0..8).collect());
    let region = ImageRegion {
        origin: UVec3::new(2, 0, 0),
        ..default()
    };
    let pending = ask(&mut bench, |gpu| gpu.read_image_async(&image, region));
    assert_eq!(
        answer(&mut bench, pending).unwrap().data,
        Some(vec![2, 3, 6, 7])
    );
}
