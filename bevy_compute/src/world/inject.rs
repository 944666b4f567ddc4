//! Inject: puts results into components, and triggers the events.
//!
//! Each job's first result is written up front, on several threads. Then the answers are announced
//! one by one in the order that they were asked for. An observer can change anything, so a result
//! that was not written, or whose component has changed since, is delivered right before its event.

use std::{any::TypeId, mem::take};

use bevy::{
    ecs::{
        change_detection::Tick, entity::UniqueEntityVec, entity_disabling::Disabled, query::Allow,
        schedule::ScheduleLabel,
    },
    prelude::*,
};

use super::{
    ComputeWorld,
    backend::Backend,
    fields::Delivered,
    tables::{Table, Tables},
    typed::{Typed, erase},
};
use crate::{
    Compute, ComputeFailed,
    declare::layout::JobData,
    executor::{
        answer::{Answer, Outcome},
        download::Downloaded,
        image_download::ImageDownload,
    },
    parallel,
};

#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct WriteResults;

/// A result that is in its component.
pub(super) struct Written {
    entity: Entity,
    /// The component's change tick just after.
    tick: Tick,
    delivered: Delivered,
}

pub(super) fn deliver_answers(world: &mut World) {
    let any_arrived = world
        .resource_mut::<ComputeWorld>()
        .scope(|tables, backend, _| {
            backend.collect(tables);
            tables.tables.iter().any(|table| !table.arrived.is_empty())
        });
    if any_arrived {
        world.run_schedule(WriteResults);
    }

    let mut compute = world.resource_mut::<ComputeWorld>();
    let tables = compute.tables();
    let downloaded = take(&mut tables.downloaded);
    let typed: Vec<_> = tables.tables.iter().map(|table| table.typed).collect();
    let mut arrivals: Vec<_> = tables
        .tables
        .iter_mut()
        .map(|table| (take(&mut table.arrived), take(&mut table.written)))
        .collect();
    let count = arrivals.iter().map(|(answers, _)| answers.len()).sum();
    let is_settled =
        |(typed, (answers, written)): (&Typed, &(Vec<Answer>, Vec<Option<Written>>))| {
            answers.is_empty()
                || !(typed.is_observed)(world) && written.iter().flatten().count() == answers.len()
        };
    // Every result is in its component, and no observer would hear of it.
    if typed.iter().zip(&arrivals).all(is_settled) {
        return parallel::drop_elsewhere(count, arrivals);
    }
    let mut order = Vec::with_capacity(count);
    arrivals.iter_mut().for_each(|(answers, written)| {
        // The table of bare reads has no system to write results.
        written.resize_with(answers.len(), || None);
        order.extend(answers.iter().zip(written));
    });
    if !order.is_sorted_by_key(|(answer, _)| answer.ticket) {
        order.sort_by_key(|(answer, _)| answer.ticket);
    }

    let untouched_at = world.change_tick();
    for (answer, written) in order {
        let typed = &typed[answer.job.table as usize];
        // Running an observer advances the tick. Until one has, nothing can have changed.
        let nothing_ran = world.change_tick() == untouched_at;
        let intact = |written: &Written| {
            nothing_ran || changed_at(world, written.entity, typed) == Some(written.tick)
        };
        let counted = written.is_some();
        match written.take().filter(intact) {
            Some(written) => (typed.trigger_computed)(world, written.entity, written.delivered),
            None => _ = announce(world, typed, answer, counted, &downloaded),
        }
        // An observer's commands take effect before the next event.
        if world.change_tick() != untouched_at {
            world.flush();
        }
    }
    parallel::drop_elsewhere(count, arrivals);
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
        world.resource_scope(|world, mut compute: Mut<ComputeWorld>| {
            write_images(world, &mut compute, &answer.outcome, downloaded);
            compute.tables().reply(answer, downloaded);
        });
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
            if compute
                .tables()
                .table_mut(id)
                .last_logged
                .replace(error.clone())
                .as_ref()
                != Some(error)
            {
                error!("{error}");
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

/// As [`Backend::write_images`].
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
        .world
        .resource_mut::<Backend>()
        .write_images(outcome, downloaded, assets)
}

pub(super) fn write_results<C: Compute>(
    mut jobs: Query<(Entity, &mut C), Allow<Disabled>>,
    mut compute: ResMut<ComputeWorld>,
) {
    let Tables {
        tables,
        downloaded,
        types,
        ..
    } = compute.tables();
    for &index in types
        .get(&TypeId::of::<C>())
        .into_iter()
        .flat_map(|known| known.tables.values())
    {
        let jobs = &mut jobs;
        let borrow = move |entities: &UniqueEntityVec| {
            let jobs = jobs;
            let mut borrowed = Vec::with_capacity(entities.len());
            borrowed.extend(
                jobs.iter_many_unique_mut(entities)
                    .map(|(entity, job)| (entity, erase(job))),
            );
            borrowed
        };
        tables[index].write_first_results(Box::new(borrow), downloaded);
    }
}

/// Borrows the components of those entities that have one, in the same order.
type Borrow<'a> = Box<dyn FnOnce(&UniqueEntityVec) -> Vec<(Entity, Mut<'a, JobData>)> + 'a>;

impl Table {
    fn write_first_results(&mut self, borrow: Borrow, downloaded: &Downloaded) {
        let arrived = take(&mut self.arrived);
        let mut written: Vec<_> = arrived.iter().map(|_| None).collect();
        let (rows, rules, _) = self.parts();
        let items = arrived
            .iter()
            .zip(&mut written)
            .map(|(answer, written)| (answer, written, None));
        let mut firsts = rows.pair(items.collect(), |(answer, ..)| answer.job);
        let entities = firsts.iter().map(|(entity, ..)| *entity).collect();
        #[expect(unsafe_code, reason = "hashing them took a fifth of this function")]
        // SAFETY: `pair` gives each row at most once, and no two rows have one entity.
        let entities = unsafe { UniqueEntityVec::from_vec_unchecked(entities) };

        let mut components = borrow(&entities).into_iter().peekable();
        for (entity, _, (.., data)) in &mut firsts {
            *data = components
                .next_if(|(next, _)| next == entity)
                .map(|(_, data)| data);
        }

        parallel::map_parts(&mut firsts, downloaded.len(), |firsts| {
            let mut scratch = Vec::new();
            for (_, row, (answer, written, data)) in firsts {
                if let (Some(job), Some(data), Outcome::Ran(results)) = (row, data, &answer.outcome)
                    && results.images.is_empty()
                    && !answer.ticket.awaited
                {
                    job.answered(true);
                    let delivered = job.deliver(results, downloaded, data, rules, &mut scratch);
                    **written = Some(Written {
                        entity: job.entity,
                        tick: data.last_changed(),
                        delivered,
                    });
                }
            }
        });
        (self.arrived, self.written) = (arrived, written);
    }
}
