use bevy::prelude::*;
use bevy_compute::prelude::*;

#[derive(Component, AsComputeBindGroup)]
struct Job {
    #[storage_texture(0, access = ReadWrite staging)]
    no_comma: Handle<Image>,
    #[storage_texture(1, image_format = TextureFormat::R32Float, dimension)]
    path_and_no_value: Handle<Image>,
    #[texture(2, sample_type = "uint", visibility(compute) dispatch)]
    typo: Handle<Image>,
}

fn main() {}
