//! Jobs and helpers that many tests share.

use std::{fmt::Debug, path::Path};

use bevy::{
    ecs::system::RunSystemOnce,
    prelude::*,
    render::{
        pipelined_rendering::PipelinedRenderingPlugin,
        settings::{WgpuSettings, WgpuSettingsPriority},
    },
};
use bevy_compute::{TestOptions, prelude::*};

/// Implements `Compute` with an inline shader.
macro_rules! shader {
    ($job:ty, $source:expr) => {
        impl Compute for $job {
            fn compute_shader() -> bevy::shader::ShaderRef {
                wgsl!($source)
            }
        }
    };
}
pub(crate) use shader;

/// Adds `step` to each item, with no guard.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
pub struct Add {
    #[uniform(0)]
    pub step: u32,
    #[storage(1, staging)]
    pub data: Vec<u32>,
    pub note: &'static str,
}

pub const ADD: &str = "
    @group(0) @binding(0) var<uniform> step: u32;
    @group(0) @binding(1) var<storage, read_write> data: array<u32>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) { data[id.x] += step; }";
shader!(Add, ADD);

pub fn add(step: u32, data: impl IntoIterator<Item = u32>) -> Add {
    Add {
        step,
        data: data.into_iter().collect(),
        note: "",
    }
}

/// Moves `positions`, which live on the GPU alone, and reports the first.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
pub struct Particles {
    #[uniform(0)]
    pub speed: u32,
    #[storage(1)]
    pub positions: Vec<u32>,
    #[storage(2, staging)]
    pub first: u32,
    pub note: &'static str,
}

shader!(
    Particles,
    "@group(0) @binding(0) var<uniform> speed: u32;
     @group(0) @binding(1) var<storage, read_write> positions: array<u32>;
     @group(0) @binding(2) var<storage, read_write> first: u32;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         positions[id.x] += speed;
         if id.x == 0 { first = positions[0]; }
     }"
);

pub fn particles(speed: u32, positions: impl IntoIterator<Item = u32>) -> Particles {
    Particles {
        speed,
        positions: positions.into_iter().collect(),
        first: 0,
        note: "",
    }
}

/// Every test's app comes from here, so that a message of the validation layer fails it.
pub fn start_with(
    mut options: TestOptions,
    setup: impl FnOnce(&mut App),
) -> Result<ComputeTest, ComputeError> {
    crate::validation::turn_on(&mut options.wgpu.instance_flags);
    ComputeTest::with(options, setup)
}

pub fn start() -> ComputeTest {
    start_with(default(), |_| {}).unwrap()
}

/// What an observer saw.
#[derive(Debug, PartialEq)]
pub enum Seen<C> {
    Done(C),
    Outdated(C),
    Failed(ComputeError),
}

#[derive(Resource)]
pub struct Log<C: Compute>(pub Vec<(Entity, Seen<C>)>);

/// A test app that records the events of its job type.
#[derive(Deref, DerefMut)]
pub struct Rig<C> {
    #[deref]
    pub test: ComputeTest,
    job: std::marker::PhantomData<C>,
}

impl<C: Compute + Clone + Debug> Rig<C> {
    /// The shader is compiled, so frames can be counted.
    pub fn ready() -> Self {
        Self::ready_with(TestOptions::default(), |_| {})
    }

    pub fn ready_with(options: TestOptions, setup: impl FnOnce(&mut App)) -> Self {
        let mut rig = Self::loading(options, setup);
        rig.prepare::<C>().unwrap();
        rig
    }

    /// No frame has run.
    pub fn loading(options: TestOptions, setup: impl FnOnce(&mut App)) -> Self {
        let test = start_with(options, |app| {
            app.add_plugins(ComputePlugin::<C>::default())
                .insert_resource(Log::<C>(Vec::new()))
                .add_observer(
                    |run: On<Computed<C>>, jobs: Query<&C>, mut log: ResMut<Log<C>>| {
                        let job = jobs.get(run.entity).unwrap().clone();
                        log.0.push((
                            run.entity,
                            if run.outdated {
                                Seen::Outdated(job)
                            } else {
                                Seen::Done(job)
                            },
                        ));
                    },
                )
                .add_observer(|run: On<ComputeFailed>, mut log: ResMut<Log<C>>| {
                    if run.is::<C>() {
                        log.0.push((run.entity, Seen::Failed(run.error.clone())));
                    }
                });
            setup(app);
        });
        Self {
            test: test.unwrap(),
            job: default(),
        }
    }

