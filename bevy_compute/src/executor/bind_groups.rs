//! Bind groups, kept for as long as they are used and their buffers exist.

use std::{num::NonZeroU64, sync::Weak};

use bevy::platform::collections::{HashMap, hash_map::Entry};
use smallvec::SmallVec;
use wgpu::{BindGroup, BindGroupLayout, BindingResource, BindingType, TextureView};

use super::{
    IDLE_FRAMES,
    device::{Device, GpuBuffer, MeteredBuffer, refused},
    textures::Texture,
};
use crate::ComputeError;

/// A `@binding` number and what is behind it.
pub(super) type Bound<'a> = (u32, Resource<'a>);

pub(super) enum Resource<'a> {
    Buffer {
        buffer: &'a GpuBuffer,
        offset: u64,
        size: u64,
    },
    /// A view of a texture, or its sampler.
    Image {
        texture: &'a Texture,
        ty: BindingType,
        mip: Option<u32>,
    },
}

#[derive(Default)]
pub(super) struct BindGroups(HashMap<Key, Cached>);

type Key = (BindGroupLayout, SmallVec<[[u64; 3]; 4]>);

struct Cached {
    group: BindGroup,
    buffers: Vec<Weak<MeteredBuffer>>,
    idle_frames: u32,
}

impl BindGroups {
    pub fn get(
        &mut self,
        layout: &BindGroupLayout,
        bound: &[Bound],
        label: &str,
        device: &Device,
    ) -> Result<BindGroup, ComputeError> {
        let identities = bound.iter().map(|(_, resource)| match resource {
            Resource::Buffer {
                buffer,
                offset,
                size,
            } => [buffer.id(), *offset, *size],
            Resource::Image { texture, mip, .. } => {
                [texture.id, mip.map_or(u64::MAX, u64::from), 0]
            }
        });
        let cached = match self.0.entry((layout.clone(), identities.collect())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Cached {
                group: device
                    .checked(|| create(layout, bound, label, device))
                    .map_err(refused)?,
                buffers: bound
                    .iter()
                    .filter_map(|(_, resource)| resource.buffer())
                    .map(GpuBuffer::downgrade)
                    .collect(),
                idle_frames: 0,
            }),
        };
        cached.idle_frames = 0;
        Ok(cached.group.clone())
    }

    /// A bind group keeps its buffers alive, so it must go when any of them does.
    pub fn end_frame(&mut self) {
        self.0.retain(|_, cached| {
            cached.idle_frames += 1;
            cached.idle_frames < IDLE_FRAMES && cached.buffers.iter().all(|b| b.strong_count() > 0)
        });
    }
}

fn create(layout: &BindGroupLayout, bound: &[Bound], label: &str, device: &Device) -> BindGroup {
    let views: Vec<_> = bound.iter().map(|(_, resource)| resource.view()).collect();
    let entries =
        bound
            .iter()
            .zip(&views)
            .map(|((binding, resource), view)| wgpu::BindGroupEntry {
                binding: *binding,
                resource: match (resource, view) {
                    (_, Some(view)) => BindingResource::TextureView(view),
                    (Resource::Image { texture, .. }, None) => {
                        BindingResource::Sampler(&texture.sampler)
                    }
                    (
                        &Resource::Buffer {
                            buffer,
                            offset,
                            size,
                        },
                        None,
                    ) => BindingResource::Buffer(wgpu::BufferBinding {
                        buffer: buffer.raw(),
                        offset,
                        size: NonZeroU64::new(size),
                    }),
                },
            });
    device.count_object();
    let entries: Vec<_> = entries.collect();
    device.raw.create_bind_group(&wgpu::BindGroupDescriptor {
        label: Some(label),
        layout,
        entries: &entries,
    })
}

impl Resource<'_> {
    fn buffer(&self) -> Option<&GpuBuffer> {
        match self {
            Self::Buffer { buffer, .. } => Some(buffer),
            Self::Image { .. } => None,
        }
    }

    fn view(&self) -> Option<TextureView> {
        match *self {
            Self::Image { texture, ty, mip } => texture.view(ty, mip),
            Self::Buffer { .. } => None,
        }
    }
}
