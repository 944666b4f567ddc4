//! Tells users what is going on: where a job stands, and why jobs did not fuse.

use std::{any::TypeId, collections::BTreeMap};

use bevy::prelude::*;

use super::ComputeWorld;
use crate::{
    Compute, ComputeError, ComputeMode, JobStatus, NotFused, Unfused,
    commands::JobId,
    declare::layout::{no_plugin, not_a_job},
    schedule::Step,
};

/// What kept a table's runs apart, in the last frame that it had any.
#[derive(Default)]
pub(super) struct FusionNotes {
    /// The frame and step of its latest group.
    latest: Option<(u64, Step)>,
    /// Each with one job that it kept from the others.
    pub reasons: BTreeMap<Unfused, JobId>,
}

impl FusionNotes {
    pub fn add_group(&mut self, frame: u64, step: Step, first: JobId) {
        match self.latest.replace((frame, step)) {
            Some(latest) if latest == (frame, step) => {
                _ = self.reasons.insert(Unfused::DifferentPasses, first)
            }
            Some((latest, _)) if latest == frame => {
                _ = self.reasons.insert(Unfused::Ordered, first)
            }
            _ => self.reasons.clear(),
        }
    }
}

impl ComputeWorld {
    pub(crate) fn status<C: Compute>(&self, entity: Entity) -> Result<JobStatus, ComputeError> {
        let tables = &self.runtime.get().tables;
        tables
            .types
            .get(&TypeId::of::<C>())
            .ok_or_else(no_plugin::<C>)?;
        let job = tables
            .find(TypeId::of::<C>(), entity)
            .ok_or_else(|| not_a_job::<C>(entity))?;
        Ok(match (job.wait, &job.failure, job.mode) {
            (Some(wait), ..) => JobStatus::Waiting(wait),
            _ if job.queued > 0 => JobStatus::Due,
            (_, Some(error), _) => JobStatus::Failed(ComputeError::clone(error)),
            _ if job.is_in_flight() => JobStatus::OnGpu,
            (.., ComputeMode::Manual) => JobStatus::NotRequested,
            (.., ComputeMode::OnChange) if !job.due => JobStatus::UpToDate,
            _ => JobStatus::Due,
        })
    }

    pub(crate) fn why_not_fused<C: Compute>(&self) -> Vec<NotFused> {
        let tables = &self.runtime.get().tables;
        let own = tables
            .tables
            .iter()
            .filter(|table| table.typed.id == TypeId::of::<C>());
        let reasons: BTreeMap<_, _> = own.flat_map(|table| &table.fusion.reasons).collect();
        let reasons = reasons.into_iter().map(|(&reason, &job)| NotFused {
            reason,
            example: tables.job(job).map(|job| job.entity),
        });
        reasons.collect()
    }
}
