//! Extract: turns what changed in the app's world into commands, and records them.

use std::any::TypeId;

use bevy::{
    ecs::{change_detection::Tick, entity_disabling::Disabled, query::Allow},
    platform::collections::HashSet,
    prelude::*,
};

use super::{ComputeWorld, backend::Backend, table::JobTable};
use crate::{
    Compute, ComputeDelivery, ComputeError, ComputeMode, ComputeSettings,
    commands::{Action, Command, JobId, Phase, Scheduled, Ticket, into_waves},
    declare::layout::JobData,
    executor::{answer::Answer, wave::Wave},
    parallel,
};

/// A job's entity, without its Rust type.
#[derive(Clone, Copy)]
struct View<'a> {
    data: &'a JobData,
    changed: Tick,
    mode: ComputeMode,
    delivery: ComputeDelivery,
    disabled: bool,
}

type Lookup<'a, 'f> = &'f dyn Fn(Entity) -> Option<View<'a>>;

/// This frame's commands, for next-frame delivery and then for when-ready.
#[derive(Default)]
struct Lanes<'a>([Vec<Scheduled<'a>>; 2]);

impl<'a> Lanes<'a> {
    const ORDER: [ComputeDelivery; 2] = [ComputeDelivery::NextFrame, ComputeDelivery::WhenReady];

    fn push(&mut self, command: Command, view: View<'a>) {
        self.0[view.delivery as usize].push(Scheduled {
            command,
            data: view.data,
        });
    }
}

pub(super) fn extract_jobs<C: Compute>(
    changed: Query<
        Entity,
        (
            With<C>,
            Or<(Changed<C>, Changed<ComputeMode>)>,
            Allow<Disabled>,
        ),
    >,
    mut lost_their_mode: RemovedComponents<ComputeMode>,
    jobs: Query<(
        Ref<C>,
        Option<&ComputeMode>,
        Option<&ComputeDelivery>,
        Has<Disabled>,
    )>,
    settings: Res<ComputeSettings>,
    mut compute: ResMut<ComputeWorld>,
) {
    let lookup = |entity| {
        let (job, mode, delivery, disabled) = jobs.get(entity).ok()?;
        Some(View {
            changed: job.last_changed(),
            data: job.into_inner(),
            mode: mode.copied().unwrap_or_default(),
            delivery: delivery.copied().unwrap_or_default(),
            disabled,
        })
    };
    compute.scope(|tables, backend| {
        let Some(index) = tables.index_of(TypeId::of::<C>()) else {
            return;
        };
        let table = &mut tables.tables[index];
        changed.iter().for_each(|entity| table.rows.wake(entity));
        lost_their_mode
            .read()
            .for_each(|entity| table.rows.wake(entity));
        table.extract(index, tables.frame, &lookup, backend, settings.fusion);
    });
}

impl JobTable {
    fn extract(
        &mut self,
        index: usize,
        frame: u64,
        lookup: Lookup,
        backend: &mut Backend,
        fusion: bool,
    ) {
        let wanting = self.jobs_that_want_to_run(lookup);
        let obstacle = match (&backend.executor, &self.kernel.compiled) {
            (Err(error), _) | (_, Some(Err(error))) => Some(error.clone()),
            (Ok(_), Some(Ok(_))) => None,
            (Ok(_), None) => {
                return self
                    .queue
                    .retain(|command| self.rows.get(command.job).is_some());
            }
        };
        if let Some(error) = &obstacle {
            self.refuse_queue(error);
        }

        let mut lanes = Lanes::default();
        self.admit_requests(frame, lookup, &mut lanes);
        self.admit_automatic_runs(frame, wanting, &mut lanes);
        self.record(index, lanes, obstacle, backend, fusion);
    }

