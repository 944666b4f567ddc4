//! What the executor needs to know about a rewritten shader.

use bevy::math::UVec3;
use naga::{
    AddressSpace, GlobalVariable, Handle, ImageClass, ImageDimension, ScalarKind, StorageAccess,
    TypeInner,
};
use wgpu::{
    BindingType, BufferBindingType, StorageTextureAccess, TextureSampleType, TextureViewDimension,
};

use super::{
    compose::{is_report, undecorated},
    kernel::Kernel,
};
use crate::declare::{
    binding_set::BindingSet,
    job::Kind,
    layout::{Binding, JobLayout},
    shape::ShapeKind,
};
use crate::{ComputeError, Unfused};

pub(crate) struct Interface {
    /// The buffers that the entry point uses, in the order of the job table's columns.
    pub buffers: Vec<Used>,
    /// The textures and samplers that it uses.
    pub images: Vec<Used>,
    /// The bindings that the shader declares, used or not.
    pub declared: BindingSet,
    /// The bindings that the entry point can write.
    pub written: BindingSet,
    /// Two `@binding` numbers that it does not use: for the job table, and for its start as a uniform.
    pub table_index: u32,
    pub head_index: u32,
    /// The `@binding` number of the buffer that it prints and asserts to, if it does.
    pub report_index: Option<u32>,
    pub workgroup_size: UVec3,
    pub unit: Unit,

    /// The binding whose extent is the item count when a pass names none; `None` for a single
    /// item. The error says what to add.
    pub implied: Result<Option<usize>, String>,
}

pub(crate) struct Used {
    /// Its place in the job's layout.
    pub binding: usize,
    /// Its `@binding` number.
    pub index: u32,
    pub name: String,
    pub ty: BindingType,
    /// Whether jobs that share a dispatch have the same memory in it.
    pub is_shared: bool,
}

/// What a dispatch is counted in, and so what jobs are packed by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    /// One workgroup can serve several jobs. For workgroups that are a row.
    Invocation,
    /// Workgroups, less the invocations past the item count. It keeps their shape, for locality.
    Tile,
    /// Whole workgroups, for kernels that cooperate.
    Workgroup,
}

impl Used {
    pub fn is_uniform(&self) -> bool {
        matches!(
            self.ty,
            BindingType::Buffer {
                ty: BufferBindingType::Uniform,
                ..
            }
        )
    }

    pub fn writes(&self) -> bool {
        match self.ty {
            BindingType::Buffer { ty, .. } => ty == BufferBindingType::Storage { read_only: false },
            BindingType::StorageTexture { access, .. } => access != StorageTextureAccess::ReadOnly,
            _ => false,
        }
    }
}

impl Interface {
    /// `indices` is each binding's `@binding` number, and they have been checked.
    pub(super) fn reflect(kernel: &Kernel, layout: &JobLayout, indices: &[Option<u32>]) -> Self {
        let used = kernel
            .module
            .global_variables
            .iter()
            .filter_map(|(handle, variable)| {
                let index = variable.binding?.binding;
                let binding = indices.iter().position(|&at| at == Some(index))?;
                Some(Used {
                    binding,
                    is_shared: layout.shared.contains(binding),
                    index,
                    name: undecorated(variable.name.as_deref()).to_owned(),
                    ty: binding_type(kernel, handle)?,
                })
            });
        let used: Vec<_> = used.collect();
        let written = used
            .iter()
            .filter(|used| used.writes())
            .map(|used| used.binding)
            .collect();
        let mut unused = (0..).filter(|&index| used.iter().all(|used| used.index != index));
        let [table_index, head_index] = [(); 2].map(|()| unused.next().unwrap_or(0));
        let (buffers, images): (Vec<_>, _) = used
            .into_iter()
            .partition(|used| matches!(used.ty, BindingType::Buffer { .. }));

        let workgroup_size = UVec3::from(kernel.entry().workgroup_size);
        let uniforms = buffers
            .iter()
            .filter(|used| used.is_uniform())
            .map(|used| used.binding)
            .collect();
        Self {
            declared: (0..indices.len())
                .filter(|&binding| indices[binding].is_some())
                .collect(),
            written,
            table_index,
            head_index,
            report_index: kernel
                .module
                .global_variables
                .iter()
                .find(|(_, variable)| is_report(variable))
                .and_then(|(_, variable)| Some(variable.binding?.binding)),
            workgroup_size,
            unit: match workgroup_size.y * workgroup_size.z {
                _ if kernel.cooperates() => Unit::Workgroup,
                1 => Unit::Invocation,
                _ => Unit::Tile,
            },

            implied: implied(layout, workgroup_size, uniforms),
            buffers,
            images,
        }
    }

