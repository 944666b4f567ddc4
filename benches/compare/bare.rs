//! What the code that is written by hand on wgpu has in common.

use std::ops::Range;

use bevy::{
    prelude::*,
    render::renderer::{RenderDevice, RenderQueue},
    tasks::ComputeTaskPool,
};
use bytemuck::Pod;
use wgpu::{BindingResource, BufferUsages, MapMode};

use crate::{app, meter::Meter};

/// Copies of more than this many bytes are shared among threads.
const SHARE: usize = 1 << 20;

#[derive(Clone)]
pub struct Bare {
    pub device: wgpu::Device,
    pub queue: RenderQueue,
}

impl Bare {
    /// An app opens the device, as for the others. It never runs.
    pub fn open() -> (Self, Meter) {
        let gpu = Self::of(app::start(false, |_| {}).0.world());
        let meter = Meter::start(&gpu.device);
        (gpu, meter)
    }

    pub fn of(world: &World) -> Self {
        Self {
            device: world.resource::<RenderDevice>().wgpu_device().clone(),
            queue: world.resource::<RenderQueue>().clone(),
        }
    }

    /// With no checks added, as Bevy compiles its own shaders.
    pub fn kernel(&self, source: &str) -> wgpu::ComputePipeline {
        let descriptor = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(source.into()),
        };
        #[expect(unsafe_code, reason = "this is hand-written code at its fastest")]
        // SAFETY: every kernel of the benchmark stays within its buffers, and ends.
        let module = unsafe {
            self.device
                .create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked())
        };
        self.device
            .create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &module,
                entry_point: None,
                compilation_options: default(),
                cache: None,
            })
    }

    pub fn bind(
        &self,
        kernel: &wgpu::ComputePipeline,
        resources: &[BindingResource],
    ) -> wgpu::BindGroup {
        let entries = (0..).zip(resources.iter().cloned());
        let entries: Vec<_> = entries
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &kernel.get_bind_group_layout(0),
            entries: &entries,
        })
    }

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation,
        })
    }

    pub fn storage(&self, size: u64) -> wgpu::Buffer {
        self.buffer(
            size,
            BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        )
    }

    pub fn storage_with(&self, words: &[u32]) -> wgpu::Buffer {
        let buffer = self.storage(size_of_val(words) as u64);
        self.write(&buffer, 0, words);
        buffer
    }

    pub fn download_buffer(&self, size: u64) -> wgpu::Buffer {
        self.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    pub fn write(&self, buffer: &wgpu::Buffer, first: u32, words: &[u32]) {
        self.queue
            .write_buffer(buffer, 4 * u64::from(first), bytemuck::cast_slice(words));
    }

    pub fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> wgpu::SubmissionIndex {
        let mut encoder = self.device.create_command_encoder(&default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()])
    }

    pub fn wait(&self) {
        self.device
            .poll(wgpu::PollType::wait_indefinitely())
            .unwrap();
    }

    /// Waits for the GPU, and converts the start of a buffer into `out`.
    pub fn download<G: Pod, T: Send>(
        &self,
        buffer: &wgpu::Buffer,
        out: &mut [T],
        convert: impl Fn(G) -> T + Sync,
    ) {
        buffer.map_async(MapMode::Read, .., Result::unwrap);
        self.wait();
        in_shares(out, size_of::<G>(), |range, out| {
            let view = buffer.get_mapped_range(range);
            out.iter_mut()
                .zip(bytemuck::cast_slice(&view))
                .for_each(|(out, &value)| *out = convert(value));
        });
        buffer.unmap();
    }
}

/// One invocation for each item, in workgroups of 256 that are folded past 65,535.
pub fn dispatch(pass: &mut wgpu::ComputePass, items: usize) {
    let workgroups = items.div_ceil(256) as u32;
    let rows = workgroups.div_ceil(65_535);
    pass.dispatch_workgroups(workgroups.div_ceil(rows), rows, 1);
}

/// An entry point for [`dispatch`] that runs `body` for each index `i` of the array `over`.
pub fn guarded(over: &str, body: &str) -> String {
    format!(
        "@compute @workgroup_size(256)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {{
            let i = id.y * grid.x * 256u + id.x;
            if i < arrayLength(&{over}) {{ {body} }}
        }}"
    )
}

pub fn begin_pass<'a>(
    encoder: &'a mut wgpu::CommandEncoder,
    kernel: &wgpu::ComputePipeline,
    group: &wgpu::BindGroup,
) -> wgpu::ComputePass<'a> {
    let mut pass = encoder.begin_compute_pass(&default());
    pass.set_pipeline(kernel);
    pass.set_bind_group(0, group, &[]);
    pass
}

/// For a texture whose rows need no padding.
pub fn copy_texels(
    encoder: &mut wgpu::CommandEncoder,
    texture: &wgpu::Texture,
    buffer: &wgpu::Buffer,
) {
    let layout = wgpu::TexelCopyBufferLayout {
        bytes_per_row: Some(4 * texture.width()),
        ..default()
    };
    encoder.copy_texture_to_buffer(
        texture.as_image_copy(),
        wgpu::TexelCopyBufferInfo { buffer, layout },
        texture.size(),
    );
}

/// Calls `copy` with parts of `elements`, and the bytes that each is on the GPU.
pub fn in_shares<T: Send>(
    elements: &mut [T],
    stride: usize,
    copy: impl Fn(Range<u64>, &mut [T]) + Sync,
) {
    let copy =
        &|start: u64, share: &mut [T]| copy(start..start + (share.len() * stride) as u64, share);
    if elements.len() * stride <= SHARE {
        return copy(0, elements);
    }
    ComputeTaskPool::get().scope(|scope| {
        for (start, share) in (0..)
            .step_by(SHARE)
            .zip(elements.chunks_mut(SHARE / stride))
        {
            scope.spawn(async move { copy(start, share) });
        }
    });
}
