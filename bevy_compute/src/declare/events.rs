//! The events that answer runs and reads.

use std::{any::TypeId, marker::PhantomData, ops::Range};

use bevy::ecs::{entity::Entity, event::EntityEvent};

use super::{
    codec::BoxedValue,
    job::{Compute, Field},
};
use crate::ComputeError;

/// A value from the GPU that an event carries, with its field's position.
pub(crate) type Carried = (usize, BoxedValue);

fn carried_value<C, T: 'static>(carried: &Carried, field: Field<C, T>) -> Option<&T> {
    let (position, value) = carried;
    value.downcast_ref().filter(|_| *position == field.position)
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
    /// What this run left in a `staging` field of `job`, even if the field holds a newer edit.
    pub fn result<'a, T: 'static>(&'a self, job: &'a C, field: Field<C, T>) -> &'a T {
        (self.displaced.iter())
            .find_map(|carried| carried_value(carried, field))
            .unwrap_or_else(|| (field.get)(job))
    }
}

/// A [read](crate::Gpu::read) is done. The component is left as it was.
#[derive(EntityEvent)]
pub struct ComputeRead<C: Compute> {
    /// The entity that holds the job.
    pub entity: Entity,
    /// The elements that were read; `0..1` for a field that is not an array.
    pub range: Range<usize>,
    pub(crate) value: Carried,
    pub(crate) job: PhantomData<C>,
}

impl<C: Compute> ComputeRead<C> {
    /// What was read, or `None` if this read was of another field.
    pub fn get<T: 'static>(&self, field: Field<C, T>) -> Option<&T> {
        carried_value(&self.value, field)
    }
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