    /// What can only be checked where this kernel is all that a run does.
    pub fn check_as_only_pass(&self, layout: &JobLayout, shader: &str) -> Result<(), ComputeError> {
        let problem = |index: usize| {
            let Binding { name, flags, .. } = &layout.bindings[index];
            if !self.declared.contains(index) {
                return Some(format!(
                    "field `{name}` is read back, but the shader does not declare its binding"
                ));
            }
            (!flags.writable()).then(|| {
                format!(
                    "field `{name}` is read back, but the shader cannot write it; remove `staging`"
                )
            })
        };
        let (job, problems) = (
            layout.name.clone(),
            layout
                .staging
                .iter()
                .filter_map(problem)
                .collect::<Vec<_>>(),
        );
        match &self.implied {
            _ if !problems.is_empty() => Err(ComputeError::Mismatch {
                job,
                shader: shader.into(),
                problems,
            }),
            Err(advice) => Err(ComputeError::NoItemCount {
                job,
                advice: advice.clone(),
            }),
            Ok(_) => Ok(()),
        }
    }

    /// The job table has a column for each buffer, and one for the run's number if it prints.
    pub fn columns(&self) -> usize {
        self.buffers.len() + usize::from(self.report_index.is_some())
    }

    /// Says what keeps jobs from sharing a dispatch of it, if anything does.
    pub(super) fn check_fusion(
        &self,
        layout: &JobLayout,
        limits: &wgpu::Limits,
    ) -> Result<(), Unfused> {
        if self
            .buffers
            .iter()
            .any(|used| layout.bindings[used.binding].shape.kind == ShapeKind::Tailed)
        {
            return Err(Unfused::StructEndsInArray);
        }
        // Fused, the uniforms and the job table are storage buffers too.
        (self.columns() < limits.max_storage_buffers_per_shader_stage as usize)
            .then_some(())
            .ok_or(Unfused::TooManyBindings)
    }

    /// How many units a job of `items` takes.
    pub fn units(&self, items: UVec3) -> u64 {
        let per_unit = if self.unit == Unit::Invocation {
            UVec3::ONE
        } else {
            self.workgroup_size
        };
        let axes = items.to_array().into_iter().zip(per_unit.to_array());
        axes.fold(1, |units: u64, (items, per_unit)| {
            units.saturating_mul(items.div_ceil(per_unit).into())
        })
    }

    pub fn units_per_workgroup(&self) -> u32 {
        if self.unit == Unit::Invocation {
            self.workgroup_size.x
        } else {
            1
        }
    }
}

