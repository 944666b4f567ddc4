use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[texture(0, clear)]
    a: bevy::asset::Handle<bevy::image::Image>,
}

fn main() {}
