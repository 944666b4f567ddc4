//! The calls that answer with a future.

use std::ops::{Range, RangeBounds};

use bevy::prelude::*;

use super::{Gpu, Pending, bare::when_ready, values};
use crate::{
    Compute, Elements, Field, GpuVec, ImageRegion, ShaderValue, commands::Part,
    declare::codec::Encodable, world::loose::Bare,
};

/// # Futures
///
/// Each of these takes its turn among the requests, and waits for shaders, assets and the render
/// graph where its `_now` twin would return an error. The CPU does not wait for those that name no
/// entity; the others go by their entity's
/// [`ComputeDelivery`](crate::ComputeDelivery).
impl Gpu<'_> {
    /// As [`run_now`](Self::run_now). The future gives the job back with its results.
    pub fn run_async<C: Compute>(&mut self, job: C) -> Pending<C> {
        let run = self.compute.describe_bare(job);
        run.map_or_else(Pending::failed, |run| {
            self.compute
                .send_bare(run, |_, recipient| when_ready(recipient))
        })
    }

    /// As [`request`](Self::request), event and all. When the future completes, the results are in
    /// the component.
    pub fn request_async<C: Compute>(&mut self, entity: Entity, job: &C) -> Pending<()> {
        Pending::new(
            |_| Some(()),
            |recipient| {
                self.ask::<C, _>(entity, |compute, target| {
                    compute.request_run(target, job, Some(when_ready(recipient)))
                })
            },
        )
    }

    /// As [`read`](Self::read), for a plain field, with no event.
    pub fn read_async<C: Compute, T: Encodable, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
    ) -> Pending<T> {
        self.read_field_async::<C, T>(entity, field.position, Part::Whole)
    }

    /// As [`read_range`](Self::read_range), with no event.
    pub fn read_range_async<C: Compute, T: Elements<Item: Send>, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
        elements: Range<usize>,
    ) -> Pending<Vec<T::Item>> {
        self.read_field_async::<C, _>(entity, field.position, Part::Elements(elements))
    }

    /// As [`read_vec_now`](Self::read_vec_now).
    pub fn read_vec_async<T: ShaderValue>(
        &mut self,
        vec: &GpuVec<T>,
        elements: impl RangeBounds<usize>,
    ) -> Pending<Vec<T>> {
        self.compute
            .read_bare_async(values::read_of(vec, elements), values::of_vec)
    }

    /// As [`read_image_now`](Self::read_image_now). A camera's target is read after this frame's
    /// cameras have drawn.
    pub fn read_image_async(
        &mut self,
        image: impl Into<AssetId<Image>>,
        region: ImageRegion,
    ) -> Pending<Image> {
        self.compute
            .read_bare_async(Bare::read_of_image(image.into(), region), values::of_image)
    }

    fn read_field_async<C: Compute, T: Send + 'static>(
        &mut self,
        entity: Entity,
        position: usize,
        part: Part,
    ) -> Pending<T> {
        Pending::new(values::of_field, |recipient| {
            self.ask::<C, _>(entity, |compute, target| {
                compute.request_read(target, position, part, Some(when_ready(recipient)))
            })
        })
    }
}
