//! How systems and commands ask for runs and reads.

mod bare;
mod futures;
mod now;
mod pending;
pub(crate) mod values;

use std::{any::TypeId, ops::Range};

use bevy::{
    ecs::{
        archetype::Archetypes,
        component::ComponentId,
        entity::Entities,
        system::{SystemParam, SystemState},
    },
    prelude::*,
};

pub use self::pending::Pending;
use crate::{
    Compute, ComputeError, ComputeFailed, ComputeSettings, ComputeStats, ComputeWorld, Elements,
    Field, ImageField, ImageRegion, JobStatus, NotFused,
    commands::Part,
    declare::layout::{no_plugin, not_a_job},
    world::request::Target,
};

/// Asks for runs and reads from a system or an observer: as events, at once, or as futures.
///
/// It does not conflict with queries of your components. It borrows `Assets<Image>` mutably, which
/// [`images`](Self::images) lends on, and reads `Assets<Shader>` and [`ComputeSettings`].
#[derive(SystemParam)]
pub struct Gpu<'w> {
    pub(crate) compute: ResMut<'w, ComputeWorld>,
    settings: Option<Res<'w, ComputeSettings>>,
    pub(crate) images: Option<ResMut<'w, Assets<Image>>>,
    shaders: Option<Res<'w, Assets<Shader>>>,
    pub(crate) server: Option<Res<'w, AssetServer>>,
    entities: &'w Entities,
    archetypes: &'w Archetypes,
}

/// # Requests
///
/// Each of these returns an error, and has no other effect, if the entity does not hold the job, its
/// type has no plugin, or it has [`MAX_QUEUED_REQUESTS`](crate::MAX_QUEUED_REQUESTS) waiting.
/// Otherwise exactly one event answers it.
impl Gpu<'_> {
    /// Runs the job on `entity` once, on the values that `job`, its component, has now.
    ///
    /// This is how a [`Manual`](crate::ComputeMode::Manual) job runs. In another mode the run is an
    /// extra one.
    pub fn request<C: Compute>(&mut self, entity: Entity, job: &C) -> Result<(), ComputeError> {
        self.ask::<C, _>(entity, |compute, target| {
            compute.request_run(target, job, None)
        })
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
        self.ask::<C, _>(entity, |compute, target| {
            compute.request_read(target, field.position, Part::Whole, None)
        })
    }

    /// As [`read`](Self::read), for some elements of a `Vec` or a `GpuVec`.
    pub fn read_range<C: Compute, T: Elements, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
        elements: Range<usize>,
    ) -> Result<(), ComputeError> {
        self.ask::<C, _>(entity, |compute, target| {
            compute.request_read(target, field.position, Part::Elements(elements), None)
        })
    }

    /// As [`read`](Self::read), for a part of an image.
    pub fn read_image<C: Compute, T: ImageField, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
        region: ImageRegion,
    ) -> Result<(), ComputeError> {
        self.ask::<C, _>(entity, |compute, target| {
            compute.request_read(target, field.position, Part::Region(region), None)
        })
    }

    /// See [`ComputeWorld::is_ready`].
    pub fn is_ready<C: Compute>(&self) -> Result<bool, ComputeError> {
        self.compute.is_ready::<C>()
    }

    /// Where the job on `entity` stands, and so why it has not run. An edit is not seen until the end
    /// of its frame.
    ///
    /// # Errors
    ///
    /// [`ComputeError::NotAJob`] or [`ComputeError::NoPlugin`].
    pub fn status<C: Compute>(&self, entity: Entity) -> Result<JobStatus, ComputeError> {
        self.compute.status::<C>(entity)
    }

    /// What kept the jobs of type `C` from sharing their dispatches, in the last frame that any ran.
    /// Empty if nothing did.
    pub fn why_not_fused<C: Compute>(&self) -> Vec<NotFused> {
        self.compute.why_not_fused::<C>()
    }

    /// The counters as they are at this moment.
    pub fn stats(&self) -> ComputeStats {
        self.compute.stats()
    }

    /// The app's images. A system cannot take both a `Gpu` and `Assets<Image>`, so use these.
    ///
    /// # Errors
    ///
    /// [`ComputeError::NoRenderer`], if the app has no images.
    pub fn images(&mut self) -> Result<&mut Assets<Image>, ComputeError> {
        self.images.as_deref_mut().ok_or(ComputeError::NoRenderer)
    }

    fn ask<C: Compute, T>(
        &mut self,
        entity: Entity,
        ask: impl FnOnce(&mut ComputeWorld, Target) -> Result<T, ComputeError>,
    ) -> Result<T, ComputeError> {
        let has_component = self.components_of(entity);
        ask(&mut self.compute, Target::new::<C>(entity, &has_component))
    }
}

impl<'w> Gpu<'w> {
    fn components_of(&self, entity: Entity) -> impl Fn(ComponentId) -> bool + use<'w> {
        let location = self.entities.get_spawned(entity).ok();
        let archetype = location.and_then(|location| self.archetypes.get(location.archetype_id));
        move |id| archetype.is_some_and(|archetype| archetype.contains(id))
    }
}

/// Gives exclusive systems a [`Gpu`].
pub trait WorldGpuExt {
    /// Calls `work` with one.
    ///
    /// # Errors
    ///
    /// What `work` returns, or [`ComputeError::NoRenderer`] if no `ComputePlugin` was added.
    fn with_gpu<T>(
        &mut self,
        work: impl FnOnce(&mut Gpu) -> Result<T, ComputeError>,
    ) -> Result<T, ComputeError>;

    /// As [`Gpu::run_now_on`].
    ///
    /// # Errors
    ///
    /// As that.
    fn run_now_on<C: Compute>(&mut self, entity: Entity) -> Result<(), ComputeError>;
}

#[derive(Resource)]
struct GpuState(Option<SystemState<Gpu<'static>>>);

impl WorldGpuExt for World {
    fn run_now_on<C: Compute>(&mut self, entity: Entity) -> Result<(), ComputeError> {
        fn run<C: Compute>(
            In(entity): In<Entity>,
            mut gpu: Gpu,
            mut jobs: Query<&mut C>,
        ) -> Result<(), ComputeError> {
            let job = jobs.get_mut(entity).map_err(|_| not_a_job::<C>(entity))?;
            gpu.run_now_on(entity, job)
        }
        self.run_system_cached_with(run::<C>, entity)
            .unwrap_or(Err(ComputeError::NoRenderer))
    }

    fn with_gpu<T>(
        &mut self,
        work: impl FnOnce(&mut Gpu) -> Result<T, ComputeError>,
    ) -> Result<T, ComputeError> {
        let kept = self.get_resource_or_insert_with(|| GpuState(None)).0.take();
        let mut state = kept.unwrap_or_else(|| SystemState::new(self));
        let result = state
            .get_mut(self)
            .map_or(Err(ComputeError::NoRenderer), |mut gpu| work(&mut gpu));
        self.resource_mut::<GpuState>().0 = Some(state);
        result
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
                    .ok_or_else(|| not_a_job::<C>(entity))?;
                compute.request_run(Target::new::<C>(entity, &|_| true), job, None)
            });
            if let Err(error) = requested.unwrap_or_else(|| Err(no_plugin::<C>())) {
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
