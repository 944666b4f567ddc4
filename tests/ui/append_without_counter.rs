use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0, append = count)]
    a: AppendVec<u32>,
}

fn main() {}
