//! The shader sees Rust's lengths, and runs once for each item.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{Add, Rig, Seen::*, add, assert_mentions, limits, run_both_ways, shader};

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Lengths {
    #[storage(0, staging, dispatch)]
    items: Vec<u32>,
    #[storage(1, read_only)]
    side: Vec<Vec3>,
    #[storage(2, staging, clear)]
    invocations: u32,
}

shader!(
    Lengths,
    "@group(0) @binding(0) var<storage, read_write> items: array<u32>;
     @group(0) @binding(1) var<storage, read> side: array<vec3f>;
     @group(0) @binding(2) var<storage, read_write> invocations: atomic<u32>;
     @compute @workgroup_size(8)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         items[id.x] = arrayLength(&items) * 1000u + arrayLength(&side);
         atomicAdd(&invocations, 1u);
     }"
);

fn lengths(items: usize, side: usize) -> Lengths {
    Lengths {
        items: vec![0; items],
        side: vec![Vec3::ONE; side],
        invocations: 77,
    }
}

fn measured(items: usize, side: usize) -> Lengths {
    Lengths {
        items: vec![(items * 1000 + side) as u32; items],
        invocations: items as u32,
        ..lengths(items, side)
    }
}

#[test]
fn a_vec_can_grow_between_runs() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn(add(1, 0..10));
    rig.frames(2);
    rig.edit(job).data.extend(11..1001);
    assert_eq!(rig.frames(2), [Done(add(1, 2..1002))]);
}

#[test]
fn array_length_follows_a_vec_that_shrinks() {
    let mut rig = Rig::<Lengths>::ready();
    let job = rig.spawn(lengths(1000, 3));
    assert_eq!(rig.frames(2), [Done(measured(1000, 3))]);
    for len in [10, 0, 4] {
        rig.edit(job).items.resize(len, 0);
        assert_eq!(rig.frames(2), [Done(measured(len, 3))]);
    }
}

#[test]
fn empty_vecs_complete_and_have_length_zero() {
    let sizes = [(0, 0), (0, 2), (3, 0), (65, 1)];
    assert_eq!(
        run_both_ways(sizes.map(|(a, b)| lengths(a, b)).into()),
        sizes.map(|(a, b)| measured(a, b))
    );
}

#[test]
fn an_unguarded_kernel_touches_each_item_once() {
    assert_eq!(
        run_both_ways(vec![add(1, 0..2000), add(1, 0..2000)]),
        [add(1, 1..2001), add(1, 1..2001)]
    );
}

#[test]
fn more_workgroups_than_one_axis_holds() {
    let mut test = crate::support::start_with(limits(|_| {}), |_| {}).unwrap();
    let count = 81_000 * 64 - 5;
    assert!(test.run(add(1, 0..count)).unwrap() == add(1, 1..count + 1));

    let fused = test
        .run_all((0..9).map(|step| add(step, 0..count / 9)))
        .unwrap();
    assert!(
        fused
            .into_iter()
            .eq((0..9).map(|step| add(step, step..count / 9 + step)))
    );
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Ids(#[storage(0, staging)] Vec<[u32; 5]>);

shader!(
    Ids,
    "struct Local { @builtin(local_invocation_id) id: vec3u, @builtin(local_invocation_index) index: u32 }
     @group(0) @binding(0) var<storage, read_write> ids: array<array<u32, 5>>;
     @compute @workgroup_size(16)
     fn main(
         @builtin(workgroup_id) group: vec3u,
         local: Local,
         @builtin(num_workgroups) groups: vec3u,
         @builtin(global_invocation_id) id: vec3u,
     ) {
         ids[id.x] = array(group.x, local.id.x, local.index, groups.x, id.y + id.z + group.y + groups.y * groups.z);
     }"
);

#[test]
fn every_id_builtin_is_as_if_the_job_ran_alone() {
    let sizes = [5_u32, 40, 16, 1];
    let expected = sizes.map(|n| {
        Ids((0..n)
            .map(|i| [i / 16, i % 16, i % 16, n.div_ceil(16), 1])
            .collect())
    });
    assert_eq!(
        run_both_ways(sizes.map(|n| Ids(vec![[9; 5]; n as usize])).into()),
        expected
    );
}

/// Sums each workgroup's items in workgroup memory.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Sum {
    #[storage(0, read_only, dispatch)]
    items: Vec<u32>,
    #[storage(1, staging, clear)]
    totals: [u32; 3],
}

shader!(
    Sum,
    "@group(0) @binding(0) var<storage, read> items: array<u32>;
     @group(0) @binding(1) var<storage, read_write> totals: array<atomic<u32>, 3>;
     var<workgroup> partial: array<u32, 64>;
     fn fold(lane: u32) {
         for (var half = 32u; half > 0u; half /= 2u) {
             workgroupBarrier();
             if lane < half { partial[lane] += partial[lane + half]; }
         }
     }
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
         partial[lane] = items[id.x];
         fold(lane);
         if lane == 0u { atomicAdd(&totals[0], partial[0]); }
         atomicAdd(&totals[1], 1u);
         atomicMax(&totals[2], arrayLength(&items));
     }"
);

