//! Stands in for a game that is bound by the GPU, and has some work for the CPU too.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use bevy::{
    prelude::*,
    render::{
        RenderApp,
        renderer::{RenderGraph, RenderGraphSystems},
    },
};

use crate::bare::{self, Bare};

const GPU_TIME: Duration = Duration::from_millis(8);
const CPU_TIME: Duration = Duration::from_millis(4);
/// As a swapchain allows.
const FRAMES_IN_FLIGHT: usize = 2;
const ITEMS: usize = 1 << 10;

pub fn add(app: &mut App) {
    app.add_systems(Update, || {
        let start = Instant::now();
        while start.elapsed() < CPU_TIME {
            std::hint::spin_loop();
        }
    });
    let mut scene = None;
    let render = move |world: &mut World| {
        scene
            .get_or_insert_with(|| Scene::new(Bare::of(world)))
            .render()
    };
    app.sub_app_mut(RenderApp)
        .add_systems(RenderGraph, render.in_set(RenderGraphSystems::Render));
}

struct Scene {
    gpu: Bare,
    kernel: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
    dispatches: u32,
    in_flight: VecDeque<std::sync::Arc<std::sync::OnceLock<()>>>,
}

impl Scene {
    fn new(gpu: Bare) -> Self {
        /// Found once, so that every contender has the same scene.
        static DISPATCHES: std::sync::OnceLock<u32> = std::sync::OnceLock::new();

        let body = "var x = data[i]; for (var n = 0; n < 20000; n++) { x = (x ^ (x >> 7u)) * 3u + 1u; } data[i] = x;";
        let data = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;";
        let kernel = gpu.kernel(&[data, &bare::guarded("data", body)].concat());
        let group = gpu.bind(
            &kernel,
            &[gpu.storage(4 * ITEMS as u64).as_entire_binding()],
        );
        let mut scene = Self {
            gpu,
            kernel,
            group,
            dispatches: 8,
            in_flight: default(),
        };
        scene.dispatches = *DISPATCHES.get_or_init(|| {
            // A GPU takes a while to reach its full speed.
            let times = (0..12).map(|_| {
                let start = Instant::now();
                scene.submit();
                scene.gpu.wait();
                start.elapsed()
            });
            let taken = times.min().unwrap();
            (f64::from(scene.dispatches) * GPU_TIME.div_duration_f64(taken)).ceil() as u32
        });
        scene
    }

    fn render(&mut self) {
        if self.in_flight.len() == FRAMES_IN_FLIGHT
            && let Some(oldest) = self.in_flight.pop_front()
        {
            // A blocking poll would hold up other threads' submits, which a swapchain does not.
            while oldest.get().is_none() {
                self.gpu.device.poll(wgpu::PollType::Poll).unwrap();
                std::thread::yield_now();
            }
        }
        self.submit();
        let done = self.in_flight.push_back_mut(default()).clone();
        self.gpu
            .queue
            .on_submitted_work_done(move || _ = done.set(()));
    }

    fn submit(&self) {
        self.gpu.submit(|encoder| {
            let mut pass = bare::begin_pass(encoder, &self.kernel, &self.group);
            (0..self.dispatches).for_each(|_| bare::dispatch(&mut pass, ITEMS));
        });
    }
}
