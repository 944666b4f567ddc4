//! From a user's WGSL to modules that the executor can run: load, compose, reflect, rewrite.

mod compose;
pub(crate) mod declarations;
mod excerpt;
pub(crate) mod inline;
pub(crate) mod interface;
mod kernel;
mod matching;
mod members;
pub(crate) mod rewrite;
pub(crate) mod sources;

use bevy::shader::ShaderDefVal;
use naga::{Module, valid::Capabilities};

use self::{interface::Interface, kernel::Kernel, rewrite::Packing, sources::Sources};
use crate::{
    Compute, ComputeError, IS_WEB, Unfused,
    declare::{
        layout::JobLayout,
        passes::{KernelKey, ShaderKey},
    },
    panics::caught,
};

/// What a job type's passes use where they say nothing else.
#[derive(Clone)]
pub(crate) struct Defaults {
    shader: ShaderKey,
    entry_point: Option<&'static str>,
    defs: Vec<ShaderDefVal>,
}

impl Defaults {
    pub fn of<C: Compute>() -> Self {
        Self {
            shader: C::compute_shader().into(),
            entry_point: C::entry_point(),
            defs: C::shader_defs(),
        }
    }

    pub fn shader(&self, key: &KernelKey) -> ShaderKey {
        key.shader.as_ref().unwrap_or(&self.shader).clone()
    }
}

/// What a [`Program`] is made from.
pub(crate) struct Recipe<'a> {
    pub sources: &'a Sources,
    pub key: &'a KernelKey,
    pub defaults: &'a Defaults,
    pub layout: &'a JobLayout,
    /// Whether wgpu keeps a stray access within its buffer, which on OpenGL it does not.
    pub has_robust_buffers: bool,
}

/// A shader that was checked against its job type and rewritten. Making one needs no GPU.
pub(crate) struct Program {
    pub interface: Interface,
    /// For a job that has a dispatch to itself.
    pub alone: (Packing, Module),
    /// The error is why jobs cannot share a dispatch.
    pub fused: Result<Module, Unfused>,
    pub entry_point: String,
    /// The overrides that it uses, as wgpu names them.
    pub constants: Vec<(String, f64)>,
}

impl Recipe<'_> {
    pub fn build(
        &self,
        capabilities: Capabilities,
        limits: &wgpu::Limits,
    ) -> Result<Program, ComputeError> {
        // naga_oil unwraps in many places that a user's text can reach.
        caught(|| self.build_or_panic(capabilities, limits)).unwrap_or_else(|panic| {
            Err(self
                .sources
                .invalid(format!("the shader compiler panicked on it: {panic}")))
        })
    }

    fn build_or_panic(
        &self,
        capabilities: Capabilities,
        limits: &wgpu::Limits,
    ) -> Result<Program, ComputeError> {
        let Self {
            sources,
            key,
            defaults,
            layout,
            has_robust_buffers,
        } = *self;
        let invalid = |message| sources.invalid(message);
        let shader = || sources.main.path.clone();
        let mismatch = |problems| ComputeError::Mismatch {
            job: layout.name.clone(),
            shader: shader(),
            problems,
        };

        // Bevy's own shader libraries expect this def.
        let storage_buffers = limits.max_storage_buffers_per_shader_stage;
        let bevy_def =
            ShaderDefVal::UInt("AVAILABLE_STORAGE_BUFFER_BINDINGS".into(), storage_buffers);
        let defs = [&[bevy_def][..], &defaults.defs, &key.defs].concat();
        let mut module = compose::compose(sources, &defs, capabilities)
            .map_err(|message| invalid(excerpt::as_written(&message, sources)))?;
        let indices = matching::locate(layout, &module).map_err(mismatch)?;
        check_constants(key, &module).map_err(invalid)?;

        let is_own_shader = key.shader.is_none();
        let entry_point = key
            .entry_point
            .as_deref()
            .or(defaults.entry_point.filter(|_| is_own_shader));
        Kernel::select(&mut module, entry_point).map_err(|problem| ComputeError::NoEntryPoint {
            shader: shader(),
            problem,
        })?;
        let kernel = Kernel::new(module, capabilities).map_err(invalid)?;
        kernel.check_workgroup_memory(limits).map_err(invalid)?;
        if IS_WEB {
            kernel.check_natural_layouts().map_err(invalid)?;
        }
        let problems = matching::check(layout, &kernel.module, &indices, is_own_shader);
        if !problems.is_empty() {
            return Err(mismatch(problems));
        }

        let interface = Interface::reflect(&kernel, layout, &indices);
        let rewrite = |packing| {
            rewrite::rewrite(
                &kernel,
                &interface,
                packing,
                capabilities,
                has_robust_buffers,
            )
            .map_err(invalid)
        };
        let fuses = if key.indirect {
            Err(Unfused::Indirect)
        } else {
            interface.check_fusion(layout, limits)
        };
        let packing = if key.indirect {
            Packing::Indirect
        } else {
            Packing::Alone
        };
        Ok(Program {
            alone: (packing, rewrite(packing)?),
            fused: match fuses {
                Ok(()) => Ok(rewrite(Packing::Fused)?),
                Err(reason) => Err(reason),
            },
            entry_point: kernel.entry().name.clone(),
            constants: used_constants(key, &kernel.module),
            interface,
        })
    }
}

fn check_constants(key: &KernelKey, module: &Module) -> Result<(), String> {
    let names: Vec<_> = module
        .overrides
        .iter()
        .map(|(_, o)| compose::undecorated(o.name.as_deref()))
        .collect();
    match key
        .constants
        .iter()
        .find(|(name, _)| !names.contains(&&**name))
    {
        Some((name, _)) => Err(format!(
            "it has no `override {name}`; its overrides are [{}]",
            names.join(", ")
        )),
        None => Ok(()),
    }
}

fn used_constants(key: &KernelKey, module: &Module) -> Vec<(String, f64)> {
    let constant = |(_, declared): (_, &naga::Override)| {
        let name = compose::undecorated(declared.name.as_deref());
        let (_, bits) = key.constants.iter().rfind(|(given, _)| given == name)?;
        Some((
            declared
                .id
                .map(|id| id.to_string())
                .or(declared.name.clone())?,
            f64::from_bits(*bits),
        ))
    };
    module.overrides.iter().filter_map(constant).collect()
}
