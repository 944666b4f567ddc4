//! Checks a job against its shaders, with no GPU.

use std::any::TypeId;

use bevy::{prelude::*, render::settings::WgpuSettings};
use naga::valid::Capabilities;

use super::{ComputeTest, TestOptions, windowless_app};
use crate::{
    Compute, ComputeError, ComputeSettings, Passes,
    declare::{
        layout::{JobLayout, job_name},
        passes::KernelKey,
        plan::{Dispatch, Extent, Op},
    },
    shader::{
        Defaults, Recipe,
        interface::Interface,
        sources::{Progress, ShaderAssets, SourceWatcher},
    },
};

/// Checks a job type that has no passes of its own against its shader. See [`ShaderCheck`].
///
/// # Errors
///
/// What a run of a `C` would fail with.
pub fn check_shader<C: Compute>() -> Result<(), ComputeError> {
    ShaderCheck::new().of_type::<C>()
}

/// Checks, with no GPU, that shaders compile, that every binding matches and that item counts are
/// known. What depends on a device or on sizes is not checked.
pub struct ShaderCheck(ComputeTest);

impl Default for ShaderCheck {
    fn default() -> Self {
        Self::new()
    }
}

impl ShaderCheck {
    /// Shader paths are looked up in the `assets` folder of the crate under test.
    pub fn new() -> Self {
        Self::with(AssetPlugin::default(), |_| {})
    }

    /// With another asset folder, or a `setup` that adds shaders.
    pub fn with(assets: AssetPlugin, setup: impl FnOnce(&mut App)) -> Self {
        let mut app = windowless_app(TestOptions {
            assets,
            wgpu: WgpuSettings {
                backends: None,
                ..default()
            },
            ..default()
        });
        setup(&mut app);
        Self(ComputeTest::start(app))
    }

    /// Checks a type that has no passes of its own.
    ///
    /// # Errors
    ///
    /// What a run of a `C` would fail with.
    pub fn of_type<C: Compute>(&mut self) -> Result<(), ComputeError> {
        self.main_pass(
            &JobLayout::new(job_name::<C>(), C::describe()),
            &Defaults::of::<C>(),
        )
    }

    /// Checks every pass that `job` would run.
    ///
    /// # Errors
    ///
    /// What a run of it would fail with.
    pub fn of_job<C: Compute>(&mut self, job: &C) -> Result<(), ComputeError> {
        let fields = if C::has_signatures() {
            job.describe_own()
        } else {
            C::describe()
        };
        let (layout, defaults) = (JobLayout::new(job_name::<C>(), fields), Defaults::of::<C>());
        let mut passes = Passes::default();
        job.passes(&mut passes);
        let Some((plan, _)) = passes.compile(TypeId::of::<C>(), &layout, &[])? else {
            return self.main_pass(&layout, &defaults);
        };
        plan.each_op(|op| {
            let Op::Dispatch(Dispatch { kernel, extent, .. }) = *op else {
                return Ok(());
            };
            match self
                .reflect(&plan.kernels[kernel], &layout, &defaults)?
                .0
                .implied
            {
                Err(advice) if extent == Extent::Implied => Err(ComputeError::NoItemCount {
                    job: layout.name.clone(),
                    advice,
                }),
                _ => Ok(()),
            }
        })
    }

    fn main_pass(&mut self, layout: &JobLayout, defaults: &Defaults) -> Result<(), ComputeError> {
        let (interface, shader) = self.reflect(&KernelKey::default(), layout, defaults)?;
        interface.check_as_only_pass(layout, &shader)
    }

    /// Also returns the shader's path.
    fn reflect(
        &mut self,
        key: &KernelKey,
        layout: &JobLayout,
        defaults: &Defaults,
    ) -> Result<(Interface, String), ComputeError> {
        let mut watcher = SourceWatcher::new(defaults.shader(key));
        let sources = self.0.update_until(|world| {
            let timeout = world.resource::<ComputeSettings>().shader_timeout;
            match watcher.poll(&ShaderAssets {
                shaders: world.resource(),
                server: world.resource(),
                events: &[],
                timeout,
            }) {
                Progress::Loaded(sources) => Some(Ok(sources)),
                Progress::Failed(error) => Some(Err(error)),
                Progress::Loading | Progress::Unchanged => None,
            }
        })??;
        let program = Recipe {
            sources: &sources,
            key,
            defaults,
            layout,
        }
        .build(Capabilities::all(), &wgpu::Limits::default())?;
        Ok((program.interface, sources.main.path))
    }
}
