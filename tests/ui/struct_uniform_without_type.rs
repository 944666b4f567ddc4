use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
#[uniform(0)]
struct Job;

fn main() {}
