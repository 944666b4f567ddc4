use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[uniform(0)]
    a: u32,
    #[storage(0)]
    b: u32,
}

fn main() {}
