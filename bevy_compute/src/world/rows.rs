//! The jobs of one type, by entity and by slot.

use bevy::ecs::entity::{Entity, EntityHashMap};

use super::job::Job;
use crate::{commands::JobId, declare::layout::JobLayout};

pub(super) struct Rows {
    table: u32,
    rows: Vec<Option<Job>>,
    vacant: Vec<u32>,
    slots: EntityHashMap<u32>,
    /// The jobs that the next extract looks at. An idle job is not among them, and costs nothing.
    pub awake: Vec<JobId>,
}

impl Rows {
    pub fn new(table: u32) -> Self {
        Self {
            table,
            rows: Vec::new(),
            vacant: Vec::new(),
            slots: EntityHashMap::new(),
            awake: Vec::new(),
        }
    }

    /// The job on `entity`, which is added with the next serial if it is new.
    pub fn find_or_add(
        &mut self,
        entity: Entity,
        serials: &mut u64,
        layout: &JobLayout,
    ) -> &mut Job {
        let slot = *self.slots.entry(entity).or_insert_with(|| {
            self.vacant.pop().unwrap_or_else(|| {
                self.rows.push(None);
                self.rows.len() as u32 - 1
            })
        });
        self.rows[slot as usize].get_or_insert_with(|| {
            *serials += 1;
            let mut job = Job::new(
                entity,
                JobId {
                    table: self.table,
                    slot,
                    serial: *serials,
                },
                layout,
            );
            wake(&mut job, &mut self.awake);
            job
        })
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn find(&self, entity: Entity) -> Option<&Job> {
        self.rows[*self.slots.get(&entity)? as usize].as_ref()
    }

    pub fn remove(&mut self, entity: Entity) -> Option<JobId> {
        let slot = self.slots.remove(&entity)?;
        let job = self.rows[slot as usize].take()?;
        self.vacant.push(slot);
        if self.slots.is_empty() {
            *self = Self::new(self.table);
        }
        Some(job.id)
    }

    /// Wakes the job on `entity` if `update` returns true.
    pub fn wake_if(&mut self, entity: Entity, update: impl FnOnce(&mut Job) -> bool) {
        if let Some(job) = self
            .slots
            .get(&entity)
            .and_then(|&slot| self.rows[slot as usize].as_mut())
            && update(job)
        {
            wake(job, &mut self.awake);
        }
    }

    /// Wakes each job for which `update` returns true.
    pub fn wake_where(&mut self, mut update: impl FnMut(&mut Job) -> bool) {
        for job in self.rows.iter_mut().flatten() {
            if update(job) {
                wake(job, &mut self.awake);
            }
        }
    }

    /// `None` once that insertion of the job is gone.
    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.rows
            .get(id.slot as usize)?
            .as_ref()
            .filter(|job| job.id == id)
    }

    pub fn get_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.rows
            .get_mut(id.slot as usize)?
            .as_mut()
            .filter(|job| job.id == id)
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

fn wake(job: &mut Job, awake: &mut Vec<JobId>) {
    if !std::mem::replace(&mut job.awake, true) {
        awake.push(job.id);
    }
}
