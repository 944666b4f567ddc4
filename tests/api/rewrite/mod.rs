//! The rewrite is a compiler pass. A kernel must give the same bytes however its jobs are packed, and
//! the same as on bare wgpu.

mod backends;
mod bare;
mod kernels;

use bevy::{
    prelude::*,
    render::{
        render_resource::{
            ShaderType,
            encase::{
                self,
                internal::{CreateFrom, WriteInto},
            },
        },
        renderer::RenderDevice,
    },
    shader::ShaderRef,
};
use bevy_compute::{ShaderCheck, prelude::*};

use self::kernels::{BINDINGS, Cooperation, Shape};
use crate::support::{self, set_fusion};

#[derive(ShaderType, Clone, Debug, PartialEq)]
struct Inner {
    word: u32,
    triple: UVec3,
    list: [u32; 3],
}

#[derive(ShaderType, Clone, Debug, PartialEq)]
struct Item {
    id: u32,
    inner: [Inner; 2],
    matrix: Mat3,
    pair: IVec2,
}

#[derive(ShaderType, Clone, Debug, PartialEq)]
struct Params {
    word: u32,
    rows: [UVec4; 2],
    matrix: Mat4,
}

#[derive(ShaderType, Clone, Debug, PartialEq)]
struct Totals {
    sum: u32,
    bins: [u32; 4],
}

#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Subject {
    #[uniform(0)]
    params: Params,
    #[storage(1, read_only)]
    items: Vec<Item>,
    #[storage(2, read_only)]
    words: Vec<u32>,
    #[storage(3, staging)]
    out: Vec<Item>,
    #[storage(4, staging)]
    counters: Vec<u32>,
    #[storage(5, staging)]
    totals: Totals,
    shader: Handle<Shader>,
    count: UVec3,
}

impl Compute for Subject {
    fn compute_shader() -> ShaderRef {
        ShaderRef::Default
    }

    fn passes(&self, passes: &mut Passes) {
        passes
            .run_main()
            .shader(self.shader.clone())
            .over(self.count);
    }
}

struct Random(fastrand::Rng);

impl Random {
    fn words<const N: usize>(&mut self) -> [u32; N] {
        std::array::from_fn(|_| self.0.u32(..))
    }

    fn floats<const N: usize>(&mut self) -> [f32; N] {
        std::array::from_fn(|_| self.0.u8(..20).into())
    }

    fn items(&mut self, len: u32) -> Vec<Item> {
        let item = |_| Item {
            id: self.0.u32(..),
            inner: [(); 2].map(|()| Inner {
                word: self.0.u32(..),
                triple: self.words().into(),
                list: self.words(),
            }),
            matrix: Mat3::from_cols_array(&self.floats()),
            pair: UVec2::from(self.words()).as_ivec2(),
        };
        (0..len).map(item).collect()
    }

    /// The sizes come from `sizes`, so that jobs can be alike in them alone.
    fn job(&mut self, shader: &Handle<Shader>, shape: Shape, sizes: u64) -> Subject {
        let mut sizes = fastrand::Rng::with_seed(sizes);
        let is_row = shape.workgroup.y * shape.workgroup.z == 1 && sizes.bool();
        let groups = if is_row {
            UVec3::new(sizes.u32(1..5), 1, 1)
        } else {
            UVec3::from([(); 3].map(|()| sizes.u32(1..3)))
        };
        let whole = groups * shape.workgroup;
        let count = whole
            - UVec3::from(
                shape
                    .workgroup
                    .to_array()
                    .map(|size| if shape.is_wild { sizes.u32(..size) } else { 0 }),
            );
        let out_len = if shape.is_wild {
            sizes.u32(1..whole.element_product() + 5)
        } else {
            whole.element_product()
        };
        Subject {
            params: Params {
                word: self.0.u32(..),
                rows: [(); 2].map(|()| self.words().into()),
                matrix: Mat4::from_cols_array(&self.floats()),
            },
            items: self.items(sizes.u32(1..9)),
            words: (0..sizes.u32(1..70)).map(|_| self.0.u32(..)).collect(),
            out: self.items(out_len),
            counters: (0..sizes.u32(1..6)).map(|_| self.0.u32(..)).collect(),
            totals: Totals {
                sum: 0,
                bins: self.words(),
            },
            shader: shader.clone(),
            count,
        }
    }
}

