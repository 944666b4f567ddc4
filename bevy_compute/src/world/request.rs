//! Queues the runs and reads that users ask for.

use std::any::TypeId;

use bevy::ecs::{component::ComponentId, entity::Entity};

use super::{ComputeWorld, tables::Tables};
use crate::{
    Compute, ComputeError, Passes,
    commands::{Action, Command, JobCommand, JobId, Part, Read},
    declare::{
        layout::{JobData, job_name},
        plan::{Inputs, Shared},
    },
};

/// How many requests one job can have waiting for its shader or for a place on the GPU.
pub const MAX_QUEUED_REQUESTS: u32 = 4096;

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

    fn not_a_job(&self) -> ComputeError {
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
    ) -> Result<(), ComputeError> {
        let tables = self.tables();
        let id = tables.reserve(&target, Some(data))?;
        let (rows, rules, plans) = tables.table_mut(id).parts();
        let job = rows.get_mut(id).ok_or_else(|| target.not_a_job())?;
        job.touched = true;
        job.compare(data, rules, &mut Vec::new());
        plans.replan(job, data, rules.layout, &mut Passes::default());

        let mut action = job.next_run(data, rules);
        if let Action::Run(run) = &mut action {
            let bindings = rules.layout.bindings.iter().enumerate();
            let copies = bindings.map(|(index, binding)| match run.uploads.contains(index) {
                true => binding.snapshot(data, run.lens[index] as usize),
                false => Vec::new(),
            });
            run.snapshot = Some(copies.collect());
        }
        tables.enqueue(id, action);
        Ok(())
    }

    pub(crate) fn request_read(
        &mut self,
        target: Target,
        position: usize,
        part: Part,
    ) -> Result<(), ComputeError> {
        let tables = self.tables();
        let id = tables.reserve(&target, None)?;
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
        tables.enqueue(id, Action::Read(Box::new(read)));
        Ok(())
    }
}

impl Tables {
    /// Finds the job, and a place among its requests.
    fn reserve(&mut self, target: &Target, data: Option<&JobData>) -> Result<JobId, ComputeError> {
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
        let job = id
            .and_then(|id| self.job_mut(id))
            .ok_or_else(|| target.not_a_job())?;
        if job.queued == MAX_QUEUED_REQUESTS {
            return Err(ComputeError::TooManyRequests {
                job: job_name(),
                limit: MAX_QUEUED_REQUESTS,
            });
        }
        job.queued += 1;
        Ok(job.id)
    }

    fn enqueue(&mut self, job: JobId, action: Action) {
        self.job_mut(job)
            .into_iter()
            .for_each(|job| job.queued_runs += u32::from(action.is_run()));
        self.watch_vecs(action.inputs());
        action
            .inputs()
            .vecs
            .iter()
            .for_each(|(_, vec)| self.queue_patches(vec));
        let ticket = self.next_ticket();
        self.queue.push(Command::Job(JobCommand {
            ticket,
            job,
            action,
        }));
    }

    /// Points a read at the `GpuVec` or image that its field had when the job was last planned.
    pub fn aim(&self, job: JobId, read: &mut Read) {
        let Some(bound) = self.job(job).and_then(|job| job.inputs()) else {
            return;
        };
        let (vec, image) = (bound.vec(read.binding), bound.image(read.binding));
        read.inputs = Inputs {
            vecs: vec
                .map(|vec| (read.binding, vec.clone()))
                .into_iter()
                .collect(),
            images: image
                .map(|image| (read.binding, image))
                .into_iter()
                .collect(),
            reads: vec
                .map(|vec| Shared::Vec(vec.id))
                .into_iter()
                .chain(image.map(Shared::Image))
                .collect(),
            ..Inputs::default()
        };
    }
}
