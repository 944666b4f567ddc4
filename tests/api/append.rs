//! Output whose length the shader decides.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Bench, shader};

type Triangle = [u32; 12];
const TRIANGLE_BYTES: u64 = 48;

/// Each of its cells looks up how many triangles it has.
#[derive(Component, AsComputeBindGroup, Debug)]
struct Chunk {
    #[uniform(0)]
    seed: u32,
    #[storage(1, read_only)]
    table: GpuVec<u32>,
    #[storage(2, read_only, dispatch)]
    cells: Vec<u32>,
    #[storage(3, append = count)]
    triangles: AppendVec<Triangle>,
    #[storage(4)]
    count: u32,
}

shader!(
    Chunk,
    "@group(0) @binding(0) var<uniform> seed: u32;
     @group(0) @binding(1) var<storage, read> table: array<u32>;
     @group(0) @binding(2) var<storage, read> cells: array<u32>;
     @group(0) @binding(3) var<storage, read_write> triangles: array<array<u32, 12>>;
     @group(0) @binding(4) var<storage, read_write> count: atomic<u32>;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         for (var i = 0u; i < table[cells[id.x]]; i++) {
             let at = atomicAdd(&count, 1u);
             triangles[at][0] = id.x;
             triangles[at][5] = i;
             triangles[at][11] += seed;
         }
     }"
);

const TABLE: [u32; 4] = [0, 1, 2, 5];

fn chunk(seed: u32, table: &GpuVec<u32>, cells: usize, capacity: usize) -> Chunk {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    let cells = (0..cells).map(|_| rng.u32(..4)).collect();
    Chunk {
        seed,
        table: table.share(),
        cells,
        triangles: AppendVec::with_capacity(capacity),
        count: 0,
    }
}

fn expected(chunk: &Chunk) -> Vec<Triangle> {
    let of_cell = |(cell, &case): (u32, &u32)| {
        (0..TABLE[case as usize]).map(move |i| [cell, 0, 0, 0, 0, i, 0, 0, 0, 0, 0, chunk.seed])
    };
    (0..).zip(&chunk.cells).flat_map(of_cell).collect()
}

fn is_right(chunk: &Chunk) -> bool {
    let mut triangles = chunk.triangles.to_vec();
    triangles.sort_unstable();
    triangles == expected(chunk) && chunk.count as usize == triangles.len()
}

#[test]
fn five_hundred_chunks_cost_what_they_use() {
    let mut bench = Bench::new();
    let table = GpuVec::from(&TABLE[..]);
    let capacity = (7_680 << 10) / TRIANGLE_BYTES as usize;
    bench.prepare::<Chunk>().unwrap();
    let chunks: Vec<_> = (1..=500)
        .map(|seed| bench.world().spawn(chunk(seed, &table, 800, capacity)).id())
        .collect();

    let mut peak = 0;
    while bench.get::<Chunk>(chunks[499]).count == 0 {
        bench.frames(1);
        peak = peak.max(bench.stats().bytes_held);
    }
    assert!(chunks.iter().all(|&entity| is_right(bench.get(entity))));
    let used: u64 = chunks
        .iter()
        .map(|&entity| u64::from(bench.get::<Chunk>(entity).count))
        .sum();
    assert_eq!(
        bench.stats().bytes_downloaded,
        used * TRIANGLE_BYTES + 500 * 4
    );
    assert_eq!(bench.stats().bytes_uploaded, 16 + 500 * (4 + 800 * 4));
    assert!(peak < 400 << 20, "{peak} bytes were held");
    assert!(bench.stats().dispatches < 100);
    bench.frames(70);
    assert!(bench.stats().bytes_held < 4 << 20);
}

#[test]
fn overflow_is_an_error_that_says_how_much_was_needed() {
    for delivery in [ComputeDelivery::NextFrame, ComputeDelivery::WhenReady] {
        let mut bench = Bench::new();
        let table = GpuVec::from(&TABLE[..]);
        let small = bench.spawn(chunk(1, &table, 100, 10), delivery);
        let neighbour = bench
            .world()
            .spawn((chunk(2, &table, 3, 15), delivery))
            .id();
        let empty = bench.world().spawn((chunk(3, &table, 0, 0), delivery)).id();
        bench
            .update_until(|world| (world.get::<Chunk>(neighbour)?.count > 0).then_some(()))
            .unwrap();

        let needed = expected(bench.get(small)).len() as u32;
        assert_eq!(
            bench.failures_after(2),
            [(
                small,
                ComputeError::Overflow {
                    field: "Chunk::triangles".into(),
                    needed,
                    capacity: 10
                }
            )]
        );
        assert!(
            bench.get::<Chunk>(small).triangles.is_empty()
                && is_right(bench.get(neighbour))
                && is_right(bench.get(empty))
        );

        bench
            .edit::<Chunk>(small)
            .triangles
            .set_capacity(needed as usize);
        bench.until(small, is_right);
    }
}

#[test]
fn what_is_appended_arrives_next_frame_and_every_job_gets_its_turn() {
    let mut bench = Bench::new();
    let table = GpuVec::from(&TABLE[..]);
    bench
        .world()
        .resource_mut::<ComputeSettings>()
        .append_budget = 2 * 100 * TRIANGLE_BYTES;
    bench.prepare::<Chunk>().unwrap();
    let chunks = [1, 2, 3, 4, 5, 6].map(|seed| {
        bench
            .world()
            .spawn((chunk(seed, &table, 20, 100), ComputeMode::EveryFrame))
            .id()
    });
    bench.frames(1);
    for done in [2, 4, 6] {
        bench.frames(1);
        assert_eq!(
            chunks
                .iter()
                .filter(|&&entity| is_right(bench.get(entity)))
                .count(),
            done
        );
    }
}

#[test]
fn a_job_that_waits_for_room_does_not_hold_up_readers_of_what_it_writes() {
    /// Counts its runs in `runs`.
    #[derive(Component, AsComputeBindGroup)]
    struct Hungry(
        #[storage(0, dispatch)] GpuVec<u32>,
        #[storage(1, append = 2)] AppendVec<u32>,
        #[storage(2)] u32,
    );
    shader!(
        Hungry,
        "@group(0) @binding(0) var<storage, read_write> runs: array<u32>;
         @group(0) @binding(1) var<storage, read_write> out: array<u32>;
         @group(0) @binding(2) var<storage, read_write> count: atomic<u32>;
         @compute @workgroup_size(1) fn main() { runs[0] += 1u; out[atomicAdd(&count, 1u)] = 1u; }"
    );
    #[derive(Component, AsComputeBindGroup)]
    struct Watcher(
        #[storage(0, read_only)] GpuVec<u32>,
        #[storage(1, staging, dispatch)] [u32; 1],
    );
    shader!(
        Watcher,
        "@group(0) @binding(0) var<storage, read> runs: array<u32>;
         @group(0) @binding(1) var<storage, read_write> seen: array<u32, 1>;
         @compute @workgroup_size(1) fn main() { seen[0] = runs[0]; }"
    );

    let mut bench = Bench::new();
    bench
        .world()
        .resource_mut::<ComputeSettings>()
        .append_budget = 400;
    bench.prepare::<Hungry>().unwrap();
    let runs = GpuVec::zeroed(1);
    let watcher = bench.spawn(Watcher(runs.share(), [0]), ComputeMode::EveryFrame);
    for _ in 0..2 {
        bench.world().spawn((
            Hungry(runs.share(), AppendVec::with_capacity(100), 0),
            ComputeMode::EveryFrame,
        ));
    }
    bench.frames(11);
    assert_eq!(bench.get::<Watcher>(watcher).1, [10]);
}
