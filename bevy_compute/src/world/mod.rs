//! The Compute World: the one home of GPU state, and its two phases.

mod backend;
mod extract;
pub(crate) mod inject;
mod job;
mod kernel;
pub(crate) mod request;
mod rows;
mod table;
pub(crate) mod wiring;

use std::any::TypeId;

use bevy::{
    ecs::{change_detection::Mut, resource::Resource, world::World},
    utils::TypeIdMap,
};

use self::{backend::Backend, table::JobTable};
use crate::{Compute, ComputeError, declare::layout::job_name, executor::download::Downloaded};

/// Holds every job's buffers, pipelines and pending commands, so that components are plain data.
///
/// It is a [`World`] inside a resource of the app's world. Systems use it through
/// [`Gpu`](crate::Gpu).
#[derive(Resource)]
pub struct ComputeWorld(World);

/// A table for each job type, and the counters that order work across them.
#[derive(Resource, Default)]
struct Tables {
    tables: Vec<JobTable>,
    types: TypeIdMap<usize>,
    frame: u64,
    serials: u64,
    requests: u64,
    /// The bytes behind the tables' arrivals.
    downloaded: Downloaded,
}

impl Tables {
    fn index_of(&self, job_type: TypeId) -> Option<usize> {
        self.types.get(&job_type).copied()
    }
}

impl ComputeWorld {
    fn new() -> Self {
        let mut world = World::new();
        world.init_resource::<Tables>();
        world.init_resource::<Backend>();
        Self(world)
    }

    /// Whether a run of a `C` would go to the GPU this frame. It would not while its shader loads
    /// or compiles.
    ///
    /// # Errors
    ///
    /// What such a run would fail with.
    pub fn is_ready<C: Compute>(&self) -> Result<bool, ComputeError> {
        let tables = self.0.resource::<Tables>();
        let index = tables.index_of(TypeId::of::<C>());
        let index = index.ok_or_else(|| ComputeError::NoPlugin {
            job: job_name::<C>(),
        })?;
        match (
            &self.0.resource::<Backend>().executor,
            &tables.tables[index].kernel.compiled,
        ) {
            (Err(error), _) | (_, Some(Err(error))) => Err(error.clone()),
            (Ok(_), compiled) => Ok(compiled.is_some()),
        }
    }

    fn tables(&mut self) -> &mut Tables {
        self.0.resource_mut::<Tables>().into_inner()
    }

    fn scope<R>(&mut self, work: impl FnOnce(&mut Tables, &mut Backend) -> R) -> R {
        self.0.resource_scope(|world, mut tables: Mut<Tables>| {
            work(&mut tables, &mut world.resource_mut())
        })
    }
}
