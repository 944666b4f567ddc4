use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage]
    a: u32,
    #[uniform(staging)]
    b: u32,
    #[storage(-1)]
    c: u32,
}

fn main() {}
