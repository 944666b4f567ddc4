//! Several entry points, once, repeat, swap, counts, defs and constants.

use bevy::{
    prelude::*,
    shader::{ShaderDefVal, ShaderRef},
};
use bevy_compute::{MAX_PASSES, ShaderCheck, prelude::*};

use crate::support::{Bench, Particles, Rig, Seen::*, assert_mentions, run_both_ways};

/// A row of cells that each take a mix of their neighbours.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
struct Automaton {
    #[storage(0, read_only, staging, dispatch)]
    cells: Vec<u32>,
    #[storage(1, staging, len = cells)]
    next: Vec<u32>,
    steps: u32,
    rule: u32,
    bias: u32,
}

impl Compute for Automaton {
    fn compute_shader() -> ShaderRef {
        wgsl!(
            "override bias: u32 = 0;
             @group(0) @binding(0) var<storage, read> cells: array<u32>;
             @group(0) @binding(1) var<storage, read_write> next: array<u32>;
             @compute @workgroup_size(64)
             fn init(@builtin(global_invocation_id) id: vec3u) { next[id.x] = id.x * id.x; }
             @compute @workgroup_size(32)
             fn step(@builtin(global_invocation_id) id: vec3u) {
                 next[id.x] = cells[id.x - 1u] * #{RULE}u + cells[id.x + 1u] + bias;
             }"
        )
    }

    fn shader_defs() -> Vec<ShaderDefVal> {
        vec![ShaderDefVal::UInt("RULE".into(), 0)]
    }

    fn passes(&self, passes: &mut Passes) {
        if self.next.is_empty() {
            passes.once("init");
            passes.swap(Self::CELLS, Self::NEXT);
        }
        passes.repeat(self.steps, |passes| {
            passes
                .run("step")
                .def(ShaderDefVal::UInt("RULE".into(), self.rule))
                .constant("bias", self.bias);
            passes.swap(Self::CELLS, Self::NEXT);
        });
    }
}

impl Automaton {
    fn new(len: usize, steps: u32) -> Self {
        Self {
            cells: vec![0; len],
            next: vec![],
            steps,
            rule: 3,
            bias: 0,
        }
    }

    fn twin(mut self) -> Self {
        let len = self.cells.len();
        if self.next.is_empty() {
            self.next =
                std::mem::replace(&mut self.cells, (0..len as u32).map(|i| i * i).collect());
        }
        for _ in 0..self.steps {
            let at = |i: usize| self.cells.get(i).copied().unwrap_or(0);
            let next = (0..len).map(|i| {
                at(i.wrapping_sub(1))
                    .wrapping_mul(self.rule)
                    .wrapping_add(at(i + 1))
                    .wrapping_add(self.bias)
            });
            self.next = next.collect();
            std::mem::swap(&mut self.cells, &mut self.next);
        }
        self
    }
}

#[test]
fn init_and_steps_equal_a_cpu_twin_as_counts_defs_and_constants_change() {
    let mut rig = Rig::<Automaton>::ready();
    let mut twin = Automaton::new(200, 3);
    let job = rig.spawn(twin.clone());
    for (steps, rule, bias) in [(4, 3, 0), (0, 3, 0), (1, 5, 0), (101, 5, 7), (2, 3, 0)] {
        twin = twin.twin();
        assert_eq!(rig.wait_for(1), [Done(twin.clone())]);
        twin = Automaton {
            steps,
            rule,
            bias,
            ..twin
        };
        *rig.edit(job) = twin.clone();
    }
}

#[test]
fn jobs_with_the_same_passes_fuse() {
    let mut bench = Bench::new();
    let jobs: Vec<_> = (1..300)
        .map(|len| Automaton::new(len, 5 + len as u32 % 2))
        .collect();
    assert!(
        bench
            .run_all(jobs.clone())
            .unwrap()
            .into_iter()
            .eq(jobs.into_iter().map(Automaton::twin))
    );
    assert_eq!(bench.stats().dispatches, (1 + 5) + (1 + 6));
}

