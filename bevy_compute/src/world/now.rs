//! Sends commands to the GPU in the middle of a frame, and waits for their answers.

use std::{any::TypeId, sync::Arc};

use bevy::{platform::collections::HashMap, prelude::*};

use super::{
    ComputeWorld,
    backend::Backend,
    loose::{self, Bare},
    needs::Goal,
    readiness::{Findings, Inspection},
    record::Recorder,
    renderer::AssetAccess,
    replies::Arrival,
    request::Target,
    tables::Tables,
    waves::{Scheduled, Waves},
};
use crate::{
    ComputeDelivery, ComputeError, ComputePlacement, ComputeSettings, IS_WEB, Passes,
    commands::{Action, Command, JobCommand, JobId, Read, SharedPlan, Ticket},
    declare::{
        layout::JobData,
        plan::{Inputs, Shared},
    },
    executor::answer::Outcome,
    schedule::{Marks, Step},
    shader::sources::ShaderAssets,
};

/// What a system can lend of the app's world.
pub(crate) struct Loan<'a> {
    pub settings: &'a ComputeSettings,
    pub shaders: Option<ShaderAssets<'a>>,
    pub images: Option<&'a mut Assets<Image>>,
    /// Gives the textures of `images`, without the render world.
    pub drafts: for<'b> fn(
        Option<&'b Assets<Image>>,
        Option<&'b AssetServer>,
        &'b mut World,
        bool,
    ) -> Box<dyn AssetAccess + 'b>,
}

pub(crate) struct Now<'a> {
    tables: &'a mut Tables,
    backend: &'a mut Backend,
    own_world: &'a mut World,
    loan: Loan<'a>,
}

/// Commands that were found ready to go, by their places in the queue.
struct Cleared {
    needs: Vec<(usize, Findings)>,
    own: Findings,
}

impl ComputeWorld {
    pub(crate) fn now<R>(
        &mut self,
        loan: Loan,
        work: impl FnOnce(&mut Now) -> Result<R, ComputeError>,
    ) -> Result<R, ComputeError> {
        let (tables, backend, own_world) = self.parts();
        backend.resume(tables)?;
        let Loan {
            settings,
            shaders,
            images,
            drafts,
        } = loan;
        work(&mut Now {
            tables,
            backend,
            own_world,
            loan: Loan {
                settings,
                shaders,
                images,
                drafts,
            },
        })
    }
}

fn require_blocking() -> Result<(), ComputeError> {
    if IS_WEB {
        Err(ComputeError::CannotBlock)
    } else {
        Ok(())
    }
}

