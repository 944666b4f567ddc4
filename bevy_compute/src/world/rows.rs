//! The jobs of one type, by entity and by slot.

use bevy::ecs::entity::{Entity, EntityHashMap};

use super::job::Job;
use crate::{commands::JobId, declare::layout::JobLayout};

#[derive(Default)]
pub(super) struct Rows {
    rows: Vec<Option<Job>>,
    vacant: Vec<u32>,
    slots: EntityHashMap<u32>,
    /// The jobs that the next extract looks at. An idle job is not among them, and costs nothing.
    pub awake: Vec<JobId>,
}

impl Rows {
    /// The job on `entity`, which is added with the next serial if it is new.
    pub fn find_or_add(
        &mut self,
        entity: Entity,
        serials: &mut u64,
        layout: &JobLayout,
    ) -> (JobId, &mut Job) {
        let slot = *self.slots.entry(entity).or_insert_with(|| {
            self.vacant.pop().unwrap_or_else(|| {
                self.rows.push(None);
                self.rows.len() as u32 - 1
            })
        });
        let job = self.rows[slot as usize].get_or_insert_with(|| {
            *serials += 1;
            Job::new(entity, *serials, layout)
        });
        (
            JobId {
                slot,
                serial: job.serial,
            },
            job,
        )
    }

    /// Returns the slot that it had.
    pub fn remove(&mut self, entity: Entity) -> Option<u32> {
        let slot = self.slots.remove(&entity)?;
        self.rows[slot as usize] = None;
        self.vacant.push(slot);
        if self.slots.is_empty() {
            *self = Self::default();
        }
        Some(slot)
    }

    pub fn wake(&mut self, entity: Entity) {
        let slot = self.slots.get(&entity).copied();
        if let Some(slot) = slot
            && let Some(job) = &mut self.rows[slot as usize]
        {
            wake(job, slot, &mut self.awake);
        }
    }

    /// Wakes each job for which `update` returns true.
    pub fn wake_where(&mut self, mut update: impl FnMut(u32, &mut Job) -> bool) {
        for (slot, job) in (0..).zip(&mut self.rows) {
            if let Some(job) = job
                && update(slot, job)
            {
                wake(job, slot, &mut self.awake);
            }
        }
    }

    /// `None` once that insertion of the job is gone.
    pub fn get(&mut self, id: JobId) -> Option<&mut Job> {
        let job = self.rows.get_mut(id.slot as usize)?.as_mut()?;
        (job.serial == id.serial).then_some(job)
    }

    /// Pairs each item with its job. Of several for one job the first is kept, and those whose job
    /// is gone are dropped.
    pub fn pair<T>(&mut self, mut items: Vec<(JobId, T)>) -> Vec<(&mut Job, T)> {
        items.retain(|(id, _)| self.get(*id).is_some());
        if !items.is_sorted_by_key(|(id, _)| id.slot) {
            items.sort_by_key(|(id, _)| id.slot);
        }
        let (mut rows, mut next) = (self.rows.iter_mut(), 0);
        let pairs = items.into_iter().filter_map(|(id, item)| {
            let skipped = id.slot.checked_sub(next)?;
            next = id.slot + 1;
            Some((rows.nth(skipped as usize)?.as_mut()?, item))
        });
        pairs.collect()
    }
}

fn wake(job: &mut Job, slot: u32, awake: &mut Vec<JobId>) {
    if !std::mem::replace(&mut job.awake, true) {
        awake.push(JobId {
            slot,
            serial: job.serial,
        });
    }
}
