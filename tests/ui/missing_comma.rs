use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0 staging)]
    a: u32,
    #[storage(1, staging clear)]
    b: u32,
}

fn main() {}
