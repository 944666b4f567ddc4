//! A table for each job type, and what orders work across them.

use std::{
    any::TypeId,
    sync::{Arc, Weak},
};

use bevy::{
    ecs::{entity::EntityHashMap, message::MessageCursor},
    platform::collections::{HashMap, HashSet},
    prelude::*,
    utils::TypeIdMap,
};

use super::{
    fields::Rules, inject::Written, insight::FusionNotes, job::Job, kernel::Workshop, log::Logged,
    needs::Unrendered, plans::Plans, replies::Reply, rows::Rows, typed::Typed,
};
use crate::{
    ComputeError,
    commands::{Command, JobId, Phase, Ticket},
    declare::{
        gpu_vec::SharedVec,
        job::FieldInfo,
        layout::{JobData, JobLayout},
        passes::KernelKey,
        plan::Shared,
    },
    executor::{answer::Answers, device::Device, group::Member},
    shader::{Defaults, sources::ShaderAssets},
};

#[derive(Default)]
pub(super) struct Tables {
    pub tables: Vec<Table>,
    pub types: TypeIdMap<JobType>,
    /// The device when last seen, for its limits.
    device: Option<Device>,
    pub shader_events: MessageCursor<AssetEvent<Shader>>,
    pub frame: u64,
    serials: u64,
    pub requests: u64,
    /// Counts those that change what entities look like.
    pub scene_changes: u64,
    /// Requests and patches that have not gone to the GPU, in order.
    pub queue: Vec<Command>,
    /// By rank, for the commands that are awaited.
    pub replies: HashMap<u64, (JobId, Reply)>,
    /// The images that cameras drew to in the last frame.
    pub camera_targets: HashSet<AssetId<Image>>,
    /// `None` if the last frame is known to have been submitted.
    pub unrendered: Option<Unrendered>,
    /// Removed jobs, whose memory the executor has yet to free.
    pub removed: Vec<JobId>,
    /// The `GpuVec`s that jobs have bound, each with its version when last seen.
    pub vecs: HashMap<u64, (Weak<SharedVec>, u64)>,
    /// For something shared, the job that last failed to write it.
    pub taints: HashMap<Shared, JobId>,
    /// The jobs that failed because another had, each with the one whose failure was the first.
    pub heirs: HashMap<JobId, JobId>,
    /// The frame from which each job has waited for room to append in.
    pub waiting_for_room: HashMap<JobId, u64>,
}

/// The jobs of one layout. A derived type has one table; `DynamicJob` has one for each signature.
pub(super) struct Table {
    pub typed: Typed,
    pub layout: Arc<JobLayout>,
    pub defaults: Defaults,
    pub max_bytes: Vec<u64>,
    pub plans: Plans,
    pub rows: Rows,
    /// Answers that have not been announced.
    pub arrived: Answers,
    /// Lists of the last frame, to be used again. New memory for long ones would be slow to touch.
    pub spare_written: Vec<Option<Written>>,
    pub spare_members: Vec<Vec<Member>>,
    /// The bytes that a job took to compare, when last seen.
    pub typical_bytes: usize,
    pub logged: Logged,
    pub fusion: FusionNotes,
}

pub(super) struct JobType {
    pub typed: Typed,
    name: String,
    defaults: Defaults,
    /// By signature.
    pub tables: HashMap<Option<u64>, usize>,
    /// The table without one, to spare a lookup for each job.
    only_table: Option<usize>,
    /// The table of each job that has a signature.
    homes: EntityHashMap<usize>,
}

impl JobType {
    pub fn table_of(&self, entity: Entity) -> Option<usize> {
        self.only_table.or_else(|| self.homes.get(&entity).copied())
    }
}

impl Table {
    pub fn parts(&mut self) -> (&mut Rows, Rules<'_>, &Plans) {
        (
            &mut self.rows,
            Rules {
                layout: &self.layout,
                max_bytes: &self.max_bytes,
                stager: None,
            },
            &self.plans,
        )
    }

    /// The kernels that are `needed` are compiled before this returns, if their shaders are there.
    pub fn poll_shaders(
        &mut self,
        assets: &ShaderAssets,
        device: Option<&Device>,
        needed: &[KernelKey],
    ) {
        let reloaded = self.plans.poll(&Workshop {
            assets,
            layout: &self.layout,
            defaults: &self.defaults,
            device,
            needed,
        });
        if !reloaded.is_empty() {
            self.logged = Logged::default();
            self.rows.wake_where(|job| {
                let rerun = job.plan().is_some_and(|plan| reloaded.contains(&plan.id));
                if rerun {
                    job.rerun();
                }
                rerun
            });
        }
    }

    fn set_limits(&mut self, device: Option<&Device>) {
        let limit = |binding| device.map_or(u64::MAX, |device| device.max_bytes_of(binding));
        self.max_bytes = self.layout.bindings.iter().map(limit).collect();
    }
}

