//! The work on Bevy's own `ShaderBuffer` and `Readback`, made as fast as they allow: one buffer a
//! job, raw bytes both ways, no main-world copy of the asset, cached bind groups, and one pass.

use bevy::{
    asset::RenderAssetUsages,
    platform::collections::HashMap,
    prelude::*,
    render::{
        RenderApp,
        gpu_readback::{Readback, ReadbackComplete},
        render_asset::RenderAssets,
        render_resource::BufferId,
        renderer::{RenderDevice, RenderGraph, RenderGraphSystems, RenderQueue},
        storage::{GpuShaderBuffer, ShaderBuffer},
    },
};

use crate::{
    app::{self, Job},
    floor::Kernel,
    workload::{self, Timing, Workload},
};

#[derive(Component)]
struct Stock {
    input: Vec<u32>,
    output: Vec<u32>,
    buffer: Handle<ShaderBuffer>,
}

impl Job for Stock {
    fn parts(&mut self) -> (&mut [u32], &[u32]) {
        (&mut self.input, &self.output)
    }
}

pub fn measure(work: &Workload, pipelined: bool) -> Timing {
    let mut app = app::start(pipelined, |app| {
        app::play::<Stock>(app);
        app.add_systems(PostUpdate, upload.before(bevy::asset::AssetEventSystems))
            .add_observer(receive);
        app.sub_app_mut(RenderApp)
            .add_systems(RenderGraph, dispatch.in_set(RenderGraphSystems::Render));
    });
    let world = app.world_mut();
    for input in work.inputs() {
        let buffer = world.add_asset(ShaderBuffer::with_size(
            4 * input.len(),
            RenderAssetUsages::RENDER_WORLD,
        ));
        world.spawn((
            Readback::buffer(buffer.clone()),
            Stock {
                input,
                output: Vec::new(),
                buffer,
            },
        ));
    }
    app::measure::<Stock>(app)
}

fn upload(jobs: Query<&Stock>, mut buffers: ResMut<Assets<ShaderBuffer>>) {
    for job in &jobs {
        if let Some(mut buffer) = buffers.get_mut(&job.buffer) {
            buffer.data = Some(bytemuck::cast_slice(&job.input).to_vec());
        }
    }
}

fn dispatch(
    buffers: Res<RenderAssets<GpuShaderBuffer>>,
    device: Res<RenderDevice>,
    queue: Res<RenderQueue>,
    mut kernel: Local<Option<Kernel>>,
    mut bind_groups: Local<HashMap<BufferId, wgpu::BindGroup>>,
) {
    let device = device.wgpu_device();
    let kernel = kernel.get_or_insert_with(|| Kernel::new(device));
    let mut encoder = device.create_command_encoder(&default());
    let mut pass = encoder.begin_compute_pass(&default());
    pass.set_pipeline(&kernel.0);
    for (_, GpuShaderBuffer { buffer, .. }) in buffers.iter() {
        let group = bind_groups
            .entry(buffer.id())
            .or_insert_with(|| kernel.bind(device, buffer));
        pass.set_bind_group(0, &*group, &[]);
        workload::dispatch_hand_written(&mut pass, buffer.size());
    }
    drop(pass);
    queue.submit([encoder.finish()]);
}

fn receive(read: On<ReadbackComplete>, mut jobs: Query<&mut Stock>) -> Result {
    let output = &mut jobs.get_mut(read.entity)?.into_inner().output;
    output.resize(read.data.len() / 4, 0);
    bytemuck::cast_slice_mut(output).copy_from_slice(&read.data);
    Ok(())
}
