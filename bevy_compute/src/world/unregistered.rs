//! Notices a job whose type has no plugin, which would otherwise never run and never say so.

use std::any::TypeId;

use bevy::{ecs::component::ComponentInfo, prelude::*};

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
                && let Some(job) =
                    inventory::iter::<Derived>().find_map(|derived| name_if_it_is(derived, info))
            {
                self.reported.push(id);
                error!("{}", ComputeError::NoPlugin { job });
            }
        }
    }
}

fn name_if_it_is(derived: &Derived, component: &ComponentInfo) -> Option<String> {
    match *derived {
        Derived::Plain { id, name } => (component.type_id() == Some(id)).then(|| name.into()),
        Derived::Generic { module, name } => {
            let full = component.name();
            let (path, own) = full.split_once('<')?.0.rsplit_once("::")?;
            (own == name && path == module).then(|| full.shortname().to_string())
        }
    }
}
