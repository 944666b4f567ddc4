//! Runs a kernel as it is written, on wgpu.

use bevy::{
    prelude::*,
    render::renderer::{RenderDevice, RenderQueue},
};
use wgpu::{BufferUsages, util::DeviceExt};

/// The first of `buffers` is a uniform, and those from `first_written` on are returned.
pub fn run(
    world: &World,
    source: &str,
    workgroups: UVec3,
    buffers: &[Vec<u8>],
    first_written: usize,
) -> Vec<Vec<u8>> {
    let (device, queue) = (
        world.resource::<RenderDevice>().wgpu_device(),
        world.resource::<RenderQueue>(),
    );
    let pipeline = crate::support::bare_pipeline(device, source);
    let create = |contents, usage| {
        device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents,
            usage,
        })
    };
    let bound: Vec<_> = buffers
        .iter()
        .map(|bytes| {
            create(
                bytes,
                BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_SRC,
            )
        })
        .collect();
    let entries = (0..)
        .zip(&bound)
        .map(|(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: buffer.as_entire_binding(),
        });
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &entries.collect::<Vec<_>>(),
    });

    let mut encoder = device.create_command_encoder(&default());
    let mut pass = encoder.begin_compute_pass(&default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(workgroups.x, workgroups.y, workgroups.z);
    drop(pass);
    let downloads: Vec<_> = (first_written..bound.len())
        .map(|index| {
            let download = create(
                &buffers[index],
                BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            );
            encoder.copy_buffer_to_buffer(&bound[index], 0, &download, 0, None);
            encoder.map_buffer_on_submit(&download, wgpu::MapMode::Read, .., Result::unwrap);
            download
        })
        .collect();
    queue.submit([encoder.finish()]);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    downloads
        .iter()
        .map(|buffer| buffer.get_mapped_range(..).to_vec())
        .collect()
}
