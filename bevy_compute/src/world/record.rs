//! Hands the frame's commands to the executor, step by step, and fails those that cannot be done.

use std::sync::Arc;

use bevy::{ecs::world::World, platform::collections::HashMap};

use super::{
    backend::Backend,
    tables::Tables,
    waves::{Scheduled, Waves},
};
use crate::{
    ComputeError,
    commands::{Action, Command, JobCommand, Patches, SharedPlan},
    executor::{
        Executor,
        answer::{Answer, Outcome},
        group::{Group, Member},
    },
    parallel,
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
        for (Step { batch, .. }, wave) in waves.by_step {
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
                .for_each(|group| self.record_group(batch, &group, &unpatched));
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

    fn record_group(&mut self, batch: BatchId, lists: &[Vec<Scheduled>], unpatched: &Unpatched) {
        let first = &lists[0][0].command;
        let table = self.tables.table(first.job);
        let (layout, job_type) = (table.layout.clone(), table.typed.id);
        let plan = first.action.as_run().map(|run| run.plan());
        let kernels = plan
            .and_then(|plan| table.plans.status(plan).clone()?.ok())
            .unwrap_or_default();
        let group = plan.map(|plan| Group {
            job_type,
            layout: &layout,
            plan: &plan.plan,
            kernels: &kernels,
            fusion: self.fusion,
        });

        // The main plan was checked when it was compiled, except against what a job shares.
        let needs_checks =
            plan.is_some_and(|plan| plan.id != SharedPlan::MAIN_ID) || !layout.shared.is_empty();
        let (mut unhindered, others): (Vec<_>, Vec<_>) = lists
            .iter()
            .partition(|list| !needs_checks && list[0].independent);
        let mut members = self
            .backend
            .executor
            .as_ref()
            .map(|executor| members_of(&mut unhindered, executor))
            .unwrap_or_default();
        for scheduled @ Scheduled { command, data, .. } in others.into_iter().flatten() {
            let obstacle = self.obstacle(scheduled, unpatched);
            let executor = obstacle.map_or_else(
                || {
                    self.backend
                        .executor
                        .as_mut()
                        .map_err(|error| error.clone())
                },
                Err,
            );
            let outcome = executor.and_then(|executor| match (&command.action, group) {
                (Action::Run(run), Some(group)) => {
                    let outside = scheduled.outside.as_ref().ok().and_then(Option::as_deref);
                    let member = Member {
                        command,
                        job: match command.job {
                            job if job.is_loose() => {
                                executor.memory.place_loose(job, members.len())
                            }
                            job => job,
                        },
                        run,
                        data: *data,
                        outside,
                        is_placed: false,
                    };
                    if needs_checks {
                        executor.check(group, &member)?;
                    }
                    members.push(member);
                    Ok(None)
                }
                (Action::Read(read), _) => Ok(Some(executor.record_read(
                    batch,
                    command.job,
                    &layout,
                    read,
                )?)),
                _ => Ok(None),
            });
            if let Some(outcome) = outcome.unwrap_or_else(|error| Some(Outcome::Failed(error))) {
                self.answer(batch, command, outcome);
            }
        }
        if let Some(group) = group.filter(|_| !members.is_empty()) {
            self.record_runs(batch, group, &members);
        }
    }

    /// Why a command cannot be done, now that those before it have been.
    fn obstacle(
        &mut self,
        scheduled: &Scheduled,
        unpatched: &Unpatched,
    ) -> Option<Arc<ComputeError>> {
        let Scheduled {
            command,
            outside,
            independent,
            ..
        } = scheduled;
        let own = match &command.action {
            Action::Refuse(error, _) => Some(error),
            Action::Run(_) if *independent => return None,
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
    fn record_runs(&mut self, batch: BatchId, group: Group, members: &[Member]) {
        let recorded = self
            .backend
            .executor
            .as_mut()
            .map(|executor| executor.record_runs(batch, group, members, self.own_world));
        match (recorded, members) {
            (Ok(Err(error)), [member]) => {
                self.answer(batch, member.command, Outcome::Failed(Arc::new(error)))
            }
            (Ok(Err(_)), _) => members
                .chunks(members.len().div_ceil(2))
                .for_each(|half| self.record_runs(batch, group, half)),
            _ => {}
        }
    }

    fn answer(&mut self, batch: BatchId, command: &JobCommand, outcome: Outcome) {
        let JobCommand {
            ticket,
            job,
            ref action,
        } = *command;
        if let (true, Outcome::Failed(error)) = (action.is_run(), &outcome) {
            self.tables
                .job_mut(job)
                .into_iter()
                .for_each(|job| job.fail(action, error));
            self.tables.taint(job, action.inputs());
        }
        let answer = Answer {
            ticket,
            job,
            is_run: action.is_run(),
            outcome,
        };
        match &mut self.backend.executor {
            Ok(executor) => executor.answer(batch, answer),
            Err(_) => self.tables.receive(vec![answer]),
        }
    }
}

/// Other threads wrote these lists, and one alone would spend its time waiting for their memory.
fn members_of<'a>(lists: &mut [&'a Vec<Scheduled>], executor: &Executor) -> Vec<Member<'a>> {
    let (count, memory) = (
        lists.iter().map(|list| list.len()).sum::<usize>(),
        &executor.memory,
    );
    let member = |Scheduled { command, data, .. }: &'a Scheduled| {
        let (job, run) = (command.job, command.action.as_run()?);
        Some(Member {
            command,
            job,
            run,
            data: *data,
            outside: None,
            is_placed: memory.is_placed(job, run),
        })
    };
    let parts = parallel::map_parts(lists, count * size_of::<Scheduled>(), |lists| {
        let mut members = Vec::with_capacity(lists.iter().map(|list| list.len()).sum());
        members.extend(lists.iter().copied().flatten().filter_map(member));
        members
    });
    parts.concat()
}