fn bytes_of(value: &(impl ShaderType + WriteInto)) -> Vec<u8> {
    let mut buffer = encase::StorageBuffer::new(Vec::new());
    buffer.write(value).unwrap();
    buffer.into_inner()
}

fn value_of<T: ShaderType + CreateFrom>(bytes: &[u8]) -> T {
    encase::StorageBuffer::new(bytes).create().unwrap()
}

/// `source` gives the text that is run on bare wgpu for an item count, and ours for `None`.
fn compare(
    test: &mut ComputeTest,
    seed: u64,
    shape: Shape,
    source: impl Fn(Option<UVec3>) -> String,
) {
    let (text, mut random) = (source(None), Random(fastrand::Rng::with_seed(seed)));
    let shader = test
        .app
        .world_mut()
        .add_asset(Shader::from_wgsl(text.clone(), "kernel.wgsl"));
    // Jobs that are all alike go in layers or densely, and others through the search.
    for sizes in [[0; 6], [1, 2, 2, 2, 3, 1]] {
        let jobs = sizes.map(|sizes| random.job(&shader, shape, 4 * seed + sizes));
        let [fused, alone] = [true, false].map(|fusion| {
            set_fusion(test, fusion);
            let before = test.app.world().resource::<ComputeStats>().dispatches;
            let done = test
                .run_all(jobs.clone())
                .unwrap_or_else(|error| panic!("kernel {seed}: {error}\n{text}"));
            assert_eq!(
                test.app.world().resource::<ComputeStats>().dispatches - before,
                if fusion { 1 } else { 6 }
            );
            done
        });
        assert!(
            fused == alone,
            "kernel {seed} differs when it is fused:\n{text}"
        );

        let Subject {
            params,
            items,
            words,
            out,
            counters,
            totals,
            count,
            ..
        } = &jobs[3];
        let buffers = [
            bytes_of(params),
            bytes_of(items),
            bytes_of(words),
            bytes_of(out),
            bytes_of(counters),
            bytes_of(totals),
        ];
        let workgroups = (count + shape.workgroup - 1) / shape.workgroup;
        let right = bare::run(
            test.app.world(),
            &source(Some(*count)),
            workgroups,
            &buffers,
            3,
        );
        let right = Subject {
            out: value_of(&right[0]),
            counters: value_of(&right[1]),
            totals: value_of(&right[2]),
            ..jobs[3].clone()
        };
        assert!(
            right != jobs[3] && fused[3] == right,
            "kernel {seed} differs from bare wgpu:\n{text}"
        );
    }
}

fn translate(check: &mut ShaderCheck, shape: Shape, text: &str) {
    let ShaderRef::Handle(shader) = wgsl!(text.to_owned().leak()) else {
        unreachable!()
    };
    let modules = check
        .rewritten(&Random(default()).job(&shader, shape, 0))
        .unwrap();
    assert_eq!(modules.len(), 2);
    modules.iter().for_each(|module| {
        backends::translate(module).unwrap_or_else(|error| panic!("{error}\n{text}"))
    });
}

fn has_subgroups(test: &ComputeTest) -> bool {
    test.app
        .world()
        .resource::<RenderDevice>()
        .features()
        .contains(wgpu::Features::SUBGROUP)
}

fn generated(seeds: std::ops::Range<u64>) {
    let (mut test, mut check) = (support::start(), ShaderCheck::new());

    for seed in seeds {
        let workgroup =
            [[64, 1, 1], [1, 1, 1], [7, 1, 1], [4, 4, 1], [3, 2, 2]][seed as usize % 5].into();
        let cooperation = [
            Cooperation::None,
            Cooperation::Workgroup,
            Cooperation::None,
            Cooperation::Subgroup,
        ][seed as usize % 4];
        let mut shape = Shape {
            workgroup,
            cooperation,
            is_wild: seed % 3 > 0,
        };
        translate(&mut check, shape, &kernels::write(seed, shape, None));
        if cooperation == Cooperation::Subgroup && !has_subgroups(&test) {
            shape.cooperation = Cooperation::Workgroup;
        }
        compare(&mut test, seed, shape, |guard| {
            kernels::write(seed, shape, guard)
        });
    }
}

