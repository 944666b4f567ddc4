//! Looks at the jobs that are awake, on several threads: what changed, and who wants to run.

use std::sync::Arc;

use bevy::{ecs::entity::Entity, log::info_span};

use super::{
    extract::{Frame, Wanting},
    fields::Rules,
    job::Job,
    plans::Plans,
    typed::Typed,
    view::{Makeup, View, Viewer},
    waves::{RunList, Scheduled, Waves},
};
use crate::{
    ComputeMode, Passes, Wait,
    commands::{Action, JobCommand, Phase, Ticket},
    declare::{plan::Inputs, staging::Stager},
    executor::{Executor, group::Member},
    parallel::{self, JOB_COST},
    schedule::Step,
};

/// What one thread found.
#[derive(Default)]
struct Gathered<'w> {
    /// The runs that nothing else can affect. They need no admission beyond their own job's.
    independent: Vec<(Step, u64, RunList<'w>)>,
    /// Room for the first of those lists, which is usually the only one.
    spare: RunList<'w>,
    /// Those that turned out to be errors.
    refused: Vec<(Step, Scheduled<'w>)>,
    wanting: Vec<Wanting<'w>>,
    stay_awake: Vec<u32>,
    gone: Vec<Entity>,
    sharing: Vec<Arc<Inputs>>,
    /// The size of their plain fields, as a guess at the next frame's work.
    bytes: u64,
}

impl<'w> Gathered<'w> {
    fn list_for(&mut self, step: Step, plan: u64) -> &mut RunList<'w> {
        let known = self
            .independent
            .iter()
            .rposition(|list| (list.0, list.1) == (step, plan));
        let index = known.unwrap_or_else(|| {
            self.independent
                .push((step, plan, std::mem::take(&mut self.spare)));
            self.independent.len() - 1
        });
        &mut self.independent[index].2
    }
}

/// What one thread uses again from job to job.
#[derive(Default)]
struct Scratch {
    bytes: Vec<u8>,
    passes: Passes,
    makeup: Option<Makeup>,
}

struct Gatherer<'a, 'w> {
    viewer: &'a Viewer<'w>,
    typed: &'a Typed,
    rules: Rules<'a>,
    plans: &'a Plans,
    stager: Option<&'a dyn Stager>,
    frame: u64,
    /// False while there is no device, or any job might be copied from.
    allows_independence: bool,
}

impl<'w> Frame<'_, 'w> {
    pub fn gather(&mut self, index: usize, waves: &mut Waves<'w>, wanting: &mut Vec<Wanting<'w>>) {
        let (frame, allows_independence) = (
            self.tables.frame,
            self.backend.executor.is_ok() && !self.jobs_copy_from_others,
        );
        let table = &mut self.tables.tables[index];
        let (typed, typical_bytes) = (table.typed, table.typical_bytes);
        let mut spares = std::mem::take(&mut table.spare_members);
        let (rows, rules, plans) = table.parts();
        let awake = rows.take_awake();
        let count = awake.len();
        if count == 0 {
            return;
        }

        let gatherer = Gatherer {
            viewer: &self.viewer,
            typed: &typed,
            rules,
            plans,
            stager: self.backend.executor.as_ref().ok().map(Executor::stager),
            frame,
            allows_independence,
        };
        let (bytes, _span) = (
            count.saturating_mul(typical_bytes.saturating_add(JOB_COST)),
            info_span!("gather", job = rules.layout.name).entered(),
        );
        let parts = rows.split(count, parallel::parts_for(bytes), |index| awake[index]);
        let parts = parts
            .into_iter()
            .map(|part| (part, spares.pop().unwrap_or_default()));
        let parts = parallel::map(
            parts.collect(),
            bytes,
            |((range, mut rows), mut members)| {
                members.clear();
                members.reserve_exact(range.len());
                let spare = RunList {
                    members,
                    data: Vec::with_capacity(range.len()),
                };
                let mut found = Gathered {
                    spare,
                    ..Gathered::default()
                };
                let mut scratch = Scratch::default();
                for &slot in &awake[range] {
                    if let Some(job) = rows.get_mut(slot) {
                        gatherer.look_at(job, &mut found, &mut scratch);
                    }
                }
                found
            },
        );

        table.typical_bytes = parts
            .iter()
            .map(|part| part.bytes as usize / count)
            .fold(0, usize::saturating_add);
        let mut gone = Vec::new();
        for mut part in parts {
            for (step, plan, list) in part.independent {
                waves
                    .group(step, list.members[0].job.arenas(), plan)
                    .independent
                    .push(list);
            }
            part.refused
                .into_iter()
                .for_each(|(step, scheduled)| waves.push(step, scheduled));
            wanting.append(&mut part.wanting);
            part.stay_awake
                .into_iter()
                .for_each(|slot| self.tables.tables[index].rows.wake_slot(slot));
            part.sharing
                .iter()
                .for_each(|inputs| self.tables.watch_vecs(inputs));
            gone.append(&mut part.gone);
        }
        gone.into_iter()
            .for_each(|entity| self.tables.remove(typed.id, entity));
    }
}

