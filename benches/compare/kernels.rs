//! The GPU time of a rewritten kernel, and of the same kernel guarded by hand.
//!
//! Each is the difference that more dispatches make to a frame, so nothing else in it counts.

use bevy::{
    prelude::*,
    render::renderer::RenderAdapterInfo,
    shader::ShaderRef,
    tasks::{ComputeTaskPool, ParallelSlice},
};
use bevy_compute::prelude::*;

use crate::{
    app,
    arrays::element::Element,
    bare::{self, Bare},
    meter::{Figures, Meter},
};

const BINDINGS: &str = "
    @group(0) @binding(0) var<storage, read> input: array<u32>;
    @group(0) @binding(1) var<storage, read_write> output: array<u32>;";

/// The length of a job that is fused with others. No kernel reads outside its block of this many.
const BLOCK: usize = 4096;

pub struct Kernel {
    body: &'static str,
    twin: fn(&[u32], usize) -> u32,
    /// Its items on a GPU. A software driver gets far fewer.
    items: usize,
}

pub const KERNELS: [Kernel; 3] = [
    Kernel {
        body: "output[i] = input[i] * 3u + 1u;",
        twin: |input, i| input[i].next(),
        items: 32 << 20,
    },
    Kernel {
        body: "var x = input[i]; for (var n = 0; n < 200; n++) { x = (x ^ (x >> 7u)) * 3u + 1u; } output[i] = x;",
        twin: |input, i| (0..200).fold(input[i], |x, _| (x ^ (x >> 7)).next()),
        items: 16 << 20,
    },
    Kernel {
        body: "var sum = 0u;
            for (var n = 0u; n < 24u; n++) { sum += input[(i & ~4095u) | ((i + n * 67u) & 4095u)]; }
            output[i] = sum;",
        twin: |input, i| {
            (0..24).fold(0, |sum: u32, n| {
                sum.wrapping_add(input[i & !4095 | (i + n * 67) & 4095])
            })
        },
        items: 16 << 20,
    },
];

/// An entry point of ours that runs `body` for each index `i`.
pub fn unguarded(body: &str) -> String {
    format!(
        "@compute @workgroup_size(256)
        fn main(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x; {body} }}"
    )
}

impl Kernel {
    /// Also returns how many dispatches make a difference that can be measured.
    fn random_input(&self, world: &World) -> (Vec<u32>, u32) {
        let is_software =
            world.resource::<RenderAdapterInfo>().device_type == wgpu::DeviceType::Cpu;
        let (items, dispatches) = if is_software {
            (self.items / 64, 2)
        } else {
            (self.items, 100)
        };
        ((0..items).map(|_| fastrand::u32(..)).collect(), dispatches)
    }

    fn check(&self, input: &[u32], output: &[u32]) {
        let parts = output.par_chunk_map(ComputeTaskPool::get(), 1 << 16, |part, output| {
            (part << 16..)
                .zip(output)
                .all(|(i, &output)| output == (self.twin)(input, i))
        });
        assert!(
            output.len() == input.len() && !parts.contains(&false),
            "a result is wrong"
        );
    }
}

fn time_of_one(meter: &Meter, more: u32, mut frame: impl FnMut(u32)) -> Figures {
    let [few, many] =
        [more / 2, more / 2 + more].map(|dispatches| meter.time(|| frame(dispatches)));
    Figures {
        ms: (many.ms - few.ms) / f64::from(more),
        ..few
    }
}

#[derive(Component, AsComputeBindGroup)]
struct Repeated<const KERNEL: usize> {
    #[storage(0, read_only)]
    input: Vec<u32>,
    #[storage(1, len = input)]
    output: Vec<u32>,
}

/// A resource would not reach `passes`, and an edit of each job would have its input compared.
static DISPATCHES: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(1);

impl<const KERNEL: usize> Compute for Repeated<KERNEL> {
    fn compute_shader() -> ShaderRef {
        wgsl!([BINDINGS, &unguarded(KERNELS[KERNEL].body)].concat().leak())
    }

    fn passes(&self, passes: &mut Passes) {
        passes.repeat(
            DISPATCHES.load(std::sync::atomic::Ordering::Relaxed),
            |passes| _ = passes.run_main(),
        );
    }
}

pub fn ours<const KERNEL: usize>(is_fused: bool, pipelined: bool) -> Figures {
    let (mut app, meter) = app::start(pipelined, |app| {
        _ = app.add_plugins(ComputePlugin::<Repeated<KERNEL>>::default())
    });
    let (input, more) = KERNELS[KERNEL].random_input(app.world());
    let jobs = input.chunks(if is_fused { BLOCK } else { input.len() });
    let jobs = jobs.map(|input| {
        (
            Repeated::<KERNEL> {
                input: input.to_vec(),
                output: Vec::new(),
            },
            ComputeMode::EveryFrame,
        )
    });
    let jobs: Vec<_> = app.world_mut().spawn_batch(jobs).collect();
    app::frames_until(&mut app, |world| world.resource::<ComputeStats>().runs > 0);
    let gpu = Bare::of(app.world());
    let figures = time_of_one(&meter, more, |dispatches| {
        DISPATCHES.store(dispatches, std::sync::atomic::Ordering::Relaxed);
        app.update();
        gpu.wait();
    });
    let read = |&job| {
        app.world_mut()
            .with_gpu(|gpu| gpu.read_now(job, Repeated::<KERNEL>::OUTPUT))
            .unwrap()
    };
    KERNELS[KERNEL].check(&input, &jobs.iter().flat_map(read).collect::<Vec<_>>());
    figures
}

pub fn by_hand(kernel: &Kernel) -> Figures {
    let (app, meter) = app::start(false, |_| {});
    let (gpu, (input, more)) = (Bare::of(app.world()), kernel.random_input(app.world()));
    let (pipeline, size) = (
        gpu.kernel(&[BINDINGS, &bare::guarded("output", kernel.body)].concat()),
        4 * input.len() as u64,
    );
    let output = gpu.storage(size);
    let group = gpu.bind(
        &pipeline,
        &[
            gpu.storage_with(&input).as_entire_binding(),
            output.as_entire_binding(),
        ],
    );
    let figures = time_of_one(&meter, more, |dispatches| {
        gpu.submit(|encoder| {
            let mut pass = bare::begin_pass(encoder, &pipeline, &group);
            (0..dispatches).for_each(|_| bare::dispatch(&mut pass, input.len()));
        });
        gpu.wait();
    });
    let (download, mut words) = (gpu.download_buffer(size), vec![0; input.len()]);
    gpu.submit(|encoder| encoder.copy_buffer_to_buffer(&output, 0, &download, 0, size));
    gpu.download(&download, &mut words, |word: u32| word);
    kernel.check(&input, &words);
    figures
}
