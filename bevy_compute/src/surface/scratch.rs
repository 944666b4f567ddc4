//! Textures that jobs can bind as images, and that no asset stands behind.

use std::sync::{Arc, Weak};

use bevy::{
    asset::uuid::Uuid,
    image::{TextureSrgbViewFormats, ToExtents},
    prelude::*,
};
use wgpu::{TextureFormat, TextureUsages};

use crate::{
    ComputeError,
    declare::plan::PRIVATE_IMAGES,
    executor::{Executor, device::refused, textures::Texture},
};

/// Its texture is dropped in the frame after its last clone is.
#[derive(Clone)]
pub(super) struct Scratch(pub Arc<Handle<Image>>);

#[derive(Default)]
pub(super) struct Scratches(Vec<(Weak<Handle<Image>>, AssetId<Image>)>);

impl Scratches {
    pub fn create(
        &mut self,
        size: UVec2,
        Executor { device, memory, .. }: &mut Executor,
    ) -> Result<Scratch, ComputeError> {
        let format = TextureFormat::Rgba8Unorm;
        let descriptor = wgpu::TextureDescriptor {
            label: Some("bevy_compute surface scratch"),
            size: size.to_extents(),
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format,
            usage: TextureUsages::TEXTURE_BINDING
                | TextureUsages::STORAGE_BINDING
                | TextureUsages::RENDER_ATTACHMENT
                | TextureUsages::COPY_SRC
                | TextureUsages::COPY_DST,
            view_formats: format.srgb_view_formats(),
        };
        let sampler = bevy::image::ImageSamplerDescriptor::linear();
        let create = || {
            (
                device.raw.create_texture(&descriptor),
                device.raw.create_sampler(&sampler.as_wgpu()),
            )
        };
        let (raw, sampler) = device.checked(create).map_err(refused)?;

        let id = device.count_object();
        let handle = Arc::new(Handle::from(Uuid::from_u64_pair(PRIVATE_IMAGES, id)));
        let texture = Texture {
            id,
            raw,
            sampler,
            format: format.add_srgb_suffix(),
            version: 0,
            fingerprint: 0,
            spare: default(),
        };
        memory.textures.insert(handle.id(), texture);
        self.0.push((Arc::downgrade(&handle), handle.id()));
        Ok(Scratch(handle))
    }

    pub fn drop_unused(&mut self, executor: &mut Executor) {
        for (_, id) in self
            .0
            .extract_if(.., |(users, _)| users.strong_count() == 0)
        {
            executor.memory.textures.remove(&id);
        }
    }
}