    pub fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    pub fn spawn(&mut self, bundle: impl Bundle) -> Entity {
        self.world().spawn(bundle).id()
    }

    pub fn job(&self, entity: Entity) -> &C {
        self.app.world().get(entity).unwrap()
    }

    pub fn edit(&mut self, entity: Entity) -> Mut<'_, C> {
        self.world().get_mut(entity).unwrap()
    }

    pub fn request(&mut self, entity: Entity) {
        self.world().entity_mut(entity).request_run::<C>();
    }

    pub fn gpu<T: 'static>(&mut self, call: impl Fn(&mut Gpu) -> T + Send + Sync + 'static) -> T {
        self.world()
            .run_system_once(move |mut gpu: Gpu| call(&mut gpu))
            .unwrap()
    }

    pub fn stats(&self) -> ComputeStats {
        *self.app.world().resource()
    }

    /// Runs `count` frames, and takes the events so far with their entities.
    pub fn events_after(&mut self, count: usize) -> Vec<(Entity, Seen<C>)> {
        (0..count).for_each(|_| self.app.update());
        assert_eq!(self.app.should_exit(), None, "the renderer met an error");
        std::mem::take(&mut self.world().resource_mut::<Log<C>>().0)
    }

    pub fn frames(&mut self, count: usize) -> Vec<Seen<C>> {
        self.events_after(count)
            .into_iter()
            .map(|(_, seen)| seen)
            .collect()
    }

    /// Waits for `count` events, and then a few frames more in case there are too many.
    pub fn wait_for(&mut self, count: usize) -> Vec<Seen<C>> {
        self.update_until(|world| (world.resource::<Log<C>>().0.len() >= count).then_some(()))
            .unwrap();
        self.frames(5)
    }

    /// The message of the one failure that is to come.
    pub fn only_error(&mut self) -> String {
        match &self.wait_for(1)[..] {
            [Seen::Failed(error)] => error.to_string(),
            other => panic!("expected one failure, got {other:?}"),
        }
    }
}

/// Runs `test` with pipelined rendering off, and then on.
pub fn with_and_without_pipelining(test: impl Fn(&dyn Fn(&mut App))) {
    test(&|_| {});
    test(&|app| _ = app.add_plugins(PipelinedRenderingPlugin));
}

pub fn assets_in(folder: &Path) -> TestOptions {
    let file_path = folder.to_str().unwrap().to_owned();
    TestOptions {
        assets: AssetPlugin {
            file_path,
            ..default()
        },
        ..default()
    }
}

/// A device held to WebGPU's default limits, changed by `lower`.
pub fn limits(lower: impl FnOnce(&mut wgpu::Limits)) -> TestOptions {
    let mut limits = wgpu::Limits::default();
    lower(&mut limits);
    TestOptions {
        wgpu: WgpuSettings {
            priority: WgpuSettingsPriority::WebGPU,
            limits,
            ..TestOptions::default().wgpu
        },
        ..default()
    }
}

pub fn set_fusion(test: &mut ComputeTest, fusion: bool) {
    test.app
        .world_mut()
        .resource_mut::<ComputeSettings>()
        .fusion = fusion;
}

