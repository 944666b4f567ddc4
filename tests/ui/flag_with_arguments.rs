use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0)]
    #[staging(true)]
    a: u32,
}

fn main() {}
