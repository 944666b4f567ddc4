//! Runs that can be done together: of one table, with one plan, and none depending on another.

use std::{any::TypeId, ops::Range, sync::Arc};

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

/// One run. It does not borrow its job, so that lists of them can be used again from frame to frame.
pub(crate) struct Member {
    pub ticket: Ticket,
    pub job: JobId,
    pub run: Run,
    /// `None` unless its plan reaches outside the job.
    pub outside: Option<Box<Outside>>,
}

/// Some of a group's runs, each with its job's fields.
#[derive(Clone, Copy)]
pub(crate) struct Runs<'a> {
    pub members: &'a [Member],
    pub data: &'a [&'a JobData],
    /// Whether they are known to be automatic runs, with slots that ascend.
    pub are_automatic: bool,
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

impl<'a> Runs<'a> {
    pub fn count(lists: &[Self]) -> usize {
        lists.iter().map(Self::len).sum()
    }

    pub(super) fn are_by_slot(lists: &[Self]) -> bool {
        lists.iter().all(|list| list.are_automatic)
            && lists.is_sorted_by(|a, b| a.members[a.len() - 1].job.slot < b.members[0].job.slot)
    }

    pub(super) fn any_is_awaited(&self) -> bool {
        !self.are_automatic && self.members.iter().any(|member| member.ticket.awaited)
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn part(&self, range: Range<usize>) -> Self {
        Self {
            members: &self.members[range.clone()],
            data: &self.data[range],
            ..*self
        }
    }
}

impl Member {
    /// Whether they replace the same fields, and have the same sizes, counts and shared data.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        let (a, b) = (&self.run, &other.run);
        (a.uploads, a.zeroes) == (b.uploads, b.zeroes)
            && a.lens.iter().eq(&b.lens)
            && (a.inputs.is_none() && b.inputs.is_none()
                || a.inputs().binds_the_same_as(b.inputs()))
    }

    pub(super) fn owner<'a>(
        &'a self,
        layout: &'a JobLayout,
        appends: &'a [AppendRoom],
    ) -> Owner<'a> {
        Owner {
            job: self.job,
            layout,
            inputs: self.run.inputs(),
            appends,
        }
    }

    pub(super) fn source(&self, index: usize) -> Option<&SourceField> {
        self.outside.as_ref()?.sources.get(index)
    }
}

impl<'a> Group<'a> {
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

    pub(super) fn items(&self, dispatch: &Dispatch) -> Result<ItemCount<'a>, ComputeError> {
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
        let mip = if let Extent::Field(binding) = extent {
            dispatch.mip(binding)
        } else {
            None
        };
        Ok(ItemCount {
            layout,
            extent,
            mip: mip.unwrap_or(0),
            workgroup_size: interface.workgroup_size,
        })
    }
}

/// Tells how many items a dispatch has for each run. An indirect one counts as having one.
pub(super) struct ItemCount<'a> {
    layout: &'a JobLayout,
    extent: Extent,
    mip: u32,
    workgroup_size: UVec3,
}

impl ItemCount<'_> {
    /// `len_of` gives the elements in one of the run's buffers.
    pub fn of(&self, run: &Run, memory: &Memory, len_of: impl FnOnce(usize) -> u32) -> UVec3 {
        match self.extent {
            Extent::Implied | Extent::Indirect(_) => UVec3::ONE,
            Extent::Items(index) => run.inputs().counts[index],
            Extent::Workgroups(index) => {
                run.inputs().counts[index].saturating_mul(self.workgroup_size)
            }
            Extent::Field(binding) if self.layout.bindings[binding].is_image() => memory
                .texture(run.inputs(), binding)
                .map_or(UVec3::ZERO, |texture| texture.size(self.mip)),
            Extent::Field(binding) => UVec3::new(
                self.layout.bindings[binding]
                    .shape
                    .items(len_of(binding) as usize) as u32,
                1,
                1,
            ),
        }
    }
}
