//! Values reach the shader, and come back, exactly.

use std::collections::VecDeque;

use bevy::{prelude::*, render::render_resource::ShaderType};
use bevy_compute::prelude::*;
use bytemuck::{Pod, Zeroable};

use crate::support::{Rig, Seen::*, run_both_ways, shader};

#[derive(ShaderType, Clone, Debug, PartialEq)]
struct Mixed {
    position: Vec3,
    mass: f32,
    uv: Vec2,
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Padded {
    #[uniform(0)]
    scale: f32,
    #[uniform(0)]
    shift: Vec3,
    #[uniform(0)]
    turn: Mat3,
    #[storage(1, staging, dispatch)]
    points: Vec<Vec3>,
    #[storage(2, staging)]
    bodies: Vec<Mixed>,
    #[storage(3, staging)]
    matrix: Mat3,
    #[storage(4, staging)]
    weights: Vec<f32>,
    #[storage(5, staging)]
    single: Vec3,
}

shader!(
    Padded,
    "struct Params { scale: f32, shift: vec3f, turn: mat3x3f }
     struct Mixed { position: vec3f, mass: f32, uv: vec2f }
     @group(0) @binding(0) var<uniform> params: Params;
     @group(0) @binding(1) var<storage, read_write> points: array<vec3f>;
     @group(0) @binding(2) var<storage, read_write> bodies: array<Mixed>;
     @group(0) @binding(3) var<storage, read_write> matrix: mat3x3f;
     @group(0) @binding(4) var<storage, read_write> weights: array<f32>;
     @group(0) @binding(5) var<storage, read_write> single: vec3f;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         points[id.x] = points[id.x].zxy + params.shift;
         let body = bodies[id.x];
         bodies[id.x] = Mixed(body.position.yzx, body.uv.y, vec2(body.mass, body.uv.x));
         weights[id.x] *= params.scale;
         if id.x == 0u {
             matrix = transpose(matrix) + params.turn;
             single = params.turn[arrayLength(&points) % 3u] + single.zyx;
         }
     }"
);

#[test]
fn padded_types_and_merged_uniforms_round_trip() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut job = |len: usize| {
        let mut number = || rng.i16(..) as f32;
        let mut vec3 = || Vec3::new(number(), number(), number());
        Padded {
            scale: 4.0,
            shift: vec3(),
            turn: Mat3::from_cols(vec3(), vec3(), vec3()),
            points: (0..len).map(|_| vec3()).collect(),
            bodies: (0..len)
                .map(|_| Mixed {
                    position: vec3(),
                    mass: vec3().x,
                    uv: vec3().xy(),
                })
                .collect(),
            matrix: Mat3::from_cols(vec3(), vec3(), vec3()),
            weights: (0..len).map(|_| vec3().x).collect(),
            single: vec3(),
        }
    };
    // The last is large enough to be converted in pieces.
    let jobs = vec![job(1), job(5), job(50_001)];
    let twin = |job: &Padded| Padded {
        points: job
            .points
            .iter()
            .map(|point| point.zxy() + job.shift)
            .collect(),
        bodies: (job.bodies.iter())
            .map(|body| Mixed {
                position: body.position.yzx(),
                mass: body.uv.y,
                uv: Vec2::new(body.mass, body.uv.x),
            })
            .collect(),
        matrix: job.matrix.transpose() + job.turn,
        weights: job
            .weights
            .iter()
            .map(|weight| weight * job.scale)
            .collect(),
        single: job.turn.col(job.points.len() % 3) + job.single.zyx(),
        ..job.clone()
    };
    let expected: Vec<_> = jobs.iter().map(twin).collect();
    assert!(run_both_ways(jobs) == expected);
}

#[test]
fn a_pod_type_that_rust_lays_out_differently_is_not_copied_raw() {
    /// 24 bytes on both sides, but the shader has `pair` at 8 and no `tail` at 20.
    #[derive(ShaderType, Pod, Zeroable, Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Shifted {
        head: f32,
        pair: Vec2,
        tail: f32,
    }
    #[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
    struct Swap(#[storage(0, staging)] Vec<Shifted>);
    shader!(
        Swap,
        "struct Shifted { head: f32, pair: vec2f, tail: f32 }
         @group(0) @binding(0) var<storage, read_write> items: array<Shifted>;
         @compute @workgroup_size(1)
         fn main(@builtin(global_invocation_id) id: vec3u) {
             let item = items[id.x];
             items[id.x] = Shifted(item.tail, item.pair.yx, item.head);
         }"
    );
    let job = |head, x, y, tail| {
        Swap(vec![
            Shifted {
                head,
                pair: Vec2::new(x, y),
                tail
            };
            3
        ])
    };
    assert_eq!(
        crate::support::start().run(job(1.0, 2.0, 3.0, 4.0)),
        Ok(job(4.0, 3.0, 2.0, 1.0))
    );
}

#[derive(ShaderType, Clone, Debug, PartialEq)]
struct Weighted {
    weight: Vec4,
    len: u32,
    #[shader(size(runtime))]
    values: Vec<f32>,
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Tailed(
    #[storage(0, staging)] Weighted,
    #[storage(1, read_only, dispatch)] [u32; 8],
);

shader!(
    Tailed,
    "struct Weighted { weight: vec4f, len: u32, values: array<f32> }
     @group(0) @binding(0) var<storage, read_write> data: Weighted;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         data.values[id.x] = data.values[id.x] * data.weight.w + data.values[id.x + 8u];
         data.len = arrayLength(&data.values);
     }"
);

#[test]
fn a_struct_that_ends_in_a_vec_has_its_exact_length() {
    let job = |len: u32, values: Vec<f32>| {
        Tailed(
            Weighted {
                weight: Vec4::splat(2.0),
                len,
                values,
            },
            [0; 8],
        )
    };
    let counting = |len: u32, factor: f32| (1..=len).map(|x| x as f32 * factor).collect();
    let mut rig = Rig::<Tailed>::ready();
    let (resized, _) = (
        rig.spawn(job(99, counting(8, 1.0))),
        rig.spawn(job(99, counting(2, 1.0))),
    );
    assert_eq!(
        rig.frames(2),
        [
            Done(job(8, counting(8, 2.0))),
            Done(job(2, counting(2, 2.0)))
        ]
    );
    for len in [7, 5, 0, 1] {
        rig.edit(resized).0.values = counting(len, 1.0);
        assert_eq!(rig.frames(2), [Done(job(len, counting(len, 2.0)))]);
    }
}

#[test]
fn other_collections_are_arrays_too() {
    #[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
    struct Queue(#[uniform(0)] u32, #[storage(1, staging)] VecDeque<u32>);
    shader!(Queue, crate::support::ADD);
    let jobs = vec![
        Queue(1, [1, 2].into()),
        Queue(1, [].into()),
        Queue(5, [0].into()),
    ];
    assert_eq!(
        run_both_ways(jobs),
        [
            Queue(1, [2, 3].into()),
            Queue(1, [].into()),
            Queue(5, [5].into())
        ]
    );
}
