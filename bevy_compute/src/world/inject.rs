//! Inject: puts results into components, and triggers the events.
//!
//! Each job's first result is written up front, on several threads. Then the answers are announced
//! one by one in the order that they were asked for. An observer can change anything, so a result
//! that was not written, or whose component has changed since, is delivered right before its event.

use std::{
    mem::take,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use bevy::{ecs::change_detection::Tick, prelude::*};

use super::{ComputeWorld, fields::Delivered, log::name_of, tables::Table, typed::Typed};
use crate::{
    ComputeFailed,
    executor::{
        answer::{Answer, Answers, Outcome},
        download::Downloaded,
        image_download::ImageDownload,
    },
    parallel::{self, JOB_COST},
};

/// A result that is in its component.
pub(super) struct Written {
    entity: Entity,
    /// The component's change tick just after.
    tick: Tick,
    delivered: Delivered,
}

/// One table's answers.
struct Arrivals {
    table: usize,
    typed: Typed,
    answers: Vec<Answer>,
    /// For each of them, whether it was written ahead of its event.
    written: Vec<Option<Written>>,
    /// Whether every result is in its component, and no observer would hear of it.
    is_settled: bool,
}

pub(super) fn deliver_answers(world: &mut World) {
    let (mut arrivals, downloaded) =
        world.resource_scope(|world, mut compute: Mut<ComputeWorld>| {
            let (tables, backend, _) = compute.parts();
            let observed: Vec<_> = tables
                .tables
                .iter()
                .map(|table| (table.typed.is_observed)(world))
                .collect();
            let downloaded = backend.collect(tables, world, |table| observed[table as usize]);
            let tables = tables.tables.iter_mut().enumerate();
            let arrivals = tables.filter_map(|(index, table)| {
                table.write_first_results(index, observed[index], world, &downloaded)
            });
            (arrivals.collect::<Vec<_>>(), downloaded)
        });
    // Or a later edit would have the results' tick, and pass for them.
    world.increment_change_tick();
    if !arrivals.iter().all(|arrivals| arrivals.is_settled) {
        announce_all(world, &mut arrivals, &downloaded);
    }
    let mut compute = world.resource_mut::<ComputeWorld>();
    let lists = arrivals.into_iter().map(
        |Arrivals {
             table,
             answers,
             written,
             ..
         }| {
            compute.tables().tables[table].spare_written = written;
            answers
        },
    );
    let lists = lists.collect();
    if let Some(executor) = compute.executor() {
        executor.reuse(lists);
    }
}

fn announce_all(world: &mut World, arrivals: &mut [Arrivals], downloaded: &Downloaded) {
    let _span = info_span!("announce").entered();
    let mut order =
        Vec::with_capacity(arrivals.iter().map(|arrivals| arrivals.answers.len()).sum());
    for Arrivals {
        typed,
        answers,
        written,
        ..
    } in arrivals
    {
        order.extend(
            answers
                .iter()
                .zip(written)
                .map(|(answer, written)| (answer, written, &*typed)),
        );
    }
    if !order.is_sorted_by_key(|(answer, ..)| answer.ticket) {
        order.sort_by_key(|(answer, ..)| answer.ticket);
    }

    let (untouched_at, mut first_panic) = (world.change_tick(), None);
    for (answer, written, typed) in order {
        // Running an observer advances the tick. Until one has, nothing can have changed.
        let nothing_ran = world.change_tick() == untouched_at;
        let intact = |written: &Written| {
            nothing_ran || changed_at(world, written.entity, typed) == Some(written.tick)
        };
        let (counted, written) = (written.is_some(), written.take().filter(intact));
        let announced = catch_unwind(AssertUnwindSafe(|| {
            match written {
                Some(written) => (typed.trigger_computed)(world, written.entity, written.delivered),
                None => _ = announce(world, typed, answer, counted, downloaded),
            }
            // An observer's commands take effect before the next event.
            if world.change_tick() != untouched_at {
                world.flush();
            }
        }));
        first_panic = first_panic.or(announced.err());
    }
    // An observer's panic is the app's to handle, once every other run has had its answer.
    if let Some(panic) = first_panic {
        resume_unwind(panic);
    }
}

fn changed_at(world: &World, entity: Entity, typed: &Typed) -> Option<Tick> {
    Some(
        world
            .get_entity(entity)
            .ok()?
            .get_change_ticks_by_id(typed.component)?
            .changed,
    )
}

/// Returns `None` if the job is gone, and so there is no event. `counted` is whether the job has
/// already been told that the answer came.
fn announce(
    world: &mut World,
    typed: &Typed,
    answer: &Answer,
    counted: bool,
    downloaded: &Downloaded,
) -> Option<()> {
    let id = answer.job;
    if id.is_loose() {
        if matches!(&answer.outcome, Outcome::Ran(results) if !results.images.is_empty()) {
            world.resource_scope(|world, mut compute: Mut<ComputeWorld>| {
                _ = write_images(world, &mut compute, &answer.outcome, downloaded)
            });
        }
        world
            .resource_mut::<ComputeWorld>()
            .tables()
            .reply(answer, downloaded);
        return None;
    }
    let mut compute = world.resource_mut::<ComputeWorld>();
    let table = compute.tables().table_mut(id);
    let job = table.rows.get_mut(id)?;
    if !counted {
        job.answered(answer.is_run);
    }
    let (entity, layout) = (job.entity, table.layout.clone());
    changed_at(world, entity, typed)?;
    let field = |binding: usize| layout.bindings[binding].field();

    if answer.ticket.awaited && !matches!(answer.outcome, Outcome::Ran(_)) {
        world
            .resource_mut::<ComputeWorld>()
            .tables()
            .reply(answer, downloaded);
        // The run of an entity has its event as well.
        answer.is_run.then_some(())?;
    }
    match &answer.outcome {
        Outcome::Ran(results) => {
            let delivered = world.resource_scope(|world, mut compute: Mut<ComputeWorld>| {
                let (rows, rules, _) = compute.tables().table_mut(id).parts();
                let mut data = (typed.get_mut)(world, entity)?;
                let mut delivered = rows.get_mut(id)?.deliver(
                    results,
                    downloaded,
                    &mut data,
                    rules,
                    &mut Vec::new(),
                );
                for image in write_images(world, &mut compute, &answer.outcome, downloaded) {
                    delivered.displace((
                        field(image.binding).position,
                        Box::new(image.to_image(downloaded)),
                    ));
                }
                if answer.ticket.awaited {
                    compute.tables().reply(answer, downloaded);
                }
                Some(delivered)
            })?;
            // Or the first observer's edit would have the result's tick, and pass for it.
            world.increment_change_tick();
            (typed.trigger_computed)(world, entity, delivered);
        }
        Outcome::Read {
            binding,
            elements,
            location,
        } => {
            let value =
                (field(*binding).codec.create)(elements.len(), downloaded.bytes(*location))?;
            (typed.trigger_read)(
                world,
                entity,
                elements.clone(),
                (field(*binding).position, value),
            );
        }
        Outcome::ReadImage(image) => {
            (typed.trigger_read)(
                world,
                entity,
                0..1,
                (
                    field(image.binding).position,
                    Box::new(image.to_image(downloaded)),
                ),
            );
        }
        Outcome::Failed(error) => {
            let mut compute = world.resource_mut::<ComputeWorld>();
            if compute.tables().table_mut(id).logged.is_news(error) {
                error!(
                    "{} on {}: {error}",
                    layout.name,
                    name_of(entity, Some(world))
                );
            }
            world.trigger(ComputeFailed {
                entity,
                error: (**error).clone(),
                job: typed.id,
            });
        }
    }
    Some(())
}

/// Returns the images that were left alone.
fn write_images<'a>(
    world: &mut World,
    compute: &mut ComputeWorld,
    outcome: &'a Outcome,
    downloaded: &Downloaded,
) -> Vec<&'a ImageDownload> {
    let mut assets = world.get_resource_mut::<Assets<Image>>();
    let assets = assets
        .as_mut()
        .map(|assets| assets.bypass_change_detection());
    compute
        .runtime
        .get_mut()
        .backend
        .write_images(outcome, downloaded, assets)
}

