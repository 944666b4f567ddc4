//! Notices a job whose type has no plugin, which would otherwise never run and never say so.

use std::any::TypeId;

use bevy::prelude::*;

use super::tables::Tables;
use crate::{ComputeError, declare::job::Derived};

#[derive(Default)]
pub(super) struct Lookout {
    /// Bevy only ever adds archetypes.
    archetypes_seen: usize,
    reported: Vec<TypeId>,
}

impl Lookout {
    pub fn look(&mut self, world: &World, tables: &Tables) {
        let seen = std::mem::replace(&mut self.archetypes_seen, world.archetypes().len());
        let components = world
            .archetypes()
            .iter()
            .skip(seen)
            .flat_map(|archetype| archetype.components());
        for info in components.filter_map(|&component| world.components().get_info(component)) {
            if let Some(id) = info
                .type_id()
                .filter(|id| !tables.types.contains_key(id) && !self.reported.contains(id))
                && let Some(derived) = inventory::iter::<Derived>().find(|derived| derived.id == id)
            {
                self.reported.push(id);
                error!(
                    "{}",
                    ComputeError::NoPlugin {
                        job: derived.name.into()
                    }
                );
            }
        }
    }
}
