//! Decides which commands go to the GPU this frame, and at which step.

use std::{collections::BTreeMap, sync::Arc};

use bevy::platform::collections::{HashMap, HashSet};

use super::{
    extract::{Frame, Wanting},
    view::View,
};
use crate::{
    ComputeDelivery, ComputeError, ComputeMode, ComputePlacement,
    commands::{Action, Command, JobCommand, JobId, Patches, Phase, SharedPlan, Ticket},
    declare::{
        layout::JobData,
        plan::{Inputs, Shared},
    },
    executor::group::Outside,
    schedule::{Access, Marks, Step, writers_first},
};

/// A job's command that goes this frame.
pub(super) struct Scheduled<'w> {
    pub command: JobCommand,
    pub data: &'w JobData,
    /// The error is why it only goes in order to fail.
    pub outside: Result<Option<Box<Outside>>, Arc<ComputeError>>,
}

/// One step's commands. The runs are grouped by table and plan, and the rest have plan 0.
#[derive(Default)]
pub(super) struct Wave<'w> {
    pub patches: Vec<(Ticket, Patches)>,
    pub groups: BTreeMap<(u32, u64), Vec<Scheduled<'w>>>,
}

pub(super) struct Admission<'f, 'a, 'w> {
    frame: &'f mut Frame<'a, 'w>,
    waves: BTreeMap<Step, Wave<'w>>,
    steps: Marks<Step>,
    /// What the commands that must wait touch. Whatever conflicts with that waits too.
    held: Marks<()>,
    held_jobs: HashSet<JobId>,
    /// The jobs that others copy from.
    copied_from: HashSet<Shared>,
    append_bytes: u64,
}

/// A command that asks to go.
struct Applicant<'a> {
    job: JobId,
    is_run: bool,
    /// `None` if it needs no kernel.
    plan: Option<&'a SharedPlan>,
    inputs: &'a Inputs,
    append_bytes: u64,
    /// Whether the budget for appending is open to it.
    in_turn: bool,
}

enum Verdict {
    Go(Step, Result<Option<Box<Outside>>, Arc<ComputeError>>),
    /// It waits for something that it needs.
    Pending,
    /// Its job has too much on the GPU.
    Busy,
}

impl<'f, 'a, 'w> Admission<'f, 'a, 'w> {
    pub fn admit_all(
        frame: &'f mut Frame<'a, 'w>,
        wanting: Vec<Wanting<'w>>,
    ) -> BTreeMap<Step, Wave<'w>> {
        let queue = std::mem::take(&mut frame.tables.queue);
        let requested = queue.iter().filter_map(|command| match command {
            Command::Job(command) => Some(command.action.inputs()),
            Command::Patch(..) => None,
        });
        let automatic = wanting
            .iter()
            .filter_map(|(id, _)| frame.tables.job(*id)?.inputs().map(|inputs| &**inputs));
        let sources = requested
            .chain(automatic)
            .flat_map(|inputs| &inputs.sources);
        let copied_from = sources
            .map(|&(entity, field)| Shared::Job(entity, field.job))
            .collect();

        let append_bytes = frame
            .backend
            .executor
            .as_ref()
            .map_or(0, |executor| executor.append_bytes());
        let (steps, held, held_jobs) = Default::default();
        let mut admission = Self {
            frame,
            waves: BTreeMap::new(),
            steps,
            held,
            held_jobs,
            copied_from,
            append_bytes,
        };

