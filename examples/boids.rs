//! A flock that lives on the GPU. Each step sorts the boids into a grid so that each only looks at
//! its neighbours, and a material draws them straight from the buffer that the step wrote.

mod common;

use std::time::Instant;

use bevy::{
    asset::RenderAssetUsages,
    camera::visibility::NoFrustumCulling,
    mesh::PrimitiveTopology,
    prelude::*,
    render::{
        render_resource::{AsBindGroup, ShaderType},
        renderer::RenderAdapterInfo,
        storage::ShaderBuffer,
    },
    shader::ShaderRef,
    sprite_render::{Material2d, Material2dPlugin},
};
use bevy_compute::prelude::*;

const BOIDS: u32 = 1_000_000;
const BOIDS_WITHOUT_A_GPU: u32 = 20_000;
const BOIDS_PER_CELL: u32 = 6;
/// The cells that one workgroup of the prefix sum covers.
const BLOCK: u32 = 256;
/// Without a window: this many runs, of this many steps each.
const RUNS: u32 = 20;
const STEPS: u32 = 20;

/// Lengths are in cells, and a boid sees as far as a cell is wide.
#[derive(ShaderType)]
struct Boid {
    position: Vec2,
    velocity: Vec2,
}

#[derive(ShaderType, Default)]
struct Statistics {
    /// In 256ths, summed over all boids.
    speed: u32,
    neighbours: u32,
    boids: u32,
    fullest_cell: u32,
}

#[derive(Component, AsComputeBindGroup)]
struct Flock {
    #[uniform(0)]
    grid: UVec2,
    #[storage(1, dispatch)]
    boids: GpuVec<Boid>,
    #[storage(2)]
    sorted: GpuVec<Boid>,
    /// For each boid, its place among those of its cell.
    #[storage(3)]
    ranks: GpuVec<u32>,
    #[storage(4)]
    counts: GpuVec<u32>,
    /// For each cell, where its boids start in `sorted`.
    #[storage(5)]
    starts: GpuVec<u32>,
    #[storage(6)]
    block_sums: GpuVec<u32>,
    #[storage(7, staging, clear)]
    statistics: Statistics,
    steps: u32,
}

impl Compute for Flock {
    fn compute_shader() -> ShaderRef {
        "shaders/boids.wgsl".into()
    }

    fn passes(&self, passes: &mut Passes) {
        passes.once("scatter_at_random");
        passes.repeat(self.steps, |passes| {
            passes.clear(Self::COUNTS);
            passes.run("count");
            passes.run("sum_within_blocks").over(Self::COUNTS);
            passes.run("sum_across_blocks").workgroups(1);
            passes.run("add_block_sums").over(Self::STARTS);
            passes.run("sort");
            passes.run("steer");
        });
        passes.run("measure");
    }
}

#[derive(Asset, TypePath, AsBindGroup, Clone)]
struct FlockMaterial {
    #[storage(0, read_only)]
    boids: Handle<ShaderBuffer>,
    #[uniform(1)]
    grid: Vec4,
}

impl Material2d for FlockMaterial {
    fn vertex_shader() -> ShaderRef {
        "shaders/boids_draw.wgsl".into()
    }

    fn fragment_shader() -> ShaderRef {
        "shaders/boids_draw.wgsl".into()
    }
}

fn main() -> std::process::ExitCode {
    common::run("boids", |app| {
        app.add_plugins((
            ComputePlugin::<Flock>::default(),
            Material2dPlugin::<FlockMaterial>::default(),
        ))
        .insert_resource(ClearColor(Color::srgb(0.02, 0.02, 0.05)))
        .add_systems(Startup, setup)
        .add_observer(show_in_title)
        .add_observer(report);
    })
}

fn setup(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<FlockMaterial>>,
    adapter: Res<RenderAdapterInfo>,
    headless: Option<Res<common::Headless>>,
) {
    let count = if adapter.device_type == wgpu::DeviceType::Cpu {
        BOIDS_WITHOUT_A_GPU
    } else {
        BOIDS
    };
    let grid = UVec2::new(16, 9) * (count / BOIDS_PER_CELL / (16 * 9)).isqrt();
    let zeroed = |len: u32| GpuVec::zeroed(len as usize);
    let flock = Flock {
        grid,
        boids: GpuVec::zeroed(count as usize),
        sorted: GpuVec::zeroed(count as usize),
        ranks: zeroed(count),
        counts: zeroed(grid.element_product()),
        starts: zeroed(grid.element_product()),
        block_sums: zeroed(grid.element_product().div_ceil(BLOCK)),
        statistics: default(),
        steps: if headless.is_some() { STEPS } else { 1 },
    };

    // A triangle for each boid. Its vertices only say which boid and which corner they are.
    let corners: Vec<_> = (0..3 * count)
        .map(|vertex| [(vertex / 3) as f32, (vertex % 3) as f32, 0.0])
        .collect();
    let mesh = Mesh::new(
        PrimitiveTopology::TriangleList,
        RenderAssetUsages::RENDER_WORLD,
    )
    .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, corners);
    let material = FlockMaterial {
        boids: flock.boids.handle(),
        grid: grid.as_vec2().xyxy(),
    };

    commands.spawn(Camera2d);
    commands.spawn((
        flock,
        ComputeMode::EveryFrame,
        Mesh2d(meshes.add(mesh)),
        MeshMaterial2d(materials.add(material)),
        NoFrustumCulling,
    ));
}

impl std::fmt::Display for Statistics {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mean = |total: u32| f64::from(total) / f64::from(self.boids);
        write!(
            f,
            "{} boids: mean speed {:.2} cells a step, {:.1} neighbours each, at most {} in a cell",
            self.boids,
            mean(self.speed) / 256.0,
            mean(self.neighbours),
            self.fullest_cell
        )
    }
}

fn show_in_title(_: On<Computed<Flock>>, flock: Single<&Flock>, mut window: Single<&mut Window>) {
    window.title = flock.statistics.to_string();
}

/// The clock starts at the first result, so that it leaves out compiling.
fn report(
    _: On<Computed<Flock>>,
    flock: Single<(&Flock, &mut ComputeMode)>,
    adapter: Res<RenderAdapterInfo>,
    mut headless: If<ResMut<common::Headless>>,
    (mut runs, mut started): (Local<u32>, Local<Option<Instant>>),
) {
    let (flock, mut mode) = flock.into_inner();
    let started = *started.get_or_insert_with(Instant::now);
    *runs += 1;
    if *runs == RUNS {
        let step = started.elapsed() / ((RUNS - 1) * STEPS);
        println!(
            "{}\n{} steps, on {}, at {step:.2?} a step",
            flock.statistics,
            RUNS * STEPS,
            adapter.name
        );
        (*mode, headless.done) = (ComputeMode::Manual, true);
    }
}
