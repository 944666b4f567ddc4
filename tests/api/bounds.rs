//! No index reaches another job's data, and a write past the end changes nothing.

use bevy::{prelude::*, render::render_resource::ShaderType};
use bevy_compute::prelude::*;

use crate::support::{Rig, Seen::*, run_both_ways, shader};

#[derive(ShaderType, Clone, Debug, PartialEq)]
struct Cell {
    values: [u32; 2],
    vector: UVec2,
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Wild {
    #[uniform(0)]
    index: i32,
    #[storage(1, staging, dispatch)]
    cells: Vec<Cell>,
    #[storage(2, staging)]
    counters: Vec<u32>,
    #[storage(3, staging)]
    fixed: [u32; 2],
    #[storage(4, staging)]
    seen: [u32; 5],
}

shader!(
    Wild,
    "struct Cell { values: array<u32, 2>, vector: vec2u }
     @group(0) @binding(0) var<uniform> index: i32;
     @group(0) @binding(1) var<storage, read_write> cells: array<Cell>;
     @group(0) @binding(2) var<storage, read_write> counters: array<atomic<u32>>;
     @group(0) @binding(3) var<storage, read_write> fixed: array<u32, 2>;
     @group(0) @binding(4) var<storage, read_write> seen: array<u32, 5>;
     fn scribble(i: i32) {
         let cell = &cells[i];
         if i % 2 == 0 { (*cell).values[0] = 666u; } else { (*cell).vector = vec2(666u); }
         cells[0].values[i] = 666u;
         cells[0].vector[i] = 666u;
         cells[7].vector.x = 666u;
         fixed[i] = 666u;
         atomicStore(&counters[i], 666u);
     }
     @compute @workgroup_size(1)
     fn main() {
         scribble(index);
         for (var i = 0; i < 2; i++) {
             seen[i] = atomicAdd(&counters[i * index], 1u);
         }
         let whole = cells[index];
         seen[2] = whole.values[0] + whole.vector.x + cells[index].values[1] + cells[3].vector.y + atomicLoad(&counters[index]);
         // A loop that retries must end.
         loop {
             let old = atomicLoad(&counters[index]);
             if atomicCompareExchangeWeak(&counters[index], old, old + 666u).exchanged { break; }
         }
         seen[3] = fixed[index];
         seen[4] = atomicExchange(&counters[index], 666u);
     }"
);

#[test]
fn wild_indices_read_zero_and_write_nothing() {
    let job = |index: i32| Wild {
        index,
        cells: vec![Cell {
            values: [1, 2],
            vector: UVec2::new(3, 4),
        }],
        counters: vec![50, 60],
        fixed: [7, 8],
        seen: [9; 5],
    };
    let indices = [2, 3, -1, 4, i32::MAX, i32::MIN, 1000];
    let expected = indices.map(|index| Wild {
        counters: vec![51, 60],
        seen: [50, 0, 0, 0, 0],
        ..job(index)
    });
    assert_eq!(run_both_ways(indices.map(job).into()), expected);
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Accumulate {
    #[storage(0, read_only)]
    input: Vec<u32>,
    #[storage(1, staging, len = input)]
    sums: Vec<u32>,
}

shader!(
    Accumulate,
    "@group(0) @binding(0) var<storage, read> input: array<u32>;
     @group(0) @binding(1) var<storage, read_write> sums: array<u32>;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u) { sums[id.x] += input[id.x]; }"
);

#[test]
fn an_output_starts_at_zero_whatever_was_in_its_memory() {
    let mut rig = Rig::<Accumulate>::ready();
    let job = |input: &[u32], sums: &[u32]| Accumulate {
        input: input.into(),
        sums: sums.into(),
    };
    let old = rig.spawn(job(&[9, 9, 9], &[]));
    rig.frames(2);
    rig.world().despawn(old);

    let new = rig.spawn(job(&[1, 2, 3], &[100]));
    assert_eq!(rig.frames(2), [Done(job(&[1, 2, 3], &[1, 2, 3]))]);
    rig.edit(new).input[0] = 10;
    assert_eq!(rig.frames(2), [Done(job(&[10, 2, 3], &[11, 4, 6]))]);
    rig.edit(new).input.pop();
    assert_eq!(rig.frames(2), [Done(job(&[10, 2], &[10, 2]))]);
}
