//! Looks at the jobs that are awake, on several threads: what changed, and who wants to run.

use std::sync::Arc;

use bevy::ecs::entity::Entity;

use super::{
    extract::{Frame, Wanting},
    fields::Rules,
    job::Job,
    plans::Plans,
    typed::Typed,
    view::{View, Viewer},
    waves::{Scheduled, Waves},
};
use crate::{
    ComputeMode, Passes,
    commands::{JobId, Phase, Ticket},
    declare::plan::Inputs,
    parallel,
};

/// What one thread found.
#[derive(Default)]
struct Gathered<'w> {
    /// The runs that nothing else can affect. They need no admission beyond their own job's.
    independent: Waves<'w>,
    wanting: Vec<Wanting<'w>>,
    stay_awake: Vec<JobId>,
    gone: Vec<Entity>,
    sharing: Vec<Arc<Inputs>>,
    /// The size of their plain fields, as a guess at the next frame's work.
    bytes: u64,
}

struct Gatherer<'a, 'w> {
    viewer: &'a Viewer<'w>,
    typed: &'a Typed,
    rules: Rules<'a>,
    plans: &'a Plans,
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
        let (rows, rules, plans) = table.parts();
        let mut awake = rows.take_awake();
        let count = awake.len();
        if count == 0 {
            return;
        }

        let gatherer = Gatherer {
            viewer: &self.viewer,
            typed: &typed,
            rules,
            plans,
            frame,
            allows_independence,
        };
        let parts = parallel::map_parts(&mut awake, count.saturating_mul(typical_bytes), |rows| {
            let (mut found, mut scratch, mut passes) =
                (Gathered::default(), Vec::new(), Passes::default());
            found.independent.expect(rows.len());
            for job in rows.iter_mut().filter_map(|(_, row, _)| row.as_mut()) {
                gatherer.look_at(job, &mut found, &mut scratch, &mut passes);
            }
            found
        });

        table.typical_bytes = parts
            .iter()
            .map(|part| part.bytes as usize / count)
            .fold(0, usize::saturating_add);
        for mut part in parts {
            waves.merge(part.independent);
            wanting.append(&mut part.wanting);
            part.stay_awake
                .into_iter()
                .for_each(|id| self.tables.tables[index].rows.wake_job(id));
            part.sharing
                .iter()
                .for_each(|inputs| self.tables.watch_vecs(inputs));
            part.gone
                .into_iter()
                .for_each(|entity| self.tables.remove(typed.id, entity));
        }
    }
}

impl<'w> Gatherer<'_, 'w> {
    fn look_at(
        &self,
        job: &mut Job,
        found: &mut Gathered<'w>,
        scratch: &mut Vec<u8>,
        passes: &mut Passes,
    ) {
        let Some(view) = self.viewer.view(self.typed, job.entity) else {
            return found.gone.push(job.entity);
        };
        (job.mode, job.placement) = (view.mode, view.placement);
        job.notice(view.changed);
        job.notice_late_edits(view.data, self.rules, self.plans);
        let is_owed_a_run = match view.mode {
            ComputeMode::OnChange => job.due,
            ComputeMode::EveryFrame => job.failure.is_none(),
            ComputeMode::Manual => false,
        };
        let (layout, wants_to_run) = (self.rules.layout, is_owed_a_run && !view.disabled);

        // What a job shares is on the GPU for others whether it runs or not.
        if wants_to_run || !layout.shared.is_empty() {
            let touched = job.touched;
            job.compare(view.data, self.rules, scratch);
            self.plans.replan(job, view.data, layout, passes);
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
        let sent = wants_to_run && self.send_if_independent(job, view, &mut found.independent);
        found
            .wanting
            .extend((wants_to_run && !sent).then_some((job.id, view)));
        found.stay_awake.extend(
            (is_owed_a_run && (!sent || view.mode == ComputeMode::EveryFrame)).then_some(job.id),
        );
    }

    fn send_if_independent(&self, job: &mut Job, view: View<'w>, waves: &mut Waves<'w>) -> bool {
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
            let command = job.automatic_run(ticket, view.data, self.rules);
            let independent = command.action.as_run().is_some();
            waves.push(
                step,
                Scheduled {
                    command,
                    data: view.data,
                    outside: Ok(None),
                    independent,
                },
            );
        }
        is_independent
    }
}
