//! When results arrive.

use bevy::prelude::*;
use bevy_compute::prelude::*;

use crate::support::{
    Add, Log, Particles, Rig, Seen::*, add, particles, shader, with_and_without_pipelining,
};

#[test]
fn written_in_one_frame_and_read_in_the_next() {
    #[derive(Resource, Default)]
    struct Found(Vec<u32>);

    with_and_without_pipelining(|pipelining| {
        let mut rig = Rig::<Add>::ready_with(default(), |app| {
            pipelining(app);
            let look = |job: Single<&Add>, mut found: ResMut<Found>| found.0.push(job.data[0]);
            let write = |mut job: Single<&mut Add>| job.data[0] *= 10;
            app.init_resource::<Found>()
                .add_systems(
                    RunFixedMainLoop,
                    look.in_set(RunFixedMainLoopSystems::BeforeFixedMainLoop),
                )
                .add_systems(Last, write);
        });
        rig.spawn(add(1, [1]));
        rig.frames(4);
        assert_eq!(rig.world().resource::<Found>().0, [1, 11, 111, 1111]);
    });
}

#[test]
fn a_run_each_frame_gives_every_result_in_order() {
    with_and_without_pipelining(|pipelining| {
        for delivery in [ComputeDelivery::NextFrame, ComputeDelivery::WhenReady] {
            let mut rig = Rig::<Particles>::ready_with(default(), pipelining);
            let fresh = || particles(1, vec![0; 200_000]);
            let job = rig.spawn((fresh(), ComputeMode::Manual, delivery));
            for _ in 0..30 {
                rig.request(job);
                rig.app.update();
            }
            let firsts = rig.wait_for(30).into_iter().map(|seen| match seen {
                Done(job) => job.first,
                _ => 0,
            });
            assert!(firsts.eq(1..=30));
        }
    });
}

#[test]
fn when_ready_runs_in_flight_are_capped() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual, ComputeDelivery::WhenReady));
    (0..16).for_each(|_| rig.request(job));
    rig.app.update();
    assert_eq!(rig.stats().runs, u64::from(ComputeDelivery::MAX_IN_FLIGHT));
    assert!(
        rig.wait_for(16)
            .into_iter()
            .eq((1..=16).map(|n| Done(add(1, [n]))))
    );
}

#[test]
fn answers_stay_in_order_when_the_delivery_changes() {
    let mut rig = Rig::<Add>::ready();
    let job = rig.spawn((add(1, [0]), ComputeMode::Manual));
    for delivery in [ComputeDelivery::WhenReady, ComputeDelivery::NextFrame].repeat(5) {
        rig.world().entity_mut(job).insert(delivery);
        rig.request(job);
        rig.request(job);
        rig.app.update();
    }
    assert!(
        rig.wait_for(20)
            .into_iter()
            .eq((1..=20).map(|n| Done(add(1, [n]))))
    );
}

/// Takes many frames on any adapter: each item is a long chain of dependent steps.
#[derive(Component, AsComputeBindGroup, Clone, Debug, PartialEq)]
pub struct Slow {
    #[storage(0)]
    pub state: Vec<u32>,
    #[storage(1, staging)]
    pub runs: u32,
}

shader!(
    Slow,
    "@group(0) @binding(0) var<storage, read_write> state: array<u32>;
     @group(0) @binding(1) var<storage, read_write> runs: u32;
     @compute @workgroup_size(64)
     fn main(@builtin(global_invocation_id) id: vec3u) {
         var x = state[id.x];
         for (var i = 0u; i < 50000u; i++) { x = (x ^ (x >> 7u)) * 747796405u + i; }
         state[id.x] = x;
         if id.x == 0u { runs += 1u; }
     }"
);

impl Slow {
    pub fn for_adapter(world: &World) -> Self {
        Self {
            state: vec![1; if is_software(world) { 1 << 10 } else { 1 << 23 }],
            runs: 0,
        }
    }
}

fn is_software(world: &World) -> bool {
    world
        .resource::<bevy::render::renderer::RenderAdapterInfo>()
        .device_type
        == wgpu::DeviceType::Cpu
}

#[test]
fn frames_go_on_while_a_slow_job_runs_and_its_runs_merge() {
    let mut rig = Rig::<Slow>::ready();
    let (software, slow) = (is_software(rig.world()), Slow::for_adapter(rig.world()));
    let job = rig.spawn((slow, ComputeMode::EveryFrame, ComputeDelivery::WhenReady));

    let mut frames = 0;
    // Mesa's software driver holds any submit, the renderer's too, until the one before is done.
    while rig.job(job).runs < 2 || (!software && frames < rig.stats().runs + 5) {
        assert!(rig.stats().runs < 200, "each frame waited for its run");
        rig.app.update();
        frames += 1;
        let answered = rig.world().resource::<Log<Slow>>().0.len() as u64;
        assert!(rig.stats().runs <= answered + u64::from(ComputeDelivery::MAX_IN_FLIGHT));
    }
}
