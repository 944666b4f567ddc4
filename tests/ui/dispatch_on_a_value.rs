use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, dispatch)]
    a: u32,
}

fn main() {}
