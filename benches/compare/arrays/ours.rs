//! The work through each of bevy_compute's interfaces.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::prelude::*;

use super::{
    element::{Element, Packed, Padded},
    play::{self, Job, Kind},
    stock::LAG,
    workload::{Workload, stamp},
};
use crate::{
    app,
    meter::{Figures, Meter},
};

fn shader<E: Element>() -> ShaderRef {
    let rest = "
        @group(0) @binding(0) var<storage, read> input: array<Element>;
        @group(0) @binding(1) var<storage, read_write> output: array<Element>;

        @compute @workgroup_size(256)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            #ifdef AGAIN
                output[id.x] = next(output[id.x]);
            #else
                output[id.x] = next(input[id.x]);
            #endif
        }";
    wgsl!([E::WGSL, rest].concat().leak())
}

/// The derive finds out whether elements are `Pod` from a field's own type, so these are not generic
/// over it. `N` makes distinct job types.
macro_rules! plain_job {
    ($($name:ident: $element:ty),*) => {$(
        #[derive(Component, AsComputeBindGroup)]
        pub struct $name<const N: usize = 0> {
            #[storage(0, read_only)]
            input: Vec<$element>,
            #[storage(1, staging, len = input)]
            output: Vec<$element>,
            passes: u32,
        }

        impl<const N: usize> Compute for $name<N> {
            fn compute_shader() -> ShaderRef {
                shader::<$element>()
            }

            fn passes(&self, passes: &mut Passes) {
                passes.run_main();
                if self.passes > 1 {
                    passes.repeat(self.passes - 1, |passes| _ = passes.run_main().def("AGAIN"));
                }
            }
        }

        impl<const N: usize> Job<$element> for $name<N> {
            fn new(input: Vec<$element>, work: &Workload, _: &mut World) -> impl Bundle + use<N> {
                Self { input, output: Vec::new(), passes: work.passes }
            }

            fn input(&self) -> &[$element] {
                &self.input
            }

            fn output(&self) -> &[$element] {
                &self.output
            }

            fn edit(&mut self, edit: impl FnOnce(&mut [$element])) {
                edit(&mut self.input);
            }
        }
    )*};
}

plain_job!(Words: u32, Points: Vec3, PackedStructs: Packed, PaddedStructs: Padded);

#[derive(Component, AsComputeBindGroup)]
pub struct InGpuVecs {
    /// The game's own data, which it sends whole.
    source: Vec<u32>,
    #[storage(0, read_only)]
    input: GpuVec<u32>,
    #[storage(1, staging, dispatch)]
    output: GpuVec<u32>,
}

impl Compute for InGpuVecs {
    fn compute_shader() -> ShaderRef {
        shader::<u32>()
    }
}

impl Job<u32> for InGpuVecs {
    fn new(source: Vec<u32>, _: &Workload, _: &mut World) -> impl Bundle + use<> {
        Self {
            input: source[..].into(),
            output: GpuVec::zeroed(source.len()),
            source,
        }
    }

    fn input(&self) -> &[u32] {
        &self.source
    }

    fn output(&self) -> &[u32] {
        self.output.mirror()
    }

    fn edit(&mut self, edit: impl FnOnce(&mut [u32])) {
        edit(&mut self.source);
        self.input.set_slice(0, &self.source).unwrap();
    }
}

impl Job<u32> for DynamicJob {
    fn new(input: Vec<u32>, _: &Workload, _: &mut World) -> impl Bundle + use<> {
        Self::new(shader::<u32>())
            .with("output", vec![0_u32; input.len()])
            .with("input", input)
            .dispatch("input")
    }

    fn input(&self) -> &[u32] {
        self.get::<Vec<u32>>("input").unwrap()
    }

    fn output(&self) -> &[u32] {
        self.get::<Vec<u32>>("output").unwrap()
    }

    fn edit(&mut self, edit: impl FnOnce(&mut [u32])) {
        edit(self.get_mut::<Vec<u32>>("input").unwrap());
    }
}

pub fn start<E: Element, J: Job<E> + Compute>(work: Workload, pipelined: bool) -> (App, Meter) {
    start_with::<E, J>(work, pipelined, 0, |_| {})
}

fn start_with<E: Element, J: Job<E> + Compute>(
    work: Workload,
    pipelined: bool,
    lag: u32,
    setup: fn(&mut App),
) -> (App, Meter) {
    let (mut app, meter) = app::start(pipelined, |app| {
        setup(app);
        play::setup(app.add_plugins(ComputePlugin::<J>::default()), &work);
    });
    play::spawn::<E, J>(&mut app, work, &[Kind::of::<J>()], lag);
    (app, meter)
}

