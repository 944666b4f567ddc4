//! Keeps one kernel's pipelines in step with its shader and the device.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use bevy::tasks::{AsyncComputeTaskPool, Task, block_on, futures::check_ready};

use crate::{
    ComputeError,
    declare::{layout::JobLayout, passes::KernelKey},
    executor::{device::Device, pipelines::Pipelines},
    shader::{
        Defaults, Recipe,
        sources::{Progress, ShaderAssets, SourceWatcher, Sources},
    },
};

type Compiled = Result<Arc<Pipelines>, Arc<ComputeError>>;

/// What compiling any kernel of a job type takes.
pub(super) struct Workshop<'a> {
    pub assets: &'a ShaderAssets<'a>,
    pub layout: &'a Arc<JobLayout>,
    pub defaults: &'a Defaults,
    pub device: Option<&'a Device>,
    /// The kernels that are compiled on this thread, as someone is waiting for them.
    pub needed: &'a [KernelKey],
}

pub(super) struct Kernel {
    watcher: SourceWatcher,
    sources: Option<Arc<Sources>>,
    has_settled: bool,
    task: Option<Compilation>,
    /// Whether the sources or the device are newer than the last task.
    stale: bool,
    compiled: Option<Compiled>,
    /// Whether the last poll found it waiting for wgpu's verdict.
    awaits_verdict: bool,
}

/// A compile on the task pool.
struct Compilation {
    task: Task<Option<Compiled>>,
    /// Set by whichever comes first: the task, to begin, or its owner, to call it off.
    taken: Arc<AtomicBool>,
}

impl Compilation {
    fn start(compile: impl FnOnce() -> Compiled + Send + 'static) -> Self {
        let taken = Arc::<AtomicBool>::default();
        let own = taken.clone();
        Self {
            task: AsyncComputeTaskPool::get()
                .spawn(async move { (!own.swap(true, Relaxed)).then(compile) }),
            taken,
        }
    }

    /// Waits only if it has begun. Otherwise that could mean waiting for whatever fills the pool.
    fn finish_or_cancel(self) -> Option<Compiled> {
        self.taken
            .swap(true, Relaxed)
            .then(|| block_on(self.task))?
    }
}

/// What a poll found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Nothing,
    /// `compiled` may be different.
    Status,
    /// The shader is not what it was.
    Reload,
}

impl Kernel {
    pub fn new(key: &KernelKey, defaults: &Defaults) -> Self {
        Self {
            watcher: SourceWatcher::new(defaults.shader(key)),
            sources: None,
            has_settled: false,
            task: None,
            stale: false,
            compiled: None,
            awaits_verdict: false,
        }
    }

    pub fn poll(&mut self, key: &KernelKey, workshop: &Workshop) -> Change {
        let progress = self.watcher.poll(workshop.assets, workshop.layout);
        let mut change = match progress {
            Progress::Unchanged => Change::Nothing,
            Progress::Loaded(_) | Progress::Failed(_)
                if std::mem::replace(&mut self.has_settled, true) =>
            {
                Change::Reload
            }
            _ => Change::Status,
        };
        match progress {
            Progress::Unchanged => {}
            Progress::Loading => (self.sources, self.compiled) = (None, None),
            Progress::Failed(error) => {
                (self.sources, self.compiled) = (None, Some(Err(Arc::new(error))))
            }
            Progress::Loaded(sources) => {
                self.sources = Some(sources.into());
                self.invalidate();
            }
        }

        let is_needed = workshop.needed.contains(key);
        let mut finished = self
            .task
            .as_mut()
            .and_then(|own| check_ready(&mut own.task)?);
        if is_needed && finished.is_none() && self.task.is_some() {
            finished = self.task.take().and_then(Compilation::finish_or_cancel);
            self.stale |= finished.is_none();
        }
        if let Some(compiled) = finished {
            self.task = None;
            if !self.stale && self.sources.is_some() {
                (self.compiled, change) = (Some(compiled), Change::Status);
            }
        }
        if let (true, None, Some(sources), Some(device)) =
            (self.stale, &self.task, &self.sources, workshop.device)
        {
            let (sources, key, device) = (sources.clone(), key.clone(), device.clone());
            let (defaults, layout) = (workshop.defaults.clone(), workshop.layout.clone());
            self.stale = false;
            let compile = move || {
                let recipe = Recipe {
                    sources: &sources,
                    key: &key,
                    defaults: &defaults,
                    layout: &layout,
                    has_robust_buffers: device.has_robust_buffers(),
                };
                Pipelines::compile(&recipe, &device)
                    .map(Arc::new)
                    .map_err(Arc::new)
            };
            if is_needed {
                (self.compiled, change) = (Some(compile()), change.max(Change::Status));
            } else {
                self.task = Some(Compilation::start(compile));
            }
        }
        let awaits_verdict = self.compiled.is_some() && self.usable().is_none();
        if std::mem::replace(&mut self.awaits_verdict, awaits_verdict) {
            change.max(Change::Status)
        } else {
            change
        }
    }

    /// `None` while it loads or compiles.
    pub fn usable(&self) -> Option<Compiled> {
        match self.compiled.as_ref()? {
            Ok(pipelines) => Some(
                pipelines
                    .verdict()?
                    .map(|()| pipelines.clone())
                    .map_err(Arc::new),
            ),
            Err(error) => Some(Err(error.clone())),
        }
    }

    pub fn is_compiling(&self) -> bool {
        self.task.is_some()
    }

    /// Has the sources compiled again.
    pub fn invalidate(&mut self) {
        if self.sources.is_some() {
            (self.stale, self.compiled) = (true, None);
        }
    }
}

/// Some drivers crash if the process exits while a thread is inside them.
impl Drop for Kernel {
    fn drop(&mut self) {
        self.task.take().and_then(Compilation::finish_or_cancel);
    }
}