    /// These stay awake. The others sleep until something about them changes.
    fn jobs_that_want_to_run<'a>(&mut self, lookup: Lookup<'a, '_>) -> Vec<(JobId, View<'a>)> {
        let mut awake = std::mem::take(&mut self.rows.awake);
        let mut wanting = Vec::with_capacity(awake.len());
        awake.retain(|&id| {
            let Some(job) = self.rows.get(id) else {
                return false;
            };
            let entity = job.entity;
            let Some(view) = lookup(entity) else {
                // A resource that was taken out, and not put back.
                self.remove(entity);
                return false;
            };
            job.notice(view.changed);
            job.awake = match view.mode {
                ComputeMode::OnChange => job.due,
                ComputeMode::EveryFrame => !job.halted,
                ComputeMode::Manual => false,
            };
            if job.awake && !view.disabled {
                wanting.push((id, view));
            }
            job.awake
        });
        self.rows.awake = awake;
        wanting
    }

    fn admit_requests<'a>(&mut self, frame: u64, lookup: Lookup<'a, '_>, lanes: &mut Lanes<'a>) {
        let mut held_back = HashSet::new();
        for mut command in std::mem::take(&mut self.queue) {
            let Some((view, job)) = self
                .rows
                .get(command.job)
                .and_then(|job| Some((lookup(job.entity)?, job)))
            else {
                continue;
            };
            let is_read = matches!(command.action, Action::Read(_));
            if held_back.contains(&command.job.slot) || !job.admit(view.delivery, !is_read) {
                held_back.insert(command.job.slot);
                self.queue.push(command);
                continue;
            }
            job.queued -= 1;
            if is_read && view.mode != ComputeMode::Manual {
                command.ticket = Ticket {
                    frame,
                    phase: Phase::AfterRuns,
                    ..command.ticket
                };
            }
            lanes.push(command, view);
        }
    }

    fn admit_automatic_runs<'a>(
        &mut self,
        frame: u64,
        mut wanting: Vec<(JobId, View<'a>)>,
        lanes: &mut Lanes<'a>,
    ) {
        let (rows, rules) = self.rows_and_rules();
        let (mut touched, mut bytes) = (Vec::new(), 0_usize);
        wanting.retain(|&(id, view)| {
            let Some(job) = rows.get(id) else {
                return false;
            };
            let admitted = job.queued == 0 && job.admit(view.delivery, true);
            if admitted && job.touched {
                bytes = bytes.saturating_add(job.bytes(rules.layout));
                touched.push((id, view.data));
            }
            admitted
        });

        parallel::for_each_part(&mut rows.pair(touched), bytes, |jobs| {
            let mut scratch = Vec::new();
            for (job, data) in jobs {
                job.compare(*data, rules, &mut scratch);
            }
        });

        for (id, view) in wanting {
            if let Some(job) = rows.get(id) {
                let action = job.next_run(view.data, rules);
                (job.due, job.halted) = (false, matches!(action, Action::Refuse(_)));
                let ticket = Ticket {
                    frame,
                    phase: Phase::Automatic,
                    rank: id.serial,
                };
                lanes.push(
                    Command {
                        ticket,
                        job: id,
                        action,
                    },
                    view,
                );
            }
        }
    }

    /// Once there is an `obstacle`, every later command fails with it.
    fn record(
        &mut self,
        index: usize,
        lanes: Lanes,
        mut obstacle: Option<ComputeError>,
        backend: &mut Backend,
        fusion: bool,
    ) {
        for (delivery, mut commands) in Lanes::ORDER.into_iter().zip(lanes.0) {
            if commands.is_empty() {
                continue;
            }
            if !commands.is_sorted_by_key(|scheduled| scheduled.command.ticket) {
                commands.sort_unstable_by_key(|scheduled| scheduled.command.ticket);
            }
            let executor = backend.executor.as_mut().ok();
            let mut recorder =
                executor.map(|executor| executor.recorder(delivery, &mut backend.stats));

            let mut answers = Vec::new();
            for mut commands in into_waves(commands, &self.layout) {
                if let (None, Some(Ok(pipelines)), Some(storage), Some(recorder)) = (
                    &obstacle,
                    &self.kernel.compiled,
                    &mut self.storage,
                    &mut recorder,
                ) {
                    let wave = Wave {
                        commands: &commands,
                        layout: &self.layout,
                        pipelines,
                        fusion,
                    };
                    match wave.record(storage, recorder) {
                        Ok(recorded) if answers.is_empty() => answers = recorded,
                        Ok(recorded) => answers.extend(recorded),
                        Err(error) => self.refuse_queue(obstacle.insert(error)),
                    }
                }
                if let Some(error) = &obstacle {
                    for Scheduled { command, .. } in &mut commands {
                        if let Some(job) = self.rows.get(command.job) {
                            job.refuse(&mut command.action, error);
                        }
                        answers.push(Answer::failure(command, error));
                    }
                }
            }
            match recorder {
                Some(recorder) => recorder.finish(index, answers),
                None => self.receive(answers),
            }
        }
    }
}
