//! Tells users what is going on: where a job stands, why jobs did not fuse, and what shaders printed.

use std::{any::TypeId, collections::BTreeSet};

use bevy::prelude::*;

use super::{ComputeWorld, tables::Tables};
use crate::{
    Compute, ComputeError, ComputeMode, JobStatus, Unfused,
    declare::layout::{no_plugin, not_a_job},
    executor::probes::Report,
    schedule::Step,
};

/// What kept a table's runs apart, in the last frame that it had any.
#[derive(Default)]
pub(super) struct FusionNotes {
    /// The frame and step of its latest group.
    latest: Option<(u64, Step)>,
    pub reasons: BTreeSet<Unfused>,
}

impl FusionNotes {
    pub fn add_group(&mut self, frame: u64, step: Step) {
        match self.latest.replace((frame, step)) {
            Some(latest) if latest == (frame, step) => {
                _ = self.reasons.insert(Unfused::DifferentPasses)
            }
            Some((latest, _)) if latest == frame => _ = self.reasons.insert(Unfused::Ordered),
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

    pub(crate) fn why_not_fused<C: Compute>(&self) -> Vec<Unfused> {
        let tables = self.runtime.get().tables.tables.iter();
        let own = tables.filter(|table| table.typed.id == TypeId::of::<C>());
        let reasons: BTreeSet<_> = own
            .flat_map(|table| table.fusion.reasons.iter().copied())
            .collect();
        reasons.into_iter().collect()
    }
}

impl Tables {
    pub fn log(&self, report: Report) {
        match report {
            Report::Entry {
                job,
                invocation: [x, y, z],
                value,
                is_assert,
            } => {
                let name = &self.table(job).layout.name;
                let holder = self
                    .job(job)
                    .map_or("no entity".into(), |job| job.entity.to_string());
                let origin = format!("{name} on {holder}, invocation ({x}, {y}, {z})");
                match is_assert {
                    true => {
                        error!(target: "bevy_compute::shader", "{origin}: an assertion failed, with {value}")
                    }
                    false => info!(target: "bevy_compute::shader", "{origin}: {value}"),
                }
            }
            Report::Dropped {
                count,
                are_asserts: true,
            } => error!(target: "bevy_compute::shader", "{count} more assertions failed"),
            Report::Dropped { count, .. } => {
                info!(target: "bevy_compute::shader", "{count} more values were printed")
            }
        }
    }
}
