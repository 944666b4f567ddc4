//! The pipelines of one job type.

use std::borrow::Cow;

use naga::Module;
use wgpu::{BindGroupLayout, BindGroupLayoutEntry, BufferBindingType, ComputePipeline};

use super::device::Device;
use crate::{
    ComputeError,
    declare::layout::JobLayout,
    shader::{Program, ShaderOptions, interface::Interface, rewrite::Packing, sources::Sources},
};

pub(crate) struct Pipelines {
    pub interface: Interface,
    pub(super) alone: Pipeline,
    pub(super) fused: Option<Pipeline>,
}

pub(super) struct Pipeline {
    pub packing: Packing,
    pub raw: ComputePipeline,
    pub layout: BindGroupLayout,
}

impl Pipelines {
    pub fn compile(
        sources: &Sources,
        options: &ShaderOptions,
        layout: &JobLayout,
        device: &Device,
    ) -> Result<Self, ComputeError> {
        let Program {
            interface,
            alone,
            fused,
        } = Program::build(
            sources,
            options,
            layout,
            device.capabilities,
            &device.limits,
        )?;
        let create = |module, packing| {
            let pipeline =
                device.checked(|| Pipeline::new(module, packing, &interface, layout, device));
            pipeline.map_err(|error| sources.invalid(error.to_string()))
        };
        Ok(Self {
            alone: create(alone, Packing::Alone)?,
            fused: fused
                .map(|module| create(module, Packing::Fused))
                .transpose()?,
            interface,
        })
    }
}

impl Pipeline {
    fn new(
        module: Module,
        packing: Packing,
        interface: &Interface,
        job: &JobLayout,
        device: &Device,
    ) -> Self {
        let entry = |binding, uniform, read_only| BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: match uniform && packing == Packing::Alone {
                    true => BufferBindingType::Uniform,
                    false => BufferBindingType::Storage { read_only },
                },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let fields = interface.used.iter().map(|used| {
            let flags = job.bindings[used.binding].flags;
            entry(used.index, flags.uniform, !flags.writable())
        });
        let entries: Vec<_> = fields
            .chain([entry(interface.table_index, true, true)])
            .collect();

        let (device, label) = (&device.raw, Some(job.name.as_str()));
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(
                &device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label,
                    bind_group_layouts: &[Some(&layout)],
                    immediate_size: 0,
                }),
            ),
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label,
                source: wgpu::ShaderSource::Naga(Cow::Owned(module)),
            }),
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions::default(),
            cache: None,
        });
        Self {
            packing,
            raw,
            layout,
        }
    }
}
