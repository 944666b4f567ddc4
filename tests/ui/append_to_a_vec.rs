use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, append = count)]
    a: Vec<u32>,
    #[storage(1)]
    count: f32,
}

fn main() {}
