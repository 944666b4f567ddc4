//! Keeps a job type's pipelines in step with its shader and the device.

use std::sync::Arc;

use bevy::tasks::{AsyncComputeTaskPool, Task, futures::check_ready};

use crate::{
    Compute, ComputeError,
    declare::layout::JobLayout,
    executor::{device::Device, pipelines::Pipelines},
    shader::{
        ShaderOptions,
        sources::{Progress, ShaderAssets, SourceWatcher, Sources},
    },
};

type Compiled = Result<Pipelines, ComputeError>;

pub(super) struct Kernel {
    watcher: SourceWatcher,
    options: ShaderOptions,
    sources: Option<Arc<Sources>>,
    task: Option<Task<Compiled>>,
    /// Whether the sources or the device are newer than the last task.
    stale: bool,
    /// `None` while it loads or compiles.
    pub compiled: Option<Compiled>,
}

impl Kernel {
    pub fn of<C: Compute>() -> Self {
        Self {
            watcher: SourceWatcher::new(C::compute_shader()),
            options: ShaderOptions::of::<C>(),
            sources: None,
            task: None,
            stale: false,
            compiled: None,
        }
    }

    /// Returns whether the shader changed.
    pub fn poll(
        &mut self,
        assets: &ShaderAssets,
        layout: &Arc<JobLayout>,
        device: Option<&Device>,
    ) -> bool {
        let progress = self.watcher.poll(assets);
        let changed = matches!(progress, Progress::Loaded(_) | Progress::Failed(_));
        match progress {
            Progress::Unchanged => {}
            Progress::Loading => (self.sources, self.compiled) = (None, None),
            Progress::Failed(error) => (self.sources, self.compiled) = (None, Some(Err(error))),
            Progress::Loaded(sources) => {
                self.sources = Some(sources.into());
                self.invalidate();
            }
        }

        if let Some(compiled) = self.task.as_mut().and_then(check_ready) {
            self.task = None;
            if !self.stale && self.sources.is_some() {
                self.compiled = Some(compiled);
            }
        }
        if let (true, None, Some(sources), Some(device)) =
            (self.stale, &self.task, &self.sources, device)
        {
            let (sources, layout, device) = (sources.clone(), layout.clone(), device.clone());
            let options = self.options.clone();
            let compile = async move { Pipelines::compile(&sources, &options, &layout, &device) };
            self.task = Some(AsyncComputeTaskPool::get().spawn(compile));
            self.stale = false;
        }
        changed
    }

    /// Has the sources compiled again.
    pub fn invalidate(&mut self) {
        if self.sources.is_some() {
            (self.stale, self.compiled) = (true, None);
        }
    }
}

/// Some drivers crash if the process exits while a thread is inside them.
#[cfg(not(target_family = "wasm"))]
impl Drop for Kernel {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            // Without threads the task is not running, and there is nothing to wait for.
            if bevy::tasks::cfg::multi_threaded!() {
                bevy::tasks::block_on(task.cancel());
            }
        }
    }
}
