//! The calls that return their results before they end.

use std::{
    any::TypeId,
    ops::{Range, RangeBounds},
};

use bevy::prelude::*;

use super::{Gpu, values};
use crate::{
    Compute, ComputeError, ComputeSettings, Elements, Field, GpuVec, ImageRegion, ShaderValue,
    commands::Part,
    declare::{codec::Encodable, layout::job_name},
    shader::sources::ShaderAssets,
    sharing::drafts::drafter,
    world::{
        erase,
        loose::Bare,
        now::{Loan, Now},
        request::Target,
    },
};

/// # Reading now
///
/// Each of these submits the waiting requests and patches that its data depends on, and no others,
/// and then blocks until the GPU is done. The return value is the answer: no event is triggered.
/// This frame's automatic runs come later, so their results are not seen.
///
/// Besides what the run or the read itself can fail with, each can return
/// [`NotReady`](ComputeError::NotReady) or [`InRenderGraph`](ComputeError::InRenderGraph), and then
/// nothing was sent.
impl Gpu<'_> {
    /// Runs a job that is on no entity, and writes its results into it.
    ///
    /// Each call starts afresh from the fields. Keep what should stay on the GPU in a [`GpuVec`].
    pub fn run_now<C: Compute>(&mut self, job: &mut C) -> Result<(), ComputeError> {
        self.now(|now| now.run_bare(TypeId::of::<C>(), job_name::<C>, job))
    }

    /// Runs the job on `entity`, with the state that it has on the GPU, and writes the results into
    /// `job`, its component.
    ///
    /// This is the run that an [`OnChange`](crate::ComputeMode::OnChange) job was owed. Earlier runs
    /// whose events have yet to come will be [`outdated`](crate::Computed::outdated).
    pub fn run_now_on<C: Compute>(
        &mut self,
        entity: Entity,
        job: Mut<C>,
    ) -> Result<(), ComputeError> {
        let has_component = self.components_of(entity);
        self.now(|now| now.run_job(Target::new::<C>(entity, &has_component), erase(job)))
    }

    /// What the GPU has in a plain storage field of the job on `entity`.
    pub fn read_now<C: Compute, T: Encodable, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
    ) -> Result<T, ComputeError> {
        self.read_field_now::<C, T>(entity, field.position, Part::Whole)
    }

    /// As [`read_now`](Self::read_now), for some elements of a `Vec` or a `GpuVec`.
    pub fn read_range_now<C: Compute, T: Elements, S>(
        &mut self,
        entity: Entity,
        field: Field<C, T, S>,
        elements: Range<usize>,
    ) -> Result<Vec<T::Item>, ComputeError> {
        self.read_field_now::<C, _>(entity, field.position, Part::Elements(elements))
    }

    /// Some elements of a `GpuVec`, or with `..` all of them.
    pub fn read_vec_now<T: ShaderValue>(
        &mut self,
        vec: &GpuVec<T>,
        elements: impl RangeBounds<usize>,
    ) -> Result<Vec<T>, ComputeError> {
        self.now(|now| {
            now.read(Bare::JOB, values::read_of(vec, elements), values::of_vec)?
                .ok_or(ComputeError::Cancelled)
        })
    }

    /// What the GPU has in a part of an image. The asset is left as it is.
    pub fn read_image_now(
        &mut self,
        image: impl Into<AssetId<Image>>,
        region: ImageRegion,
    ) -> Result<Image, ComputeError> {
        let read = Bare::read_of_image(image.into(), region);
        self.now(|now| {
            now.read(Bare::JOB, read, values::of_image)?
                .ok_or(ComputeError::Cancelled)
        })
    }

    fn read_field_now<C: Compute, T: 'static>(
        &mut self,
        entity: Entity,
        position: usize,
        part: Part,
    ) -> Result<T, ComputeError> {
        let (job, read) = self.ask::<C, _>(entity, |compute, target| {
            compute.describe_read(&target, position, part)
        })?;
        self.now(|now| {
            now.read(job, read, values::of_field)?
                .ok_or(ComputeError::Cancelled)
        })
    }

    pub(crate) fn now<R>(
        &mut self,
        work: impl FnOnce(&mut Now) -> Result<R, ComputeError>,
    ) -> Result<R, ComputeError> {
        let shaders = self.shaders.as_deref().zip(self.server.as_deref());
        let settings = ComputeSettings::or_default(self.settings.as_deref());
        let loan = Loan {
            settings,
            shaders: shaders.map(|(shaders, server)| ShaderAssets {
                shaders,
                server,
                events: &[],
                timeout: settings.shader_timeout,
            }),
            images: self
                .images
                .as_mut()
                .map(|images| images.bypass_change_detection()),
            drafts: drafter,
        };
        self.compute.now(loan, work)
    }
}