#[test]
fn generated_kernels() {
    generated(0..20);
}

#[test]
#[ignore = "long"]
fn five_hundred_generated_kernels() {
    generated(20..520);
}

#[test]
fn written_kernels() {
    let uses_all = "fn everything() -> u32 { return atomicAdd(&totals.sum, 1u) * 0u + params.word + arrayLength(&items) + arrayLength(&words) + arrayLength(&out) + arrayLength(&counters); }";
    let kernels = [
        // A prefix sum in workgroup memory.
        "var<workgroup> sums: array<u32, 32>;
        @compute @workgroup_size(32)
        fn main(@builtin(local_invocation_index) lane: u32, @builtin(global_invocation_id) id: vec3u) {
            sums[lane] = words[id.x % arrayLength(&words)] + everything();
            for (var span = 1u; span < 32u; span *= 2u) {
                workgroupBarrier();
                let before = select(0u, sums[max(lane, span) - span], lane >= span);
                workgroupBarrier();
                sums[lane] += before;
            }
            if id.y + id.z == 0u { out[id.x].id = sums[lane]; }
        }",
        // A compare-exchange loop, and whole structs and matrices that are copied and multiplied.
        "@compute @workgroup_size(32)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            let counter = &counters[id.x % arrayLength(&counters)];
            var seen = atomicLoad(counter);
            loop {
                let attempt = atomicCompareExchangeWeak(counter, seen, seen + id.x);
                if attempt.exchanged { break; }
                seen = attempt.old_value;
            }
            atomicMax(&totals.bins[id.x % 4u], everything() * id.x);
            if id.y + id.z > 0u { return; }
            var item = items[id.x % arrayLength(&items)];
            item.matrix = transpose(item.matrix * out[id.x].matrix) * (params.matrix * vec4(1.0)).y;
            item.inner[id.x % 2u] = out[id.x].inner[1];
            out[id.x] = item;
        }",
        // The builtins of subgroups, in sums that do not depend on how large those are.
        "@compute @workgroup_size(32)
        fn main(
            @builtin(global_invocation_id) id: vec3u,
            @builtin(subgroup_id) subgroup: u32,
            @builtin(num_subgroups) count: u32,
            @builtin(subgroup_size) size: u32,
            @builtin(subgroup_invocation_id) lane: u32,
        ) {
            if id.y + id.z == 0u { out[id.x].id = everything() + subgroup * size + lane + 100u * min(count * size, 32u); }
        }",
        // Names that the rewrite has too.
        "const SIZE = 3u;
        struct Record { step: u32 }
        struct BevyComputeHead { other: u32 }
        var<private> bevy_compute_table: u32;
        var<private> bevy_compute_head: BevyComputeHead;
        fn bevy_compute_kernel(job: u32) -> Record { return Record(job * SIZE + bevy_compute_table); }
        fn bevy_compute_find(unit: u32) -> u32 { return unit + bevy_compute_head.other; }
        @compute @workgroup_size(32)
        fn bevy_compute_main(@builtin(global_invocation_id) global: vec3u) {
            bevy_compute_table = everything();
            if global.y + global.z == 0u { out[global.x].id = bevy_compute_find(bevy_compute_kernel(global.x).step); }
        }",
    ];
    let (mut test, mut check) = (support::start(), ShaderCheck::new());
    for (seed, kernel) in (0..).zip(kernels) {
        let text = [BINDINGS, uses_all, kernel].concat();
        let shape = Shape {
            workgroup: UVec3::new(32, 1, 1),
            cooperation: Cooperation::None,
            is_wild: false,
        };
        translate(&mut check, shape, &text);
        if !kernel.contains("subgroup") || has_subgroups(&test) {
            compare(&mut test, seed, shape, |_| text.clone());
        }
    }
}
