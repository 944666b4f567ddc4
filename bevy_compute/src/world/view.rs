//! A job's entity, seen without its Rust type.

use bevy::{
    ecs::{
        archetype::ArchetypeId, change_detection::Tick, component::ComponentId,
        entity_disabling::DefaultQueryFilters,
    },
    prelude::*,
};

use super::{loose::Bare, replies::Reply, typed::Typed};
use crate::{
    ComputeDelivery, ComputeMode, ComputeOrder, ComputePlacement, IS_WEB, declare::layout::JobData,
};

#[derive(Clone, Copy)]
pub(super) struct View<'w> {
    pub data: &'w JobData,
    pub changed: Tick,
    pub mode: ComputeMode,
    pub delivery: ComputeDelivery,
    pub placement: Option<ComputePlacement>,
    pub order: ComputeOrder,
    pub disabled: bool,
}

impl View<'_> {
    pub fn loose(reply: &Reply) -> Self {
        Self {
            data: &Bare,
            changed: Tick::new(0),
            mode: ComputeMode::Manual,
            delivery: reply.delivery,
            placement: reply.placement,
            order: ComputeOrder::default(),
            disabled: false,
        }
    }
}

/// Which of the components that bear on a job an archetype has.
#[derive(Clone, Copy)]
pub(super) struct Makeup {
    archetype: ArchetypeId,
    policies: [bool; 4],
    disabled: bool,
}

pub(super) struct Viewer<'w> {
    pub world: &'w World,
    policies: [Option<ComponentId>; 4],
    disabling: Vec<ComponentId>,
}

impl<'w> Viewer<'w> {
    pub fn new(world: &'w World) -> Self {
        let filters = world.get_resource::<DefaultQueryFilters>();
        Self {
            world,
            policies: [
                world.component_id::<ComputeMode>(),
                world.component_id::<ComputeDelivery>(),
                world.component_id::<ComputePlacement>(),
                world.component_id::<ComputeOrder>(),
            ],
            disabling: filters
                .into_iter()
                .flat_map(DefaultQueryFilters::disabling_ids)
                .collect(),
        }
    }

    /// `None` if the entity does not have the job.
    pub fn view(&self, typed: &Typed, entity: Entity) -> Option<View<'w>> {
        self.view_next(typed, entity, &mut None)
    }

    /// As [`view`](Self::view), and quicker if the entity has the same components as the `last` one.
    #[inline(always)]
    pub fn view_next(
        &self,
        typed: &Typed,
        entity: Entity,
        last: &mut Option<Makeup>,
    ) -> Option<View<'w>> {
        fn policy<P: Component + Copy>(entity: EntityRef, is_there: bool) -> Option<P> {
            is_there.then(|| entity.get().copied())?
        }

        let entity = self.world.get_entity(entity).ok()?;
        let (data, changed) = (typed.get)(entity)?;
        let archetype = entity.location().archetype_id;
        let known = last.filter(|last| last.archetype == archetype);
        let Makeup {
            policies: [mode, delivery, placement, order],
            disabled,
            ..
        } = known.unwrap_or_else(|| {
            *last.insert(Makeup {
                archetype,
                policies: self
                    .policies
                    .map(|id| id.is_some_and(|id| entity.contains_id(id))),
                disabled: self.disabling.iter().any(|&id| entity.contains_id(id)),
            })
        });
        Some(View {
            data,
            changed,
            mode: policy(entity, mode).unwrap_or_default(),
            delivery: if IS_WEB {
                ComputeDelivery::WhenReady
            } else {
                policy(entity, delivery).unwrap_or_default()
            },
            placement: policy(entity, placement),
            order: policy(entity, order).unwrap_or_default(),
            disabled,
        })
    }
}
