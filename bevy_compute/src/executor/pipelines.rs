//! The pipelines of one kernel.

use std::borrow::Cow;

use naga::Module;
use wgpu::{
    BindGroupLayout, BindGroupLayoutEntry, BindingType, BufferBindingType, ComputePipeline,
    StorageTextureAccess, TextureFormatFeatureFlags as Supports,
};

use super::device::Device;
use crate::{
    ComputeError,
    shader::{
        Program, Recipe,
        interface::{Interface, Used},
        rewrite::Packing,
    },
};

pub(crate) struct Pipelines {
    /// The shader's path, for errors.
    pub shader: String,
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
    pub fn compile(recipe: &Recipe, device: &Device) -> Result<Self, ComputeError> {
        let Program {
            interface,
            alone,
            fused,
            constants,
        } = recipe.build(device.capabilities, &device.limits)?;
        interface
            .images
            .iter()
            .try_for_each(|used| check_format(used, device))?;

        let constants: Vec<_> = constants
            .iter()
            .map(|(name, value)| (name.as_str(), *value))
            .collect();
        let create = |(packing, module)| {
            let create = || {
                Pipeline::new(
                    module,
                    packing,
                    &interface,
                    &constants,
                    &recipe.layout.name,
                    &device.raw,
                )
            };
            device
                .checked(create)
                .map_err(|error| recipe.sources.invalid(error.to_string()))
        };
        Ok(Self {
            shader: recipe.sources.main.path.clone(),
            alone: create(alone)?,
            fused: fused
                .map(|module| create((Packing::Fused, module)))
                .transpose()?,
            interface,
        })
    }
}

fn check_format(used: &Used, device: &Device) -> Result<(), ComputeError> {
    let BindingType::StorageTexture { access, format, .. } = used.ty else {
        return Ok(());
    };
    let other_format = "use a format that every adapter can store, such as `rgba8unorm`, `rgba16float` or `r32float`";
    let (needs, access, advice) = match access {
        StorageTextureAccess::WriteOnly => (Supports::STORAGE_WRITE_ONLY, "write", other_format),
        StorageTextureAccess::ReadOnly => (
            Supports::STORAGE_READ_ONLY,
            "read",
            "bind it with `#[texture]` and use `textureLoad`",
        ),
        StorageTextureAccess::Atomic => (
            Supports::STORAGE_ATOMIC,
            "atomic",
            "use atomics in a storage buffer",
        ),
        StorageTextureAccess::ReadWrite => (
            Supports::STORAGE_READ_WRITE,
            "read_write",
            "use `r32float`, `r32uint` or `r32sint`, or read one image, write another and swap them",
        ),
    };
    if device.raw.features().contains(format.required_features())
        && device.format_features(format).flags.contains(needs)
    {
        return Ok(());
    }
    Err(ComputeError::UnsupportedFormat {
        variable: used.name.clone(),
        format,
        access,
        advice,
    })
}

impl Pipeline {
    fn new(
        module: Module,
        packing: Packing,
        interface: &Interface,
        constants: &[(&str, f64)],
        label: &str,
        device: &wgpu::Device,
    ) -> Self {
        let entry = |binding, ty| BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        };
        let uniform = BindingType::Buffer {
            ty: match packing {
                Packing::Alone | Packing::Indirect => BufferBindingType::Uniform,
                Packing::Fused => BufferBindingType::Storage { read_only: true },
            },
            has_dynamic_offset: false,
            min_binding_size: None,
        };
        let entries: Vec<_> = (interface.buffers.iter().chain(&interface.images))
            .map(|used| {
                entry(
                    used.index,
                    if used.is_uniform() { uniform } else { used.ty },
                )
            })
            .chain([entry(interface.table_index, uniform)])
            .collect();

        let label = Some(label);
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
            compilation_options: wgpu::PipelineCompilationOptions {
                constants,
                ..Default::default()
            },
            cache: None,
        });
        Self {
            packing,
            raw,
            layout,
        }
    }
}
