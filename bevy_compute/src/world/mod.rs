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
mod log;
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
mod unregistered;
mod view;
pub(crate) mod watch;
mod waves;
pub(crate) mod wiring;

use std::any::TypeId;

use bevy::ecs::{resource::Resource, world::World};

pub(crate) use self::typed::erase;
use self::{backend::Backend, tables::Tables};
use crate::{Compute, ComputeError, ComputeStats, declare::layout::no_plugin, executor::Executor};

/// Holds every job's buffers, pipelines and pending commands, so that components are plain data.
///
/// It is a [`World`] inside a resource of the app's world, and it can hold your resources and
/// systems too: see [`ComputeAppExt`](crate::ComputeAppExt). It has Bevy's `RenderDevice` and
/// `RenderQueue`.
#[derive(Resource)]
pub struct ComputeWorld {
    runtime: Box<dyn Opaque>,
    world: World,
}

#[derive(Default)]
struct Runtime {
    tables: Tables,
    backend: Backend,
}

/// Keeps wgpu's types from the compiler's view. Proving them `Sync` for a system that takes a
/// [`ComputeWorld`] would pass the recursion limit of the user's crate.
trait Opaque: Send + Sync {
    fn get(&self) -> &Runtime;
    fn get_mut(&mut self) -> &mut Runtime;
}

impl Opaque for Runtime {
    fn get(&self) -> &Runtime {
        self
    }

    fn get_mut(&mut self) -> &mut Runtime {
        self
    }
}

impl ComputeWorld {
    fn new() -> Self {
        Self {
            runtime: Box::<Runtime>::default(),
            world: World::new(),
        }
    }

    /// The world itself.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// The world itself. Surfaces and shared images keep their state in it too, so do not clear it.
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
        let Runtime { tables, backend } = self.runtime.get();
        let known = tables.types.get(&TypeId::of::<C>());
        let known = known.ok_or_else(no_plugin::<C>)?;
        if let Err(error) = &backend.executor {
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
        self.runtime.get().backend.stats()
    }

    pub(crate) fn executor(&mut self) -> Option<&mut Executor> {
        self.runtime.get_mut().backend.executor.as_mut().ok()
    }

    fn tables(&mut self) -> &mut Tables {
        &mut self.runtime.get_mut().tables
    }

    fn parts(&mut self) -> (&mut Tables, &mut Backend, &mut World) {
        let Runtime { tables, backend } = self.runtime.get_mut();
        (tables, backend, &mut self.world)
    }
}
