use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
#[uniform(0, f32)]
struct Job;

fn main() {}
