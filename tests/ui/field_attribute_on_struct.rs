use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
#[storage(0)]
struct Job;

fn main() {}
