//! Runs of bare values and reads of bare data, which belong to no entity.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use bevy::{prelude::*, shader::ShaderRef};

use super::{fields::Rules, job::Job, replies::Arrival, tables::Tables};
use crate::{
    AsComputeBindGroup, Compute, ComputeError, ImageRegion, Passes,
    commands::{Action, JobId, Part, Read},
    declare::{
        codec::Codec,
        gpu_vec::SharedVec,
        job::{FieldInfo, Flags},
        layout::JobData,
        plan::Inputs,
    },
    executor::answer::Outcome,
};

/// The job type of the first table, which bare reads go through. It never runs. It also stands in
/// for the data of a command that carries its own.
#[derive(Component)]
pub(crate) struct Bare;

impl Bare {
    pub const JOB: JobId = JobId::loose(0);

    pub fn read_of_vec(vec: &Arc<SharedVec>, part: Part) -> Read {
        Read {
            binding: 0,
            part,
            inputs: Inputs::reading(0, Some(vec), None),
        }
    }

    pub fn read_of_image(image: AssetId<Image>, region: ImageRegion) -> Read {
        Read {
            binding: 1,
            part: Part::Region(region),
            inputs: Inputs::reading(1, None, Some(image)),
        }
    }
}

impl AsComputeBindGroup for Bare {
    fn describe() -> Vec<FieldInfo> {
        let field = |binding, name: &'static str, codec| FieldInfo {
            name: name.into(),
            binding: Some(binding),
            codec,
            declaration: default(),
            flags: Flags::default(),
        };
        vec![
            field(0, "GpuVec", Codec::gpu_vec::<u32>()),
            field(1, "Image", Codec::image::<Handle<Image>>()),
        ]
    }

    fn field(&self, _: usize) -> &dyn Any {
        self
    }

    fn field_mut(&mut self, _: usize) -> &mut dyn Any {
        self
    }
}

impl Compute for Bare {
    fn compute_shader() -> ShaderRef {
        ShaderRef::Default
    }
}

impl Tables {
    /// Describes a first run of `data`, which is all that a bare value ever has.
    pub fn loose_run(
        &mut self,
        job_type: TypeId,
        name: fn() -> String,
        data: &JobData,
    ) -> Result<(JobId, Action), ComputeError> {
        let index = self
            .table_for(job_type, data)
            .ok_or_else(|| ComputeError::NoPlugin { job: name() })?;
        let id = JobId::loose(index as u32);
        let (_, rules, plans) = self.tables[index].parts();
        let mut job = Job::new(Entity::PLACEHOLDER, id, rules.layout);
        // With a limit of nothing, only lengths are taken. There is nothing to compare a hash with.
        job.compare(
            data,
            Rules {
                max_bytes: &[0; u64::BITS as usize],
                ..rules
            },
            &mut Vec::new(),
        );
        plans.replan(&mut job, data, rules.layout, &mut Passes::default());
        match job.next_run(data, rules) {
            Action::Refuse(error, _) => Err(Arc::unwrap_or_clone(error)),
            action => Ok((id, action)),
        }
    }
}

/// Writes a run's results into a bare value.
pub(crate) fn write_results(
    Arrival {
        outcome,
        downloaded,
        layout,
    }: Arrival,
    data: &mut JobData,
) {
    if let Outcome::Ran(results) = outcome {
        for (index, &location) in results.staged.iter().zip(&results.locations) {
            layout.bindings[index].decode(data, downloaded.bytes(location));
        }
    }
}