/// Does whatever passes it is given.
#[derive(Component, AsComputeBindGroup, Clone, Debug)]
struct Scripted {
    #[storage(0, staging, dispatch)]
    a: Vec<u32>,
    #[storage(1, staging)]
    b: Vec<u32>,
    #[storage(2, staging)]
    c: Vec<u32>,
    #[storage(3)]
    arguments: [u32; 3],
    size: UVec3,
    script: fn(&Scripted, &mut Passes),
}

impl PartialEq for Scripted {
    fn eq(&self, other: &Self) -> bool {
        (&self.a, &self.b, &self.c) == (&other.a, &other.b, &other.c)
    }
}

impl Compute for Scripted {
    fn compute_shader() -> ShaderRef {
        wgsl!(
            "#import bevy_compute::item_count
             @group(0) @binding(0) var<storage, read_write> a: array<atomic<u32>>;
             @group(0) @binding(1) var<storage, read_write> b: array<u32>;
             @group(0) @binding(3) var<storage, read_write> arguments: array<u32, 3>;
             fn mark(id: vec3u) {
                 let size = item_count();
                 atomicAdd(&a[(id.z * size.y + id.y) * size.x + id.x], 1u + id.x + 100u * id.y + 10000u * id.z);
             }
             @compute @workgroup_size(4, 2, 2) fn tiles(@builtin(global_invocation_id) id: vec3u) { mark(id); }
             @compute @workgroup_size(16) fn rows(@builtin(global_invocation_id) id: vec3u) { mark(id); }
             @compute @workgroup_size(4, 4)
             fn together(@builtin(global_invocation_id) id: vec3u) {
                 workgroupBarrier();
                 if all(id < item_count()) { mark(id); }
             }
             @compute @workgroup_size(1) fn add(@builtin(global_invocation_id) id: vec3u) { atomicAdd(&a[id.x], 1u); }
             @compute @workgroup_size(1) fn count() { arguments = array(b[0], b[1], 1u); }"
        )
    }

    fn passes(&self, passes: &mut Passes) {
        (self.script)(self, passes);
    }
}

fn scripted(size: UVec3, script: fn(&Scripted, &mut Passes)) -> Scripted {
    Scripted {
        a: vec![0; size.element_product() as usize],
        b: vec![],
        c: vec![],
        arguments: [0; 3],
        size,
        script,
    }
}

fn marks(size: UVec3) -> Vec<u32> {
    let mark =
        |i: u32| 1 + i % size.x + 100 * (i / size.x % size.y) + 10_000 * (i / size.x / size.y);
    (0..size.element_product()).map(mark).collect()
}

#[test]
fn counts_in_two_and_three_dimensions_are_exact() {
    let sizes = [
        UVec3::new(5, 3, 3),
        UVec3::new(17, 9, 1),
        UVec3::new(1, 1, 7),
        UVec3::new(4, 0, 2),
        UVec3::new(33, 1, 1),
    ];
    let scripts: [fn(&Scripted, &mut Passes); 3] = [
        |job, passes| _ = passes.run("tiles").over(job.size),
        |job, passes| _ = passes.run("rows").over(job.size),
        |job, passes| _ = passes.run("together").over(job.size),
    ];
    for script in scripts {
        let done = run_both_ways(sizes.map(|size| scripted(size, script)).into());
        assert!(done.into_iter().map(|job| job.a).eq(sizes.map(marks)));
    }
}

#[test]
fn raw_and_indirect_workgroup_counts_run_whole_workgroups() {
    let mut bench = Bench::new();
    let size = UVec3::new(12, 4, 2);
    let raw = scripted(size, |_, passes| {
        _ = passes.run("tiles").workgroups(UVec2::new(3, 2))
    });
    assert_eq!(bench.run(raw).unwrap().a, marks(size));

    let indirect = |groups: UVec2| Scripted {
        b: groups.to_array().into(),
        ..scripted(groups.extend(1) * UVec3::new(4, 2, 2), |_, passes| {
            passes.run("count").over(1);
            passes.run("tiles").indirect(Scripted::ARGUMENTS);
        })
    };
    for job in bench
        .run_all([UVec2::new(3, 2), UVec2::new(0, 1), UVec2::new(1, 5)].map(indirect))
        .unwrap()
    {
        assert_eq!(job.a, marks(job.size));
    }
}

