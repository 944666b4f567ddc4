use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[uniform(0, staging)]
    a: u32,
}

fn main() {}
