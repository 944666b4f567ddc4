//! The events that answer runs and reads.

use std::{any::TypeId, marker::PhantomData, ops::Range};

use bevy::{
    ecs::{entity::Entity, event::EntityEvent},
    image::Image,
    math::UVec3,
};

use super::{
    codec::{BoxedValue, Encodable, ImageField},
    field::{Elements, Field},
    job::Compute,
};
use crate::ComputeError;

/// A value from the GPU that an event carries, with its field's position.
pub(crate) type Carried = (usize, BoxedValue);

fn find<V: 'static>(carried: &[Carried], position: usize) -> Option<&V> {
    let (_, value) = carried.iter().find(|(at, _)| *at == position)?;
    value.downcast_ref()
}

/// A run is done, and its results are in the component.
#[derive(EntityEvent)]
pub struct Computed<C: Compute> {
    /// The entity that holds the job.
    pub entity: Entity,
    /// Whether a bound field was edited after this run was sent.
    ///
    /// An edited `staging` field keeps the edit, and [`result`](Self::result) has what the run
    /// left in it.
    pub outdated: bool,
    pub(crate) displaced: Vec<Carried>,
    pub(crate) job: PhantomData<C>,
}

impl<C: Compute> Computed<C> {
    /// What this run left in a plain `staging` field of `job`, even if that holds a newer edit.
    pub fn result<'a, T: Encodable, S>(&'a self, job: &'a C, field: Field<C, T, S>) -> &'a T {
        find(&self.displaced, field.position).unwrap_or_else(|| (field.get)(job))
    }

    /// As [`result`](Self::result), for a `GpuVec` or an `AppendVec` as well as a `Vec`.
    pub fn elements<'a, T: Elements + 'a, S>(
        &'a self,
        job: &'a C,
        field: Field<C, T, S>,
    ) -> &'a [T::Item] {
        find(&self.displaced, field.position)
            .map_or_else(|| (field.get)(job).elements(), <Vec<_>>::as_slice)
    }

    /// What this run left in a `staging` image, if the asset holds a newer edit instead.
    pub fn displaced_image<T: ImageField, S>(&self, field: Field<C, T, S>) -> Option<&Image> {
        find(&self.displaced, field.position)
    }
}

/// A [read](crate::Gpu::read) is done. The component and its assets are left as they were.
///
/// Each method returns `None` if this read was of another field.
#[derive(EntityEvent)]
pub struct ComputeRead<C: Compute> {
    /// The entity that holds the job.
    pub entity: Entity,
    /// The elements that were read; `0..1` for a field that is not an array.
    pub range: Range<usize>,
    pub(crate) value: [Carried; 1],
    pub(crate) job: PhantomData<C>,
}

impl<C: Compute> ComputeRead<C> {
    /// What was read of a plain field.
    pub fn get<T: Encodable, S>(&self, field: Field<C, T, S>) -> Option<&T> {
        find(&self.value, field.position)
    }

    /// What was read of a `Vec` or a `GpuVec`.
    pub fn elements<T: Elements, S>(&self, field: Field<C, T, S>) -> Option<&[T::Item]> {
        find(&self.value, field.position).map(<Vec<_>>::as_slice)
    }

    /// What was read of an image, with no padding between its rows.
    pub fn image<T: ImageField, S>(&self, field: Field<C, T, S>) -> Option<&Image> {
        find(&self.value, field.position)
    }
}

/// A part of an image to [read](crate::Gpu::read_image). The default is all of level 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ImageRegion {
    /// The mip level.
    pub mip: u32,
    /// The first texel. `z` is the layer or the depth.
    pub origin: UVec3,
    /// `None` reaches to the far corner.
    pub size: Option<UVec3>,
}

/// A run or a read could not be done. The job's fields are left as they were.
#[derive(EntityEvent, Clone, Debug)]
pub struct ComputeFailed {
    /// The entity that holds the job.
    pub entity: Entity,
    /// The cause.
    pub error: ComputeError,
    pub(crate) job: TypeId,
}

impl ComputeFailed {
    /// Whether the job that failed is a `C`, for entities that hold several.
    pub fn is<C: Compute>(&self) -> bool {
        self.job == TypeId::of::<C>()
    }
}
