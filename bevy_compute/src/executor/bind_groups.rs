//! Bind groups, kept for as long as they are used and their buffers exist.

use std::{
    num::NonZeroU64,
    sync::{Weak, atomic::Ordering::Relaxed},
};

use bevy::platform::collections::HashMap;
use smallvec::SmallVec;
use wgpu::{BindGroup, BindGroupLayout};

use super::{
    IDLE_FRAMES,
    copies::Place,
    device::{Device, MeteredBuffer},
};

/// A `@binding` number and the bytes behind it.
pub(super) struct Bound<'a> {
    pub index: u32,
    pub place: Place<'a>,
    pub size: u64,
}

#[derive(Default)]
pub(super) struct BindGroups(HashMap<Key, Cached>);

/// The layout, and each entry's buffer, offset and size.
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
    ) -> BindGroup {
        let ranges = bound
            .iter()
            .map(|b| [b.place.0.id(), b.place.1, b.size])
            .collect();
        let cached = self.0.entry((layout.clone(), ranges)).or_insert_with(|| {
            let entries: Vec<_> = bound.iter().map(Bound::entry).collect();
            device.meter.objects_created.fetch_add(1, Relaxed);
            Cached {
                group: device.raw.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: Some(label),
                    layout,
                    entries: &entries,
                }),
                buffers: bound.iter().map(|b| b.place.0.downgrade()).collect(),
                idle_frames: 0,
            }
        });
        cached.idle_frames = 0;
        cached.group.clone()
    }

    /// A bind group keeps its buffers alive, so it must go when any of them does.
    pub fn end_frame(&mut self) {
        self.0.retain(|_, cached| {
            cached.idle_frames += 1;
            cached.idle_frames < IDLE_FRAMES && cached.buffers.iter().all(|b| b.strong_count() > 0)
        });
    }
}

impl Bound<'_> {
    fn entry(&self) -> wgpu::BindGroupEntry<'_> {
        wgpu::BindGroupEntry {
            binding: self.index,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: self.place.0.raw(),
                offset: self.place.1,
                size: NonZeroU64::new(self.size),
            }),
        }
    }
}
