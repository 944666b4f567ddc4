use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
enum Job {
    A,
}

fn main() {}
