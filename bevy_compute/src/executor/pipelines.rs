//! The pipelines of one kernel.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use bevy::shader::ValidateShader;
use naga::Module;
use wgpu::{
    BindGroupLayout, BindGroupLayoutEntry, BindingType, BufferBindingType, ComputePipeline,
    StorageTextureAccess, TextureFormatFeatureFlags as Supports,
};

use super::device::Device;
use crate::{
    ComputeError, IS_WEB, Unfused,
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
    pub(super) fused: Result<Pipeline, Unfused>,
    pub(super) name: Arc<PassName>,
    /// What wgpu made of each pipeline. A browser takes a while to say.
    verdicts: Vec<Arc<OnceLock<Option<String>>>>,
}

pub(crate) struct PassName {
    pub job: String,
    pub entry_point: String,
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
            entry_point,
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
        let name = Arc::new(PassName {
            job: recipe.layout.name.clone(),
            entry_point,
        });
        let (label, mut verdicts) = (format!("{}: {}", name.job, name.entry_point), Vec::new());
        let mut create = |(packing, module)| {
            let verdict: Arc<OnceLock<_>> = Arc::clone(verdicts.push_mut(Arc::default()));
            device.checked_then(
                || {
                    Pipeline::new(
                        module,
                        packing,
                        &interface,
                        &constants,
                        (recipe, &label),
                        &device.raw,
                    )
                },
                move |error| _ = verdict.set(error.map(|error| cause_of(&error))),
            )
        };
        let (alone, fused) = (
            create(alone),
            fused.map(|module| create((Packing::Fused, module))),
        );
        Ok(Self {
            shader: recipe.sources.main.path.clone(),
            interface,
            alone,
            fused,
            name,
            verdicts,
        })
    }

    /// `None` until it is known whether they can be used.
    pub fn verdict(&self) -> Option<Result<(), ComputeError>> {
        let verdicts: Vec<_> = self
            .verdicts
            .iter()
            .map(|verdict| verdict.get())
            .collect::<Option<_>>()?;
        let message = verdicts.into_iter().flatten().next().cloned();
        Some(message.map_or(Ok(()), |message| {
            Err(ComputeError::ShaderInvalid {
                shader: self.shader.clone(),
                message,
            })
        }))
    }
}

/// Without the calls that wgpu was in, or the source that a browser shows. Those are the rewritten shader's.
fn cause_of(error: &wgpu::Error) -> String {
    if IS_WEB {
        return error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| {
        error.source()
    });
    causes.last().map(ToString::to_string).unwrap_or_default()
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
        (recipe, label): (&Recipe, &str),
        device: &wgpu::Device,
    ) -> Self {
        let entry = |binding, ty| BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        };
        let buffer = |ty| BindingType::Buffer {
            ty,
            has_dynamic_offset: false,
            min_binding_size: None,
        };
        let uniform = buffer(match packing {
            Packing::Alone | Packing::Indirect => BufferBindingType::Uniform,
            Packing::Fused => BufferBindingType::Storage { read_only: true },
        });
        let entries: Vec<_> = (interface.buffers.iter().chain(&interface.images))
            .map(|used| {
                entry(
                    used.index,
                    if used.is_uniform() { uniform } else { used.ty },
                )
            })
            .chain([entry(interface.table_index, uniform)])
            .chain(interface.report_index.map(|index| {
                entry(
                    index,
                    buffer(BufferBindingType::Storage { read_only: false }),
                )
            }))
            .chain(
                (packing == Packing::Fused)
                    .then(|| entry(interface.head_index, buffer(BufferBindingType::Uniform))),
            )
            .collect();

        let label = Some(label);
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: matches!(
                recipe.sources.main.validate_shader,
                ValidateShader::Enabled
            ),
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
        #[expect(
            unsafe_code,
            reason = "counting each loop's turns made kernels three times as slow"
        )]
        // SAFETY: a loop that never ends is undefined behaviour on the GPU. As in Bevy's own pipelines,
        // a shader is trusted to have none unless its asset asks to be validated.
        let module = unsafe {
            device.create_shader_module_trusted(
                wgpu::ShaderModuleDescriptor { label, source },
                checks,
            )
        };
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
            module: &module,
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
