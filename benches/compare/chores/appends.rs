//! In each frame many jobs each keep one in 128 of their items, with room to keep them all.

use std::sync::Arc;

use bevy::{diagnostic::FrameCount, prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;
use wgpu::BindingResource;

use super::{Chore, Output, Recorder};
use crate::{
    app,
    arrays::element::Element,
    bare::{self, Bare},
    meter::Figures,
};

const ITEMS: usize = 16_384;
const KEPT: usize = ITEMS / 128;

/// Every job's items.
pub struct Appends(Vec<u32>);

impl Appends {
    pub fn new(jobs: usize) -> Self {
        Self((0..jobs * ITEMS).map(|_| fastrand::u32(..)).collect())
    }
}

fn check(items: &[u32], frame: u32, kept: &[u32], whole: bool) {
    assert_eq!(
        kept.len(),
        items.len() / 128,
        "a result has the wrong length"
    );
    if whole {
        let mut right: Vec<_> = items
            .iter()
            .skip(frame as usize % 128)
            .step_by(128)
            .map(|item| item.next())
            .collect();
        let mut kept = kept.to_vec();
        right.sort_unstable();
        kept.sort_unstable();
        assert!(kept == right, "a result is wrong");
    }
}

/// By hand, all jobs append to one array.
impl Chore for Appends {
    fn output(&self) -> Output {
        Output::Words {
            capacity: 2 + self.0.len(),
            used: 2 + self.0.len() / 128,
        }
    }

    fn by_hand(self: Arc<Self>, gpu: Bare, output: BindingResource) -> Recorder {
        let bindings = "
            struct Output { frame: u32, count: atomic<u32>, kept: array<u32> }
            @group(0) @binding(0) var<storage, read> items: array<u32>;
            @group(0) @binding(1) var<storage, read_write> output: Output;";
        let body = "if i % 128u == output.frame % 128u { output.kept[atomicAdd(&output.count, 1u)] = items[i] * 3u + 1u; }";
        let kernel = gpu.kernel(&[bindings, &bare::guarded("items", body)].concat());
        let BindingResource::Buffer(header) = &output else {
            unreachable!("the output is words")
        };
        let header = header.buffer.clone();
        let group = gpu.bind(
            &kernel,
            &[gpu.storage_with(&self.0).as_entire_binding(), output],
        );
        Box::new(move |frame, encoder| {
            gpu.write(&header, 0, &[frame, 0]);
            bare::dispatch(
                &mut bare::begin_pass(encoder, &kernel, &group),
                self.0.len(),
            );
        })
    }

    fn check(&self, words: &[u32], whole: bool) -> u32 {
        check(&self.0, words[0], &words[2..][..words[1] as usize], whole);
        words[0]
    }
}

#[derive(Component, AsComputeBindGroup)]
struct Keep {
    #[uniform(0)]
    frame: u32,
    #[storage(1, read_only, dispatch)]
    items: Vec<u32>,
    #[storage(2, append = count)]
    kept: AppendVec<u32>,
    #[storage(3)]
    count: u32,
    #[storage(4, staging)]
    kept_in: u32,
}

impl Compute for Keep {
    fn compute_shader() -> ShaderRef {
        let bindings = "
            @group(0) @binding(0) var<uniform> frame: u32;
            @group(0) @binding(1) var<storage, read> items: array<u32>;
            @group(0) @binding(2) var<storage, read_write> kept: array<u32>;
            @group(0) @binding(3) var<storage, read_write> count: atomic<u32>;
            @group(0) @binding(4) var<storage, read_write> kept_in: u32;";
        let body = "if i % 128u == frame % 128u {
            let place = atomicAdd(&count, 1u);
            kept[place] = items[i] * 3u + 1u;
            if place == 0u { kept_in = frame; }
        }";
        wgsl!([bindings, &crate::kernels::unguarded(body)].concat().leak())
    }
}

pub fn ours(jobs: usize, pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |app| {
        _ = app.add_plugins(ComputePlugin::<Keep>::default())
    });
    let job = |_| Keep {
        frame: 0,
        items: Appends::new(1).0,
        kept: AppendVec::with_capacity(ITEMS),
        count: 0,
        kept_in: 0,
    };
    let jobs: Vec<_> = app.world_mut().spawn_batch((0..jobs).map(job)).collect();
    app.add_systems(
        Update,
        |mut jobs: Query<&mut Keep>, frame: Res<FrameCount>| {
            jobs.iter_mut().for_each(|mut job| job.frame = frame.0);
        },
    );
    super::measure(app, meter, 0, |world, whole| {
        let frames = jobs.iter().map(|&job| {
            let job = world
                .get::<Keep>(job)
                .filter(|job| job.count as usize == KEPT)?;
            check(&job.items, job.kept_in, &job.kept, whole);
            Some(job.kept_in)
        });
        frames.min()?
    })
}
