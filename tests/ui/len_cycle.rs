use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, len = b)]
    a: Vec<u32>,
    #[storage(1, len = a)]
    b: Vec<u32>,
}

fn main() {}
