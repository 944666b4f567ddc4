//! Inject: puts results into components, and triggers the events.
//!
//! Each job's first result is written up front, on several threads. Then the answers are announced
//! one by one in the order that they were asked for. An observer can change anything, so a result
//! that was not written, or whose component has changed since, is delivered right before its event.

use std::any::TypeId;

use bevy::{
    ecs::{
        change_detection::Tick, entity::EntityIndexSet, entity_disabling::Disabled, query::Allow,
        schedule::ScheduleLabel,
    },
    prelude::*,
};

use super::{
    ComputeWorld, Tables,
    job::{Delivered, Job},
    table::{Arrival, JobTable, Typed, erase},
};
use crate::{
    Compute, ComputeFailed,
    declare::layout::JobData,
    executor::{answer::Outcome, download::Downloaded},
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

pub(crate) fn inject(world: &mut World) {
    let any_arrived = world
        .resource_mut::<ComputeWorld>()
        .scope(|tables, backend| {
            backend.collect(tables);
            tables.tables.iter().any(|table| !table.arrived.is_empty())
        });
    if any_arrived {
        world.run_schedule(WriteResults);
    }

    let mut compute = world.resource_mut::<ComputeWorld>();
    let tables = compute.tables();
    let downloaded = std::mem::take(&mut tables.downloaded);
    let typed: Vec<_> = tables.tables.iter().map(|table| table.typed).collect();
    let mut arrivals: Vec<_> = tables
        .tables
        .iter_mut()
        .map(|table| std::mem::take(&mut table.arrived))
        .collect();
    let mut order: Vec<_> = (arrivals.iter_mut().enumerate())
        .flat_map(|(index, arrivals)| arrivals.iter_mut().map(move |arrival| (index, arrival)))
        .collect();
    order.sort_by_key(|(_, arrival)| arrival.answer.ticket);

    let untouched_at = world.change_tick();
    for (index, arrival) in order {
        let typed = typed[index];
        // Running an observer advances the tick. Until one has, nothing can have changed.
        let nothing_ran = world.change_tick() == untouched_at;
        let intact = |written: &Written| {
            nothing_ran || changed_at(world, written.entity, typed) == Some(written.tick)
        };
        match arrival.written.take().filter(intact) {
            Some(written) => (typed.trigger_computed)(world, written.entity, written.delivered),
            None => _ = announce(world, index, typed, arrival, &downloaded),
        }
        // An observer's commands take effect before the next event.
        world.flush();
    }
}

fn changed_at(world: &World, entity: Entity, typed: Typed) -> Option<Tick> {
    Some(
        world
            .get_entity(entity)
            .ok()?
            .get_change_ticks_by_id(typed.component)?
            .changed,
    )
}

/// Returns `None` if the job is gone, and so there is no event.
fn announce(
    world: &mut World,
    index: usize,
    typed: Typed,
    arrival: &Arrival,
    downloaded: &Downloaded,
) -> Option<()> {
    let id = arrival.answer.job;
    let entity = world.resource_mut::<ComputeWorld>().tables().tables[index]
        .rows
        .get(id)?
        .entity;
    changed_at(world, entity, typed)?;

    match &arrival.answer.outcome {
        Outcome::Ran { number, results } => {
            let delivered = world.resource_scope(|world, mut compute: Mut<ComputeWorld>| {
                let (rows, rules) = compute.tables().tables[index].rows_and_rules();
                let mut data = (typed.get_mut)(world, entity)?;
                Some(rows.get(id)?.deliver(
                    (*number, results),
                    downloaded,
                    &mut data,
                    rules,
                    &mut Vec::new(),
                ))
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
            let layout = world.resource_mut::<ComputeWorld>().tables().tables[index]
                .layout
                .clone();
            let field = layout.bindings[*binding].field();
            let value = (field.codec.create)(elements.len(), downloaded.bytes(*location))?;
            (typed.trigger_read)(world, entity, elements.clone(), (field.position, value));
        }
        Outcome::Failed(error) => {
            let mut compute = world.resource_mut::<ComputeWorld>();
            let last_logged = &mut compute.tables().tables[index].last_logged;
            if last_logged.as_ref() != Some(error) {
                error!("{}", last_logged.insert(*error.clone()));
            }
            world.trigger(ComputeFailed {
                entity,
                error: *error.clone(),
                job: typed.id,
            });
        }
    }
    Some(())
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
    if let Some(&index) = types.get(&TypeId::of::<C>()) {
        let jobs = &mut jobs;
        let borrow = move |entities: &EntityIndexSet| {
            let jobs = jobs;
            jobs.iter_many_unique_mut(entities)
                .map(|(entity, job)| (entity, erase(job)))
                .collect()
        };
        tables[index].write_first_results(Box::new(borrow), downloaded);
    }
}

/// Borrows the components of those entities that have one, in the same order.
type Borrow<'a> = Box<dyn FnOnce(&EntityIndexSet) -> Vec<(Entity, Mut<'a, JobData>)> + 'a>;

impl JobTable {
    fn write_first_results(&mut self, borrow: Borrow, downloaded: &Downloaded) {
        let mut arrived = std::mem::take(&mut self.arrived);
        let (rows, rules) = self.rows_and_rules();
        let firsts = rows.pair(
            arrived
                .iter_mut()
                .map(|arrival| (arrival.answer.job, arrival))
                .collect(),
        );
        let entities: EntityIndexSet = firsts.iter().map(|(job, _)| job.entity).collect();

        let mut components = borrow(&entities).into_iter().peekable();
        let mut bytes = 0;
        let mut tasks: Vec<(&mut Job, &mut Arrival, Mut<JobData>)> =
            Vec::with_capacity(firsts.len());
        for (job, arrival) in firsts {
            if let Some((_, data)) = components.next_if(|(entity, _)| *entity == job.entity)
                && let Outcome::Ran { results, .. } = &arrival.answer.outcome
            {
                bytes += results
                    .iter()
                    .map(|location| location.size())
                    .sum::<usize>();
                tasks.push((job, arrival, data));
            }
        }

        parallel::for_each_part(&mut tasks, bytes, |tasks| {
            let mut scratch = Vec::new();
            for (job, arrival, data) in tasks {
                if let Outcome::Ran { number, results } = &arrival.answer.outcome {
                    let delivered =
                        job.deliver((*number, results), downloaded, data, rules, &mut scratch);
                    arrival.written = Some(Written {
                        entity: job.entity,
                        tick: data.last_changed(),
                        delivered,
                    });
                }
            }
        });
        self.arrived = arrived;
    }
}
