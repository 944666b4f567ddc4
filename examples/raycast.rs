//! Casts rays at a BVH that stays on the GPU, and uses the hits in the system that asked. Each shot
//! bounces among the spheres, and a bounce is aimed from the hits of the one before. It has no window.

use std::{process::ExitCode, time::Instant};

use bevy::{prelude::*, render::render_resource::ShaderType, shader::ShaderRef};
use bevy_compute::prelude::*;

const SPHERES: usize = 100_000;
const SHOTS: usize = 4_096;
const BOUNCES: usize = 8;
const MISS: u32 = u32::MAX;

/// The nodes are in depth-first order. A leaf is a sphere, and its box is the sphere's.
#[derive(ShaderType, Clone, Copy)]
struct BvhNode {
    min: Vec3,
    /// The node to go on with if the ray misses this one.
    after: u32,
    max: Vec3,
    /// `MISS`, unless it is a leaf.
    sphere: u32,
}

#[derive(ShaderType, Clone, Copy)]
struct Ray {
    origin: Vec3,
    direction: Vec3,
}

#[derive(ShaderType)]
struct Hit {
    sphere: u32,
    distance: f32,
}

#[derive(Component, AsComputeBindGroup)]
struct Rays {
    #[storage(0, read_only)]
    bvh: GpuVec<BvhNode>,
    #[storage(1, read_only, dispatch)]
    rays: Vec<Ray>,
    #[storage(2, staging, len = rays)]
    hits: Vec<Hit>,
}

impl Compute for Rays {
    fn compute_shader() -> ShaderRef {
        "shaders/raycast.wgsl".into()
    }
}

#[derive(Resource)]
struct Field {
    /// Each centre and radius.
    spheres: Vec<Vec4>,
    bvh: GpuVec<BvhNode>,
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("raycast: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut coordinate = || rng.f32() * 200.0 - 100.0;
    let spheres: Vec<_> = (0..SPHERES)
        .map(|_| {
            Vec4::new(
                coordinate(),
                coordinate(),
                coordinate(),
                1.0 + coordinate() / 200.0,
            )
        })
        .collect();
    let mut nodes = Vec::new();
    build(&spheres, &mut Vec::from_iter(0..SPHERES as u32), &mut nodes);

    let mut windowless = ComputeTest::new()?;
    windowless.prepare::<Rays>()?;
    let world = windowless.app.world_mut();
    world.insert_resource(Field {
        spheres,
        bvh: nodes.into(),
    });
    world.run_system_cached::<Result, _, _>(shoot)?
}

fn shoot(mut gpu: Gpu, field: Res<Field>) -> Result {
    let aim = |shot: usize| Ray {
        origin: Vec3::new(0.0, 0.0, -150.0),
        direction: (Vec2::new((shot % 64) as f32, (shot / 64) as f32) - 31.5)
            .extend(80.0)
            .normalize(),
    };
    let mut job = Rays {
        bvh: field.bvh.share(),
        rays: (0..SHOTS).map(aim).collect(),
        hits: Vec::new(),
    };
    let mut checked = 0;
    for bounce in 1..=BOUNCES {
        let start = Instant::now();
        gpu.run_now(&mut job)?;
        let (time, cast) = (start.elapsed(), job.rays.len());

        for (ray, hit) in job.rays.iter().zip(&job.hits).step_by(64) {
            if !agrees(ray, hit, &field.spheres) {
                return Err(format!("the CPU finds another hit than sphere {}", hit.sphere).into());
            }
            checked += 1;
        }
        let hits = job
            .rays
            .iter()
            .zip(&job.hits)
            .filter(|(_, hit)| hit.sphere != MISS);
        job.rays = hits
            .map(|(ray, hit)| reflect(ray, hit.distance, field.spheres[hit.sphere as usize]))
            .collect();
        println!(
            "bounce {bounce}: {} of {cast} rays hit, in {time:.2?}",
            job.rays.len()
        );
    }
    println!("{checked} hits agree with the CPU");
    Ok(())
}

fn reflect(ray: &Ray, distance: f32, sphere: Vec4) -> Ray {
    let point = ray.origin + distance * ray.direction;
    let normal = (point - sphere.truncate()).normalize();
    Ray {
        origin: point + 0.01 * normal,
        direction: ray.direction.reflect(normal).normalize(),
    }
}

/// Whether trying every sphere finds a hit at the same distance.
fn agrees(ray: &Ray, hit: &Hit, spheres: &[Vec4]) -> bool {
    let distances = spheres.iter().filter_map(|sphere| {
        let to_center = sphere.truncate() - ray.origin;
        let along = to_center.dot(ray.direction);
        let depth = sphere.w * sphere.w - (to_center - along * ray.direction).length_squared();
        Some(along - depth.sqrt()).filter(|&distance| distance > 0.0)
    });
    distances
        .reduce(f32::min)
        .map_or(hit.sphere == MISS, |nearest| {
            (nearest - hit.distance).abs() < 0.01
        })
}

/// Splits at the median of the longest axis.
fn build(spheres: &[Vec4], chosen: &mut [u32], nodes: &mut Vec<BvhNode>) {
    let boxes = chosen
        .iter()
        .map(|&i| spheres[i as usize])
        .map(|s| (s.truncate() - s.w, s.truncate() + s.w));
    let (min, max) = boxes.fold((Vec3::MAX, Vec3::MIN), |all, one| {
        (all.0.min(one.0), all.1.max(one.1))
    });
    let (after, sphere) = (
        nodes.len() + 2 * chosen.len() - 1,
        if let [only] = *chosen { only } else { MISS },
    );
    nodes.push(BvhNode {
        min,
        after: after as u32,
        max,
        sphere,
    });
    if chosen.len() > 1 {
        let (axis, half) = ((max - min).max_position(), chosen.len() / 2);
        chosen.select_nth_unstable_by(half, |&a, &b| {
            spheres[a as usize][axis].total_cmp(&spheres[b as usize][axis])
        });
        let (near, far) = chosen.split_at_mut(half);
        build(spheres, near, nodes);
        build(spheres, far, nodes);
    }
}
