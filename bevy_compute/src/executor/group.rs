//! Runs that can be done together: of one table, with one plan, and none depending on another.

use std::{any::TypeId, sync::Arc};

use bevy::math::UVec3;

use super::{
    memory::{AppendRoom, Memory, Owner},
    pipelines::Pipelines,
};
use crate::{
    ComputeError,
    commands::{JobId, Run, Ticket},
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
    pub ticket: Ticket,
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

    /// How many items a dispatch has for one run. An indirect one counts as having one.
    pub(super) fn items(
        &self,
        dispatch: &Dispatch,
        member: &Member,
        memory: &Memory,
    ) -> Result<UVec3, ComputeError> {
        let interface = &self.kernels[dispatch.kernel].interface;
        let counts = &member.run.inputs().counts;
        let binding = match (dispatch.extent, &interface.implied) {
            (Extent::Items(index), _) => return Ok(counts[index]),
            (Extent::Workgroups(index), _) => {
                return Ok(counts[index].saturating_mul(interface.workgroup_size));
            }
            (Extent::Indirect(_), _) | (Extent::Implied, Ok(None)) => return Ok(UVec3::ONE),
            (Extent::Field(binding), _) | (Extent::Implied, &Ok(Some(binding))) => binding,
            (Extent::Implied, Err(advice)) => {
                return Err(ComputeError::NoItemCount {
                    job: self.layout.name.clone(),
                    advice: advice.clone(),
                });
            }
        };
        Ok(memory.extent(
            member.owner(self.layout, &[]),
            binding,
            member.run.lens[binding],
            dispatch.mip(binding),
        ))
    }
}
