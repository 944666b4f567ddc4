//! Decides which commands go to the GPU this frame, and at which step.

use bevy::platform::collections::{HashMap, HashSet};

use super::{
    extract::{Frame, Wanting},
    job::Job,
    readiness::Findings,
    view::View,
    waves::{Scheduled, Waves},
};
use crate::{
    ComputeDelivery, ComputeMode, ComputePlacement, Wait,
    commands::{Action, Command, JobCommand, JobId, Patches, Phase, Run, SharedPlan, Ticket},
    declare::plan::{Inputs, Shared},
    schedule::{Access, Marks, Step, writers_first},
};

pub(super) struct Admission<'f, 'a, 'w> {
    frame: &'f mut Frame<'a, 'w>,
    waves: Waves<'w>,
    steps: Marks<Step>,
    /// What the commands that must wait touch. Whatever conflicts with that waits too.
    held: Marks<()>,
    held_jobs: HashSet<JobId>,
    /// The jobs that others copy from.
    copied_from: HashSet<Shared>,
    append_bytes: u64,
    /// The automatic runs that the budget for appending is open to.
    in_turn: HashSet<JobId>,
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
    Go(Step, Findings),
    Stay(Wait),
}

impl<'f, 'a, 'w> Admission<'f, 'a, 'w> {
    pub fn admit_all(
        frame: &'f mut Frame<'a, 'w>,
        waves: Waves<'w>,
        mut wanting: Vec<Wanting<'w>>,
    ) -> Waves<'w> {
        let queue = std::mem::take(&mut frame.tables.queue);
        let requested = queue
            .iter()
            .filter_map(Command::as_request)
            .map(|request| request.action.inputs());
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
            waves,
            steps,
            held,
            held_jobs,
            copied_from,
            append_bytes,
            in_turn: HashSet::new(),
        };

        let ranks = admission.sort(&mut wanting);
        admission.in_turn = admission.share_append_budget(&wanting);
        let mut automatic: Vec<_> = wanting.into_iter().zip(ranks).collect();
        let late_reads = admission.admit_queue(queue, &mut automatic);
        let frame = admission.frame.tables.frame;
        for ((id, view), rank) in automatic {
            admission.admit_automatic(
                id,
                view,
                Ticket {
                    frame,
                    phase: Phase::Automatic,
                    order: view.order.0,
                    rank,
                    awaited: false,
                },
            );
        }
        late_reads
            .into_iter()
            .for_each(|command| admission.admit_request(command, None));
        admission.waves
    }

    /// Admits the requests and patches in order. A request also follows the automatic runs that were
    /// owed before it was made and write what others can use, which are taken out of `automatic`.
    /// Returns the reads that come after all runs.
    fn admit_queue(
        &mut self,
        mut queue: Vec<Command>,
        automatic: &mut Vec<(Wanting<'w>, u64)>,
    ) -> Vec<JobCommand> {
        // The patches of an array that no request names can go first, for those runs to find.
        let requests = queue.iter().filter_map(Command::as_request);
        let named: HashSet<u64> = requests
            .clone()
            .flat_map(|request| &request.action.inputs().vecs)
            .map(|(_, vec)| vec.id)
            .collect();
        let last_request = requests
            .map(|request| request.ticket.rank)
            .max()
            .unwrap_or(0);
        queue.sort_by_key(|command| !matches!(command, Command::Patch(_, patches) if !named.contains(&patches.vec.id)));
        let patched = queue
            .iter()
            .filter_map(Command::as_patches)
            .map(|(ticket, patches)| (patches.vec.id, ticket.rank));
        let last_patches: HashMap<u64, u64> =
            patched.filter(|(vec, _)| named.contains(vec)).collect();

        let mut overdue = Vec::new();
        automatic.retain(|&((id, view), _)| {
            let job = self
                .frame
                .tables
                .job(id)
                .filter(|job| job.due && job.due_after < last_request && job.queued_runs == 0);
            let writes = |job: &&Job| {
                self.access(id, true, job.inputs().map_or(Inputs::NONE, |inputs| inputs))
                    .writes()
                    .next()
                    .is_some()
            };
            job.filter(writes)
                .map(|job| overdue.push((job.due_after, id, view)))
                .is_none()
        });
        overdue.sort_by_key(|&(after, ..)| after);

        let (mut overdue, mut late_reads) = (overdue.into_iter().peekable(), Vec::new());
        for command in queue {
            match command {
                Command::Patch(ticket, patches) => self.admit_patches(ticket, patches),
                Command::Gate(_, ref inputs) => {
                    self.held.mark(Access::of(inputs), ());
                    self.frame.tables.queue.push(command);
                }
                Command::Job(command) => {
                    let rank = command.ticket.rank;
                    let mut before: Vec<_> =
                        std::iter::from_fn(|| overdue.next_if(|&(after, ..)| after < rank))
                            .map(|(_, id, view)| (id, view))
                            .collect();
                    self.sort(&mut before);
                    for (id, view) in before {
                        let ticket = Ticket {
                            frame: self.frame.tables.frame,
                            phase: Phase::Requested,
                            order: 0,
                            rank: rank - 1,
                            awaited: false,
                        };
                        self.admit_automatic(id, view, ticket);
                        // It has run ahead of patches that were made after the request.
                        if let Some(job) = self.frame.tables.job_mut(id) {
                            let vecs = job.inputs().into_iter().flat_map(|inputs| &inputs.vecs);
                            job.due |= vecs
                                .filter_map(|(_, vec)| last_patches.get(&vec.id))
                                .any(|&patch| patch > rank);
                        }
                    }
                    self.admit_request(command, Some(&mut late_reads));
                }
            }
        }
        late_reads
    }

    fn admit_patches(&mut self, ticket: Ticket, patches: Patches) {
        let access = Access::of_patches(&patches);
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
            .by_step
            .entry(step)
            .or_default()
            .patches
            .push(patches);
    }

    /// A read of a job that runs by itself is put in `late_reads` instead, if that is given.
    fn admit_request(&mut self, mut command: JobCommand, late_reads: Option<&mut Vec<JobCommand>>) {
        let (id, tables) = (command.job, &mut *self.frame.tables);
        let typed = tables.table(id).typed;
        let view = match (
            tables.job(id).map(|job| job.entity),
            tables.replies.get(&command.ticket.rank),
        ) {
            (Some(entity), _) => match self.frame.viewer.view(&typed, entity) {
                Some(view) => view,
                None => return tables.remove(typed.id, entity),
            },
            (None, Some((_, reply))) if id.is_loose() => View::loose(reply),
            (None, _) => return,
        };
        if let Action::Read(read) = &mut command.action {
            if view.mode != ComputeMode::Manual
                || tables.job(id).is_some_and(|job| job.queued_runs == 0)
            {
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
        let run = action.as_run();
        let appended = run.iter().flat_map(|run| {
            layout
                .appended
                .iter()
                .map(|b| layout.bindings[b].shape.bytes(run.lens[b] as usize))
        });
        let applicant = Applicant {
            job: id,
            is_run: action.is_run(),
            plan: run.map(Run::plan),
            inputs: action.inputs(),
            append_bytes: appended.sum::<usize>() as u64,
            in_turn: true,
        };
        if let Verdict::Go(step, outside) = self.judge(&applicant, view) {
            self.frame
                .tables
                .job_mut(id)
                .into_iter()
                .for_each(|job| job.dequeue(applicant.is_run));
            return self.waves.push(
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
        self.held_jobs.extend((!id.is_loose()).then_some(id));
        self.frame.tables.queue.push(Command::Job(command));
    }

    fn admit_automatic(&mut self, id: JobId, view: View<'w>, ticket: Ticket) {
        let table = self.frame.tables.table(id);
        let Some(job) = table.rows.get(id) else {
            return;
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
            in_turn: self.in_turn.contains(&id),
        };

        let (verdict, requests) = (self.judge(&applicant, view), self.frame.tables.requests);
        let (rows, rules, _) = self.frame.tables.table_mut(id).parts();
        match (verdict, rows.get_mut(id)) {
            (Verdict::Go(step, outside), Some(job)) => {
                let command = job.automatic_run(ticket, view.data, rules);
                self.waves.push(
                    step,
                    Scheduled {
                        command,
                        data: view.data,
                        outside,
                    },
                );
            }
            // Its runs merge, and its consumers have the earlier ones to go on with.
            (Verdict::Stay(Wait::RunsInFlight | Wait::AppendBudget), _) if !due => {}
            (_, Some(job)) => {
                job.due_after = job.due_after.min(requests);
                self.held_jobs.insert(id);
                // What it reads may change meanwhile: it has not been asked to run on any one value.
                self.held.mark(
                    Access {
                        reads: &[],
                        ..self.access(id, true, inputs)
                    },
                    (),
                );
            }
            (_, None) => {}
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
        let verdict = self.weigh(applicant, view);
        // A job's first command to stay has the cause, and the rest only wait for that.
        if let Verdict::Stay(wait) = verdict
            && let Some(job) = self
                .frame
                .tables
                .job_mut(applicant.job)
                .filter(|job| !self.held_jobs.contains(&job.id))
        {
            job.wait = Some(wait);
        }
        verdict
    }

    fn weigh(&mut self, applicant: &Applicant, view: View) -> Verdict {
        let &Applicant {
            job: id,
            is_run,
            inputs,
            append_bytes,
            ..
        } = applicant;
        // First, so that an image is claimed even while its job waits for something else.
        let readiness = self.frame.readiness(id, applicant.plan, inputs);
        let has_shaders = applicant
            .plan
            .is_none_or(|plan| self.frame.tables.table(id).plans.status(plan).is_some());
        let access = self.access(id, is_run, inputs);
        let frame = self.frame.tables.frame;
        let placement = self.frame.tables.placement(view.placement, inputs);

        let job = self.frame.tables.job_mut(id);
        if job
            .as_ref()
            .is_some_and(|job| !job.has_room(view.delivery, is_run))
        {
            return Verdict::Stay(Wait::RunsInFlight);
        }
        let is_held = (!self.held_jobs.is_empty() && self.held_jobs.contains(&id))
            || self.held.latest_conflict(access).is_some();
        let total = self.append_bytes.saturating_add(append_bytes);
        let fits = self.append_bytes == 0 || total <= self.frame.settings.append_budget;
        let has_budget = append_bytes == 0 || (applicant.in_turn && fits);
        let Some(outside) = readiness.filter(|_| !is_held) else {
            return Verdict::Stay(if is_held {
                Wait::EarlierWork
            } else if has_shaders {
                Wait::Asset
            } else {
                Wait::Shader
            });
        };
        if outside.is_ok() && !has_budget {
            return Verdict::Stay(Wait::AppendBudget);
        }

        let previous = self.steps.latest_conflict(access);
        let step = match job {
            Some(job) => job.send(frame, placement, view.delivery, is_run, previous),
            None => Step::first(placement, view.delivery, previous),
        };
        self.steps.mark(access, step);
        if outside.is_ok() {
            self.append_bytes = total;
        }
        Verdict::Go(step, outside)
    }

    fn access<'i>(&self, id: JobId, is_run: bool, inputs: &'i Inputs) -> Access<'i> {
        let access =
            self.frame
                .tables
                .access_of(id, is_run && !self.copied_from.is_empty(), inputs);
        Access {
            own: access.own.filter(|key| self.copied_from.contains(key)),
            ..access
        }
    }
}
