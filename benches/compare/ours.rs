//! The work as a bevy_compute job.

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;

use crate::{
    app::{self, Job},
    workload::{Timing, Workload},
};

#[derive(Component, AsComputeBindGroup)]
pub struct Ours {
    #[storage(0, read_only)]
    pub input: Vec<u32>,
    #[storage(1, staging, len = input)]
    pub output: Vec<u32>,
}

impl Compute for Ours {
    fn compute_shader() -> ShaderRef {
        wgsl!(
            "@group(0) @binding(0) var<storage, read> input: array<u32>;
             @group(0) @binding(1) var<storage, read_write> output: array<u32>;
             @compute @workgroup_size(256)
             fn main(@builtin(global_invocation_id) id: vec3u) {
                 output[id.x] = input[id.x] * 3u + 1u;
             }"
        )
    }
}

impl Job for Ours {
    fn parts(&mut self) -> (&mut [u32], &[u32]) {
        (&mut self.input, &self.output)
    }
}

pub fn measure(work: &Workload, pipelined: bool) -> Timing {
    let mut app = app::start(pipelined, |app| {
        app::play::<Ours>(app.add_plugins(ComputePlugin::<Ours>::default()))
    });
    app.world_mut().spawn_batch(work.inputs().map(|input| Ours {
        input,
        output: Vec::new(),
    }));
    app::measure::<Ours>(app)
}
