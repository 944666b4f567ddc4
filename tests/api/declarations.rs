//! A shader imports its bindings from the Rust struct.

use bevy::{
    asset::RenderAssetUsages, image::ToExtents, prelude::*, render::render_resource::ShaderType,
};
use bevy_compute::{binding_declarations, prelude::*};
use wgpu::{TextureDimension, TextureFormat};

use crate::support::{self, Bench, assert_mentions, run_both_ways, shader};

#[derive(ShaderType, WgslType, Clone, Debug, Default, PartialEq)]
struct Body {
    position: Vec3,
    mass: f32,
    uv0: Vec2,
    #[shader(align(32))]
    spin: Spin,
    #[shader(size(12))]
    age: u32,
    history: [u32; 2],
}

#[derive(ShaderType, WgslType, Clone, Debug, Default, PartialEq)]
struct Spin {
    axes: Mat3,
}

#[derive(ShaderType, WgslType, Clone, Debug, Default, PartialEq)]
struct Totals {
    #[wgsl(atomic)]
    bins: [u32; 2],
    last: f32,
}

#[derive(ShaderType, WgslType)]
struct FrameInfo {
    twice: f32,
}

impl From<&Step> for FrameInfo {
    fn from(job: &Step) -> Self {
        Self {
            twice: 2.0 * job.time,
        }
    }
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, Default, PartialEq)]
#[uniform(5, FrameInfo)]
struct Step {
    #[uniform(0)]
    time: f32,
    #[uniform(0)]
    wind: Vec3,
    #[storage(1, staging, dispatch)]
    bodies: Vec<Body>,
    #[storage(2, staging, atomic)]
    count: u32,
    #[storage(3, staging)]
    totals: Totals,
    #[storage(4, read_only)]
    ages2: Vec<u32>,
}

shader!(
    Step,
    "#import bevy_compute::bindings::{Body, uniforms, bodies, count, totals, ages2, frame_info}
    fn moved(body: Body) -> vec3f { return body.position + body.spin.axes * uniforms.wind * uniforms.time; }
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        bodies[id.x].position = moved(bodies[id.x]);
        bodies[id.x].uv0_.y = bodies[id.x].mass;
        bodies[id.x].history[1] = bodies[id.x].age + ages2[id.x];
        atomicAdd(&count, 1u);
        atomicAdd(&totals.bins[id.x % 2u], 10u);
        if id.x == 0u { totals.last = frame_info.twice; }
    }"
);

#[test]
fn structs_merged_uniforms_atomics_and_padding_agree() {
    let body = Body {
        mass: 4.0,
        age: 7,
        spin: Spin {
            axes: Mat3::from_diagonal(Vec3::splat(3.0)),
        },
        ..default()
    };
    let job = Step {
        time: 2.0,
        wind: Vec3::Y,
        bodies: vec![body.clone(); 3],
        ages2: vec![100; 3],
        ..default()
    };
    let body = Body {
        position: 6.0 * Vec3::Y,
        uv0: 4.0 * Vec2::Y,
        history: [0, 107],
        ..body
    };
    let right = Step {
        bodies: vec![body; 3],
        count: 3,
        totals: Totals {
            bins: [20, 10],
            last: 4.0,
        },
        ..job.clone()
    };
    assert_eq!(run_both_ways(vec![job; 3]), vec![right; 3]);
}

#[derive(Component, AsComputeBindGroup)]
struct Bright {
    #[texture(0, dispatch)]
    #[sampler(1)]
    source: Handle<Image>,
    #[storage_texture(2, staging, image_format = R32Uint)]
    marks: Handle<Image>,
    #[storage(3, append = count)]
    found: AppendVec<UVec2>,
    #[storage(4)]
    count: u32,
}

shader!(
    Bright,
    "#import bevy_compute::bindings
    @compute @workgroup_size(8, 8)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        let place = (vec2f(id.xy) + 0.5) / vec2f(textureDimensions(bindings::source));
        if textureSampleLevel(bindings::source, bindings::source_sampler, place, 0.0).r > 0.5 {
            bindings::found[atomicAdd(&bindings::count, 1u)] = id.xy;
            textureStore(bindings::marks, id.xy, vec4(9u));
        }
    }"
);

