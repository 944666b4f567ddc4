use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, staging)]
    #[staging]
    a: u32,
}

fn main() {}
