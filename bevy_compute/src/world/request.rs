//! Queues the runs and reads that users ask for.

use std::{any::TypeId, ops::Range};

use bevy::ecs::{component::ComponentId, entity::Entity};

use super::{
    ComputeWorld, Tables,
    job::{Job, Rules},
};
use crate::{
    Compute, ComputeError,
    commands::{Action, Command, Phase, Read, Ticket},
    declare::layout::{JobData, job_name},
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
}

impl ComputeWorld {
    /// The run takes a copy of the fields that changed since the job's last one.
    pub(crate) fn request_run(
        &mut self,
        target: Target,
        data: &JobData,
    ) -> Result<(), ComputeError> {
        self.tables().enqueue(target, &|job, rules| {
            job.touched = true;
            job.compare(data, rules, &mut Vec::new());
            let mut action = job.next_run(data, rules);
            if let Action::Run(run) = &mut action {
                let bindings = rules.layout.bindings.iter().enumerate();
                let copies = bindings.map(|(index, binding)| match run.uploads.contains(index) {
                    true => binding.snapshot(data, run.lens[index] as usize),
                    false => Vec::new(),
                });
                run.snapshot = Some(copies.collect());
            }
            action
        })
    }

    pub(crate) fn request_read(
        &mut self,
        target: Target,
        position: usize,
        elements: Option<Range<usize>>,
    ) -> Result<(), ComputeError> {
        self.tables().enqueue(target, &|_, rules| {
            let binding = rules.layout.binding_of(position).unwrap_or_default();
            Action::Read(Read {
                binding,
                elements: elements.clone(),
            })
        })
    }
}

impl Tables {
    fn enqueue(
        &mut self,
        target: Target,
        describe: &dyn Fn(&mut Job, Rules) -> Action,
    ) -> Result<(), ComputeError> {
        let Target {
            entity,
            job_type,
            job_name,
            has_component,
        } = target;
        let index = self
            .index_of(job_type)
            .ok_or_else(|| ComputeError::NoPlugin { job: job_name() })?;
        let table = &mut self.tables[index];
        if !has_component(table.typed.component) {
            return Err(ComputeError::NotAJob {
                entity,
                job: job_name(),
            });
        }

        // A user's `Add` or `Insert` observer can ask before the table has heard of the job.
        let (rows, rules) = table.rows_and_rules();
        let (id, job) = rows.find_or_add(entity, &mut self.serials, rules.layout);
        if job.queued == MAX_QUEUED_REQUESTS {
            return Err(ComputeError::TooManyRequests {
                job: job_name(),
                limit: MAX_QUEUED_REQUESTS,
            });
        }
        job.queued += 1;
        let action = describe(job, rules);
        self.requests += 1;
        let ticket = Ticket {
            frame: self.frame,
            phase: Phase::Requested,
            rank: self.requests,
        };
        table.queue.push(Command {
            ticket,
            job: id,
            action,
        });
        Ok(())
    }
}
