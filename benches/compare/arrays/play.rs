//! The game's side: it checks each job's result and changes its input, whoever does the computing.

use std::{collections::VecDeque, time::Instant};

use bevy::{
    diagnostic::FrameCount,
    ecs::{batching::BatchingStrategy, component::Mutable},
    prelude::*,
};

use super::{
    element::Element,
    scene,
    workload::{Changes, Workload, stamp},
};
use crate::{
    app,
    meter::{Figures, Meter},
};

/// A component with an input and, some frames later, its output.
pub trait Job<E>: Component<Mutability = Mutable> {
    fn new(input: Vec<E>, work: &Workload, world: &mut World) -> impl Bundle + use<Self, E>;
    fn input(&self) -> &[E];
    fn output(&self) -> &[E];
    fn edit(&mut self, edit: impl FnOnce(&mut [E]));
}

/// A job type. These are functions and not systems, so that a hundred types cost the game nothing.
#[derive(Clone, Copy)]
pub struct Kind<E> {
    spawn: fn(&mut World, Vec<E>, &Workload) -> Entity,
    parts: fn(&World, Entity) -> (&[E], &[E]),
    stamp: fn(&mut World, Entity, u32),
}

impl<E: Element> Kind<E> {
    pub fn of<J: Job<E>>() -> Self {
        Self {
            spawn: |world, input, work| {
                let job = J::new(input, work, world);
                world.spawn(job).id()
            },
            parts: |world, entity| {
                world
                    .get::<J>(entity)
                    .map(|job| (job.input(), job.output()))
                    .unwrap()
            },
            stamp: |world, entity, frame| {
                world
                    .get_mut::<J>(entity)
                    .unwrap()
                    .edit(|input| stamp(input, frame))
            },
        }
    }
}

#[derive(Resource)]
struct Game<E> {
    work: Workload,
    /// Each with the frame of its last change, oldest first.
    jobs: VecDeque<(Entity, Kind<E>, u32)>,
    /// How many frames more than one a result may take.
    lag: u32,
    /// What new jobs take their inputs from.
    inputs: Vec<Vec<E>>,
    rng: fastrand::Rng,
}

/// The frame from which inputs change. Without it they do not.
#[derive(Resource)]
struct Playing(u32);

#[derive(Resource)]
struct Seen;

/// Spawns the jobs, of each of `kinds` in turn. With [`Changes::All`] they must all be a `J`.
pub fn spawn<E: Element, J: Job<E>>(app: &mut App, work: Workload, kinds: &[Kind<E>], lag: u32) {
    let mut rng = fastrand::Rng::new();
    let jobs = kinds.iter().cycle().take(work.jobs).map(|&kind| {
        let mut input = work.random_input(&mut rng);
        stamp(&mut input, 0);
        ((kind.spawn)(app.world_mut(), input, &work), kind, 0)
    });
    let jobs = jobs.collect();
    let spare = if matches!(work.changes, Changes::Respawn(_)) {
        100
    } else {
        0
    };
    let inputs = (0..spare).map(|_| work.random_input(&mut rng)).collect();
    app.insert_resource(Game {
        work,
        jobs,
        lag,
        inputs,
        rng,
    });
    let is_playing = resource_exists::<Playing>;
    match work.changes {
        Changes::All => app.add_systems(Update, change_all::<E, J>.run_if(is_playing)),
        _ => app.add_systems(Update, change_some::<E>.run_if(is_playing)),
    };
}

pub fn setup(app: &mut App, work: &Workload) {
    if work.has_scene {
        scene::add(app);
    }
}

pub fn measure<E: Element>(mut app: App, meter: Meter) -> Figures {
    app::frames_until(&mut app, all_are_right::<E>);
    let play =
        |app: &mut App| _ = app.insert_resource(Playing(app.world().resource::<FrameCount>().0));
    play(&mut app);
    let figures = meter.time(|| app.update());
    app.world_mut().remove_resource::<Playing>();
    // As a game's systems see it. Bevy's own readbacks come at the end of a frame.
    let watch = |world: &mut World| {
        if all_are_right::<E>(world) {
            world.insert_resource(Seen);
        }
    };
    let delay = app::frames_until(app.add_systems(Update, watch), |world| {
        world.contains_resource::<Seen>()
    });
    Figures { delay, ..figures }
}

/// The time from the first frame to the first results, shaders and pipelines included.
pub fn first_result<E: Element>(mut app: App, meter: Meter) -> Figures {
    let start = Instant::now();
    app::frames_until(&mut app, all_are_right::<E>);
    meter.stop(start.elapsed())
}

fn all_are_right<E: Element>(world: &mut World) -> bool {
    let Game { work, jobs, .. } = world.resource::<Game<E>>();
    // The newest are the likeliest to be waiting.
    jobs.iter().rev().all(|&(entity, kind, _)| {
        let (input, output) = (kind.parts)(world, entity);
        output.first() == Some(&work.result_of(input[0])) && work.is_right(input, output)
    })
}

fn change_all<E: Element, J: Job<E>>(
    mut jobs: Query<&mut J>,
    game: Res<Game<E>>,
    frame: Res<FrameCount>,
    playing: Res<Playing>,
) {
    let (work, lag, frame) = (game.work, game.lag, frame.0);
    let is_under_way = frame > playing.0 + lag;
    jobs.par_iter_mut()
        .batching_strategy(BatchingStrategy::new().min_batch_size(2000))
        .for_each(|mut job| {
            let is_recent = || (1..=1 + lag).any(|delay| work.is_from(job.output(), frame - delay));
            assert!(!is_under_way || is_recent(), "a result is wrong or late");
            job.edit(|input| stamp(input, frame));
        });
}

fn change_some<E: Element>(world: &mut World) {
    let frame = world.resource::<FrameCount>().0;
    world.resource_scope(|world, game: Mut<Game<E>>| {
        let Game {
            work,
            jobs,
            lag,
            inputs,
            rng,
        } = game.into_inner();
        let (count, respawns) = (work.runs_in_a_frame(), !inputs.is_empty());
        for taken in 0..count {
            // Those that were changed gather at the end, so none is picked twice.
            let pick = if respawns {
                0
            } else {
                rng.usize(..jobs.len() - taken)
            };
            jobs.swap(0, pick);
            let (mut entity, kind, changed) = jobs.pop_front().unwrap();
            let is_due = frame > changed + *lag;
            assert!(
                !is_due || work.is_from((kind.parts)(world, entity).1, changed),
                "a result is wrong or late"
            );
            if respawns {
                world.despawn(entity);
                entity = (kind.spawn)(world, inputs[rng.usize(..inputs.len())].clone(), work);
            }
            (kind.stamp)(world, entity, frame);
            jobs.push_back((entity, kind, frame));
        }
    });
}
