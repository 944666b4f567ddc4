//! The few operations that need a job's Rust type, as function pointers.

use std::{
    any::{Any, TypeId},
    marker::PhantomData,
    ops::Range,
};

use bevy::{
    ecs::{change_detection::Tick, component::ComponentId},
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
    pub get: for<'w> fn(EntityRef<'w>) -> Option<(&'w JobData, Tick)>,
    pub get_mut: fn(&mut World, Entity) -> Option<Mut<JobData>>,
    pub passes: fn(&JobData, &mut Passes),
    pub is_observed: fn(&World) -> bool,
    pub trigger_computed: fn(&mut World, Entity, Delivered),
    pub trigger_read: fn(&mut World, Entity, Range<usize>, Carried),
}

pub(crate) fn erase<C: Compute>(job: Mut<C>) -> Mut<JobData> {
    job.map_unchanged(|job| job as &mut JobData)
}

impl Typed {
    pub fn of<C: Compute>(component: ComponentId) -> Self {
        Self {
            id: TypeId::of::<C>(),
            component,
            get: |entity| {
                entity
                    .get_ref::<C>()
                    .map(|job| (job.into_inner() as &JobData, job.last_changed()))
            },
            get_mut: |world, entity| world.get_mut::<C>(entity).map(erase),
            passes: |data, passes| {
                (data as &dyn Any)
                    .downcast_ref::<C>()
                    .into_iter()
                    .for_each(|job| job.passes(passes))
            },
            is_observed: |world| {
                let observers = world
                    .event_key::<Computed<C>>()
                    .and_then(|key| world.observers().try_get_observers(key));
                observers.is_some_and(|all| {
                    !(all.global_observers().is_empty() && all.entity_observers().is_empty())
                })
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
                world.trigger(ComputeRead::<C> {
                    entity,
                    range,
                    value: [value],
                    job: PhantomData,
                });
            },
        }
    }
}
