//! Jobs that share data run in the right order, wait for each other, and fail together.

use std::fs;

use bevy::{asset::uuid_handle, prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;

use crate::{
    gpu_vec::{Resident, contents},
    support::{ADD, Bench, assert_mentions, assets_in, shader},
};

/// Notes each first element that it sees.
#[derive(Component, AsComputeBindGroup, Debug)]
struct Reader {
    #[storage(0, read_only)]
    table: GpuVec<u32>,
    #[storage(1, staging, dispatch)]
    seen: [u32; 1],
}

shader!(
    Reader,
    "@group(0) @binding(0) var<storage, read> table: array<u32>;
     @group(0) @binding(1) var<storage, read_write> seen: array<u32, 1>;
     @compute @workgroup_size(1) fn main() { seen[0] = seen[0] * 100u + table[0]; }"
);

/// Appends the digit in its first array to its second.
#[derive(Component, AsComputeBindGroup)]
struct Feed(
    #[storage(0, read_only)] GpuVec<u32>,
    #[storage(1, dispatch)] GpuVec<u32>,
);

shader!(
    Feed,
    "@group(0) @binding(0) var<storage, read> theirs: array<u32>;
     @group(0) @binding(1) var<storage, read_write> ours: array<u32>;
     @compute @workgroup_size(1) fn main() { ours[0] = ours[0] * 10u + theirs[0]; }"
);

fn reader(table: &GpuVec<u32>) -> Reader {
    Reader {
        table: table.share(),
        seen: [0],
    }
}

fn seen(bench: &Bench, reader: Entity) -> u32 {
    bench.get::<Reader>(reader).seen[0]
}

fn bench() -> Bench {
    let mut bench = Bench::new();
    bench.prepare::<Reader>().unwrap();
    bench.prepare::<Resident>().unwrap();
    bench
}

#[test]
fn writers_go_before_readers_unless_the_user_orders_them() {
    for delivery in [ComputeDelivery::NextFrame, ComputeDelivery::WhenReady] {
        let (mut bench, data) = (bench(), GpuVec::from(vec![1]));
        let world = bench.world();
        let late = world.spawn(reader(&data)).id();
        world.spawn((
            Resident {
                step: 10,
                data: data.share(),
            },
            delivery,
        ));
        let early = world.spawn((reader(&data), ComputeOrder(-1))).id();
        world.spawn((
            Resident {
                step: 20,
                data: data.share(),
            },
            ComputeOrder(1),
        ));
        bench.frames(2);
        assert_eq!([seen(&bench, early), seen(&bench, late)], [1, 11]);
    }
}

#[test]
fn requests_and_patches_take_effect_in_the_order_asked() {
    let (mut bench, mut data) = (bench(), GpuVec::from(vec![1]));
    let world = bench.world();
    let looking = world.spawn((reader(&data), ComputeMode::Manual)).id();
    let adding = world
        .spawn((
            Resident {
                step: 1,
                data: data.share(),
            },
            ComputeMode::Manual,
        ))
        .id();
    world.entity_mut(looking).request_run::<Reader>();
    world.entity_mut(adding).request_run::<Resident>();
    world.entity_mut(looking).request_run::<Reader>();
    data.set(0, 30).unwrap();
    world.entity_mut(looking).request_run::<Reader>();
    bench.frames(2);
    assert_eq!(seen(&bench, looking), 1_02_30);
}

#[test]
fn a_cpu_edit_reruns_the_readers_and_a_gpu_write_does_not() {
    let (mut bench, mut data) = (bench(), GpuVec::from(vec![1]));
    let readers: Vec<_> = (0..500)
        .map(|_| bench.world().spawn(reader(&data)).id())
        .collect();
    bench.frames(2);
    assert_eq!(
        (bench.stats().dispatches, bench.stats().bytes_uploaded),
        (1, 4 + 500 * 4)
    );

    let writer = bench
        .world()
        .spawn(Resident {
            step: 5,
            data: data.share(),
        })
        .id();
    bench.frames(3);
    assert_eq!(seen(&bench, readers[7]), 1);
    bench.world().despawn(writer);
    data.push(0);
    bench.frames(3);
    assert!(readers.iter().all(|&reader| seen(&bench, reader) == 1_06));
}

#[test]
fn a_consumer_waits_for_a_producer_whose_shader_is_still_to_come() {
    const LATE: Handle<Shader> = uuid_handle!("0b8f6c0e-3d54-4a57-8a53-7c1f5e0c9a11");
    #[derive(Component, AsComputeBindGroup)]
    struct Late(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
    impl Compute for Late {
        fn compute_shader() -> ShaderRef {
            LATE.into()
        }
    }

    let mut bench = Bench::with(default(), |app| {
        app.add_plugins(ComputePlugin::<Late>::default());
        app.world_mut()
            .resource_mut::<ComputeSettings>()
            .shader_timeout = std::time::Duration::MAX;
    });
    let data = GpuVec::from(vec![1]);
    let waiting = bench.spawn(reader(&data), ());
    let apart = bench.world().spawn(reader(&vec![4].into())).id();
    bench.world().spawn(Late(6, data));
    bench.frames(10);
    assert_eq!([seen(&bench, waiting), seen(&bench, apart)], [0, 4]);

    bench
        .world()
        .resource_mut::<Assets<Shader>>()
        .insert(&LATE, Shader::from_wgsl(ADD, "late"))
        .unwrap();
    bench.until(waiting, |job: &Reader| job.seen != [0]);
    assert_eq!(seen(&bench, waiting), 7);
}

#[test]
fn a_consumer_inherits_its_producer_s_failure_and_recovers_with_it() {
    #[derive(Component, AsComputeBindGroup)]
    struct Producer(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
    impl Compute for Producer {
        fn compute_shader() -> ShaderRef {
            "producer.wgsl".into()
        }
    }

    let folder = tempfile::TempDir::new().unwrap();
    fs::write(folder.path().join("producer.wgsl"), "not WGSL").unwrap();
    let mut bench = Bench::with(assets_in(folder.path()), |app| {
        _ = app.add_plugins(ComputePlugin::<Producer>::default())
    });
    assert!(bench.prepare::<Producer>().is_err());
    let data = GpuVec::from(vec![1]);
    let consumer = bench.spawn(reader(&data), ());
    let producer = bench.world().spawn(Producer(6, data)).id();

    let failures = bench.failures_after(10);
    assert_eq!(
        failures
            .iter()
            .map(|(entity, _)| *entity)
            .collect::<Vec<_>>(),
        [producer, consumer]
    );
    assert_mentions(
        &failures[1].1.to_string(),
        &["depends on a `Producer`", "producer.wgsl"],
    );

    fs::write(folder.path().join("producer.wgsl"), ADD).unwrap();
    bench
        .world()
        .resource::<AssetServer>()
        .reload("producer.wgsl");
    bench.until(consumer, |job: &Reader| job.seen != [0]);
    assert_eq!(seen(&bench, consumer), 7);
}

#[test]
fn jobs_that_feed_each_other_go_by_insertion() {
    let mut bench = bench();
    let (a, b) = (GpuVec::from(vec![1]), GpuVec::from(vec![2]));
    bench.spawn(Feed(a.share(), b.share()), ());
    bench.world().spawn(Feed(b.share(), a.share()));
    let looking = bench
        .world()
        .spawn((
            Resident {
                step: 0,
                data: a.share(),
            },
            ComputeOrder(1),
        ))
        .id();
    assert_eq!(contents(&mut bench, looking), [10 + 21]);

    assert_mentions(
        &bench.error_of(Feed(b.share(), b)),
        &["`Feed::1` is written, and `Feed::0` is the same memory"],
    );
}

#[test]
fn a_reader_of_a_cycle_goes_after_it_even_if_inserted_first() {
    let mut bench = bench();
    bench.prepare::<Feed>().unwrap();
    let (a, b) = (GpuVec::from(vec![1]), GpuVec::from(vec![2]));
    let looking = bench.world().spawn(reader(&a)).id();
    bench.world().spawn(Feed(a.share(), b.share()));
    bench.world().spawn(Feed(b, a));
    bench.frames(2);
    assert_eq!(seen(&bench, looking), 31);
}

#[test]
fn a_request_goes_after_a_producer_that_was_already_owed_its_run() {
    let (mut bench, data) = (bench(), GpuVec::from(vec![1]));
    let looking = bench
        .world()
        .spawn((reader(&data), ComputeMode::Manual))
        .id();
    bench.world().spawn(Resident { step: 10, data });
    bench.world().entity_mut(looking).request_run::<Reader>();
    bench.frames(2);
    assert_eq!(seen(&bench, looking), 11);
}

#[test]
fn jobs_that_feed_each_other_recover_when_the_failure_that_they_share_is_gone() {
    let mut bench = bench();
    let (a, b) = (GpuVec::from(vec![1]), GpuVec::from(vec![2]));
    let broken = bench.spawn(Feed(a.share(), a.share()), ());
    bench
        .world()
        .spawn((Feed(a.share(), b.share()), ComputeOrder(1)));
    bench.world().spawn((Feed(b, a.share()), ComputeOrder(2)));
    let looking = bench.world().spawn((reader(&a), ComputeOrder(3))).id();
    assert_eq!(bench.failures_after(5).len(), 4);

    bench.world().despawn(broken);
    bench.frames(5);
    assert_eq!(seen(&bench, looking), 31);
}

#[test]
fn a_read_waits_for_its_job_s_first_run() {
    let mut bench = Bench::with(default(), |app| {
        _ = app.add_plugins(ComputePlugin::<Resident>::default())
    });
    let job = bench
        .world()
        .spawn(Resident {
            step: 10,
            data: vec![1].into(),
        })
        .id();
    assert_eq!(contents(&mut bench, job), [11]);
}
