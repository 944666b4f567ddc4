use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job<'a> {
    name: &'a str,
}

fn main() {}
