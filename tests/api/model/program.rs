//! A random program. It makes each call on the app and on the oracle, and compares what comes back.

use bevy::{ecs::world::DeferredWorld, prelude::*};
use bevy_compute::prelude::*;

use super::{
    jobs::{Kind, Values},
    oracle::{Job, Oracle},
};

const MODES: [ComputeMode; 3] = [
    ComputeMode::OnChange,
    ComputeMode::EveryFrame,
    ComputeMode::Manual,
];

pub struct Program {
    seed: u64,
    rng: fastrand::Rng,
    oracle: Oracle,
    tables: [GpuVec<u32>; 2],
    /// The job that others copy from, if they do. It is the first, and is never removed.
    source: Option<Entity>,
    /// The jobs that were requested in this frame, once for each time.
    requested: Vec<Entity>,
    /// The latest request that has been answered in this frame.
    answered: u64,
    /// The jobs that were given the other table in this frame.
    reshared: Vec<Entity>,
    pub is_ending: bool,
    /// Whether the GPU was waited for before this frame, so that when-ready answers are due too.
    pub is_gpu_done: bool,
    history: Vec<String>,
}

/// Says which program a job belongs to.
#[derive(Component)]
pub struct Of(pub u64);

impl Program {
    pub fn new(seed: u64, copies_across: bool, world: &mut World) -> Self {
        let mut program = Self {
            seed,
            rng: fastrand::Rng::with_seed(seed),
            oracle: Oracle::default(),
            tables: default(),
            source: None,
            requested: Vec::new(),
            answered: 0,
            reshared: Vec::new(),
            is_ending: false,
            is_gpu_done: false,
            history: Vec::new(),
        };
        if copies_across {
            program.insert(world, None, Kind::Plain, ComputeMode::Manual);
            program.source = Some(program.oracle.jobs[0].entity);
            program.run_now(world, 0);
        }
        program
    }

    /// A frame's calls, less those of [`start_producers`](Self::start_producers).
    pub fn act(&mut self, world: &mut World) {
        for _ in 0..self.rng.usize(..7) {
            let Some(index) = self.pick() else {
                return self.insert(world, None, Kind::Reader, ComputeMode::OnChange);
            };
            let Job {
                entity, kind, mode, ..
            } = self.oracle.jobs[index];
            match self.rng.u8(..20) {
                0..=4 => self.edit(&mut world.into(), index, true),
                5..=8 => self.request(world, index),
                9..=11 => self.patch(),
                12 => self.share(world, index),
                13 => {
                    let (kind, mode) = [
                        (Kind::Plain, self.mode()),
                        (Kind::Reader, self.mode()),
                        (Kind::Writer, ComputeMode::Manual),
                    ][self.rng.usize(..3)];
                    self.insert(world, None, kind, mode);
                }
                14 if !self.is_producer(index) => self.change_mode(world, index),
                15 if self.can_remove(index)
                    && (!self.is_producer(index) || mode == ComputeMode::Manual) =>
                {
                    self.insert(world, Some(index), kind, mode);
                }
                16 if self.can_remove(index) => {
                    self.note(format!("despawn {entity}"));
                    world.despawn(self.oracle.jobs.remove(index).entity);
                }
                17 | 18 => self.call_now(world, index),
                _ => {}
            }
        }
    }

    /// A producer that is owed a run goes ahead of every later request, of any program, with the values
    /// that it has at the end of the frame. So these calls come after all of a frame's requests.
    pub fn start_producers(&mut self, world: &mut World) {
        let (mode, producer) = (
            self.mode(),
            self.pick().filter(|&index| self.is_producer(index)),
        );
        match (self.rng.u8(..6), producer) {
            (0, _) => self.insert(world, None, Kind::Writer, mode),
            (1, Some(index)) if self.can_remove(index) => self.insert(
                world,
                Some(index),
                Kind::Writer,
                self.oracle.jobs[index].mode,
            ),
            (2 | 3, Some(index)) => self.change_mode(world, index),
            _ => {}
        }
    }

    /// Comes just before the app's extract.
    pub fn end_frame(&mut self) {
        self.note("end of frame".into());
        self.oracle.end_frame();
        self.requested.clear();
        self.reshared.clear();
        self.answered = 0;
    }

