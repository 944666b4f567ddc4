//! The shapes of struct that the derive takes.

use bevy::{prelude::*, render::render_resource::ShaderType, shader::ShaderRef};
use bevy_compute::prelude::*;

use crate::support::{ADD, Rig, Seen::Done, shader};

#[test]
fn a_generic_job_is_one_type_for_each_parameter() {
    trait Number: ShaderValue {
        const WGSL: &str;
    }
    impl Number for u32 {
        const WGSL: &str = "u32";
    }
    impl Number for Vec3 {
        const WGSL: &str = "vec3f";
    }

    #[derive(Component, AsComputeBindGroup)]
    struct Add<T: Number, const N: usize>
    where
        T: Clone,
    {
        #[uniform(0)]
        step: T,
        #[storage(1, staging, dispatch)]
        data: Vec<T>,
        #[storage(2)]
        unused: [T; N],
    }
    impl<T: Number + Clone, const N: usize> Compute for Add<T, N> {
        fn compute_shader() -> ShaderRef {
            wgsl!(ADD.replace("u32", T::WGSL).leak())
        }
    }

    let mut test = crate::support::start();
    assert_eq!(
        test.run(Add {
            step: 2,
            data: vec![1],
            unused: [0; 2]
        })
        .unwrap()
        .data,
        [3]
    );
    let job = Add {
        step: Vec3::X,
        data: vec![Vec3::Y, Vec3::Z],
        unused: [Vec3::ZERO],
    };
    assert_eq!(
        test.run(job).unwrap().data,
        [Vec3::X + Vec3::Y, Vec3::X + Vec3::Z]
    );
}

#[test]
fn flags_can_stand_alone_and_unbound_fields_can_be_anything() {
    #[derive(Component, AsComputeBindGroup)]
    struct Tuple(
        Box<dyn Fn() -> u32 + Send + Sync>,
        #[uniform(0, visibility(compute))] u32,
        #[storage(1)]
        #[staging]
        #[copy_src]
        Vec<u32>,
    );
    shader!(Tuple, ADD);
    let job = crate::support::start()
        .run(Tuple(Box::new(|| 9), 1, vec![1]))
        .unwrap();
    assert_eq!((job.0(), job.2), (9, vec![2]));
}

#[test]
fn len_follows_a_chain_and_a_fixed_array() {
    #[derive(Component, AsComputeBindGroup)]
    struct Chain {
        #[storage(2, staging, len = r#ref)]
        last: Vec<u32>,
        #[storage(1, len = first)]
        r#ref: Vec<u32>,
        #[storage(0, read_only)]
        first: [u32; 3],
    }
    shader!(
        Chain,
        "@group(0) @binding(0) var<storage, read> first: array<u32, 3>;
         @group(0) @binding(1) var<storage, read_write> middle: array<u32>;
         @group(0) @binding(2) var<storage, read_write> last: array<u32>;
         @compute @workgroup_size(64)
         fn main(@builtin(global_invocation_id) id: vec3u) {
             middle[id.x] = first[id.x] * 10u;
             last[id.x] = middle[id.x] + arrayLength(&middle);
         }"
    );
    let job = crate::support::start()
        .run(Chain {
            last: vec![],
            r#ref: vec![],
            first: [1, 2, 3],
        })
        .unwrap();
    assert_eq!((job.last, job.r#ref), (vec![13, 23, 33], vec![]));
}

#[test]
fn a_uniform_can_be_converted_from_the_whole_struct() {
    #[derive(Component, AsComputeBindGroup)]
    #[uniform(0, Step)]
    struct Named {
        name: String,
        #[storage(1, staging)]
        data: Vec<u32>,
    }
    #[derive(ShaderType)]
    struct Step {
        size: u32,
    }
    impl From<&Named> for Step {
        fn from(job: &Named) -> Self {
            Self {
                size: job.name.len() as u32,
            }
        }
    }
    shader!(Named, ADD);
    let job = crate::support::start()
        .run(Named {
            name: "four".into(),
            data: vec![1],
        })
        .unwrap();
    assert_eq!(job.data, [5]);
}

/// Generated code must not lean on anything in scope.
#[no_implicit_prelude]
mod bare {
    #[derive(::bevy_compute::AsComputeBindGroup)]
    pub struct Bare {
        #[storage(0, read_only, dispatch)]
        pub input: ::std::vec::Vec<u32>,
        #[storage(1, staging, len = input)]
        pub output: ::std::vec::Vec<u32>,
    }
}

const _: bevy_compute::Field<bare::Bare, Vec<u32>> = bare::Bare::OUTPUT;

#[test]
fn a_converted_uniform_follows_the_results() {
    #[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
    #[uniform(0, u32)]
    struct Doubling(#[storage(1, staging)] Vec<u32>);
    impl From<&Doubling> for u32 {
        fn from(job: &Doubling) -> Self {
            job.0[0]
        }
    }
    shader!(Doubling, ADD);
    let mut rig = Rig::<Doubling>::ready();
    rig.spawn((Doubling(vec![1]), ComputeMode::EveryFrame));
    assert_eq!(rig.frames(4), [2, 4, 8].map(|x| Done(Doubling(vec![x]))));
}

#[test]
fn an_option_s_value_can_come_from_a_macro() {
    macro_rules! job {
        ($format:expr, $dimension:expr) => {
            #[derive(Component, AsComputeBindGroup)]
            struct Job(
                #[storage_texture(0, image_format = $format, dimension = $dimension)] Handle<Image>,
            );
        };
    }
    job!(R32Float, "3d");
    let text = bevy_compute::binding_declarations::<Job>().unwrap();
    assert!(
        text.contains("texture_storage_3d<r32float, write>"),
        "{text}"
    );
}
