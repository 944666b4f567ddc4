//! Extract: finds what the app's world asks for this frame, and sends it to the GPU.

use bevy::{ecs::message::MessageCursor, prelude::*};

use super::{
    admit::Admission,
    backend::Backend,
    kernel::Workshop,
    renderer::{AssetNews, Renderer},
    tables::{Table, Tables},
    view::{View, Viewer},
};
use crate::{
    ComputeSettings,
    commands::{Command, JobId, Patches},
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

#[derive(Resource, Default)]
pub(super) struct ShaderEvents(MessageCursor<AssetEvent<Shader>>);

impl<'w> Frame<'_, 'w> {
    pub fn extract(mut self) {
        let world = self.viewer.world;
        self.backend.begin_frame(self.tables);

        let mut cursor = self.own_world.resource_mut::<ShaderEvents>();
        let events: Vec<_> = world
            .get_resource()
            .into_iter()
            .flat_map(|events| cursor.0.read(events).copied().collect::<Vec<_>>())
            .collect();
        self.poll_shaders(&events, |_| true);

        let AssetNews {
            mut edited,
            arrived,
        } = match (&mut self.renderer, &mut self.backend.executor) {
            (Some(renderer), Ok(executor)) => {
                renderer.refresh(world, &mut executor.memory.textures, &executor.device)
            }
            _ => AssetNews::default(),
        };
        edited.extend(self.tables.edited_vecs());
        self.tables.rerun_users(&edited, &arrived);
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
        self.record_all(waves);
        self.backend.submit(self.tables);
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
            let workshop = Workshop {
                assets,
                layout: &table.layout,
                defaults: &table.defaults,
                device: self.backend.device(),
            };
            let reloaded = table.plans.poll(&workshop);
            if !reloaded.is_empty() {
                table.last_logged = None;
                table.rows.wake_where(|job| {
                    let rerun = job.plan().is_some_and(|plan| reloaded.contains(&plan.id));
                    if rerun {
                        job.rerun();
                    }
                    rerun
                });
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
