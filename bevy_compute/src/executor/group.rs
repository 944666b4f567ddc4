//! Runs that can be done together: of one table, with one plan, and none depending on another.

use std::{any::TypeId, sync::Arc};

use bevy::math::UVec3;

use super::{
    memory::{AppendRoom, Memory, Owner},
    pipelines::Pipelines,
};
use crate::{
    ComputeError,
    commands::{JobCommand, JobId, Run},
    declare::{
        binding_set::BindingSet,
        layout::{JobData, JobLayout},
        plan::{Dispatch, Extent, Plan},
    },
};

/// What the runs of a group have in common.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    pub job_type: TypeId,
    pub layout: &'a JobLayout,
    pub plan: &'a Plan,
    /// One for each of the plan's kernels.
    pub kernels: &'a [Arc<Pipelines>],
    pub fusion: bool,
}

pub(crate) struct Member<'a> {
    pub command: &'a JobCommand,
    pub job: JobId,
    pub run: &'a Run,
    pub data: &'a JobData,
    /// `None` unless its plan reaches outside the job.
    pub outside: Option<&'a Outside>,
}

/// What a run's `copy_from` and `write_mesh` steps name, in the order of its inputs.
#[derive(Default)]
pub(crate) struct Outside {
    pub sources: Vec<SourceField>,
    pub mesh_bytes: Vec<u64>,
}

pub(crate) struct SourceField {
    pub job: JobId,
    pub binding: usize,
    pub name: String,
}

impl<'a> Member<'a> {
    pub(super) fn owner(&self, layout: &'a JobLayout, appends: &'a [AppendRoom]) -> Owner<'a> {
        Owner {
            job: self.job,
            layout,
            inputs: self.run.inputs(),
            appends,
        }
    }

    pub(super) fn source(&self, index: usize) -> Option<&'a SourceField> {
        self.outside?.sources.get(index)
    }
}

impl Group<'_> {
    /// What is read back after a run. Where bindings go by name, that is what a shader can write.
    pub(super) fn staged(&self) -> BindingSet {
        let written = self.kernels.iter().fold(BindingSet::EMPTY, |all, kernel| {
            all | kernel.interface.written
        });
        if self.layout.by_name {
            self.layout.staging & written
        } else {
            self.layout.staging
        }
    }

    /// The function that tells how many items a dispatch has for one run. An indirect one counts
    /// as having one.
    pub(super) fn items(
        &self,
        dispatch: &Dispatch,
        memory: &Memory,
    ) -> Result<impl Fn(&Member) -> UVec3, ComputeError> {
        let (layout, interface) = (self.layout, &self.kernels[dispatch.kernel].interface);
        let extent = match (dispatch.extent, &interface.implied) {
            (Extent::Implied, Err(advice)) => {
                return Err(ComputeError::NoItemCount {
                    job: layout.name.clone(),
                    advice: advice.clone(),
                });
            }
            (Extent::Implied, &Ok(Some(binding))) => Extent::Field(binding),
            (extent, _) => extent,
        };
        Ok(move |Member { run, .. }: &Member| match extent {
            Extent::Implied | Extent::Indirect(_) => UVec3::ONE,
            Extent::Items(index) => run.inputs().counts[index],
            Extent::Workgroups(index) => {
                run.inputs().counts[index].saturating_mul(interface.workgroup_size)
            }
            Extent::Field(binding) => match memory.texture(run.inputs(), binding) {
                Some(texture) => texture.size(dispatch.mip(binding).unwrap_or(0)),
                None => UVec3::new(
                    layout.bindings[binding]
                        .shape
                        .items(run.lens[binding] as usize) as u32,
                    1,
                    1,
                ),
            },
        })
    }
}
