//! The jobs of one table, by entity and by slot.

use bevy::ecs::entity::{Entity, EntityHashMap};

use super::job::Job;
use crate::{commands::JobId, declare::layout::JobLayout};

pub(super) struct Rows {
    table: u32,
    /// Kept apart from the rows, which are large and which other threads work on.
    heads: Vec<Head>,
    rows: Vec<Option<Job>>,
    vacant: Vec<u32>,
    slots: EntityHashMap<u32>,
    /// The jobs that the next extract looks at. An idle job is not among them, and costs nothing.
    awake: Vec<JobId>,
}

#[derive(Clone, Copy)]
struct Head {
    /// 0 while the slot is vacant.
    serial: u64,
    entity: Entity,
    awake: bool,
}

impl Head {
    const VACANT: Self = Self {
        serial: 0,
        entity: Entity::PLACEHOLDER,
        awake: false,
    };
}

/// A job's row, which is known to hold it but has not been read.
pub(super) type Row<'a> = &'a mut Option<Job>;

impl Rows {
    pub fn new(table: u32) -> Self {
        Self {
            table,
            heads: Vec::new(),
            rows: Vec::new(),
            vacant: Vec::new(),
            slots: EntityHashMap::new(),
            awake: Vec::new(),
        }
    }

    /// The job on `entity`, which is added, awake and with the next serial, if it is new.
    pub fn find_or_add(
        &mut self,
        entity: Entity,
        serials: &mut u64,
        requests: u64,
        layout: &JobLayout,
    ) -> JobId {
        if let Some(job) = self.find(entity) {
            return job.id;
        }
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.heads.push(Head::VACANT);
            self.rows.push(None);
            self.rows.len() as u32 - 1
        });
        *serials += 1;
        let id = JobId {
            table: self.table,
            slot,
            serial: *serials,
        };
        self.slots.insert(entity, slot);
        self.heads[slot as usize] = Head {
            serial: id.serial,
            entity,
            awake: false,
        };
        self.rows[slot as usize]
            .insert(Job::new(entity, id, layout))
            .due_after = requests;
        self.wake_slot(slot);
        id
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
        self.heads[slot as usize] = Head::VACANT;
        self.vacant.push(slot);
        if self.slots.is_empty() {
            *self = Self::new(self.table);
        }
        Some(job.id)
    }

    /// Returns the job's row, if there is one.
    pub fn wake(&mut self, entity: Entity) -> Option<Row<'_>> {
        let slot = *self.slots.get(&entity)?;
        self.wake_slot(slot);
        Some(&mut self.rows[slot as usize])
    }

    /// Wakes each job for which `update` returns true.
    pub fn wake_where(&mut self, mut update: impl FnMut(&mut Job) -> bool) {
        for slot in 0..self.rows.len() {
            if self.rows[slot].as_mut().is_some_and(&mut update) {
                self.wake_slot(slot as u32);
            }
        }
    }

    /// Does nothing if the job is gone.
    pub fn wake_job(&mut self, id: JobId) {
        if self.holds(id) {
            self.wake_slot(id.slot);
        }
    }

    fn wake_slot(&mut self, slot: u32) {
        let head = &mut self.heads[slot as usize];
        if !std::mem::replace(&mut head.awake, true) {
            self.awake.push(JobId {
                table: self.table,
                slot,
                serial: head.serial,
            });
        }
    }

    pub fn awake(&self) -> impl Iterator<Item = &Job> {
        self.awake.iter().filter_map(|&id| self.get(id))
    }

    /// The jobs that are awake, which all go to sleep.
    pub fn take_awake(&mut self) -> Vec<(Entity, Row<'_>, JobId)> {
        let mut awake = std::mem::take(&mut self.awake);
        awake.retain(|&id| self.holds(id));
        awake
            .iter()
            .for_each(|id| self.heads[id.slot as usize].awake = false);
        self.awake.reserve(awake.len());
        self.pair(awake, |&id| id)
    }

    fn holds(&self, id: JobId) -> bool {
        self.heads
            .get(id.slot as usize)
            .is_some_and(|head| head.serial == id.serial)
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
    pub fn pair<T>(
        &mut self,
        mut items: Vec<T>,
        job_of: impl Fn(&T) -> JobId,
    ) -> Vec<(Entity, Row<'_>, T)> {
        if !items.is_sorted_by_key(|item| job_of(item).slot) {
            items.sort_by_key(|item| job_of(item).slot);
        }
        let (mut rows, mut next) = (self.rows.iter_mut(), 0);
        let mut pairs = Vec::with_capacity(items.len());
        pairs.extend(items.into_iter().filter_map(|item| {
            let id = job_of(&item);
            let head = self
                .heads
                .get(id.slot as usize)
                .filter(|head| head.serial == id.serial)?;
            let skipped = id.slot.checked_sub(next)?;
            next = id.slot + 1;
            Some((head.entity, rows.nth(skipped as usize)?, item))
        }));
        pairs
    }
}