impl<'w> Gatherer<'_, 'w> {
    fn look_at(&self, job: &mut Job, found: &mut Gathered<'w>, scratch: &mut Scratch) {
        let Some(view) = self
            .viewer
            .view_next(self.typed, job.entity, &mut scratch.makeup)
        else {
            return found.gone.push(job.entity);
        };
        job.set_mode(view.mode, u64::MAX);
        job.placement = view.placement;
        job.notice(view.changed);
        job.notice_late_edits(view.data, self.rules, self.plans);
        let is_owed_a_run = match view.mode {
            ComputeMode::OnChange => job.due,
            ComputeMode::EveryFrame => job.due || job.failure.is_none(),
            ComputeMode::Manual => false,
        };
        job.wait = (is_owed_a_run && view.disabled).then_some(Wait::Disabled);
        let (layout, wants_to_run) = (self.rules.layout, is_owed_a_run && !view.disabled);

        // What a job shares is on the GPU for others whether it runs or not.
        if wants_to_run || !layout.shared.is_empty() {
            let touched = job.touched;
            let stager = self
                .stager
                .filter(|_| wants_to_run && job.has_room(view.delivery, true));
            job.compare(
                view.data,
                Rules {
                    stager,
                    ..self.rules
                },
                &mut scratch.bytes,
            );
            self.plans
                .replan(job, view.data, layout, &mut scratch.passes);
            found.sharing.extend(
                job.inputs()
                    .filter(|inputs| !inputs.vecs.is_empty())
                    .cloned(),
            );
            found.bytes = found.bytes.saturating_add(if touched {
                job.fields.bytes_in(layout.plain, layout)
            } else {
                0
            });
        }
        let sent = wants_to_run && self.send_if_independent(job, view, found);
        found
            .wanting
            .extend((wants_to_run && !sent).then_some((job.id, view)));
        found.stay_awake.extend(
            (is_owed_a_run && (!sent || view.mode == ComputeMode::EveryFrame))
                .then_some(job.id.slot),
        );
    }

    fn send_if_independent(&self, job: &mut Job, view: View<'w>, found: &mut Gathered<'w>) -> bool {
        let is_independent = self.allows_independence
            && job.queued == 0
            && self.rules.layout.appended.is_empty()
            && job
                .inputs()
                .is_none_or(|inputs| inputs.touches().next().is_none())
            && job
                .plan()
                .is_some_and(|plan| matches!(self.plans.status(plan), Some(Ok(_))))
            && job.has_room(view.delivery, true);
        if is_independent {
            let step = job.send(
                self.frame,
                view.placement.unwrap_or_default(),
                view.delivery,
                true,
                None,
            );
            let ticket = Ticket {
                frame: self.frame,
                phase: Phase::Automatic,
                order: view.order.0,
                rank: job.id.serial,
                awaited: false,
            };
            match job.owed_run(view.data, self.rules) {
                Action::Run(run) => {
                    let list = found.list_for(step, run.plan().id);
                    list.push(
                        Member {
                            ticket,
                            job: job.id,
                            run,
                            outside: None,
                        },
                        view.data,
                    );
                }
                action => {
                    let command = JobCommand {
                        ticket,
                        job: job.id,
                        action,
                    };
                    found.refused.push((
                        step,
                        Scheduled {
                            command,
                            data: view.data,
                            outside: Ok(None),
                        },
                    ));
                }
            }
        }
        is_independent
    }
}
