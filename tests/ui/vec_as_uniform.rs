use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[uniform(0)]
    a: Vec<f32>,
}

fn main() {}