    /// Checks an event, and may edit a job in its observer. `result` is `None` for a failure.
    pub fn hear(
        &mut self,
        world: &mut DeferredWorld,
        entity: Entity,
        result: Option<(bool, Vec<u32>)>,
    ) {
        self.note(format!("event of {entity}"));
        let index = self
            .oracle
            .jobs
            .iter()
            .position(|job| job.entity == entity)
            .unwrap();
        let Some((answer, is_outdated)) = self.oracle.jobs[index].deliver() else {
            return self.check("an event that no run accounts for", Some(result), None);
        };
        self.check(
            "an event",
            result,
            answer.data.map(|data| (is_outdated, data)),
        );
        self.check_component(world, index);
        if let Some(request) = answer
            .request
            .filter(|_| self.oracle.jobs[index].delivery == ComputeDelivery::NextFrame)
        {
            self.check(
                "whether answers are in the order of their requests",
                request > self.answered,
                true,
            );
            self.answered = request;
        }
        match self.rng.u8(..12) {
            _ if self.is_ending => {}
            0 => self.edit(world, index, true),
            // Whether another job has its result yet is not promised, so its `data` is not built on.
            1 => self
                .pick()
                .into_iter()
                .for_each(|other| self.edit(world, other, false)),
            _ => {}
        }
    }

    /// Comes after a frame's events.
    pub fn check_frame(&self, world: &World) {
        for (index, job) in self.oracle.jobs.iter().enumerate() {
            self.check_component(world, index);
            if job.delivery == ComputeDelivery::NextFrame || self.is_gpu_done {
                self.check("the answers that are late", job.answers.len(), 0);
            }
        }
    }

    /// The most runs that any job has on the GPU.
    pub fn most_in_flight(&self) -> usize {
        self.oracle
            .jobs
            .iter()
            .map(|job| job.answers.len())
            .max()
            .unwrap_or(0)
    }

    pub fn finish(&mut self, world: &mut World) {
        (0..self.tables.len()).for_each(|table| self.read_table(world, table));
        self.oracle
            .jobs
            .drain(..)
            .for_each(|job| _ = world.despawn(job.entity));
    }

    fn insert(&mut self, world: &mut World, over: Option<usize>, kind: Kind, mode: ComputeMode) {
        let when_ready = if self.rng.u8(..3) == 0 {
            ComputeDelivery::WhenReady
        } else {
            ComputeDelivery::NextFrame
        };
        let old = over.map(|index| self.oracle.jobs.remove(index));
        let delivery = old.as_ref().map_or(when_ready, |old| old.delivery);
        let entity = old.map_or_else(
            || world.spawn((Of(self.seed), mode, delivery)).id(),
            |old| old.entity,
        );
        let values = Values {
            step: self.rng.u32(..),
            data: self.array(0),
            hidden: self.array(0),
            seed: self.rng.u32(..),
            ..default()
        };
        let table = self.rng.usize(..2);
        self.note(format!(
            "insert {kind:?} on {entity}, {mode:?}, {delivery:?}, table {table}"
        ));
        kind.insert(
            &mut world.entity_mut(entity),
            values.clone(),
            self.tables[table].share(),
        );
        self.oracle
            .jobs
            .push(Job::new(entity, kind, mode, delivery, table, values));
    }

    /// Every edit is to a new random value, since one that is undone cannot be seen.
    fn edit(&mut self, world: &mut DeferredWorld, index: usize, may_build_on_data: bool) {
        let (choice, word, array) = (self.rng.u8(..9), self.rng.u32(..), self.array(1));
        let (is_reader, source) = (self.oracle.jobs[index].kind == Kind::Reader, self.source);
        self.apply(
            world,
            index,
            &format!("edit {choice}"),
            |values| match choice {
                0 | 1 => values.step = word,
                2 => values.data.clone_from(&array),
                3 if may_build_on_data => {
                    values.data.resize(array.len(), 0);
                    values.data[0] = word;
                }
                4 => values.hidden.clone_from(&array),
                5 => values.seed = word,
                6 if is_reader => values.copies_hidden ^= true,
                7 if is_reader => values.source = source.xor(values.source),
                _ => {}
            },
        );
    }

    fn apply(
        &mut self,
        world: &mut DeferredWorld,
        index: usize,
        what: &str,
        edit: impl Fn(&mut Values),
    ) {
        let Job { entity, kind, .. } = self.oracle.jobs[index];
        self.note(format!("{what} of {entity}"));
        kind.edit(world, entity, |values, _| edit(values));
        self.oracle.jobs[index].edit(edit);
    }

    fn share(&mut self, world: &mut World, index: usize) {
        let (step, job) = (self.rng.u32(..), &mut self.oracle.jobs[index]);
        job.share_other_table();
        job.kind.edit(&mut world.into(), job.entity, |_, table| {
            *table = self.tables[job.table].share()
        });
        // Going back to the first table cannot be seen, unless something else changes too.
        let (entity, is_alone) = (job.entity, !self.reshared.contains(&job.entity));
        self.reshared.push(entity);
        self.apply(&mut world.into(), index, "other table", |values| {
            if !is_alone {
                values.step = step;
            }
        });
    }