impl Now<'_> {
    pub fn run_bare(
        &mut self,
        job_type: TypeId,
        name: fn() -> String,
        data: &mut JobData,
    ) -> Result<(), ComputeError> {
        require_blocking()?;
        let (job, action) = self.tables.loose_run(job_type, name, data)?;
        let plan = action.as_run().map(|run| run.plan());
        let cleared = self.clear(
            Goal {
                job,
                is_run: true,
                inputs: action.inputs(),
                gates: &[],
            },
            plan,
        )?;
        let ticket = self.send(cleared, Some((job, action, &*data)));
        self.wait(ticket, |_, arrival| loose::write_results(arrival, data))
    }

    pub fn run_job(&mut self, target: Target, mut data: Mut<JobData>) -> Result<(), ComputeError> {
        require_blocking()?;
        let id = self.tables.locate(&target, Some(&*data))?;
        let (rows, rules, plans) = self.tables.table_mut(id).parts();
        rows.wake_job(id);
        let job = rows.get_mut(id).ok_or_else(|| target.not_a_job())?;
        job.notice(data.last_changed());
        job.look_again(&*data, rules, plans);
        job.ran_early(Vec::new());
        let (plan, inputs) = job
            .planned
            .clone()
            .transpose()
            .map_err(Arc::unwrap_or_clone)?
            .ok_or_else(|| target.not_a_job())?;
        let inputs = inputs.as_deref().unwrap_or(Inputs::NONE);
        let cleared = self.clear(
            Goal {
                job: id,
                is_run: true,
                inputs,
                gates: &[],
            },
            Some(&plan),
        )?;

        let (rows, rules, _) = self.tables.table_mut(id).parts();
        let job = rows.get_mut(id).ok_or_else(|| target.not_a_job())?;
        let action = job.owed_run(&*data, rules);
        job.ran_early(Vec::new());
        let ticket = self.send(cleared, Some((id, action, &*data)));
        self.wait(
            ticket,
            |tables,
             Arrival {
                 outcome,
                 downloaded,
                 ..
             }| {
                let (rows, rules, plans) = tables.table_mut(id).parts();
                if let (Outcome::Ran(results), Some(job)) = (outcome, rows.get_mut(id)) {
                    job.deliver_early(results, downloaded, &mut data, rules);
                    plans.replan(job, &*data, rules.layout, &mut Passes::default());
                }
            },
        )?;
        if let (Some(job), Ok(executor)) = (self.tables.job_mut(id), &self.backend.executor) {
            let seen = inputs.images.iter().filter_map(|(_, image)| {
                Some((*image, executor.memory.textures.get(image)?.fingerprint))
            });
            job.ran_early(seen.collect());
        }
        Ok(())
    }

    pub fn read<T>(
        &mut self,
        job: JobId,
        read: Read,
        take: impl FnOnce(Arrival) -> T,
    ) -> Result<T, ComputeError> {
        require_blocking()?;
        let cleared = self.clear(
            Goal {
                job,
                is_run: false,
                inputs: &read.inputs,
                gates: &[],
            },
            None,
        )?;
        let ticket = self.send(cleared, Some((job, Action::Read(Box::new(read)), &Bare)));
        self.wait(ticket, |_, arrival| take(arrival))
    }

    /// Submits what `goal` depends on, and does not wait for it.
    #[cfg(feature = "surfaces")]
    pub fn flush(&mut self, goal: Goal) -> Result<(), ComputeError> {
        let cleared = self.clear(goal, None)?;
        self.send(cleared, None);
        Ok(())
    }

    /// Checks that nothing keeps `goal` from going. After an error every command is still waiting.
    fn clear(&mut self, goal: Goal, plan: Option<&SharedPlan>) -> Result<Cleared, ComputeError> {
        self.tables.queue_patches_of(goal.inputs);
        let places = self.tables.needs(goal);
        let is_foreign_gate = |&place: &usize| {
            let command = &self.tables.queue[place];
            matches!(command, Command::Gate(..)) && !command.is_gate_among(goal.gates)
        };
        if places.iter().any(is_foreign_gate) {
            return Err(ComputeError::NeedsWorld);
        }
        self.tables.check_early(goal, &places)?;

        let queue = std::mem::take(&mut self.tables.queue);
        let needs = places.into_iter().filter_map(|place| match &queue[place] {
            Command::Job(JobCommand { job, action, .. }) => {
                let plan = action.as_run().map(|run| run.plan());
                Some(
                    self.inspect(*job, plan, action.inputs())
                        .map(|found| (place, found)),
                )
            }
            Command::Patch(..) => Some(Ok((place, Ok(None)))),
            Command::Gate(..) => None,
        });
        let needs: Result<_, _> = needs.collect();
        self.tables.queue = queue;
        Ok(Cleared {
            needs: needs?,
            own: self.inspect(goal.job, plan, goal.inputs)?,
        })
    }

    fn inspect(
        &mut self,
        job: JobId,
        plan: Option<&SharedPlan>,
        inputs: &Inputs,
    ) -> Result<Findings, ComputeError> {
        plan.into_iter().for_each(|plan| self.compile(job, plan));
        let server = self.loan.shaders.as_ref().map(|shaders| shaders.server);
        let mut assets = (self.loan.drafts)(
            self.loan.images.as_deref(),
            server,
            self.own_world,
            self.tables.unrendered.is_some(),
        );
        let found = Inspection {
            tables: self.tables,
            backend: self.backend,
            assets: Some(&mut *assets),
            may_copy_from_others: true,
        }
        .readiness(job, plan, inputs);
        drop(assets);
        found.ok_or_else(|| self.not_ready(job, plan))
    }

    fn compile(&mut self, job: JobId, plan: &SharedPlan) {
        let table = self.tables.table_mut(job);
        if let (None, Some(shaders)) = (table.plans.status(plan), &self.loan.shaders) {
            table.poll_shaders(shaders, self.backend.device(), &plan.plan.kernels);
        }
    }

    fn not_ready(&self, job: JobId, plan: Option<&SharedPlan>) -> ComputeError {
        let table = self.tables.table(job);
        let waiting_for = match plan.map(|plan| table.plans.status(plan)) {
            Some(None) => format!("the shader of `{}` to load", table.layout.name),
            Some(_) => format!(
                "an image of `{}` to load, or to come from the renderer",
                table.layout.name
            ),
            None => "the image to load, or to come from the renderer".into(),
        };
        ComputeError::NotReady { waiting_for }
    }

    /// Makes one submit. Returns the ticket of the `own` command.
    fn send(&mut self, cleared: Cleared, own: Option<(JobId, Action, &JobData)>) -> Ticket {
        let ticket = self.tables.next_ticket();
        if cleared.needs.is_empty() && own.is_none() {
            return ticket;
        }
        self.backend.update_memory(self.tables);
        self.backend
            .executor
            .iter_mut()
            .for_each(|executor| executor.stats.flushes += 1);
        let (mut places, mut place) = (cleared.needs.iter().map(|(place, _)| *place).peekable(), 0);
        let taken: Vec<_> = self
            .tables
            .queue
            .extract_if(.., |_| {
                place += 1;
                places.next_if_eq(&(place - 1)).is_some()
            })
            .collect();
        let waiting = taken
            .into_iter()
            .zip(cleared.needs)
            .map(|(command, (_, found))| (command, &Bare as &JobData, found));
        let own = own.map(|(job, action, data)| {
            (
                Command::Job(JobCommand {
                    ticket,
                    job,
                    action,
                }),
                data,
                cleared.own,
            )
        });

        let (mut waves, mut steps, mut latest) =
            (Waves::default(), Marks::default(), HashMap::new());
        let mut written = Vec::new();
        for (command, data, outside) in waiting.chain(own) {
            let (access, job) = (self.tables.access(&command), command.entity_job());
            let previous = steps
                .latest_conflict(access)
                .max(job.and_then(|job| latest.get(&job).copied()));
            let step = Step::first(
                ComputePlacement::AheadOfFrame,
                ComputeDelivery::NextFrame,
                previous,
            );
            steps.mark(access, step);
            latest.extend(job.map(|job| (job, step)));
            written.extend(access.writes().filter_map(|key| {
                if let Shared::Vec(id) = key {
                    Some(*id)
                } else {
                    None
                }
            }));
            match command {
                Command::Patch(_, patches) => {
                    waves.by_step.entry(step).or_default().patches.push(patches)
                }
                Command::Job(command) => {
                    if let Some(job) = self
                        .tables
                        .job_mut(command.job)
                        .filter(|_| command.ticket != ticket)
                    {
                        job.send_early(command.action.is_run());
                    }
                    waves.push(
                        step,
                        Scheduled {
                            command,
                            data,
                            outside,
                        },
                    );
                }
                Command::Gate(..) => {}
            }
        }

        if let (Some(_), Ok(executor)) = (&self.tables.unrendered, &mut self.backend.executor) {
            executor.shelter_vecs(&written);
        }
        Recorder {
            tables: self.tables,
            backend: self.backend,
            own_world: self.own_world,
            fusion: self.loan.settings.fusion,
        }
        .record_all(waves);
        self.backend.submit(self.tables, true);
        ticket
    }

    /// Waits for the latest submit. Entities' other answers in it are left for the next frame.
    fn wait<T>(
        &mut self,
        ticket: Ticket,
        take: impl FnOnce(&mut Tables, Arrival) -> T,
    ) -> Result<T, ComputeError> {
        let (answers, downloaded) = self
            .backend
            .collect_latest(self.tables, |answer| {
                answer.job.is_loose() || answer.ticket == ticket
            })
            .inspect_err(|_| self.tables.withdraw(ticket))?;
        let mut own = None;
        for answer in &answers {
            self.backend.write_images(
                &answer.outcome,
                &downloaded,
                self.loan.images.as_deref_mut(),
            );
            if answer.ticket == ticket {
                own = Some(answer);
            } else {
                self.tables.reply(answer, &downloaded);
            }
        }
        let own = own.ok_or(ComputeError::Cancelled)?;
        answers
            .iter()
            .for_each(|answer| self.backend.supersede_images(&answer.outcome));
        self.tables.arrival(own, &downloaded)?;
        let layout = self.tables.table(own.job).layout.clone();
        Ok(take(
            self.tables,
            Arrival {
                outcome: &own.outcome,
                downloaded: &downloaded,
                layout: &layout,
            },
        ))
    }
}