/// Runs `jobs` fused and then unfused, checks that they agree, and returns the results.
pub fn run_both_ways<C: Compute + Clone + PartialEq + Debug>(jobs: Vec<C>) -> Vec<C> {
    let mut test = start();
    let dispatches = |test: &ComputeTest| test.app.world().resource::<ComputeStats>().dispatches;
    let fused = test.run_all(jobs.clone()).unwrap();
    assert_eq!(dispatches(&test), 1);

    set_fusion(&mut test, false);
    assert_eq!(test.run_all(jobs).unwrap(), fused);
    assert!(dispatches(&test) > 2, "the second round was fused too");
    fused
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

/// Every failure so far, of any job type.
#[derive(Resource, Default)]
pub struct Failures(pub Vec<(Entity, ComputeError)>);

/// A test app for jobs that are not `Clone`, or of several types.
#[derive(Deref, DerefMut)]
pub struct Bench(pub ComputeTest);

impl Bench {
    pub fn new() -> Self {
        Self::with(default(), |_| {})
    }

    pub fn with(options: TestOptions, setup: impl FnOnce(&mut App)) -> Self {
        let test = start_with(options, |app| {
            let record = |run: On<ComputeFailed>, mut all: ResMut<Failures>| {
                all.0.push((run.entity, run.error.clone()))
            };
            setup(app.init_resource::<Failures>().add_observer(record));
        });
        Self(test.unwrap())
    }

    pub fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    /// Registers the type, and waits for its own shader, before it spawns the job.
    pub fn spawn<C: Compute>(&mut self, job: C, beside: impl Bundle) -> Entity {
        self.prepare::<C>().unwrap();
        self.world().spawn((job, beside)).id()
    }

    pub fn get<C: Component>(&self, entity: Entity) -> &C {
        self.app.world().get(entity).unwrap()
    }

    pub fn edit<C: Compute>(&mut self, entity: Entity) -> Mut<'_, C> {
        self.world().get_mut(entity).unwrap()
    }

    pub fn stats(&self) -> ComputeStats {
        *self.app.world().resource()
    }

    /// Runs `count` frames, and takes the failures so far.
    pub fn failures_after(&mut self, count: usize) -> Vec<(Entity, ComputeError)> {
        (0..count).for_each(|_| self.app.update());
        assert_eq!(self.app.should_exit(), None, "the renderer met an error");
        std::mem::take(&mut self.world().resource_mut::<Failures>().0)
    }

    #[track_caller]
    pub fn frames(&mut self, count: usize) {
        assert_eq!(self.failures_after(count), []);
    }

    /// Runs frames until the job on `entity` passes `test`.
    #[track_caller]
    pub fn until<C: Component>(&mut self, entity: Entity, test: impl Fn(&C) -> bool) {
        let over = |world: &mut World| {
            test(world.get(entity).unwrap()) || !world.resource::<Failures>().0.is_empty()
        };
        self.update_until(|world| over(world).then_some(()))
            .unwrap();
        self.frames(0);
    }

    /// The error of a job that fails.
    pub fn error_of<C: Compute>(&mut self, job: C) -> String {
        let error = self
            .run(job)
            .err()
            .expect("the job should fail")
            .to_string();
        self.failures_after(0);
        error
    }

    /// Asks for a read, and returns what `take` finds in its event.
    pub fn read<C: Compute, T: Send + Sync + 'static>(
        &mut self,
        ask: impl Fn(&mut Gpu) -> Result<(), ComputeError> + Send + Sync + 'static,
        take: impl Fn(&ComputeRead<C>) -> Option<T> + Send + Sync + 'static,
    ) -> Result<T, ComputeError> {
        let (sender, receiver) = std::sync::mpsc::channel();
        let observer = self
            .world()
            .add_observer(move |read: On<ComputeRead<C>>| {
                sender.send(take(&read).unwrap()).unwrap()
            })
            .id();
        self.world()
            .run_system_once(move |mut gpu: Gpu| ask(&mut gpu))
            .unwrap()?;
        let answer = self.update_until(|world| {
            let failure = world.resource_mut::<Failures>().0.pop();
            failure
                .map(|(_, error)| Err(error))
                .or(receiver.try_recv().ok().map(Ok))
        });
        self.world().despawn(observer);
        answer?
    }
}

/// The only entry point of `source`, on wgpu alone.
pub fn bare_pipeline(device: &wgpu::Device, source: &str) -> wgpu::ComputePipeline {
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    });
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &module,
        entry_point: None,
        compilation_options: default(),
        cache: None,
    })
}