    fn change_mode(&mut self, world: &mut World, index: usize) {
        let (mode, step, job) = (self.mode(), self.rng.u32(..), &mut self.oracle.jobs[index]);
        job.mode = mode;
        let mut entity = world.entity_mut(job.entity);
        match self.rng.u8(..3) {
            0 if mode == ComputeMode::OnChange => _ = entity.remove::<ComputeMode>(),
            1 if entity.contains::<ComputeMode>() => *entity.get_mut().unwrap() = mode,
            _ => _ = entity.insert(mode),
        }
        self.note(format!("mode {mode:?} of {}", entity.id()));
        if self.rng.bool() {
            self.apply(&mut world.into(), index, "step", |values| {
                values.step = step
            });
        }
    }

    fn patch(&mut self) {
        let (table, values) = (self.rng.usize(..2), self.array(1));
        let (vec, len) = (&mut self.tables[table], self.oracle.tables[table].len());
        match self.rng.u8(..4) {
            0 => {
                vec.resize(values.len() - 1);
                self.oracle
                    .patch(table, |own| own.resize(values.len() - 1, 0));
            }
            1 | 2 if len > 0 => {
                let start = self.rng.usize(..len);
                let values = &values[..values.len().min(len - start)];
                vec.set_slice(start, values).unwrap();
                self.oracle.patch(table, |own| {
                    own[start..][..values.len()].copy_from_slice(values)
                });
            }
            _ => {
                vec.push(values[0]);
                self.oracle.patch(table, |own| own.push(values[0]));
            }
        }
        self.note(format!("patch table {table}"));
    }

    fn request(&mut self, world: &mut World, index: usize) {
        let Job {
            entity,
            kind,
            delivery,
            ref answers,
            ..
        } = self.oracle.jobs[index];
        // Past its cap a job's runs wait, for a time that is not promised.
        if delivery == ComputeDelivery::NextFrame
            || answers.len() + 1 < ComputeDelivery::MAX_IN_FLIGHT as usize
        {
            self.note(format!("request {entity}"));
            self.requested.push(entity);
            kind.request(world, entity);
            self.oracle.request(index);
        }
    }

    fn call_now(&mut self, world: &mut World, index: usize) {
        let Job {
            entity,
            kind,
            table,
            ..
        } = self.oracle.jobs[index];
        match self.rng.u8(..3) {
            0 => self.read_table(world, table),
            1 => {
                self.note(format!("read now of {entity}"));
                let right = self.oracle.jobs[index]
                    .gpu
                    .as_ref()
                    .map(|gpu| gpu.hidden.clone());
                let not_on_gpu = ComputeError::NotOnGpu {
                    field: format!("{kind:?}::hidden"),
                };
                self.check(
                    "a read",
                    kind.read_hidden_now(world, entity),
                    right.ok_or(not_on_gpu),
                );
            }
            _ => self.run_now(world, index),
        }
    }

    fn run_now(&mut self, world: &mut World, index: usize) {
        let Job { entity, kind, .. } = self.oracle.jobs[index];
        self.note(format!("run now of {entity}"));
        let (ran, succeeds) = (kind.run_now(world, entity), self.oracle.run_now(index));
        let ran = ran.map_err(|error| matches!(error, ComputeError::CopyDoesNotFit { .. }));
        self.check("a run at once", ran, succeeds.then_some(()).ok_or(true));
        self.check_component(world, index);
    }

    fn read_table(&mut self, world: &mut World, table: usize) {
        self.note(format!("read now of table {table}"));
        let read = world.with_gpu(|gpu| gpu.read_vec_now(&self.tables[table], ..));
        self.check("a table", read, Ok(self.oracle.tables[table].clone()));
    }

    fn is_producer(&self, index: usize) -> bool {
        let job = &self.oracle.jobs[index];
        job.kind == Kind::Writer || Some(job.entity) == self.source
    }

    /// A removed job's requests end silently, and whether they had run by then is not promised.
    fn can_remove(&self, index: usize) -> bool {
        let Job { entity, kind, .. } = self.oracle.jobs[index];
        Some(entity) != self.source && !(kind == Kind::Writer && self.requested.contains(&entity))
    }

    fn pick(&mut self) -> Option<usize> {
        self.rng.choice(0..self.oracle.jobs.len())
    }

    fn mode(&mut self) -> ComputeMode {
        MODES[self.rng.usize(..3)]
    }

    /// Often of one length, so that jobs are alike.
    fn array(&mut self, shortest: usize) -> Vec<u32> {
        let len = if self.rng.bool() {
            16
        } else {
            self.rng.usize(shortest..40)
        };
        (0..len).map(|_| self.rng.u32(..)).collect()
    }

    fn note(&mut self, call: String) {
        self.history.push(call);
    }

    fn check_component(&self, world: &World, index: usize) {
        let job = &self.oracle.jobs[index];
        self.check("a component", &job.kind.get(world, job.entity), &job.rust);
    }

    fn check<T: PartialEq + std::fmt::Debug>(&self, what: &str, seen: T, right: T) {
        assert_eq!(
            seen,
            right,
            "{what}, in program {} after:\n{}",
            self.seed,
            self.history.join("\n")
        );
    }
}
