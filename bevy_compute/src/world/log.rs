//! What goes to Bevy's log: what shaders printed, and each failure once.

use std::{collections::VecDeque, sync::Arc};

use bevy::prelude::*;

use super::tables::Tables;
use crate::{ComputeError, executor::probes::Report};

/// The failures of a table that were last logged, so that one that many jobs share is logged once.
#[derive(Default)]
pub(super) struct Logged(VecDeque<Arc<ComputeError>>);

impl Logged {
    const KEPT: usize = 32;

    pub fn is_news(&mut self, error: &Arc<ComputeError>) -> bool {
        let is_news = !self.0.contains(error);
        if is_news {
            self.0.truncate(Self::KEPT - 1);
            self.0.push_front(error.clone());
        }
        is_news
    }
}

/// A call for results at once has no `world` to find a `Name` in.
pub(super) fn name_of(entity: Entity, world: Option<&World>) -> String {
    match world.and_then(|world| world.get::<Name>(entity)) {
        Some(name) => format!("{:?} ({entity})", name.as_str()),
        None => entity.to_string(),
    }
}

impl Tables {
    pub fn log(&self, report: Report, world: Option<&World>) {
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
                    .map_or("no entity".into(), |job| name_of(job.entity, world));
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
