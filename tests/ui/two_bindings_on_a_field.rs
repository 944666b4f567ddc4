use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[uniform(0)]
    #[storage(1)]
    a: u32,
}

fn main() {}
