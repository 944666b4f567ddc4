//! How systems and commands ask for runs and reads.

use std::{any::TypeId, ops::Range};

use bevy::{
    ecs::{archetype::Archetypes, component::ComponentId, entity::Entities, system::SystemParam},
    prelude::*,
};

use crate::{
    Compute, ComputeError, ComputeFailed, ComputeWorld, Elements, Field, ImageField, ImageRegion,
    commands::Part, declare::layout::job_name, world::request::Target,
};

/// Asks for runs and reads from a system. It does not conflict with any query.
///
/// Each call returns an error, and has no other effect, if the entity does not hold the job, its
/// type has no plugin, or it has [`MAX_QUEUED_REQUESTS`](crate::MAX_QUEUED_REQUESTS) waiting.
/// Otherwise exactly one event answers it.
#[derive(SystemParam)]
pub struct Gpu<'w> {
    compute: ResMut<'w, ComputeWorld>,
    entities: &'w Entities,
    archetypes: &'w Archetypes,
}

impl Gpu<'_> {
    /// Runs the job on `entity` once, on the values that `job`, its component, has now.
    ///
    /// This is how a [`Manual`](crate::ComputeMode::Manual) job runs. In another mode the run is an
    /// extra one.
    pub fn request<C: Compute>(&mut self, entity: Entity, job: &C) -> Result<(), ComputeError> {
        self.ask::<C>(entity, |compute, target| compute.request_run(target, job))
    }

    /// Reads a storage field or an image from the GPU, `staging` or not, into a
    /// [`ComputeRead`](crate::ComputeRead) event.
    ///
    /// For a `Manual` job the read takes its turn among the requests. For any other it comes after
    /// this frame's runs.
    pub fn read<C: Compute, T, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
    ) -> Result<(), ComputeError> {
        self.ask::<C>(entity, |compute, target| {
            compute.request_read(target, field.position, Part::Whole)
        })
    }

    /// As [`read`](Self::read), for some elements of a `Vec` or a `GpuVec`.
    pub fn read_range<C: Compute, T: Elements, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
        elements: Range<usize>,
    ) -> Result<(), ComputeError> {
        self.ask::<C>(entity, |compute, target| {
            compute.request_read(target, field.position, Part::Elements(elements))
        })
    }

    /// As [`read`](Self::read), for a part of an image.
    pub fn read_image<C: Compute, T: ImageField, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
        region: ImageRegion,
    ) -> Result<(), ComputeError> {
        self.ask::<C>(entity, |compute, target| {
            compute.request_read(target, field.position, Part::Region(region))
        })
    }

    /// See [`ComputeWorld::is_ready`].
    pub fn is_ready<C: Compute>(&self) -> Result<bool, ComputeError> {
        self.compute.is_ready::<C>()
    }

    fn ask<C: Compute>(
        &mut self,
        entity: Entity,
        ask: impl FnOnce(&mut ComputeWorld, Target) -> Result<(), ComputeError>,
    ) -> Result<(), ComputeError> {
        let location = self.entities.get_spawned(entity).ok();
        let archetype = location.and_then(|location| self.archetypes.get(location.archetype_id));
        let has_component = |id: ComponentId| archetype.is_some_and(|a| a.contains(id));
        ask(&mut self.compute, Target::new::<C>(entity, &has_component))
    }
}

/// Asks for a run where there is no [`Gpu`] at hand, or the job is only just being spawned.
pub trait RequestRunExt {
    /// Runs this entity's `C` once, on the values that it has when this takes effect: at once on an
    /// [`EntityWorldMut`], and when the commands are applied on [`EntityCommands`].
    ///
    /// A request that cannot be made triggers [`ComputeFailed`].
    fn request_run<C: Compute>(&mut self) -> &mut Self;
}

impl RequestRunExt for EntityWorldMut<'_> {
    fn request_run<C: Compute>(&mut self) -> &mut Self {
        let entity = self.id();
        self.world_scope(|world| {
            // Taking the resource out would run these, and a job that they spawn needs it.
            world.flush();
            let requested = world.try_resource_scope(|world, mut compute: Mut<ComputeWorld>| {
                let job = world
                    .get::<C>(entity)
                    .ok_or_else(|| ComputeError::NotAJob {
                        entity,
                        job: job_name::<C>(),
                    })?;
                compute.request_run(Target::new::<C>(entity, &|_| true), job)
            });
            if let Err(error) = requested.unwrap_or_else(|| {
                Err(ComputeError::NoPlugin {
                    job: job_name::<C>(),
                })
            }) {
                error!("{error}");
                world.trigger(ComputeFailed {
                    entity,
                    error,
                    job: TypeId::of::<C>(),
                });
            }
        });
        self
    }
}

impl RequestRunExt for EntityCommands<'_> {
    fn request_run<C: Compute>(&mut self) -> &mut Self {
        // The runs of a despawned job end silently, this one too.
        self.queue_silenced(|mut entity: EntityWorldMut| {
            entity.request_run::<C>();
        })
    }
}
