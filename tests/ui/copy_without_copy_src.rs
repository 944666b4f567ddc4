use bevy_compute::prelude::*;

#[derive(AsComputeBindGroup)]
struct Job {
    #[storage(0)]
    a: Vec<u32>,
    #[storage(1)]
    b: Vec<u32>,
}

fn main() {
    Passes::default().copy(Job::A, Job::B);
}
