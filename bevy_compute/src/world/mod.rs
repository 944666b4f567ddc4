//! The Compute World: the one home of GPU state, and its two phases.

mod admit;
mod backend;
mod dependencies;
mod extract;
mod fields;
#[cfg(feature = "surfaces")]
mod gates;
mod gather;
mod inject;
mod insight;
mod job;
mod kernel;
pub(crate) mod loose;
pub(crate) mod needs;
pub(crate) mod now;
pub(crate) mod open;
mod plans;
mod readiness;
mod record;
pub(crate) mod renderer;
pub(crate) mod replies;
pub(crate) mod request;
mod rows;
mod tables;
mod typed;
mod view;
pub(crate) mod watch;
mod waves;
pub(crate) mod wiring;

use std::any::TypeId;

use bevy::ecs::{change_detection::Mut, resource::Resource, world::World};

pub(crate) use self::typed::erase;
use self::{backend::Backend, extract::ShaderEvents, tables::Tables};
use crate::{Compute, ComputeError, ComputeStats, declare::layout::job_name, executor::Executor};

/// Holds every job's buffers, pipelines and pending commands, so that components are plain data.
///
/// It is a [`World`] inside a resource of the app's world, and it can hold your resources and
/// systems too: see [`ComputeAppExt`](crate::ComputeAppExt). It has Bevy's `RenderDevice` and
/// `RenderQueue`.
#[derive(Resource)]
pub struct ComputeWorld {
    world: World,
}

impl ComputeWorld {
    fn new() -> Self {
        let mut world = World::new();
        world.init_resource::<Tables>();
        world.init_resource::<Backend>();
        world.init_resource::<ShaderEvents>();
        Self { world }
    }

    /// The world itself.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// The world itself. It holds the runtime's own resources too, so do not clear it.
    pub fn world_mut(&mut self) -> &mut World {
        &mut self.world
    }

    /// Whether the shaders of the jobs of type `C` have loaded and compiled. With no such jobs yet,
    /// whether the type's own shader has.
    ///
    /// # Errors
    ///
    /// What a run of a `C` would fail with.
    pub fn is_ready<C: Compute>(&self) -> Result<bool, ComputeError> {
        let tables = self.world.resource::<Tables>();
        let known = tables.types.get(&TypeId::of::<C>());
        let known = known.ok_or_else(|| ComputeError::NoPlugin {
            job: job_name::<C>(),
        })?;
        if let Err(error) = &self.world.resource::<Backend>().executor {
            return Err(ComputeError::clone(error));
        }
        let in_use = known
            .tables
            .values()
            .map(|&index| &tables.tables[index])
            .filter(|table| !(table.layout.by_name && table.rows.is_empty()));
        in_use
            .map(|table| table.plans.is_ready())
            .try_fold(true, |all, ready| Ok(all & ready?))
    }

    /// The counters as they are at this moment. The [`ComputeStats`] resource has them as of the
    /// end of the last frame.
    pub fn stats(&self) -> ComputeStats {
        self.world.resource::<Backend>().stats()
    }

    pub(crate) fn executor(&mut self) -> Option<&mut Executor> {
        self.world
            .resource_mut::<Backend>()
            .into_inner()
            .executor
            .as_mut()
            .ok()
    }

    fn tables(&mut self) -> &mut Tables {
        self.world.resource_mut::<Tables>().into_inner()
    }

    /// `work` also gets the rest of the world.
    fn scope<R>(&mut self, work: impl FnOnce(&mut Tables, &mut Backend, &mut World) -> R) -> R {
        self.world.resource_scope(|world, mut tables: Mut<Tables>| {
            world.resource_scope(|world, mut backend: Mut<Backend>| {
                work(&mut tables, &mut backend, world)
            })
        })
    }
}
