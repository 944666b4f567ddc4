//! The executor, for as long as there is a device to run it on.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use bevy::{
    ecs::resource::Resource,
    render::renderer::{RenderAdapter, RenderDevice, RenderQueue},
};

use super::Tables;
use crate::{
    ComputeError, ComputeStats,
    executor::{
        Executor,
        device::{Device, Meter},
    },
};

#[derive(Resource)]
pub(super) struct Backend {
    /// The error is what runs fail with in the meantime.
    pub executor: Result<Executor, ComputeError>,
    /// Bevy's device when last seen. Bevy recovers from a loss by replacing it.
    queue: Option<RenderQueue>,
    meter: Arc<Meter>,
    pub stats: ComputeStats,
}

impl Default for Backend {
    fn default() -> Self {
        Self {
            executor: Err(ComputeError::NoRenderer),
            queue: None,
            meter: Arc::default(),
            stats: ComputeStats::default(),
        }
    }
}

impl Backend {
    pub fn device(&self) -> Option<&Device> {
        self.executor.as_ref().ok().map(|executor| &executor.device)
    }

    /// Follows Bevy's device: drops one that is lost and takes up one that is new.
    pub fn connect(
        &mut self,
        device: &RenderDevice,
        queue: &RenderQueue,
        adapter: &RenderAdapter,
        tables: &mut Tables,
    ) {
        // Handles of two wgpu instances can compare equal, so this goes by Bevy's own `Arc`.
        let is_new = !self
            .queue
            .as_ref()
            .is_some_and(|known| Arc::ptr_eq(&known.0, &queue.0));
        if self
            .device()
            .is_some_and(|device| is_new || device.is_lost())
        {
            self.disconnect(ComputeError::DeviceLost, tables);
        }
        // Work that the device refused cost the jobs their memory, but the device itself is fine.
        if is_new || matches!(self.executor, Err(ComputeError::Refused { .. })) {
            let device = Device::new(device, queue, adapter, self.meter.clone());
            tables
                .tables
                .iter_mut()
                .for_each(|table| table.attach(&device));
            self.executor = Ok(Executor::new(device));
            self.queue = Some(queue.clone());
        }
    }

    fn disconnect(&mut self, error: ComputeError, tables: &mut Tables) {
        tables
            .tables
            .iter_mut()
            .for_each(|table| table.detach(&error));
        if let Ok(executor) = std::mem::replace(&mut self.executor, Err(error.clone())) {
            executor
                .abandon(&error)
                .for_each(|(index, answers)| tables.tables[index].receive(answers));
        }
    }

    pub fn submit(&mut self, tables: &mut Tables) -> ComputeStats {
        if let Ok(executor) = &mut self.executor {
            let storages = tables
                .tables
                .iter_mut()
                .filter_map(|table| table.storage.as_mut());
            storages.for_each(|storage| executor.tidy(storage));
            if let Err(error) = executor.submit(&mut self.stats) {
                self.disconnect(error, tables);
            }
        }
        ComputeStats {
            objects_created: self.meter.objects_created.load(Relaxed),
            bytes_held: self.meter.bytes_held.load(Relaxed),
            ..self.stats
        }
    }

    pub fn collect(&mut self, tables: &mut Tables) {
        match self.executor.as_mut().map(Executor::collect) {
            Ok(Ok((arrived, downloaded))) => {
                arrived
                    .into_iter()
                    .for_each(|(index, answers)| tables.tables[index].receive(answers));
                tables.downloaded = downloaded;
            }
            Ok(Err(error)) => self.disconnect(error, tables),
            Err(_) => {}
        }
    }
}
