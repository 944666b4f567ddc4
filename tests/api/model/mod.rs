//! Seeded random programs match a plain model on the CPU, value for value and event for event.
//!
//! Many run side by side in one app, so that their jobs are fused and their commands interleaved.

mod jobs;
mod oracle;
mod program;

use std::{collections::BTreeMap, ops::Range};

use bevy::{
    ecs::world::DeferredWorld,
    prelude::*,
    render::{pipelined_rendering::PipelinedRenderingPlugin, renderer::RenderDevice},
};
use bevy_compute::prelude::*;

use self::{
    jobs::{Kind, Values},
    program::{Of, Program},
};
use crate::support;

const FRAMES: usize = 12;

/// By seed.
#[derive(Resource, Default)]
struct Programs(BTreeMap<u64, Program>);

fn hear(mut world: DeferredWorld, entity: Entity, result: Option<(bool, Vec<u32>)>) {
    let Some(&Of(seed)) = world.get(entity) else {
        return;
    };
    let mut program = world.resource_mut::<Programs>().0.remove(&seed).unwrap();
    program.hear(&mut world, entity, result);
    world.resource_mut::<Programs>().0.insert(seed, program);
}

fn each(world: &mut World, mut visit: impl FnMut(&mut Program, &mut World)) {
    let mut programs = std::mem::take(&mut world.resource_mut::<Programs>().0);
    programs
        .values_mut()
        .for_each(|program| visit(program, world));
    world.resource_mut::<Programs>().0 = programs;
}

fn play(world: &mut World) {
    each(world, |program, world| program.check_frame(world));
    for act in [Program::act, Program::start_producers] {
        each(world, |program, world| {
            if !program.is_ending {
                act(program, world);
            }
        });
    }
    each(world, |program, _| program.end_frame());
}

fn run(seeds: Range<u64>, pipelined: bool, copies_across: bool) {
    let mut test = support::start_with(default(), |app| {
        jobs::add_plugins(app, hear);
        app.init_resource::<Programs>()
            .add_systems(Update, play)
            .add_observer(|run: On<ComputeFailed>, world: DeferredWorld| {
                assert!(
                    matches!(run.error, ComputeError::CopyDoesNotFit { .. }),
                    "{}",
                    run.error
                );
                hear(world, run.entity, None);
            });
        if pipelined {
            app.add_plugins(PipelinedRenderingPlugin);
        }
    })
    .unwrap();
    compile_shaders(&mut test, copies_across);
    let (mut rng, mut next) = (fastrand::Rng::with_seed(seeds.start), seeds.start);
    while next < seeds.end {
        let end = seeds.end.min(next + [1, 5, 80, 150][rng.usize(..4)]);
        let world = test.app.world_mut();
        world.resource_mut::<ComputeSettings>().fusion = end - next > 5 || rng.bool();
        let programs = (next..end)
            .map(|seed| (seed, Program::new(seed, copies_across, world)))
            .collect();
        world.insert_resource(Programs(programs));

        for frame in 0..=FRAMES {
            let world = test.app.world_mut();
            // Otherwise when-ready runs come when they do.
            let waits = frame == FRAMES
                || world
                    .resource::<Programs>()
                    .0
                    .values()
                    .any(|program| program.most_in_flight() > 2);
            if waits {
                world
                    .resource::<RenderDevice>()
                    .poll(wgpu::PollType::wait_indefinitely())
                    .unwrap();
            }
            each(world, |program, _| {
                (program.is_ending, program.is_gpu_done) = (frame + 1 >= FRAMES, waits)
            });
            test.app.update();
        }
        each(test.app.world_mut(), Program::finish);
        test.app.insert_resource(Programs::default()).update();
        next = end;
    }
}

/// A job of each kind stays, idle, to keep each plan from being forgotten.
fn compile_shaders(test: &mut ComputeTest, copies_across: bool) {
    let world = test.app.world_mut();
    let mut spawn = |kind: Kind, copies_hidden, source| {
        let mut entity = world.spawn_empty();
        kind.insert(
            &mut entity,
            Values {
                copies_hidden,
                source,
                ..default()
            },
            default(),
        );
        entity.id()
    };
    let source = copies_across.then_some(spawn(Kind::Plain, false, None));
    spawn(Kind::Writer, false, None);
    for (copies_hidden, source) in [(false, None), (true, None), (false, source), (true, source)] {
        spawn(Kind::Reader, copies_hidden, source);
    }
    test.update_until(|world| (world.resource::<ComputeStats>().runs == 6).then_some(()))
        .unwrap();
}

macro_rules! configurations {
    ($($name:ident: $index:literal, $pipelined:literal, $copies_across:literal;)*) => {$(
        mod $name {
            #[test]
            fn a_few_hundred_programs() {
                super::run($index * 25_000..$index * 25_000 + 250, $pipelined, $copies_across);
            }

            #[test]
            #[ignore = "long"]
            fn a_quarter_of_100_000_programs() {
                super::run($index * 25_000..($index + 1) * 25_000, $pipelined, $copies_across);
            }
        }
    )*};
}

configurations! {
    plain: 0, false, false;
    pipelined: 1, true, false;
    with_copies_across_jobs: 2, false, true;
    pipelined_with_copies_across_jobs: 3, true, true;
}
