use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0)]
    a: Vec<String>,
    #[uniform(1)]
    b: bool,
}

fn main() {}
