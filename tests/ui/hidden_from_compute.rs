use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, visibility(fragment))]
    a: u32,
}

fn main() {}
