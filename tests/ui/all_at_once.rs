use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, stagign, dispatch, len = nothing)]
    a: Vec<u32>,
    #[uniform(0, clear)]
    b: String,
}

fn main() {}
