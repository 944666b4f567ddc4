//! A struct that disagrees with its shader is an error that names both sides. None needs a GPU.

use bevy::{prelude::*, render::render_resource::ShaderType};
use bevy_compute::prelude::*;

use crate::support::{assert_mentions, shader};

/// Declares a job with these fields and a shader with these variables, all of them used.
macro_rules! mismatch {
    ($test:ident, { $($fields:tt)* }, $variables:literal, $body:literal, $parts:expr) => {
        #[test]
        fn $test() {
            #[derive(Component, AsComputeBindGroup)]
            struct Job { $($fields)* }
            shader!(Job, concat!($variables, "@compute @workgroup_size(1) fn main() {", $body, "}"));
            assert_mentions(&check_shader::<Job>().unwrap_err().to_string(), &$parts);
        }
    };
}

mismatch!(
    kind,
    { #[uniform(0)] ours: u32 },
    "@group(0) @binding(0) var<storage, read> theirs: u32;",
    "let x = theirs;",
    ["`Job::ours`", "`theirs`", "is `var<uniform>`", "is `var<storage, read>`"]
);

mismatch!(
    writes_a_read_only_field,
    { #[storage(0, read_only)] ours: u32 },
    "@group(0) @binding(0) var<storage, read_write> theirs: u32;",
    "theirs = 1u;",
    ["`Job::ours`", "`theirs`", "with `read_only`"]
);

mismatch!(
    cannot_write_a_staging_field,
    { #[storage(0, staging)] ours: u32 },
    "@group(0) @binding(0) var<storage, read> theirs: u32;",
    "let x = theirs;",
    ["`Job::ours`", "`theirs`", "without `read_only`"]
);

mismatch!(
    size,
    { #[uniform(0)] ours: Vec2 },
    "@group(0) @binding(0) var<uniform> theirs: vec4f;",
    "let x = theirs;",
    ["`Job::ours`", "`theirs`", "the size is 8 bytes in Rust and 16 in the shader"]
);

mismatch!(
    stride,
    { #[storage(0)] ours: Vec<[f32; 3]> },
    "@group(0) @binding(0) var<storage, read_write> theirs: array<vec3f>;",
    "let x = theirs[0];",
    ["`Job::ours`", "`theirs`", "stride is 12 bytes in Rust and 16 in the shader"]
);

mismatch!(
    scalar_type,
    { #[storage(0)] ours: Vec<f32> },
    "@group(0) @binding(0) var<storage, read_write> theirs: array<u32>;",
    "let x = theirs[0];",
    ["`Job::ours`", "`theirs`", "Rust holds `f32` and the shader `u32`"]
);

mismatch!(
    fixed_against_runtime_sized,
    { #[storage(0)] a: Vec<u32>, #[storage(1, dispatch)] b: [u32; 4] },
    "@group(0) @binding(0) var<storage, read_write> x: array<u32, 4>;
     @group(0) @binding(1) var<storage, read_write> y: array<u32>;",
    "x[0] = y[0];",
    ["`Job::a` and variable `x`: the field is a runtime-sized", "`Job::b` and variable `y`: the variable is a runtime-sized"]
);

mismatch!(
    merged_uniforms_in_another_order,
    { #[uniform(0)] count: u32, #[uniform(0)] speed: f32 },
    "struct Params { speed: f32, count: u32 } @group(0) @binding(0) var<uniform> params: Params;",
    "let x = params.speed;",
    ["`params`", "for `count` and member `speed`"]
);

mismatch!(
    variable_without_a_field,
    { #[storage(0, staging)] ours: u32 },
    "@group(0) @binding(1) var<storage, read_write> theirs: u32;",
    "theirs = 1u;",
    ["no field is bound to `theirs`, at `@binding(1)`"]
);

mismatch!(
    a_result_that_no_shader_could_give,
    { #[storage(0, staging)] absent: u32, #[storage(1, read_only, staging)] constant: u32 },
    "@group(0) @binding(1) var<storage, read> theirs: u32;",
    "let x = theirs;",
    ["`Job::absent` is read back", "`Job::constant` is read back"]
);

mismatch!(
    another_group,
    { #[storage(0)] ours: u32 },
    "@group(1) @binding(0) var<storage, read_write> theirs: u32;",
    "theirs = 1u;",
    ["`theirs` is in `@group(1)`"]
);

mismatch!(
    a_texture_where_a_buffer_is,
    { #[uniform(0)] ours: u32 },
    "@group(0) @binding(0) var theirs: texture_2d<f32>;",
    "let x = textureDimensions(theirs);",
    ["`Job::ours`", "`theirs`", "a sampled texture"]
);

#[derive(ShaderType)]
struct Tagged {
    tag: u32,
    at: Vec2,
}

#[derive(ShaderType, WgslType)]
struct Body {
    position: Vec3,
    mass: f32,
    velocity: Vec3,
    id: u32,
}

mismatch!(
    members_that_lie_in_each_other_s_padding,
    { #[storage(0)] ours: Vec<Tagged> },
    "struct Tagged { at: vec2f, tag: u32 } @group(0) @binding(0) var<storage, read_write> theirs: array<Tagged>;",
    "let x = theirs[0];",
    ["`Job::ours`", "`theirs`", "byte 12 is padding only in the shader, and byte 4 only in Rust"]
);

mismatch!(
    members_in_another_order,
    { #[storage(0)] ours: GpuVec<Body> },
    "struct Body { velocity: vec3f, mass: f32, position: vec3f, id: u32 } struct All { bodies: array<Body> }
     @group(0) @binding(0) var<storage, read_write> theirs: All;",
    "let x = theirs.bodies[0];",
    ["`Job::ours`", "for member `velocity`, the offset is 16 bytes in Rust and 0 in the shader"]
);

mismatch!(
    a_member_of_another_type,
    { #[uniform(0)] ours: [Body; 2] },
    "struct Body { p: vec3f, m: f32, v: vec3f, n: f32 } @group(0) @binding(0) var<uniform> theirs: array<Body, 2>;",
    "let x = theirs[0];",
    ["`Job::ours`", "for member `n`, Rust holds `u32` and the shader `f32`"]
);

#[test]
fn a_converted_uniform_is_checked_too() {
    #[derive(Component, AsComputeBindGroup)]
    #[uniform(0, Tagged)]
    struct Job;
    impl From<&Job> for Tagged {
        fn from(_: &Job) -> Self {
            Self {
                tag: 0,
                at: Vec2::ZERO,
            }
        }
    }
    shader!(
        Job,
        "struct Tagged { at: vec2f, tag: u32 } @group(0) @binding(0) var<uniform> theirs: Tagged;
        @compute @workgroup_size(1) fn main() { let x = theirs; }"
    );
    assert_mentions(
        &check_shader::<Job>().unwrap_err().to_string(),
        &["byte 12 is padding only in the shader"],
    );
}

#[derive(ShaderType, WgslType)]
struct Paddles {
    left_paddle: f32,
    right_paddle: f32,
}

mismatch!(
    a_paddle_is_not_padding,
    { #[uniform(0)] ours: Paddles },
    "struct Paddles { right_paddle: f32, left_paddle: f32 } @group(0) @binding(0) var<uniform> theirs: Paddles;",
    "let x = theirs;",
    ["for member `right_paddle`"]
);

#[test]
fn the_same_numbers_can_be_grouped_and_padded_in_other_ways() {
    #[derive(ShaderType, WgslType)]
    struct Spelt {
        at: Vec3,
        _pad: u32,
        to: Vec3,
    }
    #[derive(Component, AsComputeBindGroup)]
    struct Job(
        #[uniform(0)] Tagged,
        #[uniform(1)] Spelt,
        #[uniform(2)] Spelt,
        #[storage(3)] Body,
        #[uniform(4)] Vec4,
    );
    shader!(
        Job,
        "struct Tagged { tag: u32, unused: f32, at: vec2f }
         struct Implied { at: vec3f, to: vec3f, pad0: f32 }
         struct Spelt { at: vec3f, padding: f32, to: vec3f }
         struct Body { position: vec4f, velocity: array<f32, 3>, id: atomic<u32> }
         struct Color { r: f32, g: f32, b: f32, a: f32 }
         @group(0) @binding(0) var<uniform> a: Tagged;
         @group(0) @binding(1) var<uniform> b: Implied;
         @group(0) @binding(2) var<uniform> c: Spelt;
         @group(0) @binding(3) var<storage, read_write> d: Body;
         @group(0) @binding(4) var<uniform> e: Color;
         @compute @workgroup_size(1) fn main() { d.position.x = a.at.x + b.at.x + c.at.x + e.r; }"
    );
    assert_eq!(check_shader::<Job>(), Ok(()));
}
