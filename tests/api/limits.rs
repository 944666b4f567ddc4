//! Each limit can be reached, and what is past it is refused quickly, under a cap on memory and time.

use bevy::{prelude::*, shader::ShaderRef};
use bevy_compute::{MAX_PASSES, MAX_PENDING, MAX_QUEUED_REQUESTS, prelude::*};

use crate::{
    isolation::{USUAL, isolated},
    support::{ADD, Add, Bench, Rig, Seen::*, add, assert_mentions, limits, shader},
};

#[derive(Component, AsComputeBindGroup)]
struct Shared(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
shader!(Shared, ADD);

#[test]
fn bytes_in_a_field() {
    #[derive(Component, AsComputeBindGroup)]
    struct Widen(
        #[storage(0, read_only)] GpuVec<u32>,
        #[storage(1, staging, len = 0)] Vec<Mat4>,
    );
    shader!(
        Widen,
        "@group(0) @binding(0) var<storage, read> input: array<u32>;
        @group(0) @binding(1) var<storage, read_write> output: array<mat4x4f>;
        @compute @workgroup_size(64) fn main() { output[input[0]] = mat4x4f(); }"
    );

    #[derive(Component, AsComputeBindGroup)]
    struct Append(#[storage(0, append = 1)] AppendVec<u32>, #[storage(1)] u32);
    shader!(
        Append,
        "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @group(0) @binding(1) var<storage, read_write> count: atomic<u32>;
        @compute @workgroup_size(1) fn main() { out[atomicAdd(&count, 1u)] = 1u; }"
    );

    isolated(USUAL, || {
        const MOST: usize = 32 << 20;
        let mut bench = Bench::with(limits(|_| {}), |_| {});
        let full = bench.run(Shared(3, GpuVec::zeroed(MOST))).unwrap().1;
        assert_eq!(
            bench
                .world()
                .with_gpu(|gpu| gpu.read_vec_now(&full, MOST - 1..)),
            Ok(vec![3])
        );
        for len in [MOST + 1, 1 << 32, (1 << 32) + 1, 1 << 62, usize::MAX] {
            let errors = [
                bench.error_of(Shared(1, GpuVec::zeroed(len))),
                bench.error_of(Append(AppendVec::with_capacity(len), 0)),
                bench
                    .world()
                    .with_gpu(|gpu| gpu.read_vec_now(&GpuVec::<u32>::zeroed(len), ..1))
                    .unwrap_err()
                    .to_string(),
            ];
            errors
                .iter()
                .for_each(|error| assert_mentions(error, &["at most 134217728"]));
        }
        assert_mentions(
            &bench.error_of(Widen(GpuVec::zeroed(MOST), Vec::new())),
            &["Widen::1", "2147483648 bytes"],
        );
        let mut mirrored = GpuVec::mirrored(vec![1, 2]);
        mirrored.resize(1 << 40);
        mirrored.push(5);
        assert_mentions(
            &bench.error_of(Shared(1, mirrored.share())),
            &["at most 134217728"],
        );
        mirrored.resize(3);
        assert_eq!(mirrored.mirror(), [1, 2, 0]);
        let too_long = vec![0; MOST + 1];
        assert_mentions(
            &bench.error_of(Add {
                data: too_long,
                ..add(1, [])
            }),
            &["Add::data", "134217732 bytes"],
        );
        assert_eq!(bench.run(add(1, [1])), Ok(add(1, [2])));
    });
}

#[test]
fn passes_in_a_run() {
    #[derive(Component, AsComputeBindGroup)]
    struct Nested(
        #[uniform(0)] u32,
        #[storage(1, staging, dispatch)] Vec<u32>,
        #[storage(2)] Vec<u32>,
        [u32; 2],
    );
    impl Compute for Nested {
        fn compute_shader() -> ShaderRef {
            wgsl!(ADD)
        }

        fn passes(&self, passes: &mut Passes) {
            passes.repeat(self.3[0], |passes| {
                passes.run_main();
                passes.repeat(self.3[1], |passes| {
                    passes.swap(Self::FIELD_1, Self::FIELD_2)
                });
            });
        }
    }

    isolated(USUAL, || {
        let (mut bench, job) = (Bench::new(), |counts| Nested(1, vec![0], vec![0], counts));
        // With an odd number of swaps, the two arrays take turns.
        assert_eq!(
            bench
                .run(job([256, MAX_PASSES as u32 / 256 - 1]))
                .unwrap()
                .1,
            [128]
        );
        for counts in [[1, MAX_PASSES as u32], [u32::MAX, 0], [u32::MAX, u32::MAX]] {
            assert_mentions(
                &bench.error_of(job(counts)),
                &["Nested", "at most 65536 steps"],
            );
        }
    });
}

#[test]
fn depth_of_imports() {
    isolated(USUAL, || {
        let (mut bench, mut kept) = (Bench::new(), Vec::<Handle<Shader>>::new());
        // Each imports the two before it, so following every path would never end.
        for depth in 1..=2000 {
            let call = |depth: i32| {
                if depth > 0 {
                    format!("level{depth}::value()")
                } else {
                    "0u".into()
                }
            };
            let imports: String = (1.max(depth - 2)..depth)
                .rev()
                .map(|depth| format!("#import level{depth}\n"))
                .collect();
            let source = format!(
                "#define_import_path level{depth}\n{imports}fn value() -> u32 {{ return {} + 1u; }}",
                call(depth - 1)
            );
            kept.push(
                bench
                    .world()
                    .add_asset(Shader::from_wgsl(source, format!("level{depth}.wgsl"))),
            );
        }
        let mut run = |depth: i32| {
            let source = format!(
                "#import level{depth}
                @group(0) @binding(0) var<storage, read_write> out: u32;
                @compute @workgroup_size(1) fn main() {{ out = level{depth}::value(); }}"
            );
            let shader = bench
                .world()
                .add_asset(Shader::from_wgsl(source, "main.wgsl"));
            bench
                .run(DynamicJob::new(shader).with("out", 0_u32))
                .map(|job| *job.get::<u32>("out").unwrap())
        };
        assert_eq!(run(64), Ok(64));
        for depth in [65, 2000] {
            assert_mentions(&run(depth).unwrap_err().to_string(), &["more than 64 deep"]);
        }
    });
}

#[test]
fn requests_that_wait_and_runs_in_flight() {
    isolated(USUAL, || {
        let mut rig = Rig::<Add>::ready();
        let job = rig.spawn((add(1, [0]), ComputeMode::Manual, ComputeDelivery::WhenReady));
        let value = rig.job(job).clone();
        let asked = rig.world().with_gpu(|gpu| {
            Ok((0..1_000_000)
                .filter(|_| gpu.request(job, &value).is_ok())
                .count())
        });
        assert_eq!(asked, Ok(MAX_QUEUED_REQUESTS as usize));
        assert_eq!(rig.frames(1), []);
        assert_eq!(rig.stats().runs, u64::from(ComputeDelivery::MAX_IN_FLIGHT));
        assert!(
            rig.wait_for(8)
                .iter()
                .zip(1..)
                .all(|(seen, runs)| *seen == Done(add(1, [runs])))
        );
    });
}

#[test]
fn futures_without_an_answer() {
    isolated(USUAL, || {
        let (mut bench, vec) = (Bench::new(), GpuVec::from(vec![5_u32]));
        bench.frames(1);
        let last = bench.world().with_gpu(|gpu| {
            let mut accepted = (0..MAX_PENDING)
                .map(|_| gpu.read_vec_async(&vec, ..))
                .last()
                .unwrap();
            assert_eq!(accepted.try_take(), None);
            Ok(gpu.read_vec_async(&vec, ..).try_take())
        });
        assert_mentions(
            &last.unwrap().unwrap().unwrap_err().to_string(),
            &["1048576 futures and surface draws"],
        );
    });
}
