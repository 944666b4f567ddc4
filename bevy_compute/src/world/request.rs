//! Queues the runs and reads that users ask for.

use std::any::TypeId;

use bevy::ecs::{component::ComponentId, entity::Entity};

use super::{ComputeWorld, replies::Reply, tables::Tables};
use crate::{
    Compute, ComputeError,
    commands::{Action, Command, JobCommand, JobId, Part, Read, Ticket},
    declare::{
        layout::{JobData, job_name},
        plan::Inputs,
    },
};

/// How many requests one job can have waiting for its shader or for a place on the GPU.
pub const MAX_QUEUED_REQUESTS: u32 = 4096;

/// How many futures and surface draws can be without an answer at once.
pub const MAX_PENDING: u32 = 1 << 20;

/// The job that a request is for.
pub(crate) struct Target<'a> {
    entity: Entity,
    job_type: TypeId,
    job_name: fn() -> String,
    has_component: &'a dyn Fn(ComponentId) -> bool,
}

impl<'a> Target<'a> {
    pub fn new<C: Compute>(entity: Entity, has_component: &'a dyn Fn(ComponentId) -> bool) -> Self {
        Self {
            entity,
            job_type: TypeId::of::<C>(),
            job_name: job_name::<C>,
            has_component,
        }
    }

    pub(super) fn not_a_job(&self) -> ComputeError {
        ComputeError::NotAJob {
            entity: self.entity,
            job: (self.job_name)(),
        }
    }
}

impl ComputeWorld {
    /// The run takes a copy of the fields that changed since the job's last one.
    pub(crate) fn request_run(
        &mut self,
        target: Target,
        data: &JobData,
        reply: Option<Reply>,
    ) -> Result<(), ComputeError> {
        let tables = self.tables();
        let id = tables.locate(&target, Some(data))?;
        tables.check_room(id)?;
        let (rows, rules, plans) = tables.table_mut(id).parts();
        let job = rows.get_mut(id).ok_or_else(|| target.not_a_job())?;
        job.look_again(data, rules, plans);
        let mut action = job.next_run(data, rules);
        action.take_snapshot(rules.layout, data);
        self.enqueue(id, action, reply)
    }

    pub(crate) fn request_read(
        &mut self,
        target: Target,
        position: usize,
        part: Part,
        reply: Option<Reply>,
    ) -> Result<(), ComputeError> {
        let (id, read) = self.describe_read(&target, position, part)?;
        self.enqueue(id, Action::Read(Box::new(read)), reply)
    }

    pub(crate) fn describe_read(
        &mut self,
        target: &Target,
        position: usize,
        part: Part,
    ) -> Result<(JobId, Read), ComputeError> {
        let tables = self.tables();
        let id = tables.locate(target, None)?;
        let binding = tables
            .table(id)
            .layout
            .binding_of(position)
            .unwrap_or_default();
        let mut read = Read {
            binding,
            part,
            inputs: Inputs::default(),
        };
        tables.aim(id, &mut read);
        Ok((id, read))
    }

    /// A run of a bare value, with a copy of its fields.
    pub(crate) fn describe_loose(
        &mut self,
        job_type: TypeId,
        name: fn() -> String,
        data: &JobData,
    ) -> Result<(JobId, Action), ComputeError> {
        let tables = self.tables();
        let (id, mut action) = tables.loose_run(job_type, name, data)?;
        action.take_snapshot(&tables.table(id).layout, data);
        Ok((id, action))
    }

    /// A loose command needs a `reply`.
    pub(crate) fn enqueue(
        &mut self,
        job: JobId,
        action: Action,
        reply: Option<Reply>,
    ) -> Result<(), ComputeError> {
        let tables = self.tables();
        tables.check_room(job)?;
        if let Some(job) = tables.job_mut(job) {
            job.queued += 1;
            job.queued_runs += u32::from(action.is_run());
        }
        tables.queue_patches_of(action.inputs());
        tables.scene_changes += u64::from(action.inputs().scene.is_some());
        let ticket = Ticket {
            awaited: reply.is_some(),
            ..tables.next_ticket()
        };
        tables
            .replies
            .extend(reply.map(|reply| (ticket.rank, (job, reply))));
        tables.queue.push(Command::Job(JobCommand {
            ticket,
            job,
            action,
        }));
        Ok(())
    }
}

impl Tables {
    pub fn locate(
        &mut self,
        target: &Target,
        data: Option<&JobData>,
    ) -> Result<JobId, ComputeError> {
        let &Target {
            entity,
            job_type,
            job_name,
            has_component,
        } = target;
        let known = self
            .types
            .get(&job_type)
            .ok_or_else(|| ComputeError::NoPlugin { job: job_name() })?;
        if !has_component(known.typed.component) {
            return Err(target.not_a_job());
        }
        // A user's `Add` or `Insert` observer can ask before the table has heard of the job.
        let id = match data {
            Some(data) => self.find_or_add(job_type, entity, data),
            None => self.find(job_type, entity).map(|job| job.id),
        };
        id.ok_or_else(|| target.not_a_job())
    }

    fn check_room(&self, id: JobId) -> Result<(), ComputeError> {
        match self.job(id) {
            Some(job) if job.queued >= MAX_QUEUED_REQUESTS => Err(ComputeError::TooManyRequests {
                job: self.table(id).layout.name.clone(),
                limit: MAX_QUEUED_REQUESTS,
            }),
            None if self.replies.len() >= MAX_PENDING as usize => {
                Err(ComputeError::TooManyPending { limit: MAX_PENDING })
            }
            _ => Ok(()),
        }
    }

    /// Points a read at the `GpuVec` or image that its field had when the job was last planned.
    pub fn aim(&self, job: JobId, read: &mut Read) {
        if let Some(bound) = self.job(job).and_then(|job| job.inputs()) {
            read.inputs = Inputs::reading(
                read.binding,
                bound.vec(read.binding),
                bound.image(read.binding),
            );
        }
    }
}
