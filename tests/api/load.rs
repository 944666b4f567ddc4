//! Memory stays flat under churn, and grows no faster than the work.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::{
    isolation::{Caps, USUAL, heap_bytes, isolated},
    support::{ADD, Add, Bench, add, shader},
};

#[derive(Component, AsComputeBindGroup)]
struct Shared(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
shader!(Shared, ADD);

/// What the driver holds too.
fn process_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .unwrap();
    1024 * line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
}

/// Each frame despawns, spawns, resizes, requests, patches and asks for a future.
fn churn(frames: usize) {
    let (mut bench, mut rng) = (Bench::new(), fastrand::Rng::with_seed(7));
    let mut jobs: Vec<_> = (0..200).map(|_| bench.spawn(add(1, [0]), ())).collect();
    let mut sharer = bench.spawn(Shared(1, GpuVec::zeroed(1)), ());
    let peaks = [(); 4].map(|()| {
        let mut peak = [0, 0];
        for frame in 0..frames / 4 {
            let [replaced, edited, requested] = [(); 3].map(|()| rng.usize(..jobs.len()));
            let world = bench.world();
            let delivery = if rng.bool() {
                ComputeDelivery::NextFrame
            } else {
                ComputeDelivery::WhenReady
            };
            world.despawn(jobs[replaced]);
            jobs[replaced] = world
                .spawn((add(1, vec![0; rng.usize(..3000)]), delivery))
                .id();
            world.get_mut::<Add>(jobs[edited]).unwrap().data = vec![0; rng.usize(..3000)];
            world.entity_mut(jobs[requested]).request_run::<Add>();
            if frame % 10 == 0 {
                world.despawn(sharer);
                sharer = world.spawn(Shared(1, GpuVec::zeroed(1000))).id();
            }
            world.get_mut::<Shared>(sharer).unwrap().1.push(1);
            world
                .with_gpu(|gpu| Ok(gpu.run_async(add(1, [1]))))
                .unwrap();
            bench.frames(1);
            let data: usize = jobs
                .iter()
                .map(|&job| 4 * bench.get::<Add>(job).data.capacity())
                .sum();
            peak = [
                peak[0].max((heap_bytes() - data) as u64),
                peak[1].max(bench.stats().bytes_held),
            ];
        }
        [peak[0], peak[1], process_bytes()]
    });
    bench.frames(3);
    let is_even = |data: &[u32]| data.iter().all(|&item| item == data[0]);
    assert!(jobs.iter().all(|&job| is_even(&bench.get::<Add>(job).data)));
    assert!(bench.stats().runs > 3 * frames as u64);
    // The first quarter fills the pools.
    let [[heap, gpu, process], [last_heap, last_gpu, last_process]] = [peaks[1], peaks[3]];
    assert!(
        last_heap < heap + (200 << 10)
            && last_gpu < gpu + gpu / 2
            && last_process < process + (8 << 20),
        "heap, GPU and process memory went {peaks:?}"
    );
}

#[test]
fn memory_is_flat_under_churn() {
    isolated(USUAL, || churn(3000));
}

/// It needs `WGPU_VALIDATION=0`, as the layer's own memory grows.
#[test]
#[ignore = "long"]
fn memory_is_flat_over_100_000_frames() {
    isolated(
        Caps {
            seconds: 3600,
            ..USUAL
        },
        || churn(100_000),
    );
}

#[test]
fn ten_times_the_jobs_or_the_bytes_take_at_most_twelve_times_the_memory() {
    isolated(USUAL, || {
        // What the runtime holds beyond the fields themselves, and then what it still does without them.
        let cost = |jobs: usize, len: usize| {
            let mut bench = Bench::new();
            bench.run(add(1, [0])).unwrap();
            bench.frames(70);
            let before = heap_bytes();
            let spawned: Vec<_> = (0..jobs)
                .map(|_| {
                    bench
                        .world()
                        .spawn((add(1, vec![0; len]), ComputeMode::EveryFrame))
                        .id()
                })
                .collect();
            bench.frames(4);
            assert!(
                spawned
                    .iter()
                    .all(|&job| bench.get::<Add>(job).data[len - 1] == 3)
            );
            let held = [heap_bytes() - before, bench.stats().bytes_held as usize];
            // What a frame asks of the GPU is its data once, in one dispatch.
            let (earlier, later) = (bench.stats(), (bench.frames(1), bench.stats()).1);
            assert_eq!(
                [
                    later.submits - earlier.submits,
                    later.dispatches - earlier.dispatches,
                    later.bytes_downloaded - earlier.bytes_downloaded
                ],
                [1, 1, (4 * jobs * len) as u64]
            );
            spawned
                .into_iter()
                .for_each(|job| _ = bench.world().despawn(job));
            bench.frames(70);
            assert_eq!(bench.stats().bytes_held, 0);
            held
        };
        for [usual, tenfold] in [[(2000, 512), (20_000, 512)], [(1, 1 << 20), (1, 10 << 20)]] {
            let (small, large) = (cost(usual.0, usual.1), cost(tenfold.0, tenfold.1));
            assert!(
                large[0] <= 12 * small[0] && large[1] <= 12 * small[1],
                "{small:?} became {large:?}"
            );
            assert!(
                large[0] <= 2 * 4 * tenfold.0 * tenfold.1,
                "{} bytes of heap are more than twice the data",
                large[0]
            );
        }
    });
}