fn binding_type(kernel: &Kernel, handle: Handle<GlobalVariable>) -> Option<BindingType> {
    let variable = &kernel.module.global_variables[handle];
    let buffer = |ty| {
        Some(BindingType::Buffer {
            ty,
            has_dynamic_offset: false,
            min_binding_size: None,
        })
    };
    let (dim, arrayed, class) = match (variable.space, &kernel.module.types[variable.ty].inner) {
        (AddressSpace::Uniform, _) => return buffer(BufferBindingType::Uniform),
        (AddressSpace::Storage { access }, _) => {
            return buffer(BufferBindingType::Storage {
                read_only: !access.contains(StorageAccess::STORE),
            });
        }
        (_, TypeInner::Sampler { .. }) => {
            return Some(BindingType::Sampler(wgpu::SamplerBindingType::Filtering));
        }
        (
            _,
            &TypeInner::Image {
                dim,
                arrayed,
                class,
            },
        ) => (dim, arrayed, class),
        _ => return None,
    };

    let view_dimension = match (dim, arrayed) {
        (ImageDimension::D1, _) => TextureViewDimension::D1,
        (ImageDimension::D2, false) => TextureViewDimension::D2,
        (ImageDimension::D2, true) => TextureViewDimension::D2Array,
        (ImageDimension::D3, _) => TextureViewDimension::D3,
        (ImageDimension::Cube, false) => TextureViewDimension::Cube,
        (ImageDimension::Cube, true) => TextureViewDimension::CubeArray,
    };
    let sample_type = match class {
        ImageClass::Sampled {
            kind: ScalarKind::Sint,
            ..
        } => TextureSampleType::Sint,
        ImageClass::Sampled {
            kind: ScalarKind::Uint,
            ..
        } => TextureSampleType::Uint,
        ImageClass::Sampled { .. } => {
            let sampled = &kernel.info.get_entry_point(0).sampling_set;
            TextureSampleType::Float {
                filterable: sampled.iter().any(|pair| pair.image == handle),
            }
        }
        ImageClass::Depth { .. } => TextureSampleType::Depth,
        ImageClass::External => return None,
        ImageClass::Storage { format, access } => {
            let access = match (
                access.contains(StorageAccess::LOAD),
                access.contains(StorageAccess::STORE),
            ) {
                _ if access.contains(StorageAccess::ATOMIC) => StorageTextureAccess::Atomic,
                (true, true) => StorageTextureAccess::ReadWrite,
                (true, false) => StorageTextureAccess::ReadOnly,
                (false, _) => StorageTextureAccess::WriteOnly,
            };
            let format = wgpu_naga_bridge::map_storage_format_from_naga(format);
            return Some(BindingType::StorageTexture {
                access,
                format,
                view_dimension,
            });
        }
    };
    Some(BindingType::Texture {
        sample_type,
        view_dimension,
        multisampled: false,
    })
}

fn implied(
    layout: &JobLayout,
    workgroup_size: UVec3,
    uniforms: BindingSet,
) -> Result<Option<usize>, String> {
    let has_extent = |&index: &usize| {
        let binding = &layout.bindings[index];
        match binding.flags.kind {
            Kind::Storage => {
                binding.shape.is_array() && !uniforms.contains(index) && binding.counter.is_none()
            }
            Kind::Texture | Kind::StorageTexture => true,
            Kind::Uniform | Kind::Sampler => false,
        }
    };
    let arrays: Vec<_> = (0..layout.bindings.len())
        .filter(has_extent)
        .map(|index| &layout.bindings[index])
        .collect();
    let one_extent = arrays.iter().all(|array| array.extent == arrays[0].extent);

    let chosen = match layout
        .bindings
        .iter()
        .position(|binding| binding.flags.dispatch)
    {
        Some(flagged) => flagged,
        None if arrays.is_empty() && workgroup_size == UVec3::ONE => return Ok(None),
        None if arrays.is_empty() => {
            return Err("it has no array to count; give the pass a count with `over`, or write `@workgroup_size(1)` to run once".into());
        }
        None if one_extent && arrays.iter().any(|array| array.flags.writable()) => arrays[0].extent,
        None => {
            let names: Vec<_> = arrays
                .iter()
                .map(|array| format!("`{}`", array.name))
                .collect();
            return Err(format!(
                "add `dispatch` to the field that has one element for each invocation ({}), or give each pass a count with `over`",
                names.join(" or ")
            ));
        }
    };
    let binding = &layout.bindings[chosen];
    if !binding.is_image() && workgroup_size.y * workgroup_size.z > 1 {
        return Err(format!(
            "`{}` is a row of elements but the workgroup is not; give the pass a 2D or 3D count with `over`",
            binding.name
        ));
    }
    Ok(Some(chosen))
}