#[test]
fn once_runs_once_for_each_insertion() {
    let job = || {
        scripted(UVec3::ONE, |_, passes| {
            passes.repeat(3, |passes| {
                passes.once("rows");
                passes.repeat(10, |passes| _ = passes.run("add"));
            });
        })
    };
    let mut rig = Rig::<Scripted>::ready();
    let entity = rig.spawn((job(), ComputeMode::Manual));
    for _ in 0..2 {
        rig.request(entity);
        rig.request(entity);
        let totals: Vec<_> = rig
            .wait_for(2)
            .into_iter()
            .map(|seen| if let Done(job) = seen { job.a[0] } else { 0 })
            .collect();
        assert_eq!(totals, [31, 61]);
        rig.world().entity_mut(entity).insert(job());
    }
}

#[test]
fn swaps_of_three_fields_and_a_clear_leave_each_where_it_should_be() {
    let job = |n: u32| Scripted {
        a: vec![n, 1],
        b: vec![n, 2],
        c: vec![n, 3],
        ..scripted(UVec3::ONE, |_, passes| {
            passes.swap(Scripted::A, Scripted::B);
            passes.swap(Scripted::B, Scripted::C);
            passes.clear(Scripted::B);
            passes.run("add");
        })
    };
    for (n, job) in (10..).zip(Bench::new().run_all([job(10), job(11)]).unwrap()) {
        assert_eq!([job.a, job.b, job.c], [[n + 1, 3], [0, 0], [n, 1]]);
    }
}

#[test]
fn a_pass_can_come_from_another_shader() {
    let job = Scripted {
        b: vec![5, 6],
        ..scripted(UVec3::new(2, 1, 1), |_, passes| {
            passes.run("add");
            passes.run_main().over(Scripted::B).shader(wgsl!(
                "@group(0) @binding(0) var<storage, read> a: array<u32>;
                 @group(0) @binding(1) var<storage, read_write> b: array<u32>;
                 @compute @workgroup_size(8)
                 fn main(@builtin(global_invocation_id) id: vec3u) { b[id.x] += 10u * a[id.x]; }"
            ));
        })
    };
    assert_eq!(ShaderCheck::new().of_job(&job), Ok(()));
    assert_eq!(Bench::new().run(job).unwrap().b, [15, 16]);
}

#[test]
fn mistakes_in_passes_are_errors_that_name_them() {
    let mut bench = Bench::new();
    let cases: [(fn(&Scripted, &mut Passes), &[&str]); 8] = [
        (
            |_, passes| _ = passes.run("tile"),
            &["no entry point `tile`", "`tiles`"],
        ),
        (
            |_, passes| _ = passes.run("add").constant("speed", 1),
            &["no `override speed`"],
        ),
        (
            |_, passes| passes.swap(Scripted::A, Scripted::B),
            &["`Scripted::a`, of 1 elements", "`Scripted::b`, of 0"],
        ),
        (
            |_, passes| passes.clear(Particles::POSITIONS),
            &["another job type"],
        ),
        (
            |_, passes| _ = passes.run("add").indirect(Scripted::A),
            &["`Scripted::a` is too small"],
        ),
        (
            |_, passes| _ = passes.run("add").over(UVec3::splat(1 << 30)),
            &["more than one dispatch can run"],
        ),
        (|_, passes| _ = passes.run("tiles"), &["2D or 3D count"]),
        (
            |_, passes| {
                passes.repeat(u32::MAX, |passes| {
                    passes.repeat(MAX_PASSES as u32, |passes| _ = passes.run("add"))
                })
            },
            &["at most 65536 steps"],
        ),
    ];
    for (script, parts) in cases {
        assert_mentions(&bench.error_of(scripted(UVec3::ONE, script)), parts);
    }
    assert!(
        ShaderCheck::new()
            .of_job(&scripted(UVec3::ONE, cases[0].0))
            .is_err()
    );
    assert_eq!(
        bench
            .run(scripted(UVec3::ONE, |_, passes| _ = passes.run("add")))
            .unwrap()
            .a,
        [1]
    );
}
