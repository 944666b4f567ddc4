//! Everything that the Compute World knows about one job type.

use std::{any::TypeId, marker::PhantomData, ops::Range, sync::Arc};

use bevy::ecs::{change_detection::Mut, component::ComponentId, entity::Entity, world::World};

use super::{
    job::{Delivered, Rules},
    kernel::Kernel,
    rows::Rows,
};
use crate::{
    Compute, ComputeError, ComputeRead, Computed,
    commands::Command,
    declare::{
        events::Carried,
        layout::{JobData, JobLayout},
    },
    executor::{answer::Answer, device::Device, storage::Storage},
    shader::sources::ShaderAssets,
};

pub(super) struct JobTable {
    pub typed: Typed,
    pub layout: Arc<JobLayout>,
    pub max_bytes: Vec<u64>,
    pub kernel: Kernel,
    pub storage: Option<Storage>,
    pub rows: Rows,
    /// Requests that have not gone to the GPU, in order.
    pub queue: Vec<Command>,
    /// Answers that have not been announced.
    pub arrived: Vec<Arrival>,
    /// A failure that many jobs share is logged once.
    pub last_logged: Option<ComputeError>,
}

pub(super) struct Arrival {
    pub answer: Answer,
    /// Set if the results were written ahead of the event.
    pub written: Option<super::inject::Written>,
}

/// The few operations that need the job's Rust type.
#[derive(Clone, Copy)]
pub(super) struct Typed {
    pub id: TypeId,
    pub component: ComponentId,
    pub get_mut: fn(&mut World, Entity) -> Option<Mut<JobData>>,
    pub trigger_computed: fn(&mut World, Entity, Delivered),
    pub trigger_read: fn(&mut World, Entity, Range<usize>, Carried),
}

pub(super) fn erase<C: Compute>(job: Mut<C>) -> Mut<JobData> {
    job.map_unchanged(|job| job as &mut JobData)
}

impl JobTable {
    pub fn of<C: Compute>(component: ComponentId) -> Self {
        let layout = Arc::new(JobLayout::of::<C>());
        Self {
            typed: Typed {
                id: TypeId::of::<C>(),
                component,
                get_mut: |world, entity| world.get_mut::<C>(entity).map(erase),
                trigger_computed: |world,
                                   entity,
                                   Delivered {
                                       outdated,
                                       displaced,
                                   }| {
                    world.trigger(Computed::<C> {
                        entity,
                        outdated,
                        displaced,
                        job: PhantomData,
                    });
                },
                trigger_read: |world, entity, range, value| {
                    world.trigger(ComputeRead::<C> {
                        entity,
                        range,
                        value,
                        job: PhantomData,
                    });
                },
            },
            max_bytes: vec![u64::MAX; layout.bindings.len()],
            layout,
            kernel: Kernel::of::<C>(),
            storage: None,
            rows: Rows::default(),
            queue: Vec::new(),
            arrived: Vec::new(),
            last_logged: None,
        }
    }

    pub fn rows_and_rules(&mut self) -> (&mut Rows, Rules<'_>) {
        (
            &mut self.rows,
            Rules {
                layout: &self.layout,
                max_bytes: &self.max_bytes,
            },
        )
    }

    /// Its runs in flight end silently, as their job is not found.
    pub fn remove(&mut self, entity: Entity) {
        if let (Some(slot), Some(storage)) = (self.rows.remove(entity), &mut self.storage) {
            storage.free(slot);
        }
    }

    pub fn poll_shader(&mut self, assets: &ShaderAssets, device: Option<&Device>) {
        if self.kernel.poll(assets, &self.layout, device) {
            self.last_logged = None;
            self.rows.wake_where(|_, job| {
                (job.due, job.halted) = (true, false);
                true
            });
        }
    }

    /// Jobs that failed for want of a device run again.
    pub fn attach(&mut self, device: &Device) {
        self.max_bytes = self
            .layout
            .bindings
            .iter()
            .map(|b| device.max_bytes_of(b))
            .collect();
        self.storage = Some(Storage::new(&self.layout, device));
        self.kernel.invalidate();
        self.rows.wake_where(|_, job| {
            job.due |= std::mem::take(&mut job.halted);
            job.due
        });
    }

    pub fn detach(&mut self, error: &ComputeError) {
        self.refuse_queue(error);
        let storage = self.storage.take();
        self.rows.wake_where(|slot, job| {
            job.forget_gpu(
                &self.layout,
                storage.as_ref().is_some_and(|s| s.holds(slot)),
            );
            false
        });
    }

    /// A request only carries what changed since the one before, so they fail together.
    pub fn refuse_queue(&mut self, error: &ComputeError) {
        for command in &mut self.queue {
            if let Some(job) = self.rows.get(command.job) {
                job.refuse(&mut command.action, error);
            }
        }
    }

    pub fn receive(&mut self, answers: Vec<Answer>) {
        self.arrived.reserve(answers.len());
        for answer in answers {
            if let Some(job) = self.rows.get(answer.job) {
                job.answered();
                self.arrived.push(Arrival {
                    answer,
                    written: None,
                });
            }
        }
    }
}
