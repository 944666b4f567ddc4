//! The few operations that need a job's Rust type, as function pointers. They are all that is
//! compiled for each type, so they do as little as they can.

use std::{
    any::{Any, TypeId},
    marker::PhantomData,
    ops::Range,
};

use bevy::{
    ecs::{
        change_detection::Tick, component::ComponentId, entity_disabling::Disabled,
        world::unsafe_world_cell::UnsafeEntityCell,
    },
    prelude::*,
};

use super::fields::Delivered;
use crate::{
    Compute, ComputeRead, Computed, Passes,
    declare::{events::Carried, layout::JobData},
};

#[derive(Clone, Copy)]
pub(super) struct Typed {
    pub id: TypeId,
    pub component: ComponentId,
    pub has_signatures: bool,
    pub get: for<'w> fn(EntityRef<'w>) -> Option<(&'w JobData, Tick)>,
    /// Nothing else may use that component of that entity while the result is alive.
    pub get_unchecked: for<'w> unsafe fn(UnsafeEntityCell<'w>) -> Option<Mut<'w, JobData>>,
    pub get_mut: for<'w> fn(&'w mut World, Entity) -> Option<Mut<'w, JobData>>,
    pub passes: fn(&JobData, &mut Passes),
    pub is_observed: fn(&World) -> bool,
    pub trigger_computed: fn(&mut World, Entity, Delivered),
    pub trigger_read: fn(&mut World, Entity, Range<usize>, Carried),
}

/// Adds the entities whose component has changed since the world's last change tick.
pub(super) type FindChanged = Box<dyn FnMut(&World, &mut Vec<Entity>) + Send + Sync>;

pub(super) fn find_changed<C: Component>(world: &mut World) -> FindChanged {
    // Naming `Disabled` brings such entities in.
    let mut query = world.query::<(Entity, Ref<C>, Has<Disabled>)>();
    Box::new(move |world, found| match query.contiguous_iter(world) {
        Ok(tables) => tables.for_each(|(entities, jobs, _)| {
            let runs = [jobs.last_run_tick(), jobs.this_run_tick()];
            find_newer(entities, jobs.changed_ticks_slice(), runs, found);
        }),
        // It is kept in a sparse set.
        Err(_) => found.extend(
            query
                .iter(world)
                .filter_map(|(entity, job, _)| job.is_changed().then_some(entity)),
        ),
    })
}

/// Goes over idle jobs many at a time, which a `Changed` filter does not.
fn find_newer(
    entities: &[Entity],
    ticks: &[Tick],
    [last_run, this_run]: [Tick; 2],
    found: &mut Vec<Entity>,
) {
    const BLOCK: usize = 64;
    let is_newer = |tick: &&Tick| tick.is_newer_than(last_run, this_run);
    for (entities, ticks) in entities.chunks(BLOCK).zip(ticks.chunks(BLOCK)) {
        match ticks.iter().filter(is_newer).count() {
            0 => {}
            BLOCK => found.extend_from_slice(entities),
            _ => found.extend(
                entities
                    .iter()
                    .zip(ticks)
                    .filter(|(_, tick)| is_newer(tick))
                    .map(|(&entity, _)| entity),
            ),
        }
    }
}

pub(crate) fn erase<C: Compute>(job: Mut<C>) -> Mut<JobData> {
    job.map_unchanged(|job| job as &mut JobData)
}

impl Typed {
    pub fn of<C: Compute>(component: ComponentId) -> Self {
        Self {
            id: TypeId::of::<C>(),
            component,
            has_signatures: C::has_signatures(),
            get: |entity| {
                entity.get_ref::<C>().map(|job| (job.into_inner() as &JobData, job.last_changed()))
            },
            #[expect(unsafe_code, reason = "borrowing each job up front, on one thread, took most of a frame")]
            // SAFETY: the pointer's type is `unsafe`, and passes the condition on.
            get_unchecked: |entity| unsafe { entity.get_mut::<C>() }.map(erase),
            get_mut: |world, entity| world.get_mut::<C>(entity).map(erase),
            passes: |data, passes| {
                (data as &dyn Any).downcast_ref::<C>().into_iter().for_each(|job| job.passes(passes))
            },
            is_observed: |world| {
                let observers = world.event_key::<Computed<C>>().and_then(|key| world.observers().try_get_observers(key));
                observers.is_some_and(|all| !(all.global_observers().is_empty() && all.entity_observers().is_empty()))
            },
            trigger_computed: |world, entity, delivered| {
                world.trigger(Computed::<C> {
                    entity,
                    outdated: delivered.outdated,
                    displaced: delivered.into_displaced(),
                    job: PhantomData,
                });
            },
            trigger_read: |world, entity, range, value| {
                world.trigger(ComputeRead::<C> { entity, range, value: [value], job: PhantomData });
            },
        }
    }
}
