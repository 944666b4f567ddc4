//! The work on Bevy's own `ShaderBuffer` and `Readback`, made as fast as they allow: one buffer a
//! job, raw bytes both ways, no main-world copy of the asset, cached bind groups, one pass, and
//! nothing done for a job that has not changed.

use std::collections::VecDeque;

use bevy::{
    asset::{AssetEventSystems, RenderAssetUsages},
    platform::collections::HashMap,
    prelude::*,
    render::{
        RenderApp,
        extract_resource::{ExtractResource, ExtractResourcePlugin},
        gpu_readback::{Readback, ReadbackComplete},
        render_asset::RenderAssets,
        renderer::{RenderGraph, RenderGraphSystems},
        storage::{GpuShaderBuffer, ShaderBuffer},
    },
};

use super::{
    element::Element,
    play::{self, Job, Kind},
    workload::{self, Workload},
};
use crate::{
    app,
    bare::{self, Bare},
    meter::Meter,
};

/// How many frames late a result can be before that counts as wrong.
pub const LAG: u32 = 8;

#[derive(Component)]
pub struct Stock<E: Element> {
    input: Vec<E>,
    output: Vec<E>,
    pub buffer: Handle<ShaderBuffer>,
}

impl<E: Element> Job<E> for Stock<E> {
    fn new(input: Vec<E>, _: &Workload, world: &mut World) -> impl Bundle + use<E> {
        let size = size_of::<E::Gpu>() * input.len();
        let buffer = world.add_asset(ShaderBuffer::with_size(
            size,
            RenderAssetUsages::RENDER_WORLD,
        ));
        Self {
            input,
            output: Vec::new(),
            buffer,
        }
    }

    fn input(&self) -> &[E] {
        &self.input
    }

    fn output(&self) -> &[E] {
        &self.output
    }

    fn edit(&mut self, edit: impl FnOnce(&mut [E])) {
        edit(&mut self.input);
    }
}

impl<E: Element> Stock<E> {
    pub fn upload(&self, buffers: &mut Assets<ShaderBuffer>) {
        if let Some(mut buffer) = buffers.get_mut(&self.buffer) {
            buffer.data = Some(E::bytes_of(&self.input, &mut Vec::new()).to_vec());
        }
    }

    pub fn receive(&mut self, bytes: &[u8]) {
        self.output.clear();
        let elements = bytes.chunks_exact(size_of::<E::Gpu>());
        self.output
            .extend(elements.map(|bytes| E::from_gpu(bytemuck::pod_read_unaligned(bytes))));
    }
}

/// The buffers of this frame's runs.
#[derive(Resource, ExtractResource, Clone, Default)]
struct Runs(Vec<AssetId<ShaderBuffer>>);

pub fn start<E: Element>(work: Workload, pipelined: bool) -> (App, Meter) {
    let (mut app, meter) = app::start(pipelined, |app| {
        play::setup(app, &work);
        app.init_resource::<Runs>()
            .add_plugins(ExtractResourcePlugin::<Runs>::default())
            .add_systems(PostUpdate, upload::<E>.before(AssetEventSystems))
            .add_observer(
                |read: On<ReadbackComplete>, mut jobs: Query<&mut Stock<E>>| {
                    if let Ok(mut job) = jobs.get_mut(read.entity) {
                        job.bypass_change_detection().receive(&read.data);
                    }
                },
            );
        app.sub_app_mut(RenderApp).add_systems(
            RenderGraph,
            dispatcher::<E>(work).in_set(RenderGraphSystems::Render),
        );
    });
    play::spawn::<E, Stock<E>>(&mut app, work, &[Kind::of::<Stock<E>>()], LAG);
    (app, meter)
}

fn upload<E: Element>(
    jobs: Query<(Entity, Ref<Stock<E>>, Has<Readback>), Or<(Changed<Stock<E>>, With<Readback>)>>,
    mut buffers: ResMut<Assets<ShaderBuffer>>,
    mut runs: ResMut<Runs>,
    mut commands: Commands,
) {
    runs.0.clear();
    for (entity, job, is_read) in &jobs {
        if !job.is_changed() {
            commands.entity(entity).remove::<Readback>();
            continue;
        }
        job.upload(&mut buffers);
        runs.0.push(job.buffer.id());
        if !is_read {
            commands
                .entity(entity)
                .insert(Readback::buffer(job.buffer.clone()));
        }
    }
}

fn dispatcher<E: Element>(work: Workload) -> impl FnMut(&World) {
    let (mut kernel, mut groups, mut in_flight) = (None, HashMap::new(), VecDeque::new());
    move |world| {
        let (gpu, buffers) = (
            Bare::of(world),
            world.resource::<RenderAssets<GpuShaderBuffer>>(),
        );
        let kernel = kernel.get_or_insert_with(|| gpu.kernel(&workload::hand_written::<E>()));
        if groups.len() > 2 * work.jobs {
            groups.retain(|&id, _| buffers.get(id).is_some());
        }
        // With no swapchain to hold them back, frames would run ahead of so much work on the GPU.
        if work.passes > 1 && in_flight.len() > 1 {
            gpu.device
                .poll(wgpu::PollType::Wait {
                    submission_index: in_flight.pop_front(),
                    timeout: None,
                })
                .unwrap();
        }
        let submitted = gpu.submit(|encoder| {
            let mut pass = encoder.begin_compute_pass(&default());
            pass.set_pipeline(kernel);
            for &id in &world.resource::<Runs>().0 {
                let buffer = &buffers.get(id).unwrap().buffer;
                let group = groups
                    .entry(id)
                    .or_insert_with(|| gpu.bind(kernel, &[buffer.as_entire_binding()]));
                pass.set_bind_group(0, &*group, &[]);
                (0..work.passes).for_each(|_| {
                    bare::dispatch(&mut pass, buffer.size() as usize / size_of::<E::Gpu>())
                });
            }
        });
        in_flight.extend((work.passes > 1).then_some(submitted));
    }
}
