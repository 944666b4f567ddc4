//! What reaches a job through the data that it shares: edits, and other jobs' failures.

use std::sync::Arc;

use bevy::platform::collections::HashSet;

use super::{renderer::AssetNews, tables::Tables};
use crate::{
    ComputeError,
    commands::{Command, JobId, Patches},
    declare::{
        gpu_vec::SharedVec,
        plan::{Inputs, Shared},
    },
    executor::textures::Textures,
};

impl Tables {
    pub fn watch_vecs(&mut self, inputs: &Inputs) {
        for (_, vec) in &inputs.vecs {
            self.vecs
                .entry(vec.id)
                .or_insert_with(|| (Arc::downgrade(vec), vec.state().version));
        }
    }

    /// The `GpuVec`s that were edited since the last call.
    fn edited_vecs(&mut self) -> HashSet<Shared> {
        let mut edited = HashSet::new();
        self.vecs.retain(|&id, (vec, seen)| {
            let version = vec.upgrade().map(|vec| vec.state().version);
            if version.is_some_and(|version| std::mem::replace(seen, version) != version) {
                edited.insert(Shared::Vec(id));
            }
            version.is_some()
        });
        edited
    }

    /// Makes a command of the edits so far, so that they come before whatever is asked for next.
    pub fn queue_patches(&mut self, vec: &Arc<SharedVec>) {
        if let Some(patches) = Patches::take(vec, self.max_vec_bytes()) {
            let ticket = self.next_ticket();
            self.queue.push(Command::Patch(ticket, patches));
        }
    }

    pub fn queue_patches_of(&mut self, inputs: &Inputs) {
        self.watch_vecs(inputs);
        inputs
            .vecs
            .iter()
            .for_each(|(_, vec)| self.queue_patches(vec));
    }

    /// Runs again the jobs that use something edited, and those that failed without something
    /// that has arrived.
    pub fn hear(
        &mut self,
        AssetNews {
            mut edited,
            arrived,
            camera_targets,
        }: AssetNews,
        textures: &Textures,
    ) {
        self.camera_targets = camera_targets;
        edited.extend(self.edited_vecs());
        if edited.is_empty() && arrived.is_empty() {
            return;
        }
        self.taints.retain(|key, _| !edited.contains(key));
        // Only passes can name a mesh, and the main plan names nothing.
        for table in self
            .tables
            .iter_mut()
            .filter(|table| !table.layout.shared.is_empty() || table.plans.has_others())
        {
            table.rows.wake_where(|job| {
                let concerns = |key| {
                    (edited.contains(key) && !job.has_seen(key, textures))
                        || (job.failure.is_some() && arrived.contains(key))
                };
                let rerun = job
                    .inputs()
                    .is_some_and(|inputs| inputs.touches().any(concerns));
                if rerun {
                    job.rerun();
                }
                rerun
            });
        }
    }

    /// Notes that `job` failed to write what it should have.
    pub fn taint(&mut self, job: JobId, inputs: &Inputs) {
        for key in &inputs.writes {
            if self.culprit(key).is_none() {
                self.taints.insert(*key, job);
            }
        }
    }

    /// The failure that a run of `job` inherits, and the job that it began with.
    pub fn inherited(&self, job: JobId, inputs: &Inputs) -> Option<(JobId, ComputeError)> {
        let mut culprits = inputs.touches().filter_map(|key| self.culprit(key));
        let (producer, cause) = culprits.find(|(producer, _)| *producer != job)?;
        Some((
            producer,
            ComputeError::ProducerFailed {
                job: self.table(producer).layout.name.clone(),
                cause: Box::new(cause.clone()),
            },
        ))
    }

    /// Runs again the jobs whose producers no longer fail.
    pub fn revive_heirs(&mut self) {
        let is_free = |&id: &JobId| {
            let job = self.job(id).filter(|job| job.failure.is_some());
            job.and_then(|job| self.inherited(id, job.inputs()?))
                .is_none()
        };
        for id in self
            .heirs
            .keys()
            .copied()
            .filter(is_free)
            .collect::<Vec<_>>()
        {
            self.heirs.remove(&id);
            if let Some(job) = self.job_mut(id).filter(|job| job.failure.is_some()) {
                job.rerun();
                self.table_mut(id).rows.wake_job(id);
            }
        }
        let mut taints = std::mem::take(&mut self.taints);
        taints.retain(|_, id| self.job(*id).is_some_and(|job| job.failure.is_some()));
        self.taints = taints;
    }

    fn culprit(&self, key: &Shared) -> Option<(JobId, &ComputeError)> {
        let job = match *key {
            Shared::Job(entity, job_type) => self.find(job_type, entity)?,
            _ => self.job(*self.taints.get(key)?)?,
        };
        job.failure.as_ref()?;
        // An heir is only a culprit while the failure that it has from another lasts.
        let first = self.heirs.get(&job.id).copied().unwrap_or(job.id);
        Some((
            first,
            self.job(first)
                .filter(|_| !self.heirs.contains_key(&first))?
                .failure
                .as_deref()?,
        ))
    }
}
