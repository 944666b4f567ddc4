use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[copy_src]
    a: u32,
}

fn main() {}