pub fn observed(work: Workload, pipelined: bool) -> (App, Meter) {
    static EVENTS: AtomicUsize = AtomicUsize::new(0);
    start_with::<u32, Words>(work, pipelined, 0, |app| {
        app.add_observer(|_: On<Computed<Words>>| _ = EVENTS.fetch_add(1, Relaxed));
    })
}

pub fn when_ready(work: Workload, pipelined: bool) -> (App, Meter) {
    start_with::<u32, Words>(work, pipelined, LAG, |app| {
        app.register_required_components_with::<Words, _>(|| ComputeDelivery::WhenReady);
    })
}

pub fn requested(work: Workload, pipelined: bool) -> (App, Meter) {
    let request = |jobs: Query<(Entity, &Words)>, mut gpu: Gpu| -> Result {
        if gpu.is_ready::<Words>()? {
            jobs.iter()
                .try_for_each(|(entity, job)| gpu.request(entity, job))?;
        }
        Ok(())
    };
    let (mut app, meter) = start_with::<u32, Words>(work, pipelined, 0, |app| {
        app.register_required_components_with::<Words, _>(|| ComputeMode::Manual);
    });
    app.add_systems(PostUpdate, request);
    (app, meter)
}

pub fn of_a_hundred_types(work: Workload, pipelined: bool) -> (App, Meter) {
    fn add<const N: usize>(app: &mut App) -> Kind<u32> {
        app.add_plugins(ComputePlugin::<Words<N>>::default());
        Kind::of::<Words<N>>()
    }
    macro_rules! tens {
        ($app:ident, $($ten:literal)*) => { [$(units!($app, $ten, 0 1 2 3 4 5 6 7 8 9)),*].concat() };
    }
    macro_rules! units {
        ($app:ident, $ten:literal, $($unit:literal)*) => { [$(add::<{ 10 * $ten + $unit }>($app)),*] };
    }
    let mut kinds = Vec::new();
    let (mut app, meter) = app::start(pipelined, |app| kinds = tens!(app, 0 1 2 3 4 5 6 7 8 9));
    play::spawn::<u32, Words>(&mut app, work, &kinds, 0);
    (app, meter)
}

/// Holds no job. It sends a bare value in each frame, and takes what the futures bring.
#[derive(Component)]
struct Awaiting {
    latest: Words,
    pending: VecDeque<Pending<Words>>,
}

impl Job<u32> for Awaiting {
    fn new(input: Vec<u32>, _: &Workload, _: &mut World) -> impl Bundle + use<> {
        Self {
            latest: Words::bare(input),
            pending: VecDeque::new(),
        }
    }

    fn input(&self) -> &[u32] {
        &self.latest.input
    }

    fn output(&self) -> &[u32] {
        &self.latest.output
    }

    fn edit(&mut self, edit: impl FnOnce(&mut [u32])) {
        edit(&mut self.latest.input);
    }
}

impl Words {
    fn bare(input: Vec<u32>) -> Self {
        Self {
            input,
            output: Vec::new(),
            passes: 1,
        }
    }
}

pub fn as_futures(work: Workload, pipelined: bool) -> (App, Meter) {
    let send = |mut jobs: Query<&mut Awaiting, Changed<Awaiting>>, mut gpu: Gpu| {
        for mut job in &mut jobs {
            let pending = gpu.run_async(Words::bare(job.latest.input.clone()));
            job.pending.push_back(pending);
        }
    };
    let take = |mut jobs: Query<&mut Awaiting>| {
        for mut job in &mut jobs {
            let job = job.bypass_change_detection();
            while let Some(done) = job.pending.front_mut().and_then(Pending::try_take) {
                job.latest.output = done.unwrap().output;
                job.pending.pop_front();
            }
        }
    };
    let (mut app, meter) = app::start(pipelined, |app| {
        app.add_plugins(ComputePlugin::<Words>::default())
            .add_systems(PreUpdate, take.after(ComputeSystems::Inject))
            .add_systems(PostUpdate, send);
    });
    play::spawn::<u32, Awaiting>(&mut app, work, &[Kind::of::<Awaiting>()], LAG);
    (app, meter)
}

pub fn run_now(work: Workload, pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |app| {
        _ = app.add_plugins(ComputePlugin::<Words>::default())
    });
    app.update();
    let (mut job, mut call) = (Words::bare(work.random_input(&mut default())), 0);
    let timed = app.world_mut().with_gpu(|gpu| {
        Ok(meter.time(|| {
            call += 1;
            stamp(&mut job.input, call);
            gpu.run_now(&mut job).unwrap();
            assert!(work.is_from(&job.output, call), "a result is wrong");
        }))
    });
    assert!(work.is_right(&job.input, &job.output), "a result is wrong");
    timed.unwrap()
}
