use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0)]
    a: Vec<u32>,
    #[storage(1, len = a)]
    b: u32,
}

fn main() {}
