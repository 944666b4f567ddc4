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
        Defaults, Program, Recipe,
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
        .map(drop)
    }

    /// Checks every pass that `job` would run.
    ///
    /// # Errors
    ///
    /// What a run of it would fail with.
    pub fn of_job<C: Compute>(&mut self, job: &C) -> Result<(), ComputeError> {
        self.rewritten(job).map(drop)
    }

    /// As [`of_job`](Self::of_job), and returns the modules that wgpu would be given.
    #[doc(hidden)]
    pub fn rewritten<C: Compute>(&mut self, job: &C) -> Result<Vec<naga::Module>, ComputeError> {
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
        let mut modules = Vec::new();
        plan.each_op(|op| {
            let Op::Dispatch(Dispatch { kernel, extent, .. }) = *op else {
                return Ok(());
            };
            let (program, _) = self.build(&plan.kernels[kernel], &layout, &defaults)?;
            match &program.interface.implied {
                Err(advice) if extent == Extent::Implied => Err(ComputeError::NoItemCount {
                    job: layout.name.clone(),
                    advice: advice.clone(),
                }),
                _ => {
                    modules.extend(modules_of(program));
                    Ok(())
                }
            }
        })?;
        Ok(modules)
    }

    fn main_pass(
        &mut self,
        layout: &JobLayout,
        defaults: &Defaults,
    ) -> Result<Vec<naga::Module>, ComputeError> {
        let (program, shader) = self.build(&KernelKey::default(), layout, defaults)?;
        program.interface.check_as_only_pass(layout, &shader)?;
        Ok(modules_of(program).collect())
    }

    /// Also returns the shader's path.
    fn build(
        &mut self,
        key: &KernelKey,
        layout: &JobLayout,
        defaults: &Defaults,
    ) -> Result<(Program, String), ComputeError> {
        let mut watcher = SourceWatcher::new(defaults.shader(key));
        let sources = self.0.update_until(|world| {
            let timeout = ComputeSettings::of(world).shader_timeout;
            match watcher.poll(
                &ShaderAssets {
                    shaders: world.resource(),
                    server: world.resource(),
                    events: &[],
                    timeout,
                },
                layout,
            ) {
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
            has_robust_buffers: false,
        }
        .build(
            Capabilities::all(),
            &wgpu::Limits {
                max_compute_workgroup_storage_size: u32::MAX,
                ..default()
            },
        )?;
        Ok((program, sources.main.path))
    }
}

fn modules_of(
    Program {
        alone: (_, alone),
        fused,
        ..
    }: Program,
) -> impl Iterator<Item = naga::Module> {
    [alone].into_iter().chain(fused)
}
