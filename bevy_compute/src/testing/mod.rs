//! Runs jobs without a window, for tests and tools.

mod check;

use std::{
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use bevy::{
    app::PluginsState,
    camera::CameraPlugin,
    diagnostic::FrameCountPlugin,
    ecs::{entity::EntityHashSet, resource::IsResource},
    mesh::MeshPlugin,
    platform::time::Instant,
    prelude::*,
    render::{RenderPlugin, settings::WgpuSettings},
    tasks::{block_on, tick_global_task_pools_on_main_thread},
    time::TimePlugin,
    window::ExitCondition,
};

pub use self::check::{ShaderCheck, check_shader};
use crate::{
    Compute, ComputeError, ComputeFailed, ComputeMode, ComputeWorld, Computed,
    declare::layout::not_a_job, plugin::add_runtime, world::watch,
};

/// A windowless app on a real adapter, for testing shaders. Software Vulkan will do.
///
/// Shader paths are looked up in the `assets` folder of the crate under test.
pub struct ComputeTest {
    /// The app, for scripting frames by hand.
    pub app: App,
    /// How long to wait for anything before giving up. A minute by default.
    pub timeout: Duration,
}

/// How a [`ComputeTest`] is set up.
pub struct TestOptions {
    /// Where shader paths are looked up.
    pub assets: AssetPlugin,
    /// Which adapter to use, with which features and limits. By default it has all that it offers, and
    /// with `WGPU_SETTINGS_PRIO=webgpu` in the environment only what every WebGPU device has.
    ///
    /// wgpu checks every call, but the driver's own validation layer is off unless `WGPU_VALIDATION=1`.
    /// Vulkan's can crash if one thread opens or closes a device while another uses one.
    pub wgpu: WgpuSettings,
    /// Has Bevy compile its own pipelines in tasks, as it does in a game. It is off because some
    /// drivers crash if the process exits during one.
    pub async_pipelines: bool,
}

impl Default for TestOptions {
    fn default() -> Self {
        let wgpu = WgpuSettings::default();
        Self {
            assets: default(),
            wgpu: WgpuSettings {
                features: wgpu::Features::empty(),
                instance_flags: (wgpu.instance_flags - wgpu::InstanceFlags::VALIDATION).with_env(),
                ..wgpu
            },
            async_pipelines: false,
        }
    }
}

impl ComputeTest {
    /// # Errors
    ///
    /// [`ComputeError::NoAdapter`], which says what to install.
    pub fn new() -> Result<Self, ComputeError> {
        Self::with(TestOptions::default(), |_| {})
    }

    /// `setup` can add plugins, systems and embedded shaders before the app starts.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    pub fn with(options: TestOptions, setup: impl FnOnce(&mut App)) -> Result<Self, ComputeError> {
        // Tests run on many threads, and not every driver can be started on two at once.
        static STARTING: Mutex<()> = Mutex::new(());
        let starting = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        require_adapter(&options.wgpu)?;
        let mut app = windowless_app(options);
        drop(starting);

        setup(&mut app);
        Ok(Self::start(app))
    }

    fn start(mut app: App) -> Self {
        while app.plugins_state() == PluginsState::Adding {
            tick_global_task_pools_on_main_thread();
        }
        app.finish();
        app.cleanup();
        Self {
            app,
            timeout: Duration::from_secs(60),
        }
    }

    /// Runs `job` once and returns it with its results. Its type needs no plugin.
    ///
    /// # Errors
    ///
    /// What the run failed with.
    pub fn run<C: Compute>(&mut self, job: C) -> Result<C, ComputeError> {
        self.run_all([job]).map(|mut jobs| jobs.remove(0))
    }

    /// Runs each of `jobs` once, all in the same frame, and returns them in the same order.
    ///
    /// # Errors
    ///
    /// What the first of them to fail failed with.
    pub fn run_all<C: Compute>(
        &mut self,
        jobs: impl IntoIterator<Item = C>,
    ) -> Result<Vec<C>, ComputeError> {
        let world = self.app.world_mut();
        watch::add_job_type::<C>(world);
        let entities: Vec<_> = jobs.into_iter().map(|job| spawn(world, job)).collect();

        let waiting = Waiting::for_entities(&entities);
        let (done, failed) = (waiting.clone(), waiting.clone());
        let observers = [
            world
                .add_observer(move |run: On<Computed<C>>| done.answer(run.entity, Ok(())))
                .id(),
            world
                .add_observer(move |run: On<ComputeFailed>| {
                    if run.is::<C>() {
                        failed.answer(run.entity, Err(run.error.clone()));
                    }
                })
                .id(),
        ];
        let outcome = self.update_until(|_| waiting.outcome());

        let world = self.app.world_mut();
        for observer in observers {
            world.despawn(observer);
        }
        let jobs: Vec<_> = entities
            .into_iter()
            .map(|entity| take(world, entity))
            .collect();
        outcome??;
        jobs.into_iter().collect()
    }

    /// Registers `C`, and runs frames until its shader has compiled. From then on a job that is
    /// inserted before one `app.update()` has its results after the next.
    ///
    /// # Errors
    ///
    /// What a run of a `C` would fail with.
    pub fn prepare<C: Compute>(&mut self) -> Result<(), ComputeError> {
        watch::add_job_type::<C>(self.app.world_mut());
        self.update_until(
            |world| match world.resource::<ComputeWorld>().is_ready::<C>() {
                Ok(false) => None,
                outcome => Some(outcome.map(drop)),
            },
        )?
    }

    /// Runs frames until `done` returns a value after one.
    ///
    /// # Errors
    ///
    /// [`ComputeError::TimedOut`].
    pub fn update_until<T>(
        &mut self,
        mut done: impl FnMut(&mut World) -> Option<T>,
    ) -> Result<T, ComputeError> {
        let start = Instant::now();
        loop {
            self.app.update();
            if let Some(value) = done(self.app.world_mut()) {
                return Ok(value);
            }
            if start.elapsed() > self.timeout {
                return Err(ComputeError::TimedOut {
                    waited: self.timeout,
                });
            }
            // Leaves the cores to the threads that load and compile.
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Bevy panics without an adapter, so this looks for one first.
fn require_adapter(settings: &WgpuSettings) -> Result<(), ComputeError> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: settings.backends.unwrap_or(wgpu::Backends::empty()),
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let options = wgpu::RequestAdapterOptions {
        force_fallback_adapter: settings.force_fallback_adapter,
        ..default()
    };
    let adapter = block_on(instance.request_adapter(&options));
    if let Ok(adapter) = &adapter {
        // This keeps the driver loaded. NVIDIA's can only be loaded so many times in one process.
        static FIRST: OnceLock<wgpu::Adapter> = OnceLock::new();
        FIRST.get_or_init(|| adapter.clone());
    }
    adapter.map(drop).map_err(|error| ComputeError::NoAdapter {
        reason: error.to_string(),
    })
}

/// The least that Bevy's renderer starts with. `DefaultPlugins` may want a display.
fn windowless_app(options: TestOptions) -> App {
    let mut app = App::new();
    app.add_plugins((
        TaskPoolPlugin::default(),
        FrameCountPlugin,
        TimePlugin,
        TransformPlugin,
        WindowPlugin {
            primary_window: None,
            exit_condition: ExitCondition::DontExit,
            ..default()
        },
        options.assets,
        RenderPlugin {
            render_creation: options.wgpu.into(),
            synchronous_pipeline_compilation: !options.async_pipelines,
            ..default()
        },
        ImagePlugin::default(),
        MeshPlugin,
        CameraPlugin,
    ));
    add_runtime(&mut app);
    app
}

/// A resource has one entity for good, which is used again.
fn spawn<C: Compute>(world: &mut World, job: C) -> Entity {
    let component = world.register_component::<C>();
    match world.resource_entities().get(component) {
        Some(entity) => world
            .entity_mut(entity)
            .insert((job, ComputeMode::OnChange))
            .id(),
        None => world.spawn((job, ComputeMode::OnChange)).id(),
    }
}

fn take<C: Compute>(world: &mut World, entity: Entity) -> Result<C, ComputeError> {
    let gone = || not_a_job::<C>(entity);
    let mut holder = world.get_entity_mut(entity).map_err(|_| gone())?;
    let job = holder.take::<C>().ok_or_else(gone);
    if !holder.contains::<IsResource>() {
        holder.despawn();
    }
    watch::forget_job::<C>(world, entity);
    job
}

/// The jobs of one `run_all` that have no answer yet, or the first error.
#[derive(Clone)]
struct Waiting(Arc<Mutex<Result<EntityHashSet, ComputeError>>>);

impl Waiting {
    fn for_entities(entities: &[Entity]) -> Self {
        Self(Arc::new(Mutex::new(Ok(entities.iter().copied().collect()))))
    }

    fn answer(&self, entity: Entity, answer: Result<(), ComputeError>) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let was_waiting = state.as_mut().is_ok_and(|waiting| waiting.remove(&entity));
        if let (true, Err(error)) = (was_waiting, answer) {
            *state = Err(error);
        }
    }

    fn outcome(&self) -> Option<Result<(), ComputeError>> {
        match &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Ok(waiting) => waiting.is_empty().then_some(Ok(())),
            Err(error) => Some(Err(error.clone())),
        }
    }
}
