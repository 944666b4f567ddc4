//! Shaders print and assert to Bevy's log.

use std::sync::{Arc, Mutex};

use bevy::{
    log::{
        Level,
        tracing::{Dispatch, Event, Subscriber, field::Field, span, subscriber},
        tracing_subscriber::{Layer, Registry, layer::Context, prelude::*},
    },
    prelude::*,
};
use bevy_compute::{ShaderCheck, prelude::*};

use crate::support::{Bench, add, assert_mentions, set_fusion, shader};

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<(Level, String)>>>, Arc<Mutex<Vec<String>>>);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_new_span(&self, span: &span::Attributes, _: &span::Id, _: Context<S>) {
        span.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            let own =
                (field.name() == "job").then(|| format!("{} {value:?}", span.metadata().name()));
            self.1.lock().unwrap().extend(own);
        });
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        if event.metadata().target().starts_with("bevy_compute::") {
            event.record(&mut |_: &Field, message: &dyn std::fmt::Debug| {
                self.0
                    .lock()
                    .unwrap()
                    .push((*event.metadata().level(), format!("{message:?}")));
            });
        }
    }
}

/// What the crate logs during `work`, which is on this thread.
pub fn logged(work: impl FnOnce()) -> Vec<(Level, String)> {
    std::mem::take(&mut listen(work).0.lock().unwrap())
}

/// The name and job type of each span that has one.
pub fn spans(work: impl FnOnce()) -> Vec<String> {
    std::mem::take(&mut listen(work).1.lock().unwrap())
}

fn listen(work: impl FnOnce()) -> Lines {
    // With one subscriber alone, `tracing` would go by whichever thread first reaches a line.
    let (lines, _second) = (Lines::default(), Dispatch::new(Registry::default()));
    subscriber::with_default(Registry::default().with(lines.clone()), work);
    lines
}

#[derive(Component, AsComputeBindGroup)]
struct Talk(#[storage(0, staging)] Vec<i32>);

shader!(
    Talk,
    "#import bevy_compute::{assert, print_f32, print_i32, print_u32, print_vec4f, print_vec4i, print_vec4u}
    @group(0) @binding(0) var<storage, read_write> data: array<i32>;
    fn show(item: i32) {
        if item < 0 { print_i32(item); }
        if item == 1 {
            print_u32(4000000000u);
            print_f32(0.5);
            print_vec4u(vec4(1u, 2u, 3u, 4u));
            print_vec4i(vec4(-1));
            print_vec4f(vec4(1.0, 2.5, -3.0, 0.0));
        }
    }
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        show(data[id.x]);
        assert(data[id.x] < 100, u32(data[id.x]));
        data[id.x] += 1;
    }"
);

#[test]
fn values_come_with_their_entity_and_invocation_however_jobs_are_packed() {
    let mut bench = Bench::new();
    for (fusion, lens) in [
        (true, [64; 3]),
        (true, [3; 3]),
        (true, [5, 70, 3]),
        (false, [3; 3]),
    ] {
        set_fusion(&mut bench, fusion);
        let jobs = [0, 1, 2].map(|job| {
            let mut data = vec![0; lens[job]];
            data[job] = [-7, 0, 123][job];
            bench.spawn(Talk(data), ComputeMode::Manual)
        });
        jobs.into_iter()
            .for_each(|job| _ = bench.world().entity_mut(job).insert(ComputeMode::OnChange));
        assert_eq!(
            logged(|| bench.frames(4)),
            [
                (
                    Level::INFO,
                    format!("Talk on {}, invocation (0, 0, 0): -7", jobs[0])
                ),
                (
                    Level::ERROR,
                    format!(
                        "Talk on {}, invocation (2, 0, 0): an assertion failed, with 123",
                        jobs[2]
                    )
                ),
            ]
        );
        assert_eq!(bench.get::<Talk>(jobs[2]).0[..3], [1, 1, 124]);
    }
}

#[test]
fn each_kind_of_value_is_shown_in_order_by_the_end_of_a_run_at_once() {
    let mut bench = Bench::new();
    bench.prepare::<Talk>().unwrap();
    let lines = logged(|| {
        bench
            .world()
            .with_gpu(|gpu| gpu.run_now(&mut Talk(vec![0, 1])))
            .unwrap()
    });
    let values = [
        "4000000000",
        "0.5",
        "(1, 2, 3, 4)",
        "(-1, -1, -1, -1)",
        "(1.0, 2.5, -3.0, 0.0)",
    ];
    assert_eq!(
        lines,
        values.map(|value| (
            Level::INFO,
            format!("Talk on no entity, invocation (1, 0, 0): {value}")
        ))
    );
}

#[test]
fn a_flood_is_capped_and_does_not_crowd_out_an_assertion() {
    let mut bench = Bench::new();
    bench.spawn(Talk([vec![-2; 100_000], vec![100; 20]].concat()), ());
    let lines = logged(|| bench.frames(3));
    assert_eq!(lines.len(), 64 + 1 + 16 + 1);
    assert_eq!(
        lines[64],
        (Level::INFO, "99936 more values were printed".into())
    );
    assert_eq!(lines[81], (Level::ERROR, "4 more assertions failed".into()));
}

#[test]
fn a_shader_that_does_not_print_has_no_buffer_for_it() {
    let has_report = |modules: Vec<naga::Module>| {
        let mut variables = modules
            .iter()
            .flat_map(|module| module.global_variables.iter());
        variables.any(|(_, variable)| {
            variable
                .name
                .as_ref()
                .is_some_and(|name| name.starts_with("report"))
        })
    };
    let mut check = ShaderCheck::new();
    assert!(has_report(check.rewritten(&Talk(Vec::new())).unwrap()));
    assert!(!has_report(check.rewritten(&add(1, [])).unwrap()));
}

#[test]
fn an_entity_goes_by_its_name_too() {
    let mut bench = Bench::new();
    let job = bench.spawn(Talk(vec![-3]), Name::new("Left wheel"));
    let line = format!("Talk on \"Left wheel\" ({job}), invocation (0, 0, 0): -3");
    assert_eq!(logged(|| bench.frames(3)), [(Level::INFO, line)]);
}

#[test]
fn a_value_of_the_wrong_type_is_told_which_function_to_use() {
    #[derive(Component, AsComputeBindGroup)]
    struct Wrong(#[storage(0)] f32);
    shader!(
        Wrong,
        "#import bevy_compute::print_u32
        @group(0) @binding(0) var<storage, read_write> value: f32;
        @compute @workgroup_size(1) fn main() { print_u32(value); }"
    );
    assert_mentions(
        &check_shader::<Wrong>().unwrap_err().to_string(),
        &["print_u32(value)", "`print_f32`"],
    );
}
