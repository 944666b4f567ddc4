use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0)]
    count: u32,
    #[storage(1, len = count)]
    a: Vec<u32>,
}

fn main() {}