#[test]
fn a_kernel_that_cooperates_gets_whole_workgroups_and_the_true_count() {
    let sizes = [1_u32, 64, 0, 65, 1000];
    let jobs = sizes.map(|n| Sum {
        items: (1..=n).collect(),
        totals: [5; 3],
    });
    let totals: Vec<_> = run_both_ways(jobs.into())
        .into_iter()
        .map(|job| job.totals)
        .collect();
    assert_eq!(
        totals,
        sizes.map(|n| [n * (n + 1) / 2, n.next_multiple_of(64), n])
    );
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct SubgroupSum {
    #[storage(0, read_only, dispatch)]
    items: Vec<u32>,
    #[storage(1, staging, clear)]
    total: u32,
}

shader!(
    SubgroupSum,
    "@group(0) @binding(0) var<storage, read> items: array<u32>;
     @group(0) @binding(1) var<storage, read_write> total: atomic<u32>;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u, @builtin(subgroup_invocation_id) lane: u32) {
         let sum = subgroupAdd(items[id.x]);
         if lane == 0u { atomicAdd(&total, sum); }
     }"
);

#[test]
fn a_subgroup_never_spans_two_jobs() {
    let sizes = [3_u32, 100, 7];
    let jobs = sizes.map(|n| SubgroupSum {
        items: (1..=n).collect(),
        total: 0,
    });
    let mut test = crate::support::start();
    let device = test
        .app
        .world()
        .resource::<bevy::render::renderer::RenderDevice>();
    if device.features().contains(wgpu::Features::SUBGROUP) {
        let totals: Vec<_> = run_both_ways(jobs.into())
            .into_iter()
            .map(|job| job.total)
            .collect();
        assert_eq!(totals, sizes.map(|n| n * (n + 1) / 2));
    } else {
        assert_mentions(&test.run_all(jobs).unwrap_err().to_string(), &["SUBGROUP"]);
    }
}

#[test]
fn a_job_without_arrays_runs_once() {
    #[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
    struct Once(#[storage(0, staging)] u32);
    shader!(
        Once,
        "@group(0) @binding(0) var<storage, read_write> count: atomic<u32>;
         @compute @workgroup_size(1) fn main() { atomicAdd(&count, 1u); }"
    );
    assert_eq!(run_both_ways(vec![Once(1), Once(10)]), [Once(2), Once(11)]);
}

#[test]
fn the_item_count_is_never_guessed() {
    #[derive(Component, AsComputeBindGroup)]
    struct TwoExtents {
        #[storage(0)]
        a: Vec<u32>,
        #[storage(1)]
        b: Vec<u32>,
    }
    #[derive(Component, AsComputeBindGroup)]
    struct NothingWritable(#[storage(0, read_only)] Vec<u32>, #[storage(1)] u32);
    #[derive(Component, AsComputeBindGroup)]
    struct NoArray(#[storage(0)] u32);
    #[derive(Component, AsComputeBindGroup)]
    struct RowInSquares(#[storage(0)] Vec<u32>);
    shader!(RowInSquares, "@compute @workgroup_size(8, 8) fn main() {}");
    const EMPTY: &str = "@compute @workgroup_size(64) fn main() {}";
    shader!(TwoExtents, EMPTY);
    shader!(NothingWritable, EMPTY);
    shader!(NoArray, EMPTY);

    let message = |result: Result<(), ComputeError>| result.unwrap_err().to_string();
    assert_mentions(
        &message(check_shader::<RowInSquares>()),
        &["2D or 3D count"],
    );
    assert_mentions(
        &message(check_shader::<TwoExtents>()),
        &["add `dispatch`", "TwoExtents::a", "TwoExtents::b"],
    );
    assert_mentions(
        &message(check_shader::<NothingWritable>()),
        &["add `dispatch`", "NothingWritable::0"],
    );
    assert_mentions(&message(check_shader::<NoArray>()), &["@workgroup_size(1)"]);
}
