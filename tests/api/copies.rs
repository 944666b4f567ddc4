//! GPU copies between fields, of one job and of two.

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;

use crate::support::{ADD, Bench, assert_mentions};

/// Takes over the data of `source`, adds `step` to it, and keeps what it was before that.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Link {
    #[uniform(0)]
    step: u32,
    #[storage(1, staging, copy_src, dispatch)]
    data: Vec<u32>,
    #[storage(2, staging)]
    before: Vec<u32>,
    source: Option<Entity>,
}

impl Compute for Link {
    fn compute_shader() -> ShaderRef {
        wgsl!(ADD)
    }

    fn passes(&self, passes: &mut Passes) {
        if let Some(source) = self.source {
            passes.copy_from(source, Self::DATA, Self::DATA);
        }
        passes.copy(Self::DATA, Self::BEFORE);
        passes.run_main();
    }
}

fn link(step: u32, data: &[u32], source: Option<Entity>) -> Link {
    Link {
        step,
        data: data.into(),
        before: vec![9; 3],
        source,
    }
}

fn bench() -> Bench {
    Bench::with(default(), |app| {
        _ = app.add_plugins(ComputePlugin::<Link>::default())
    })
}

#[test]
fn a_copy_fills_the_start_of_its_destination() {
    let done = Bench::new()
        .run_all([link(1, &[1, 2], None), link(1, &[3, 4, 5], None)])
        .unwrap();
    assert_eq!(
        [&done[0].before, &done[1].before, &done[1].data],
        [&[1, 2, 9], &[3, 4, 5], &[4, 5, 6]]
    );
}

#[test]
fn a_copy_that_does_not_fit_is_an_error_with_both_sizes_and_fails_that_job_alone() {
    let mut bench = bench();
    let [good, bad] =
        [&[1, 2][..], &[1, 2, 3, 4]].map(|data| bench.world().spawn(link(1, data, None)).id());
    bench
        .update_until(|world| (world.get::<Link>(good)?.data == [2, 3]).then_some(()))
        .unwrap();
    let (from, to) = ("Link::data".into(), "Link::before".into());
    assert_eq!(
        bench.failures_after(3),
        [(
            bad,
            ComputeError::CopyDoesNotFit {
                from,
                from_bytes: 16,
                to,
                to_bytes: 12
            }
        )]
    );
    assert_eq!(bench.get::<Link>(bad), &link(1, &[1, 2, 3, 4], None));
}

#[test]
fn a_chain_of_jobs_runs_from_its_source_whatever_the_order_of_insertion() {
    let mut bench = bench();
    let [last, middle, first] = [(); 3].map(|()| bench.world().spawn_empty().id());
    bench
        .world()
        .entity_mut(last)
        .insert(link(100, &[0, 0], Some(middle)));
    bench
        .world()
        .entity_mut(middle)
        .insert(link(10, &[0, 0], Some(first)));
    bench
        .world()
        .entity_mut(first)
        .insert(link(1, &[1, 2], None));
    bench.until(last, |job: &Link| job.data != [0, 0]);
    assert_eq!(
        bench.get::<Link>(last),
        &Link {
            before: vec![12, 13, 9],
            ..link(100, &[112, 113], Some(middle))
        }
    );
}

#[test]
fn copying_from_what_is_not_there_is_an_error() {
    let mut bench = bench();
    let nothing = bench.world().spawn_empty().id();
    assert_mentions(
        &bench.error_of(link(1, &[0], Some(nothing))),
        &["does not have that job"],
    );
    let never_ran = bench
        .world()
        .spawn((link(1, &[0], None), ComputeMode::Manual))
        .id();
    assert_mentions(
        &bench.error_of(link(1, &[0], Some(never_ran))),
        &["`Link::data`", "not on the GPU"],
    );
}
