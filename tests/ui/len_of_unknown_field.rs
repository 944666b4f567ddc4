use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, len = inptu)]
    a: Vec<u32>,
}

fn main() {}