impl Tables {
    /// `fields` are those of a type with no signatures.
    pub fn add_type(
        &mut self,
        typed: Typed,
        name: String,
        defaults: Defaults,
        fields: Vec<FieldInfo>,
    ) {
        let known = JobType {
            typed,
            name,
            defaults,
            tables: HashMap::new(),
            only_table: None,
            homes: EntityHashMap::new(),
        };
        self.types.insert(typed.id, known);
        if !typed.has_signatures {
            self.add_table(typed.id, None, fields);
        }
    }

    fn add_table(
        &mut self,
        job_type: TypeId,
        signature: Option<u64>,
        fields: Vec<FieldInfo>,
    ) -> Option<usize> {
        let (known, index) = (self.types.get_mut(&job_type)?, self.tables.len());
        known.tables.insert(signature, index);
        known.only_table = signature.is_none().then_some(index);
        self.tables.push(Table {
            typed: known.typed,
            layout: Arc::new(JobLayout::new(known.name.clone(), fields)),
            defaults: known.defaults.clone(),
            max_bytes: Vec::new(),
            plans: Plans::new(job_type, known.typed.passes),
            rows: Rows::new(index as u32),
            arrived: Answers::default(),
            spare_written: Vec::new(),
            spare_members: Vec::new(),
            typical_bytes: 0,
            logged: Logged::default(),
            fusion: FusionNotes::default(),
        });
        self.tables[index].set_limits(self.device.as_ref());
        Some(index)
    }

    /// `None` if the type is not registered.
    pub fn table_for(&mut self, job_type: TypeId, data: &JobData) -> Option<usize> {
        let signature = data.signature();
        match self.types.get(&job_type)?.tables.get(&signature) {
            Some(&index) => Some(index),
            None => self.add_table(job_type, signature, data.describe_own()),
        }
    }

    /// The job on `entity`, which is added if it is new. One whose signature changed starts afresh.
    pub fn find_or_add(
        &mut self,
        job_type: TypeId,
        entity: Entity,
        data: &JobData,
    ) -> Option<JobId> {
        let index = self.table_for(job_type, data)?;
        if self.types[&job_type].only_table.is_none()
            && self.types[&job_type].table_of(entity) != Some(index)
        {
            self.remove(job_type, entity);
            self.types.get_mut(&job_type)?.homes.insert(entity, index);
        }
        let table = &mut self.tables[index];
        Some(
            table
                .rows
                .find_or_add(entity, &mut self.serials, self.requests, &table.layout),
        )
    }

    pub fn find(&self, job_type: TypeId, entity: Entity) -> Option<&Job> {
        self.tables[self.types.get(&job_type)?.table_of(entity)?]
            .rows
            .find(entity)
    }

    pub fn each_job_on(&mut self, entity: Entity, visit: impl FnMut(&mut Job)) {
        self.tables
            .iter_mut()
            .filter_map(|table| table.rows.find_mut(entity))
            .for_each(visit);
    }

    pub fn wake_jobs_on(&mut self, entity: Entity) {
        self.tables
            .iter_mut()
            .for_each(|table| table.rows.wake(entity));
    }

    /// Its runs in flight end silently, as their job is not found.
    pub fn remove(&mut self, job_type: TypeId, entity: Entity) {
        if let Some(known) = self.types.get_mut(&job_type)
            && let Some(index) = known.table_of(entity)
        {
            known.homes.remove(&entity);
            self.removed.extend(self.tables[index].rows.remove(entity));
        }
    }

    pub fn table(&self, job: JobId) -> &Table {
        &self.tables[job.table as usize]
    }

    pub fn table_mut(&mut self, job: JobId) -> &mut Table {
        &mut self.tables[job.table as usize]
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.table(id).rows.get(id)
    }

    pub fn job_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.table_mut(id).rows.get_mut(id)
    }

    pub fn next_ticket(&mut self) -> Ticket {
        self.requests += 1;
        Ticket {
            frame: self.frame,
            phase: Phase::Requested,
            order: 0,
            rank: self.requests,
            awaited: false,
        }
    }

    pub fn max_vec_bytes(&self) -> u64 {
        self.device.as_ref().map_or(0, Device::max_storage_bytes)
    }

    /// Jobs that failed for want of a device run again.
    pub fn attach(&mut self, device: &Device) {
        self.device = Some(device.clone());
        for table in &mut self.tables {
            table.set_limits(Some(device));
            table.plans.invalidate();
            table.rows.wake_where(|job| {
                job.due |= job.failure.take().is_some();
                job.due
            });
        }
    }

    pub fn detach(&mut self, error: &ComputeError) {
        let error = Arc::new(error.clone());
        self.removed.clear();
        self.unrendered = None;
        for Table { rows, layout, .. } in &mut self.tables {
            rows.wake_where(|job| {
                job.forget_gpu(layout, &error);
                false
            });
        }
    }

    /// Drops the answer to a command whose caller has been told already.
    pub fn withdraw(&mut self, ticket: Ticket) {
        self.tables
            .iter_mut()
            .for_each(|table| table.arrived.list.retain(|answer| answer.ticket != ticket));
    }

    /// Takes answers, each list with its table.
    pub fn receive(&mut self, arrived: impl IntoIterator<Item = (u32, Answers)>) {
        arrived
            .into_iter()
            .for_each(|(table, answers)| self.tables[table as usize].arrived.append(answers));
    }
}