#[test]
fn images_and_appends_are_declared() {
    assert_eq!(
        binding_declarations::<Bright>()
            .unwrap()
            .lines()
            .skip(1)
            .collect::<Vec<_>>(),
        [
            "@group(0) @binding(0) var source: texture_2d<f32>;",
            "@group(0) @binding(1) var source_sampler: sampler;",
            "@group(0) @binding(2) var marks: texture_storage_2d<r32uint, write>;",
            "@group(0) @binding(3) var<storage, read_write> found: array<vec2u>;",
            "@group(0) @binding(4) var<storage, read_write> count: atomic<u32>;",
        ]
    );
    let mut bench = Bench::new();
    let [source, marks] = [
        (TextureFormat::Rgba8Unorm, 255),
        (TextureFormat::R32Uint, 0),
    ]
    .map(|(format, red)| {
        let bytes = vec![0, 0, 0, 0, red, 0, 0, 0];
        bench.world().add_asset(Image::new(
            UVec2::new(2, 1).to_extents(),
            TextureDimension::D2,
            bytes,
            format,
            RenderAssetUsages::default(),
        ))
    });
    let job = bench
        .run(Bright {
            source,
            marks,
            found: AppendVec::with_capacity(2),
            count: 0,
        })
        .unwrap();
    assert_eq!(*job.found, [UVec2::X]);
    assert_eq!(
        bench
            .world()
            .resource::<Assets<Image>>()
            .get(&job.marks)
            .unwrap()
            .data,
        Some(vec![0, 0, 0, 0, 9, 0, 0, 0])
    );
}

#[test]
fn a_type_with_no_declaration_is_an_error_that_says_what_to_add() {
    #[derive(ShaderType)]
    struct Bare {
        value: u32,
    }

    #[derive(Component, AsComputeBindGroup)]
    struct Job {
        #[storage(0)]
        items: Vec<Bare>,
    }
    shader!(
        Job,
        "#import bevy_compute::bindings::items\n@compute @workgroup_size(1) fn main() { items[0].value = 1u; }"
    );

    let error = support::start()
        .run(Job {
            items: vec![Bare { value: 0 }],
        })
        .err()
        .unwrap();
    assert_mentions(&error.to_string(), &["`Job::items`", "#[derive(WgslType)]"]);
    assert_eq!(check_shader::<Job>(), Err(error));
}

#[test]
fn a_generic_job_and_a_tuple_are_declared() {
    #[derive(Component, AsComputeBindGroup, Debug, PartialEq)]
    struct Double<T: ShaderValue + WgslType>(#[storage(0, staging)] Vec<T>);
    impl<T: ShaderValue + WgslType> Compute for Double<T> {
        fn compute_shader() -> bevy::shader::ShaderRef {
            wgsl!(
                "#import bevy_compute::bindings::field_0
                @compute @workgroup_size(64)
                fn main(@builtin(global_invocation_id) id: vec3u) { field_0[id.x] += field_0[id.x]; }"
            )
        }
    }

    let mut test = support::start();
    assert_eq!(test.run(Double(vec![-3])), Ok(Double(vec![-6])));
    assert_eq!(
        test.run(Double(vec![Vec3::ONE])),
        Ok(Double(vec![Vec3::splat(2.0)]))
    );
}

#[test]
fn a_name_that_wgsl_reserves_gets_an_underscore() {
    #[derive(ShaderType, WgslType, Debug, PartialEq)]
    struct Seeker {
        target: u32,
    }
    #[derive(Component, AsComputeBindGroup)]
    struct Seek {
        #[uniform(0)]
        filter: u32,
        #[storage(1, staging)]
        active: Vec<Seeker>,
    }
    shader!(
        Seek,
        "#import bevy_compute::bindings::{active_, filter_}
        @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) { active_[id.x].target_ &= filter_; }"
    );
    let job = Seek {
        filter: 6,
        active: vec![Seeker { target: 3 }],
    };
    assert_eq!(
        crate::support::start().run(job).unwrap().active,
        [Seeker { target: 2 }]
    );
}
