//! From a user's WGSL to modules that the executor can run: load, compose, reflect, rewrite.

mod compose;
pub(crate) mod inline;
pub(crate) mod interface;
mod matching;
pub(crate) mod rewrite;
pub(crate) mod sources;

use std::panic::{AssertUnwindSafe, catch_unwind};

use bevy::shader::ShaderDefVal;
use naga::{Module, valid::Capabilities};

use self::{interface::Interface, rewrite::Packing, sources::Sources};
use crate::{Compute, ComputeError, declare::layout::JobLayout};

/// What a job type asks of its shader.
#[derive(Clone)]
pub(crate) struct ShaderOptions {
    pub entry_point: Option<&'static str>,
    pub defs: Vec<ShaderDefVal>,
}

impl ShaderOptions {
    pub fn of<C: Compute>() -> Self {
        Self {
            entry_point: C::entry_point(),
            defs: C::shader_defs(),
        }
    }
}

/// A shader that was checked against its job type and rewritten. Making one needs no GPU.
pub(crate) struct Program {
    pub interface: Interface,
    pub alone: Module,
    /// `None` if the type's bindings cannot share buffers, or are more than the device allows.
    pub fused: Option<Module>,
}

impl Program {
    pub fn build(
        sources: &Sources,
        options: &ShaderOptions,
        layout: &JobLayout,
        capabilities: Capabilities,
        limits: &wgpu::Limits,
    ) -> Result<Self, ComputeError> {
        let invalid = |message| sources.invalid(message);
        // Bevy's own shader libraries expect this def.
        let name = "AVAILABLE_STORAGE_BUFFER_BINDINGS".to_owned();
        let mut defs = vec![ShaderDefVal::UInt(
            name,
            limits.max_storage_buffers_per_shader_stage,
        )];
        defs.extend_from_slice(&options.defs);

        let build = || {
            let module = compose::compose(sources, &defs, capabilities).map_err(invalid)?;
            let declared = matching::declared_bindings(&module);
            let kernel = interface::Kernel::select(module, options.entry_point, capabilities)
                .map_err(invalid)?;
            matching::check(layout, &kernel.module, &declared).map_err(|problems| {
                ComputeError::Mismatch {
                    job: layout.name.clone(),
                    shader: sources.main.path.clone(),
                    problems,
                }
            })?;

            let interface = Interface::reflect(&kernel, layout)?;
            let rewrite = |packing| {
                rewrite::rewrite(&kernel, &interface, packing, capabilities).map_err(invalid)
            };
            // Fused, the uniforms and the job table are storage buffers too.
            let fuses = interface.fusable
                && interface.used.len() < limits.max_storage_buffers_per_shader_stage as usize;
            Ok(Self {
                alone: rewrite(Packing::Alone)?,
                fused: fuses.then(|| rewrite(Packing::Fused)).transpose()?,
                interface,
            })
        };
        // naga_oil unwraps in many places that a user's text can reach.
        catch_unwind(AssertUnwindSafe(build))
            .unwrap_or_else(|_| Err(invalid("the shader compiler panicked on it".into())))
    }
}
