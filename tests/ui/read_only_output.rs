use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, read_only, clear)]
    a: u32,
}

fn main() {}
