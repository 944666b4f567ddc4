//! The work on bare wgpu, blocking and with no app: one copy in, one dispatch, one copy out.

use bevy::{
    prelude::default,
    render::renderer::{RenderDevice, RenderQueue},
    tasks::ComputeTaskPool,
};
use wgpu::{BufferUsages, MapMode};

use crate::{
    app,
    workload::{self, Workload},
};

/// Copies of more than this many bytes are shared among threads.
const SHARE: usize = 1 << 20;

pub struct Kernel(pub wgpu::ComputePipeline);

impl Kernel {
    pub fn new(device: &wgpu::Device) -> Self {
        let source = wgpu::ShaderSource::Wgsl(workload::HAND_WRITTEN.into());
        Self(
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
                    label: None,
                    source,
                }),
                entry_point: None,
                compilation_options: default(),
                cache: None,
            }),
        )
    }

    pub fn bind(&self, device: &wgpu::Device, buffer: &wgpu::Buffer) -> wgpu::BindGroup {
        device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.0.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry {
                binding: 0,
                resource: buffer.as_entire_binding(),
            }],
        })
    }
}

pub fn measure(work: &Workload) -> f64 {
    // The app only opens the device, as the others do. It never runs.
    let app = app::start(false, |_| {});
    let device = app.world().resource::<RenderDevice>().wgpu_device();
    let queue = app.world().resource::<RenderQueue>();

    let mut input: Vec<u32> = work.inputs().flatten().collect();
    let mut output = vec![0_u32; input.len()];
    let size = 4 * input.len() as u64;
    let buffer = |usage: BufferUsages| {
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation,
        })
    };
    let upload = buffer(BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
    let storage = buffer(BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    let download = buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let kernel = Kernel::new(device);
    let group = kernel.bind(device, &storage);

    let mut frame = 0;
    let ms = workload::time(|| {
        frame += 1;
        workload::stamp(&mut input, frame);
        in_shares(&mut input, |range, bytes| {
            upload.get_mapped_range_mut(range).copy_from_slice(bytes)
        });
        upload.unmap();

        let mut encoder = device.create_command_encoder(&default());
        encoder.copy_buffer_to_buffer(&upload, 0, &storage, 0, size);
        let mut pass = encoder.begin_compute_pass(&default());
        pass.set_pipeline(&kernel.0);
        pass.set_bind_group(0, &group, &[]);
        workload::dispatch_hand_written(&mut pass, size);
        drop(pass);
        encoder.copy_buffer_to_buffer(&storage, 0, &download, 0, size);
        queue.submit([encoder.finish()]);

        upload.map_async(MapMode::Write, .., Result::unwrap);
        self::download(device, &download, &mut output);
        assert_eq!(workload::delay(&output, frame), Some(0));
    });
    workload::verify(&input, &output);
    ms
}

/// Waits for the GPU, and copies a buffer out.
pub fn download(device: &wgpu::Device, buffer: &wgpu::Buffer, out: &mut [u32]) {
    buffer.map_async(MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    in_shares(out, |range, bytes| {
        bytes.copy_from_slice(&buffer.get_mapped_range(range))
    });
    buffer.unmap();
}

fn in_shares(words: &mut [u32], copy: impl Fn(std::ops::Range<u64>, &mut [u8]) + Sync) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
    if bytes.len() <= SHARE {
        return copy(0..bytes.len() as u64, bytes);
    }
    let copy = &copy;
    ComputeTaskPool::get().scope(|scope| {
        for (start, share) in (0..).step_by(SHARE).zip(bytes.chunks_mut(SHARE)) {
            scope.spawn(async move { copy(start..start + share.len() as u64, share) });
        }
    });
}
