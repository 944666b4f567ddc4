use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, readonly)]
    a: u32,
    #[storage(1, "staging")]
    b: u32,
}

fn main() {}
