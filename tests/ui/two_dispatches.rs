use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, dispatch)]
    a: Vec<u32>,
    #[storage(1, dispatch)]
    b: Vec<u32>,
}

fn main() {}
