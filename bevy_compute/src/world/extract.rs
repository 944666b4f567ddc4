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
    ComputeMode, ComputeSettings, Passes,
    commands::{Command, JobId, Patches},
    parallel,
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

        let mut wanting = Vec::new();
        (0..self.tables.tables.len()).for_each(|index| self.gather(index, &mut wanting));
        self.poll_shaders(&[], |table| table.plans.has_news());
        self.queue_all_patches();

        let scheduled = Admission::admit_all(&mut self, wanting);
        self.record_all(scheduled);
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

    /// Compares and plans the jobs of a table that want to run. These stay awake; the others sleep
    /// until something about them changes.
    fn gather(&mut self, index: usize, wanting: &mut Vec<Wanting<'w>>) {
        let table = &mut self.tables.tables[index];
        let typed = table.typed;
        let (rows, rules, plans) = table.parts();
        let mut awake = std::mem::take(&mut rows.awake);
        let (mut to_plan, mut gone, mut bytes) =
            (Vec::with_capacity(awake.len()), Vec::new(), 0_u64);
        wanting.reserve(awake.len());
        awake.retain(|&id| {
            let Some(job) = rows.get_mut(id) else {
                return false;
            };
            let Some(view) = self.viewer.view(&typed, job.entity) else {
                gone.push(job.entity);
                return false;
            };
            job.notice(view.changed);
            job.awake = match view.mode {
                ComputeMode::OnChange => job.due,
                ComputeMode::EveryFrame => job.failure.is_none(),
                ComputeMode::Manual => false,
            };
            let wants_to_run = job.awake && !view.disabled;
            wanting.extend(wants_to_run.then_some((id, view)));
            // What a job shares is on the GPU for others whether it runs or not.
            if wants_to_run || !rules.layout.shared.is_empty() {
                bytes = bytes.saturating_add(if job.touched {
                    job.fields.bytes_in(rules.layout.plain, rules.layout)
                } else {
                    0
                });
                to_plan.push((id, view.data));
            }
            job.awake
        });
        rows.awake = awake;

        let mut jobs = rows.pair(to_plan);
        parallel::for_each_part(&mut jobs, bytes as usize, |jobs| {
            let (mut scratch, mut passes) = (Vec::new(), Passes::default());
            for (job, data) in jobs {
                job.compare(*data, rules, &mut scratch);
                plans.replan(job, *data, rules.layout, &mut passes);
            }
        });

        let shares = !rules.layout.shared.is_empty();
        let inputs: Vec<_> = jobs
            .iter()
            .take_while(|_| shares)
            .filter_map(|(job, _)| job.inputs().cloned())
            .collect();
        inputs
            .iter()
            .for_each(|inputs| self.tables.watch_vecs(inputs));
        gone.into_iter()
            .for_each(|entity| self.tables.remove(typed.id, entity));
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
