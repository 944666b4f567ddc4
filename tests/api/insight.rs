//! A user can find out why a job has not run, why jobs are not fused, and what they cost.

use bevy::{
    diagnostic::{DiagnosticPath, DiagnosticsStore},
    ecs::entity_disabling::Disabled,
    prelude::*,
    render::{render_resource::ShaderType, renderer::RenderDevice},
    shader::ShaderRef,
};
use bevy_compute::{JobStatus, NotFused, Unfused, Wait, prelude::*};

use crate::support::{ADD, Add, Bench, add, limits, set_fusion, shader};

fn status<C: Compute>(bench: &mut Bench, entity: Entity) -> JobStatus {
    bench
        .world()
        .with_gpu(|gpu| gpu.status::<C>(entity))
        .unwrap()
}

#[derive(Component, AsComputeBindGroup)]
struct Writer(#[uniform(0)] u32, #[storage(1)] GpuVec<u32>);
shader!(Writer, ADD);

#[test]
fn a_job_says_where_it_stands() {
    let mut bench = Bench::new();
    let job = bench.spawn(add(1, [0]), ());
    let seen = [(); 3].map(|()| (status::<Add>(&mut bench, job), bench.frames(1)).0);
    assert_eq!(
        seen,
        [JobStatus::Due, JobStatus::OnGpu, JobStatus::UpToDate]
    );

    let manual = bench.spawn(
        add(1, [0]),
        (ComputeMode::Manual, ComputeDelivery::WhenReady),
    );
    let disabled = bench.spawn(add(1, [0]), Disabled);
    assert_eq!(status::<Add>(&mut bench, manual), JobStatus::NotRequested);
    (0..9).for_each(|_| _ = bench.world().entity_mut(manual).request_run::<Add>());
    bench.frames(1);
    assert_eq!(
        status::<Add>(&mut bench, manual),
        JobStatus::Waiting(Wait::RunsInFlight)
    );
    assert_eq!(
        status::<Add>(&mut bench, disabled).to_string(),
        "its entity is disabled"
    );
    bench.until(manual, |job: &Add| job.data == [9]);
    assert_eq!(status::<Add>(&mut bench, manual), JobStatus::NotRequested);

    let too_large = bench.spawn(Writer(1, GpuVec::zeroed(1 << 40)), ());
    bench.failures_after(2);
    assert!(matches!(
        status::<Writer>(&mut bench, too_large),
        JobStatus::Failed(ComputeError::TooLarge { .. })
    ));
    assert!(matches!(
        bench.world().with_gpu(|gpu| gpu.status::<Add>(too_large)),
        Err(ComputeError::NotAJob { .. })
    ));
}

#[test]
fn a_job_says_what_it_waits_for() {
    let mut bench = Bench::with(default(), |app| {
        _ = app.add_plugins(ComputePlugin::<DynamicJob>::default())
    });
    bench.prepare::<Writer>().unwrap();
    let (shader, vec) = (
        bench.world().resource::<Assets<Shader>>().reserve_handle(),
        GpuVec::<u32>::zeroed(1),
    );
    let first = bench
        .world()
        .spawn(
            DynamicJob::new(shader.clone())
                .with("step", 1_u32)
                .with("data", vec.share()),
        )
        .id();
    let second = bench.world().spawn(Writer(2, vec.share())).id();
    bench.frames(3);
    assert_eq!(
        status::<DynamicJob>(&mut bench, first),
        JobStatus::Waiting(Wait::Shader)
    );
    assert_eq!(
        status::<Writer>(&mut bench, second),
        JobStatus::Waiting(Wait::EarlierWork)
    );

    bench
        .world()
        .resource_mut::<Assets<Shader>>()
        .insert(&shader, Shader::from_wgsl(ADD, "late.wgsl"))
        .unwrap();
    let is_done = |world: &mut World| {
        world.with_gpu(|gpu| gpu.status::<Writer>(second)) == Ok(JobStatus::UpToDate)
    };
    bench
        .update_until(|world| is_done(world).then_some(()))
        .unwrap();
    assert_eq!(
        bench.world().with_gpu(|gpu| gpu.read_vec_now(&vec, ..)),
        Ok(vec![3])
    );
}

#[derive(Component, AsComputeBindGroup)]
struct Twice {
    #[uniform(0)]
    step: u32,
    #[storage(1, staging, dispatch)]
    data: Vec<u32>,
    #[storage(2)]
    counts: [u32; 3],
    is_indirect: bool,
}

impl Compute for Twice {
    fn compute_shader() -> ShaderRef {
        wgsl!([ADD, "@compute @workgroup_size(64) fn double(@builtin(global_invocation_id) id: vec3u) { data[id.x] *= 2u; }"].concat().leak())
    }

    fn passes(&self, passes: &mut Passes) {
        passes.run("main");
        let pass = passes.run("double");
        if self.is_indirect {
            pass.indirect(Self::COUNTS);
        }
    }
}

fn twice(is_indirect: bool) -> Twice {
    Twice {
        step: 1,
        data: vec![0; 1000],
        counts: [1; 3],
        is_indirect,
    }
}

#[derive(ShaderType)]
struct WithTail {
    first: u32,
    #[shader(size(runtime))]
    rest: Vec<u32>,
}

#[derive(Component, AsComputeBindGroup)]
struct Tailed(#[storage(0)] WithTail);
shader!(
    Tailed,
    "struct WithTail { first: u32, rest: array<u32> }
     @group(0) @binding(0) var<storage, read_write> all: WithTail;
     @compute @workgroup_size(1) fn main() { all.rest[0] = all.first; }"
);

#[test]
fn a_reason_names_a_job_that_it_is_about() {
    let mut bench = Bench::new();
    let [_, large, _] =
        [1, 1 << 20, 1].map(|len| bench.spawn(add(1, vec![0; len]), ComputeMode::EveryFrame));
    bench.frames(2);
    let why = bench
        .world()
        .with_gpu(|gpu| Ok(gpu.why_not_fused::<Add>()))
        .unwrap();
    assert_eq!(
        why,
        [NotFused {
            reason: Unfused::Large,
            example: Some(large)
        }]
    );
    assert!(
        why[0]
            .to_string()
            .ends_with(&format!("quicker alone (see {large})"))
    );
}

#[test]
fn a_job_says_that_it_waits_for_an_image_or_for_room() {
    #[derive(Component, AsComputeBindGroup)]
    struct Look(
        #[texture(0, dispatch)] Option<Handle<Image>>,
        #[storage(1, append = 2)] AppendVec<u32>,
        #[storage(2)] u32,
    );
    shader!(
        Look,
        "@group(0) @binding(0) var image: texture_2d<f32>;
         @group(0) @binding(1) var<storage, read_write> out: array<u32>;
         @group(0) @binding(2) var<storage, read_write> count: atomic<u32>;
         @compute @workgroup_size(1) fn main() { out[atomicAdd(&count, 1u)] = textureDimensions(image).x; }"
    );

    let mut bench = Bench::new();
    bench
        .world()
        .resource_mut::<ComputeSettings>()
        .append_budget = 4;
    bench
        .run(Look(None, AppendVec::with_capacity(1), 0))
        .unwrap();
    let [_, second] = [(); 2].map(|()| {
        bench
            .world()
            .spawn(Look(None, AppendVec::with_capacity(1), 0))
            .id()
    });
    bench.frames(1);
    assert_eq!(
        status::<Look>(&mut bench, second),
        JobStatus::Waiting(Wait::AppendBudget)
    );

    let never = std::future::pending::<Result<Image, std::io::Error>>();
    let image = bench.world().resource::<AssetServer>().add_async(never);
    let loading = bench.spawn(Look(Some(image), AppendVec::with_capacity(1), 0), ());
    bench.frames(4);
    assert_eq!(
        status::<Look>(&mut bench, loading),
        JobStatus::Waiting(Wait::Asset)
    );
}

#[test]
fn buffers_and_spans_have_the_user_s_names() {
    let mut bench = Bench::new();
    bench.spawn(add(1, [0]), ComputeMode::EveryFrame);
    bench.spawn(Writer(1, GpuVec::zeroed(1)), ());
    bench.frames(2);
    let spans = crate::printing::spans(|| bench.frames(1));
    assert_eq!(
        spans,
        ["write results", "gather", "record"].map(|name| format!("{name} \"Add\""))
    );

    let report = bench
        .world()
        .resource::<RenderDevice>()
        .wgpu_device()
        .generate_allocator_report()
        .unwrap();
    for label in ["Add::data", "Add::step", "GpuVec<u32>"] {
        assert!(
            report
                .allocations
                .iter()
                .any(|allocation| allocation.name == label),
            "no {label}"
        );
    }
}

#[test]
fn a_type_says_why_it_is_not_fused() {
    fn reasons<C: Compute>(bench: &mut Bench, jobs: impl IntoIterator<Item = C>) -> Vec<Unfused> {
        bench.run_all(jobs).unwrap();
        let all = bench.world().with_gpu(|gpu| Ok(gpu.why_not_fused::<C>()));
        all.unwrap().into_iter().map(|why| why.reason).collect()
    }

    let (bench, vec) = (&mut Bench::new(), GpuVec::zeroed(1));
    assert_eq!(
        reasons(bench, [add(1, vec![0; 1 << 20]), add(1, [0])]),
        [Unfused::Large]
    );
    assert_eq!(reasons(bench, [add(1, [0]), add(2, [0, 1])]), []);
    assert_eq!(
        reasons(bench, [0, 1].map(|_| Writer(1, vec.share()))),
        [Unfused::Ordered]
    );
    assert_eq!(
        reasons(bench, [0, 1].map(|_| Writer(1, GpuVec::zeroed(1)))),
        [Unfused::DifferentMemory]
    );
    assert_eq!(reasons(bench, [true, true].map(twice)), [Unfused::Indirect]);
    assert_eq!(reasons(bench, [false, false].map(twice)), []);
    assert_eq!(
        reasons(bench, [true, false].map(twice)),
        [Unfused::DifferentPasses]
    );
    assert_eq!(
        reasons(
            bench,
            [0, 1].map(|first| Tailed(WithTail {
                first,
                rest: vec![0]
            }))
        ),
        [Unfused::StructEndsInArray]
    );
    let few = &mut Bench::with(
        limits(|limits| limits.max_storage_buffers_per_shader_stage = 2),
        |_| {},
    );
    assert_eq!(
        reasons(few, [add(1, [0]), add(1, [0])]),
        [Unfused::TooManyBindings]
    );
    set_fusion(bench, false);
    assert_eq!(
        reasons(bench, [add(1, [0]), add(1, [0])]),
        [Unfused::TurnedOff]
    );
}

#[test]
fn diagnostics_have_each_frame_s_figures() {
    let mut bench = Bench::with(default(), |app| {
        _ = app.add_plugins(ComputeDiagnosticsPlugin)
    });
    let job = bench.spawn(twice(false), ComputeMode::EveryFrame);
    bench.until(job, |job: &Twice| job.data[0] == 14);
    let value = |bench: &mut Bench, name: &str| {
        bench
            .world()
            .resource::<DiagnosticsStore>()
            .get(&DiagnosticPath::new(format!("compute/{name}")))?
            .value()
    };
    let counts = ["runs", "dispatches", "submits", "uploaded", "downloaded"]
        .map(|name| value(&mut bench, name).unwrap());
    assert_eq!(counts, [1.0, 2.0, 1.0, 0.0, 4000.0]);
    assert_eq!(
        value(&mut bench, "memory"),
        Some(bench.stats().bytes_held as f64)
    );
    assert!(value(&mut bench, "waiting").unwrap() > 0.0);

    let times =
        ["gpu/Twice", "gpu/Twice/main", "gpu/Twice/double"].map(|name| value(&mut bench, name));
    if bench
        .world()
        .resource::<RenderDevice>()
        .features()
        .contains(wgpu::Features::TIMESTAMP_QUERY)
    {
        let [whole, first, second] = times.map(Option::unwrap);
        assert!(
            first > 0.0 && second > 0.0 && (whole - first - second).abs() < 1e-6,
            "{times:?}"
        );
    } else {
        assert_eq!(times, [None; 3]);
    }

    bench.edit::<Twice>(job).data[0] = 0;
    bench.frames(2);
    assert_eq!(value(&mut bench, "uploaded"), Some(4000.0));
}