/// A guess from a few of them.
fn bytes_of(answers: &[Answer]) -> usize {
    let step = answers.len().div_ceil(16);
    let sizes = answers
        .iter()
        .step_by(step)
        .filter_map(|answer| match &answer.outcome {
            Outcome::Ran(results) => Some(results.locations.iter().map(|location| location.size())),
            _ => None,
        });
    step * sizes.flatten().sum::<usize>()
}

impl Table {
    /// `None` if it has no answers.
    fn write_first_results(
        &mut self,
        index: usize,
        is_observed: bool,
        world: &mut World,
        downloaded: &Downloaded,
    ) -> Option<Arrivals> {
        let (
            Answers {
                list: mut answers,
                is_by_slot,
            },
            mut written,
        ) = (take(&mut self.arrived), take(&mut self.spare_written));
        answers.first()?;
        let _span = info_span!("write results", job = self.layout.name).entered();
        if !is_by_slot {
            answers.sort_by_key(|answer| (answer.job.slot, answer.ticket));
        }
        written.resize_with(answers.len(), || None);
        let (typed, bytes, world) = (
            self.typed,
            answers.len() * JOB_COST + bytes_of(&answers),
            world.as_unsafe_world_cell(),
        );
        let (rows, rules, _) = self.parts();
        let mut rest = &mut written[..];
        let parts = rows.split(answers.len(), parallel::parts_for(bytes), |index| {
            answers[index].job.slot
        });
        let parts = parts
            .into_iter()
            .map(|(range, rows)| (rest.split_off_mut(..range.len()), &answers[range], rows));
        let counts = parallel::map(parts.collect(), bytes, |(written, answers, mut rows)| {
            let (mut scratch, mut latest, mut count) = (Vec::new(), None, 0);
            for (answer, written) in answers.iter().zip(written.into_iter().flatten()) {
                *written = None;
                if let Some(job) = rows
                    .get_mut(answer.job.slot)
                    .filter(|job| job.id == answer.job)
                    && latest.replace(job.id) != Some(job.id)
                    && let Outcome::Ran(results) = &answer.outcome
                    && results.images.is_empty()
                    && !answer.ticket.awaited
                    && let Ok(entity) = world.get_entity(job.entity)
                {
                    #[expect(unsafe_code, reason = "see `get_unchecked`")]
                    // SAFETY: the world is borrowed exclusively, each row is in one part, and no two
                    // rows of a table have one entity.
                    let Some(mut data) = (unsafe { (typed.get_unchecked)(entity) }) else {
                        continue;
                    };
                    job.answered(true);
                    let delivered =
                        job.deliver(results, downloaded, &mut data, rules, &mut scratch);
                    (*written, count) = (
                        Some(Written {
                            entity: job.entity,
                            tick: data.last_changed(),
                            delivered,
                        }),
                        count + 1,
                    );
                }
            }
            count
        });
        let is_settled = !is_observed && counts.into_iter().sum::<usize>() == answers.len();
        Some(Arrivals {
            table: index,
            typed,
            answers,
            written,
            is_settled,
        })
    }
}
