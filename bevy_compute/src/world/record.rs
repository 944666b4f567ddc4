//! Hands the frame's commands to the executor, step by step, and fails those that cannot be done.

use std::sync::Arc;

use bevy::{ecs::world::World, platform::collections::HashMap};

use super::{
    backend::Backend,
    tables::Tables,
    waves::{Grouped, RunList, Scheduled, Waves},
};
use crate::{
    ComputeError,
    commands::{Action, Command, JobCommand, JobId, Patches, Run, SharedPlan, Ticket},
    declare::{layout::JobLayout, plan::Inputs},
    executor::{
        answer::{Answer, Outcome},
        group::{Group, Member, Runs},
    },
    schedule::{BatchId, Step},
};

/// Patches that could not be applied. They go back to their arrays, to be tried again.
#[derive(Default)]
struct Unpatched {
    errors: HashMap<u64, Arc<ComputeError>>,
    patches: Vec<Patches>,
}

pub(super) struct Recorder<'a> {
    pub tables: &'a mut Tables,
    pub backend: &'a mut Backend,
    /// The rest of the Compute World.
    pub own_world: &'a mut World,
    pub fusion: bool,
}

impl Recorder<'_> {
    pub fn record_all(&mut self, waves: Waves) {
        let mut unpatched = Unpatched::default();
        for (step @ Step { batch, .. }, wave) in waves.by_step {
            for patches in wave.patches {
                let earlier = unpatched.errors.get(&patches.vec.id).cloned();
                let executor = self
                    .backend
                    .executor
                    .as_mut()
                    .map_err(|error| error.clone());
                let recorded = earlier
                    .map_or(executor, Err)
                    .and_then(|e| e.record_patches(batch, &patches).map_err(Arc::new));
                if let Err(error) = recorded {
                    unpatched.errors.insert(patches.vec.id, error);
                    unpatched.patches.push(patches);
                }
            }
            wave.groups
                .into_values()
                .for_each(|group| self.record_group(step, group, &unpatched));
            self.backend
                .executor
                .iter_mut()
                .for_each(|executor| executor.end_step(batch));
        }

        let is_later = |command: &mut Command| {
            command
                .as_patches()
                .is_some_and(|(_, patches)| unpatched.errors.contains_key(&patches.vec.id))
        };
        for command in self.tables.queue.extract_if(.., is_later) {
            if let Command::Patch(_, patches) = command {
                unpatched.patches.push(patches);
            }
        }
        unpatched
            .patches
            .into_iter()
            .rev()
            .for_each(Patches::put_back);
    }

    fn record_group(
        &mut self,
        step @ Step { batch, .. }: Step,
        Grouped {
            mut independent,
            others,
        }: Grouped,
        unpatched: &Unpatched,
    ) {
        let (first, run) = match independent.first() {
            Some(list) => (list.members[0].job, Some(&list.members[0].run)),
            None => (others[0].command.job, others[0].command.action.as_run()),
        };
        let (table, plan) = (self.tables.table(first), run.map(|run| run.plan.clone()));
        let (layout, job_type) = (table.layout.clone(), table.typed.id);
        let plan = plan
            .as_ref()
            .map(|plan| plan.as_deref().unwrap_or(SharedPlan::main()));
        let kernels = plan
            .and_then(|plan| table.plans.status(plan).clone()?.ok())
            .unwrap_or_default();

        let mut admitted = RunList::default();
        others.into_iter().for_each(|scheduled| {
            self.record_unless_run(batch, scheduled, &layout, unpatched, &mut admitted)
        });
        let Some(plan) = plan else {
            return;
        };
        let group = Group {
            job_type,
            layout: &layout,
            plan: &plan.plan,
            kernels: &kernels,
            fusion: self.fusion,
        };
        // The main plan was checked when it was compiled, except against what a job shares.
        let needs_checks = plan.id != SharedPlan::MAIN_ID || !layout.shared.is_empty();
        if needs_checks {
            independent
                .iter_mut()
                .chain([&mut admitted])
                .for_each(|list| self.weed(batch, group, list));
        }
        let lists = independent
            .iter()
            .map(|list| list.runs(true))
            .chain([admitted.runs(false)]);
        self.record_runs(
            batch,
            group,
            &lists.filter(|list| list.len() > 0).collect::<Vec<_>>(),
        );
        let (frame, notes) = (self.tables.frame, &mut self.tables.table_mut(first).fusion);
        notes.add_group(frame, step, first);
        notes.reasons.extend(
            self.backend
                .executor
                .iter_mut()
                .flat_map(|executor| executor.take_unfused()),
        );
        // These hold no plan or shared data, so they can be left for the next gather to fill or drop.
        if !needs_checks {
            self.tables
                .table_mut(first)
                .spare_members
                .extend(independent.into_iter().map(|list| list.members));
        }
    }

    /// Fails a command that cannot be done, records a read, and adds a run to `admitted`.
    fn record_unless_run<'w>(
        &mut self,
        batch: BatchId,
        mut scheduled: Scheduled<'w>,
        layout: &JobLayout,
        unpatched: &Unpatched,
        admitted: &mut RunList<'w>,
    ) {
        if let (Some(job), Action::Run(run)) = (
            self.tables.job_mut(scheduled.command.job),
            &mut scheduled.command.action,
        ) {
            let had_failed = job.failure.take().is_some();
            job.catch_up(run);
            // `EveryFrame` went to sleep on that failure.
            if had_failed {
                self.tables
                    .table_mut(scheduled.command.job)
                    .rows
                    .wake_job(scheduled.command.job);
            }
        }
        let obstacle = self.obstacle(&scheduled, unpatched);
        let Scheduled {
            command:
                JobCommand {
                    ticket,
                    mut job,
                    action,
                },
            data,
            outside,
        } = scheduled;
        let executor = obstacle.map_or_else(
            || {
                self.backend
                    .executor
                    .as_mut()
                    .map_err(|error| error.clone())
            },
            Err,
        );
        match (action, executor) {
            (Action::Run(run), Ok(executor)) => {
                if job.is_loose() {
                    job = executor.memory.place_loose(job, admitted.members.len());
                }
                admitted.push(
                    Member {
                        ticket,
                        job,
                        run,
                        outside: outside.ok().flatten(),
                    },
                    data,
                );
            }
            (Action::Read(read), executor) => {
                let outcome = executor
                    .and_then(|executor| Ok(executor.record_read(batch, job, layout, &read)?));
                self.answer(
                    batch,
                    Answer {
                        ticket,
                        job,
                        is_run: false,
                        outcome: outcome.unwrap_or_else(Outcome::Failed),
                    },
                );
            }
            (Action::Run(run), Err(error)) => {
                self.fail(batch, (ticket, job), Some(&run), run.inputs(), error)
            }
            (Action::Refuse(error, inputs), _) => self.fail(
                batch,
                (ticket, job),
                None,
                inputs.as_deref().unwrap_or(Inputs::NONE),
                error,
            ),
        }
    }

    /// Fails the runs that do not pass the executor's checks, and takes them out.
    fn weed(&mut self, batch: BatchId, group: Group, list: &mut RunList) {
        let mut sound = RunList::default();
        for (member, data) in list.members.drain(..).zip(list.data.drain(..)) {
            let is_as_the_last = sound
                .members
                .last()
                .is_some_and(|last| member.outside.is_none() && member.is_like(last));
            let executor = self
                .backend
                .executor
                .as_ref()
                .ok()
                .filter(|_| !is_as_the_last);
            match executor.and_then(|executor| executor.check(group, &member).err()) {
                Some(error) => self.fail_member(batch, &member, error),
                None => sound.push(member, data),
            }
        }
        *list = sound;
    }

    /// Why a command cannot be done, now that those before it have been.
    fn obstacle(
        &mut self,
        scheduled: &Scheduled,
        unpatched: &Unpatched,
    ) -> Option<Arc<ComputeError>> {
        let Scheduled {
            command, outside, ..
        } = scheduled;
        let own = match &command.action {
            Action::Refuse(error, _) => Some(error),

            Action::Run(run) => self.tables.job(command.job).and_then(|job| job.voids(run)),
            Action::Read(_) => None,
        };
        let inputs = command.action.inputs();
        let of_patches = || {
            inputs
                .vecs
                .iter()
                .find_map(|(_, vec)| unpatched.errors.get(&vec.id))
        };
        let error = own.or(outside.as_ref().err()).or_else(of_patches).cloned();
        if !command.action.is_run() {
            return error;
        }
        self.tables.heirs.remove(&command.job);
        error.or_else(|| {
            let (producer, inherited) = self.tables.inherited(command.job, inputs)?;
            self.tables
                .heirs
                .extend((!command.job.is_loose()).then_some((command.job, producer)));
            Some(Arc::new(inherited))
        })
    }

    /// If the runs fail together, each half is tried alone, so that only those at fault do.
    fn record_runs(&mut self, batch: BatchId, group: Group, lists: &[Runs]) {
        let executor = self
            .backend
            .executor
            .as_mut()
            .ok()
            .filter(|_| !lists.is_empty());
        let Some(Err(error)) =
            executor.map(|executor| executor.record_runs(batch, group, lists, self.own_world))
        else {
            return;
        };
        match lists {
            [
                Runs {
                    members: [member], ..
                },
            ] => self.fail_member(batch, member, error),
            [list] => [0..list.len() / 2, list.len() / 2..list.len()]
                .into_iter()
                .for_each(|half| self.record_runs(batch, group, &[list.part(half)])),
            _ => lists
                .chunks(lists.len().div_ceil(2))
                .for_each(|half| self.record_runs(batch, group, half)),
        }
    }

    fn fail_member(
        &mut self,
        batch: BatchId,
        Member {
            ticket, job, run, ..
        }: &Member,
        error: ComputeError,
    ) {
        self.fail(
            batch,
            (*ticket, *job),
            Some(run),
            run.inputs(),
            Arc::new(error),
        );
    }

    /// `run` is `None` if it was refused before it could be described.
    fn fail(
        &mut self,
        batch: BatchId,
        (ticket, job): (Ticket, JobId),
        run: Option<&Run>,
        inputs: &Inputs,
        error: Arc<ComputeError>,
    ) {
        self.tables
            .job_mut(job)
            .into_iter()
            .for_each(|job| job.fail(run, &error));
        self.tables.taint(job, inputs);
        self.answer(
            batch,
            Answer {
                ticket,
                job,
                is_run: true,
                outcome: Outcome::Failed(error),
            },
        );
    }

    fn answer(&mut self, batch: BatchId, answer: Answer) {
        match &mut self.backend.executor {
            Ok(executor) => executor.answer(batch, answer),
            Err(_) => self.tables.receive([(answer.job.table, answer.into())]),
        }
    }
}
