use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0)]
    a: AppendVec<u32>,
}

fn main() {}
