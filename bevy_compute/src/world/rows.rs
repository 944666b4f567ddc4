//! The jobs of one table, by entity and by slot.

use std::ops::Range;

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
    awake: Vec<u32>,
    /// The slot after the one that was last looked up.
    next_slot: u32,
}

#[derive(Clone, Copy)]
struct Head {
    entity: Entity,
    awake: bool,
}

impl Head {
    const VACANT: Self = Self {
        entity: Entity::PLACEHOLDER,
        awake: false,
    };
}

/// Some neighbouring rows, for one thread to work on.
pub(super) struct Part<'a> {
    first_slot: u32,
    rows: &'a mut [Option<Job>],
}

impl Part<'_> {
    pub fn get_mut(&mut self, slot: u32) -> Option<&mut Job> {
        self.rows
            .get_mut(slot.checked_sub(self.first_slot)? as usize)?
            .as_mut()
    }
}

impl Rows {
    pub fn new(table: u32) -> Self {
        Self {
            table,
            heads: Vec::new(),
            rows: Vec::new(),
            vacant: Vec::new(),
            slots: EntityHashMap::new(),
            awake: Vec::new(),
            next_slot: 0,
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
            // Rows are large, so they do not double.
            if self.rows.len() == self.rows.capacity() {
                self.rows.reserve_exact(4 + self.rows.len() / 4);
            }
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
        self.heads[slot as usize].entity = entity;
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
        self.heads[slot as usize].entity = Entity::PLACEHOLDER;
        self.vacant.push(slot);
        if self.slots.is_empty() {
            *self = Self::new(self.table);
        }
        Some(job.id)
    }

    /// Does nothing if the entity has no job here.
    #[inline]
    pub fn wake(&mut self, entity: Entity) {
        // Bevy mostly lists entities in the order that they were added, which spares the lookup.
        let is_next = self
            .heads
            .get(self.next_slot as usize)
            .is_some_and(|head| head.entity == entity);
        if let Some(slot) = is_next
            .then_some(self.next_slot)
            .or_else(|| self.slots.get(&entity).copied())
        {
            self.wake_slot(slot);
            self.next_slot = slot + 1;
        }
    }

    pub fn find_mut(&mut self, entity: Entity) -> Option<&mut Job> {
        self.rows[*self.slots.get(&entity)? as usize].as_mut()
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
        if self.get(id).is_some() {
            self.wake_slot(id.slot);
        }
    }

    pub fn wake_slot(&mut self, slot: u32) {
        if !std::mem::replace(&mut self.heads[slot as usize].awake, true) {
            self.awake.push(slot);
        }
    }

    pub fn awake(&self) -> impl Iterator<Item = &Job> {
        self.awake
            .iter()
            .filter_map(|&slot| self.rows[slot as usize].as_ref())
    }

    /// The slots that are awake, in order. They all go to sleep.
    pub fn take_awake(&mut self) -> Vec<u32> {
        let room = Vec::with_capacity(self.awake.len());
        let mut awake = std::mem::replace(&mut self.awake, room);
        awake
            .iter()
            .for_each(|&slot| self.heads[slot as usize].awake = false);
        awake.sort_unstable();
        awake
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

    /// Cuts the rows into about `parts` parts, each with its range of `count` items. Those are in
    /// the order of their slots.
    pub fn split(
        &mut self,
        count: usize,
        parts: usize,
        slot_of: impl Fn(usize) -> u32,
    ) -> Vec<(Range<usize>, Part<'_>)> {
        let (mut split, mut rest, mut first_slot, mut start) =
            (Vec::new(), &mut self.rows[..], 0, 0);
        while start < count {
            let mut end = count.min(start + count.div_ceil(parts));
            let last_slot = slot_of(end - 1);
            end += (end..count)
                .take_while(|&index| slot_of(index) == last_slot)
                .count();
            let rows;
            (rows, rest) = rest.split_at_mut(rest.len().min((last_slot + 1 - first_slot) as usize));
            split.push((start..end, Part { first_slot, rows }));
            (start, first_slot) = (end, last_slot + 1);
        }
        split
    }
}
