use bevy::prelude::*;
use bevy_compute::prelude::*;

#[derive(Component)]
struct NotDerived;

impl Compute for NotDerived {
    fn compute_shader() -> bevy::shader::ShaderRef {
        "job.wgsl".into()
    }
}

#[derive(Component, AsComputeBindGroup)]
struct NoShader;

fn main() {
    let _: Option<ComputePlugin<NoShader>> = None;
}
