//! Extract: finds what the app's world asks for this frame, and sends it to the GPU.

use bevy::prelude::*;

use super::{
    admit::Admission,
    backend::Backend,
    readiness::{Findings, Inspection},
    record::Recorder,
    renderer::{AssetAccess, Renderer},
    tables::{Table, Tables},
    view::{View, Viewer},
};
use crate::{
    ComputeDelivery, ComputeSettings,
    commands::{Command, JobCommand, JobId, Patches, Run, SharedPlan},
    declare::plan::Inputs,
    shader::sources::ShaderAssets,
};

/// What the steps of one extract share.
pub(super) struct Frame<'a, 'w> {
    pub viewer: Viewer<'w>,
    pub settings: &'w ComputeSettings,
    pub tables: &'a mut Tables,
    pub backend: &'a mut Backend,
    pub renderer: Option<&'a mut dyn Renderer>,
    /// The rest of the Compute World.
    pub own_world: &'a mut World,
    /// Whether any plan known at the start of the frame has a `copy_from`.
    pub jobs_copy_from_others: bool,
}

/// A job that wants an automatic run.
pub(super) type Wanting<'w> = (JobId, View<'w>);

impl<'w> Frame<'_, 'w> {
    pub fn extract(mut self) {
        let world = self.viewer.world;
        self.backend.begin_frame(self.tables);

        let cursor = &mut self.tables.shader_events;
        let events = world.get_resource().map(|events| cursor.read(events));
        let events: Vec<_> = events.into_iter().flatten().copied().collect();
        self.poll_shaders(&events, |_| true);

        if let (Some(renderer), Ok(executor)) = (&mut self.renderer, &mut self.backend.executor) {
            let news = renderer.refresh(
                self.own_world,
                &mut executor.memory.textures,
                &executor.device,
            );
            self.tables.hear(news, &executor.memory.textures);
        }
        self.tables.cancel_replies();
        self.tables.revive_heirs();

        self.jobs_copy_from_others = self
            .tables
            .tables
            .iter()
            .any(|table| table.plans.copies_from_others());
        let (mut waves, mut wanting) = Default::default();
        (0..self.tables.tables.len())
            .for_each(|index| self.gather(index, &mut waves, &mut wanting));
        self.poll_shaders(&[], |table| table.plans.has_news());
        self.queue_all_patches();

        let waves = Admission::admit_all(&mut self, waves, wanting);
        let is_pipelined = self
            .renderer
            .is_some_and(|renderer| renderer.is_pipelined());
        self.tables.unrendered = is_pipelined.then(|| self.tables.left_to_the_renderer(&waves));
        Recorder {
            tables: self.tables,
            backend: self.backend,
            own_world: self.own_world,
            fusion: self.settings.fusion,
        }
        .record_all(waves);
        self.backend.submit(self.tables, false);
        self.tables.frame += 1;
    }

    pub fn readiness(
        &mut self,
        job: JobId,
        plan: Option<&SharedPlan>,
        inputs: &Inputs,
    ) -> Option<Findings> {
        let assets = self
            .renderer
            .as_deref_mut()
            .map(|renderer| renderer as &mut dyn AssetAccess);
        Inspection {
            tables: self.tables,
            backend: self.backend,
            assets,
            may_copy_from_others: self.jobs_copy_from_others,
        }
        .readiness(job, plan, inputs)
    }

    fn poll_shaders(&mut self, events: &[AssetEvent<Shader>], filter: fn(&Table) -> bool) {
        let world = self.viewer.world;
        let Some((shaders, server)) = world.get_resource().zip(world.get_resource()) else {
            return;
        };
        let assets = &ShaderAssets {
            shaders,
            server,
            events,
            timeout: self.settings.shader_timeout,
        };
        for table in self.tables.tables.iter_mut().filter(|table| filter(table)) {
            table.poll_shaders(assets, self.backend.device(), &[]);
        }
        // Draws on a surface show in the frame that they were made in, so they do not wait for a task.
        let Tables {
            queue,
            tables,
            replies,
            ..
        } = &mut *self.tables;
        for JobCommand {
            ticket,
            job,
            action,
        } in queue.iter().filter_map(Command::as_request)
        {
            let table = &mut tables[job.table as usize];
            if let Some(plan) = action.as_run().map(Run::plan)
                && table.plans.status(plan).is_none()
                && replies
                    .get(&ticket.rank)
                    .is_some_and(|(_, reply)| reply.delivery == ComputeDelivery::NextFrame)
            {
                table.poll_shaders(
                    &ShaderAssets {
                        events: &[],
                        ..*assets
                    },
                    self.backend.device(),
                    &plan.plan.kernels,
                );
            }
        }
    }

    fn queue_all_patches(&mut self) {
        let Ok(executor) = &self.backend.executor else {
            return;
        };
        let vecs: Vec<_> = self
            .tables
            .vecs
            .values()
            .filter_map(|(vec, _)| vec.upgrade())
            .collect();
        for vec in vecs {
            self.tables.queue_patches(&vec);
            // A handle that is taken late has the buffer cut to size and published.
            if let Some(len) = executor.memory.vecs.len_if_unpublished(&vec) {
                let is_queued = |command: &Command| matches!(command, Command::Patch(_, queued) if queued.vec.id == vec.id);
                if !self.tables.queue.iter().any(is_queued) {
                    let ticket = self.tables.next_ticket();
                    self.tables.queue.push(Command::Patch(
                        ticket,
                        Patches {
                            vec,
                            patches: Vec::new(),
                            len,
                        },
                    ));
                }
            }
        }
    }
}
