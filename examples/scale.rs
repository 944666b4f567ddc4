//! Doubles three numbers on the GPU.

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;

#[derive(Component, AsComputeBindGroup)]
struct Scale {
    #[uniform(0)]
    factor: f32,
    #[storage(1, read_only)]
    input: Vec<f32>,
    #[storage(2, staging, len = input)]
    output: Vec<f32>,
}

impl Compute for Scale {
    fn compute_shader() -> ShaderRef {
        "shaders/scale.wgsl".into()
    }
}

#[rustfmt::skip]
fn main() {
    App::new()
        .add_plugins((DefaultPlugins, ComputePlugin::<Scale>::default()))
        .add_systems(Startup, |mut commands: Commands| {
            commands.spawn(Scale { factor: 2.0, input: vec![1.0, 2.0, 3.0], output: vec![] });
        })
        .add_observer(|done: On<Computed<Scale>>, jobs: Query<&Scale>| {
            info!("{:?}", jobs.get(done.entity).unwrap().output);
        })
        .run();
}
