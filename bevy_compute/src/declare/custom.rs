//! What a custom pass works with.

use std::{any::TypeId, sync::Arc};

use bevy::ecs::{error::BevyError, world::World};

use super::{codec::ImageField, field::Field, gpu_vec::GpuVec};

pub(crate) type CustomPass = Arc<dyn Fn(&mut PassContext) -> Result<(), BevyError> + Send + Sync>;

/// Lets any wgpu code run between two passes of a job. See [`Passes::custom`](crate::Passes::custom).
pub struct PassContext<'a> {
    /// Bevy's device.
    pub device: &'a wgpu::Device,
    /// What is recorded here runs after the passes before, and before the passes after.
    pub encoder: &'a mut wgpu::CommandEncoder,
    /// The Compute World, for pipelines and whatever else should outlive one run.
    pub world: &'a mut World,
    pub(crate) job: TypeId,
    /// By position in the derive's description.
    pub(crate) exposed: Vec<(usize, Exposed)>,
}

pub(crate) enum Exposed {
    Buffer(GpuSlice),
    Texture(wgpu::Texture),
}

/// The elements of a [`GpuVec`], which start at the start of `buffer`.
#[derive(Clone, Debug)]
pub struct GpuSlice {
    /// It can be bound as storage, and copied from and to. It may be larger than the elements.
    pub buffer: wgpu::Buffer,
    /// The number of elements.
    pub len: usize,
    /// Their size in all.
    pub bytes: u64,
}

impl PassContext<'_> {
    /// Where one of the job's `GpuVec`s is at this point of its passes. Plain fields share their
    /// buffers with other jobs, so they are not handed out; copy one into a `GpuVec` first.
    ///
    /// # Errors
    ///
    /// If the field is of another job type.
    pub fn buffer<C: 'static, T, S>(
        &self,
        field: Field<C, GpuVec<T>, S>,
    ) -> Result<GpuSlice, BevyError> {
        match self.find(field) {
            Some(Exposed::Buffer(slice)) => Ok(slice.clone()),
            _ => Err("the field is not a `GpuVec` of this job".into()),
        }
    }

    /// Where one of the job's images is at this point of its passes.
    ///
    /// # Errors
    ///
    /// If the field is of another job type.
    pub fn texture<C: 'static, T: ImageField, S>(
        &self,
        field: Field<C, T, S>,
    ) -> Result<wgpu::Texture, BevyError> {
        match self.find(field) {
            Some(Exposed::Texture(texture)) => Ok(texture.clone()),
            _ => Err("the field is not an image of this job".into()),
        }
    }

    fn find<C: 'static, T, S>(&self, field: Field<C, T, S>) -> Option<&Exposed> {
        let mut exposed = self
            .exposed
            .iter()
            .filter(|_| self.job == TypeId::of::<C>());
        exposed
            .find(|(position, _)| *position == field.position)
            .map(|(_, exposed)| exposed)
    }
}
