use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[texture(0)]
    a: u32,
}

fn main() {}