        let mut late_reads = Vec::new();
        for command in queue {
            match command {
                Command::Patch(ticket, patches) => admission.admit_patches(ticket, patches),
                Command::Job(command) => admission.admit_request(command, Some(&mut late_reads)),
            }
        }
        admission.admit_automatic(wanting);
        late_reads
            .into_iter()
            .for_each(|command| admission.admit_request(command, None));
        admission.waves
    }

    fn admit_patches(&mut self, ticket: Ticket, patches: Patches) {
        let access = Access {
            reads: &[],
            writes: &[Shared::Vec(patches.vec.id)],
            own: None,
        };
        if self.held.latest_conflict(access).is_some() {
            self.held.mark(access, ());
            return self
                .frame
                .tables
                .queue
                .push(Command::Patch(ticket, patches));
        }
        let previous = self.steps.latest_conflict(access);
        let delivery = previous.map_or(ComputeDelivery::NextFrame, |step| step.batch.delivery());
        let step = Step::first(ComputePlacement::AheadOfFrame, delivery, previous);
        self.steps.mark(access, step);
        self.waves
            .entry(step)
            .or_default()
            .patches
            .push((ticket, patches));
    }

    /// A read of a job that runs by itself is put in `late_reads` instead, if that is given.
    fn admit_request(&mut self, mut command: JobCommand, late_reads: Option<&mut Vec<JobCommand>>) {
        let (id, tables) = (command.job, &mut *self.frame.tables);
        let Some(entity) = tables.job(id).map(|job| job.entity) else {
            return;
        };
        let typed = tables.table(id).typed;
        let Some(view) = self.frame.viewer.view(&typed, entity) else {
            return tables.remove(typed.id, entity);
        };
        if let Action::Read(read) = &mut command.action {
            if view.mode != ComputeMode::Manual || read.inputs.reads.is_empty() {
                tables.aim(id, read);
            }
            if let Some(late_reads) = late_reads.filter(|_| view.mode != ComputeMode::Manual) {
                command.ticket = Ticket {
                    frame: tables.frame,
                    phase: Phase::AfterRuns,
                    ..command.ticket
                };
                return late_reads.push(command);
            }
        }

        let (action, layout) = (&command.action, &tables.table(id).layout);
        let run = if let Action::Run(run) = action {
            Some(run)
        } else {
            None
        };
        let appended = run.iter().flat_map(|run| {
            layout
                .appended
                .iter()
                .map(|b| layout.bindings[b].shape.bytes(run.lens[b] as usize))
        });
        let applicant = Applicant {
            job: id,
            is_run: action.is_run(),
            plan: run.map(|run| &*run.plan),
            inputs: action.inputs(),
            append_bytes: appended.sum::<usize>() as u64,
            in_turn: true,
        };
        if let Verdict::Go(step, outside) = self.judge(&applicant, view) {
            self.frame
                .tables
                .job_mut(id)
                .into_iter()
                .for_each(|job| job.queued -= 1);
            return self.schedule(
                step,
                Scheduled {
                    command,
                    data: view.data,
                    outside,
                },
            );
        }
        self.held
            .mark(self.access(id, applicant.is_run, applicant.inputs), ());
        self.held_jobs.insert(id);
        self.frame.tables.queue.push(Command::Job(command));
    }

    fn admit_automatic(&mut self, mut wanting: Vec<Wanting<'w>>) {
        let ranks = self.sort(&mut wanting);
        let in_turn = self.share_append_budget(&wanting);
        for ((id, view), rank) in wanting.into_iter().zip(ranks) {
            let table = self.frame.tables.table(id);
            let Some(job) = table.rows.get(id) else {
                continue;
            };
            let (planned, due) = (job.planned.clone().and_then(Result::ok), job.due);
            let inputs = planned
                .as_ref()
                .and_then(|(_, inputs)| inputs.as_deref())
                .unwrap_or(Inputs::NONE);
            let append_bytes = job.fields.bytes_in(table.layout.appended, &table.layout);
            let plan = planned.as_ref().map(|(plan, _)| &**plan);
            let applicant = Applicant {
                job: id,
                is_run: true,
                plan,
                inputs,
                append_bytes,
                in_turn: append_bytes == 0 || in_turn.contains(&id),
            };

            match self.judge(&applicant, view) {
                Verdict::Go(step, outside) => {
                    let frame = self.frame.tables.frame;
                    let (rows, rules, _) = self.frame.tables.table_mut(id).parts();
                    if let Some(job) = rows.get_mut(id) {
                        job.due = false;
                        let ticket = Ticket {
                            frame,
                            phase: Phase::Automatic,
                            order: view.order.0,
                            rank,
                        };
                        let command = JobCommand {
                            ticket,
                            job: id,
                            action: job.next_run(view.data, rules),
                        };
                        self.schedule(
                            step,
                            Scheduled {
                                command,
                                data: view.data,
                                outside,
                            },
                        );
                    }
                }
                // Its runs merge, and its consumers have the earlier ones to go on with.
                Verdict::Busy if !due => {}
                // What it reads may change meanwhile: it has not been asked to run on any one value.
                Verdict::Busy | Verdict::Pending => self.held.mark(
                    Access {
                        reads: &[],
                        ..self.access(id, true, inputs)
                    },
                    (),
                ),
            }
        }
    }

    /// Puts the runs in order, and returns the rank of each.
    fn sort(&self, wanting: &mut [Wanting<'w>]) -> Vec<u64> {
        let key = |(id, view): &Wanting| (view.order, id.serial);
        if !wanting.is_sorted_by_key(key) {
            wanting.sort_by_key(key);
        }
        let ranks = wanting.iter().map(|(id, _)| id.serial).collect();
        for equals in wanting.chunk_by_mut(|a, b| a.1.order == b.1.order) {
            let access = |&(id, _): &Wanting| {
                let inputs = self.frame.tables.job(id).and_then(|job| job.inputs());
                self.access(id, true, inputs.map_or(Inputs::NONE, |inputs| inputs))
            };
            let sharing = equals
                .iter()
                .map(access)
                .enumerate()
                .filter(|(_, access)| !access.is_empty());
            let (places, accesses): (Vec<_>, Vec<_>) = sharing.unzip();
            let ordered: Vec<_> = writers_first(&accesses)
                .into_iter()
                .map(|index| equals[places[index]])
                .collect();
            places
                .into_iter()
                .zip(ordered)
                .for_each(|(place, run)| equals[place] = run);
        }
        ranks
    }

    /// The automatic runs that get room to append in. Those that have waited longest come first.
    fn share_append_budget(&mut self, wanting: &[Wanting]) -> HashSet<JobId> {
        let tables = &mut *self.frame.tables;
        let waited = std::mem::take(&mut tables.waiting_for_room);
        let appending = wanting
            .iter()
            .map(|(id, _)| (*id, tables.table(*id)))
            .filter(|(_, table)| !table.layout.appended.is_empty());
        let needs = appending.filter_map(|(id, table)| {
            let bytes = table
                .rows
                .get(id)?
                .fields
                .bytes_in(table.layout.appended, &table.layout);
            Some((waited.get(&id).copied().unwrap_or(tables.frame), id, bytes))
        });
        let mut needs: Vec<_> = needs.collect();
        needs.sort_by_key(|&(since, ..)| since);

        let (mut total, mut in_turn, mut waiting) =
            (self.append_bytes, HashSet::new(), HashMap::new());
        for (since, id, bytes) in needs {
            if total == 0 || total.saturating_add(bytes) <= self.frame.settings.append_budget {
                in_turn.insert(id);
            } else {
                waiting.insert(id, since);
            }
            total = total.saturating_add(bytes);
        }
        tables.waiting_for_room = waiting;
        in_turn
    }

    fn judge(&mut self, applicant: &Applicant, view: View) -> Verdict {
        let &Applicant {
            job: id,
            is_run,
            inputs,
            append_bytes,
            ..
        } = applicant;
        // First, so that an image is claimed even while its job waits for something else.
        let readiness = self.frame.readiness(id, applicant.plan, inputs);
        let access = self.access(id, is_run, inputs);
        let frame = self.frame.tables.frame;
        let targets = |renderer: &&mut dyn super::renderer::Renderer| {
            inputs
                .images
                .iter()
                .any(|&(_, image)| renderer.is_camera_target(image))
        };
        let placement =
            view.placement
                .unwrap_or(match self.frame.renderer.as_ref().is_some_and(targets) {
                    true => ComputePlacement::AfterCameras,
                    false => ComputePlacement::AheadOfFrame,
                });

        let Some(job) = self
            .frame
            .tables
            .job_mut(id)
            .filter(|job| job.has_room(view.delivery, is_run))
        else {
            return Verdict::Busy;
        };
        let is_held = (!self.held_jobs.is_empty() && self.held_jobs.contains(&id))
            || self.held.latest_conflict(access).is_some();
        let total = self.append_bytes.saturating_add(append_bytes);
        let fits = self.append_bytes == 0 || total <= self.frame.settings.append_budget;
        let has_budget = append_bytes == 0 || (applicant.in_turn && fits);
        let Some(outside) = readiness.filter(|ready| !is_held && (has_budget || ready.is_err()))
        else {
            return Verdict::Pending;
        };

        let own_latest = job
            .latest
            .filter(|(of, _)| *of == frame)
            .map(|(_, step)| step);
        let step = Step::first(
            placement,
            view.delivery,
            own_latest.max(self.steps.latest_conflict(access)),
        );
        job.latest = Some((frame, step));
        job.sent(view.delivery, is_run);
        self.steps.mark(access, step);
        if outside.is_ok() {
            self.append_bytes = total;
        }
        Verdict::Go(step, outside)
    }

    fn access<'i>(&self, id: JobId, is_run: bool, inputs: &'i Inputs) -> Access<'i> {
        let tables = &*self.frame.tables;
        let own = (is_run && !self.copied_from.is_empty()).then(|| {
            Some(Shared::Job(
                tables.job(id)?.entity,
                tables.table(id).typed.id,
            ))
        });
        Access {
            reads: &inputs.reads,
            writes: &inputs.writes,
            own: own.flatten().filter(|key| self.copied_from.contains(key)),
        }
    }

    fn schedule(&mut self, step: Step, scheduled: Scheduled<'w>) {
        let plan = if let Action::Run(run) = &scheduled.command.action {
            run.plan.id
        } else {
            0
        };
        let groups = &mut self.waves.entry(step).or_default().groups;
        groups
            .entry((scheduled.command.job.table, plan))
            .or_default()
            .push(scheduled);
    }
}
