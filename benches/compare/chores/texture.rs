//! In each frame a 4K texture is written, and read back whole.

use std::sync::Arc;

use bevy::{
    asset::RenderAssetUsages, diagnostic::FrameCount, image::ToExtents, prelude::*,
    shader::ShaderRef,
};
use bevy_compute::prelude::*;
use wgpu::{BindingResource, BufferUsages, TextureDimension, TextureFormat, TextureUsages};

use super::{Chore, Output, Recorder};
use crate::{
    app,
    bare::{self, Bare},
    meter::Figures,
};

const SIZE: UVec2 = UVec2::new(3840, 2160);
pub const TEXELS: usize = (SIZE.x * SIZE.y) as usize;
pub const WORKGROUPS: UVec3 = UVec3::new(SIZE.x / 16, SIZE.y / 16, 1);

/// Whole workgroups fit the size, so no contender needs a guard.
pub const SHADER: &str = "
    @group(0) @binding(0) var<uniform> frame: u32;
    @group(0) @binding(1) var picture: texture_storage_2d<r32uint, write>;

    @compute @workgroup_size(16, 16)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        textureStore(picture, id.xy, vec4((id.y * 3840u + id.x) * 2654435761u + frame));
    }";

pub fn image() -> Image {
    let mut image = Image::new_uninit(
        SIZE.to_extents(),
        TextureDimension::D2,
        TextureFormat::R32Uint,
        RenderAssetUsages::default(),
    );
    image.texture_descriptor.usage |= TextureUsages::STORAGE_BINDING | TextureUsages::COPY_SRC;
    image
}

pub struct Texture;

impl Chore for Texture {
    fn output(&self) -> Output {
        Output::Texels
    }

    fn by_hand(self: Arc<Self>, gpu: Bare, output: BindingResource) -> Recorder {
        let (kernel, uniform) = (
            gpu.kernel(SHADER),
            gpu.buffer(4, BufferUsages::UNIFORM | BufferUsages::COPY_DST),
        );
        let group = gpu.bind(&kernel, &[uniform.as_entire_binding(), output]);
        Box::new(move |frame, encoder| {
            gpu.write(&uniform, 0, &[frame]);
            bare::begin_pass(encoder, &kernel, &group).dispatch_workgroups(
                WORKGROUPS.x,
                WORKGROUPS.y,
                1,
            );
        })
    }

    fn check(&self, words: &[u32], whole: bool) -> u32 {
        let is_right = |i: usize| {
            words[i]
                == (i as u32)
                    .wrapping_mul(2_654_435_761)
                    .wrapping_add(words[0])
        };
        assert!(
            (0..TEXELS)
                .step_by(if whole { 1 } else { TEXELS - 1 })
                .all(is_right),
            "a texel is wrong"
        );
        words[0]
    }
}

#[derive(Component, AsComputeBindGroup)]
struct Paint(
    #[uniform(0)] u32,
    #[storage_texture(1, staging)] Handle<Image>,
);

impl Compute for Paint {
    fn compute_shader() -> ShaderRef {
        wgsl!(SHADER)
    }
}

pub fn ours(pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |app| {
        _ = app.add_plugins(ComputePlugin::<Paint>::default())
    });
    let image = app.world_mut().add_asset(image());
    app.world_mut().spawn(Paint(0, image.clone()));
    app.add_systems(
        Update,
        |mut job: Single<&mut Paint>, frame: Res<FrameCount>| job.0 = frame.0,
    );
    super::measure(app, meter, 0, |world, whole| {
        let bytes = world
            .resource::<Assets<Image>>()
            .get(&image)?
            .data
            .as_ref()?;
        Some(Texture.check(bytemuck::cast_slice(bytes), whole))
    })
}
