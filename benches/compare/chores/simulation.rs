//! A simulation that stays on the GPU, and has a new uniform in each frame.

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;

use crate::{app, kernels::unguarded, meter::Figures};

#[derive(Component, AsComputeBindGroup)]
struct Drift {
    #[uniform(0)]
    speed: u32,
    #[storage(1)]
    positions: GpuVec<u32>,
}

impl Compute for Drift {
    fn compute_shader() -> ShaderRef {
        let bindings = "
            @group(0) @binding(0) var<uniform> speed: u32;
            @group(0) @binding(1) var<storage, read_write> positions: array<u32>;";
        wgsl!(
            [bindings, &unguarded("positions[i] += speed * (i + 1u);")]
                .concat()
                .leak()
        )
    }
}

pub fn ours(len: usize, pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |app| {
        _ = app.add_plugins(ComputePlugin::<Drift>::default())
    });
    let (positions, mut distance) = (GpuVec::<u32>::zeroed(len), 0_u32);
    let job = app
        .world_mut()
        .spawn(Drift {
            speed: 0,
            positions: positions.share(),
        })
        .id();
    app::frames_until(&mut app, |world| world.resource::<ComputeStats>().runs > 0);
    let figures = meter.time(|| {
        let speed = fastrand::u32(..);
        app.world_mut().get_mut::<Drift>(job).unwrap().speed = speed;
        distance = distance.wrapping_add(speed);
        app.update();
    });
    let reached = app
        .world_mut()
        .with_gpu(|gpu| gpu.read_vec_now(&positions, ..))
        .unwrap();
    assert!(
        (1..=len as u32)
            .map(|i| i.wrapping_mul(distance))
            .eq(reached),
        "a result is wrong"
    );
    figures
}
