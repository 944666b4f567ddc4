//! Hands the frame's commands to the executor, step by step, and fails those that cannot be done.

use std::{collections::BTreeMap, sync::Arc};

use bevy::platform::collections::HashMap;

use super::{
    admit::{Scheduled, Wave},
    extract::Frame,
};
use crate::{
    ComputeError,
    commands::{Action, Command, JobCommand, Patches},
    executor::{
        answer::{Answer, Outcome},
        group::{Group, Member},
    },
    schedule::{BatchId, Step},
};

/// Patches that could not be applied. They go back to their arrays, to be tried again.
#[derive(Default)]
struct Unpatched {
    errors: HashMap<u64, Arc<ComputeError>>,
    patches: Vec<Patches>,
}

impl<'w> Frame<'_, 'w> {
    pub fn record_all(&mut self, waves: BTreeMap<Step, Wave<'w>>) {
        let mut unpatched = Unpatched::default();
        for (Step { batch, .. }, wave) in waves {
            for (_, patches) in wave.patches {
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

        let is_later = |command: &mut Command| matches!(command, Command::Patch(_, p) if unpatched.errors.contains_key(&p.vec.id));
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

    fn record_group(&mut self, batch: BatchId, commands: &[Scheduled<'w>], unpatched: &Unpatched) {
        let table = self.tables.table(commands[0].command.job);
        let (layout, job_type) = (table.layout.clone(), table.typed.id);
        let plan = if let Action::Run(run) = &commands[0].command.action {
            Some(&*run.plan)
        } else {
            None
        };
        let kernels = plan
            .and_then(|plan| table.plans.status(plan).clone()?.ok())
            .unwrap_or_default();
        let group = plan.map(|plan| Group {
            job_type,
            layout: &layout,
            plan: &plan.plan,
            kernels: &kernels,
            fusion: self.settings.fusion,
        });

        let (mut members, mut origins) = (
            Vec::with_capacity(commands.len()),
            Vec::with_capacity(commands.len()),
        );
        for scheduled @ Scheduled { command, data, .. } in commands {
            let JobCommand {
                ticket,
                job,
                ref action,
            } = *command;
            let admitted = self.obstacle(scheduled, unpatched).map_or(Ok(()), Err);
            let executor = admitted.and_then(|()| {
                self.backend
                    .executor
                    .as_mut()
                    .map_err(|error| error.clone())
            });
            let outcome = executor.and_then(|executor| match (action, group) {
                (Action::Run(run), Some(group)) => {
                    let outside = scheduled.outside.as_ref().ok().and_then(Option::as_deref);
                    let member = Member {
                        ticket,
                        job,
                        run,
                        data: *data,
                        outside,
                    };
                    executor.check(group, &member)?;
                    members.push(member);
                    origins.push(command);
                    Ok(None)
                }
                (Action::Read(read), _) => {
                    Ok(Some(executor.record_read(batch, job, &layout, read)?))
                }
                _ => Ok(None),
            });
            if let Some(outcome) = outcome.unwrap_or_else(|error| Some(Outcome::Failed(error))) {
                self.answer(batch, command, outcome);
            }
        }
        if let Some(group) = group.filter(|_| !members.is_empty()) {
            self.record_runs(batch, group, &members, &origins);
        }
    }

    /// Why a command cannot be done, now that those before it have been.
    fn obstacle(
        &mut self,
        Scheduled {
            command, outside, ..
        }: &Scheduled,
        unpatched: &Unpatched,
    ) -> Option<Arc<ComputeError>> {
        let inputs = command.action.inputs();
        let own = match &command.action {
            Action::Refuse(error, _) => Some(error),
            Action::Run(run) => self.tables.job(command.job)?.voids(run),
            Action::Read(_) => None,
        };
        let of_patches = || {
            inputs
                .vecs
                .iter()
                .find_map(|(_, vec)| unpatched.errors.get(&vec.id))
        };
        own.or(outside.as_ref().err())
            .or_else(of_patches)
            .cloned()
            .or_else(|| {
                let inherited = self
                    .tables
                    .inherited(command.job, inputs)
                    .filter(|_| command.action.is_run())?;
                self.tables.heirs.insert(command.job);
                Some(Arc::new(inherited))
            })
    }

    /// If the runs fail together, each half is tried alone, so that only those at fault do.
    fn record_runs(
        &mut self,
        batch: BatchId,
        group: Group,
        members: &[Member],
        origins: &[&JobCommand],
    ) {
        let Ok(executor) = &mut self.backend.executor else {
            return;
        };
        match executor.record_runs(batch, group, members, self.own_world) {
            Ok(()) => {
                for member in members {
                    self.tables
                        .job_mut(member.job)
                        .into_iter()
                        .for_each(|job| job.recorded(member.run, group.layout));
                }
            }
            Err(error) if members.len() == 1 => {
                self.answer(batch, origins[0], Outcome::Failed(Arc::new(error)))
            }
            Err(_) => {
                let half = members.len() / 2;
                self.record_runs(batch, group, &members[..half], &origins[..half]);
                self.record_runs(batch, group, &members[half..], &origins[half..]);
            }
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
