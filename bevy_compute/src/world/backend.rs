//! The executor, for as long as there is a device to run it on.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use bevy::{
    ecs::world::World,
    render::renderer::{RenderAdapter, RenderDevice, RenderQueue},
};

use super::tables::Tables;
use crate::{
    ComputeError, ComputePlacement, ComputeStats,
    executor::{
        Executor,
        answer::Answer,
        device::{Device, Meter},
        download::Downloaded,
    },
};

pub(super) struct Backend {
    /// The error is what runs fail with in the meantime.
    pub executor: Result<Executor, Arc<ComputeError>>,
    /// Bevy's queue when last seen. Bevy recovers from a loss by replacing it and the device.
    queue: Option<RenderQueue>,
    meter: Arc<Meter>,
    /// As of the last executor's end.
    earlier_stats: ComputeStats,
}

impl Default for Backend {
    fn default() -> Self {
        Self {
            executor: Err(Arc::new(ComputeError::NoRenderer)),
            queue: None,
            meter: Arc::default(),
            earlier_stats: ComputeStats::default(),
        }
    }
}

impl Backend {
    pub fn device(&self) -> Option<&Device> {
        self.executor.as_ref().ok().map(|executor| &executor.device)
    }

    pub fn stats(&self) -> ComputeStats {
        ComputeStats {
            objects_created: self.meter.objects_created.load(Relaxed),
            bytes_held: self.meter.bytes_held.load(Relaxed),
            ..self
                .executor
                .as_ref()
                .map_or(self.earlier_stats, |executor| executor.stats)
        }
    }

    /// Follows Bevy's device: drops one that is lost and takes up one that is new, which it reports.
    pub fn connect(
        &mut self,
        device: &RenderDevice,
        queue: &RenderQueue,
        adapter: &RenderAdapter,
        tables: &mut Tables,
    ) -> bool {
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
        if is_new
            || self
                .executor
                .as_ref()
                .is_err_and(|error| matches!(**error, ComputeError::Refused { .. }))
        {
            let device = Device::new(device, queue, adapter, self.meter.clone());
            tables.attach(&device);
            self.executor = Ok(Executor::new(device, self.earlier_stats));
            self.queue = Some(queue.clone());
        }
        is_new
    }

    fn disconnect(&mut self, error: ComputeError, tables: &mut Tables) {
        self.earlier_stats = self.stats();
        tables.detach(&error);
        if let Ok(executor) = std::mem::replace(&mut self.executor, Err(Arc::new(error.clone()))) {
            tables.receive(executor.abandon(&error));
        }
    }

    pub fn begin_frame(&mut self, tables: &mut Tables) {
        tables
            .tables
            .iter_mut()
            .for_each(|table| table.plans.end_frame());
        self.update_memory(tables);
        self.executor.iter_mut().for_each(Executor::begin_frame);
    }

    /// Makes ready for work in the middle of a frame.
    pub fn resume(&mut self, tables: &mut Tables) -> Result<(), ComputeError> {
        let is_rendered = tables.unrendered.is_none();
        self.attempt(tables, None, |executor| {
            // Touching the staging memory of a lost device would panic.
            if executor.device.is_lost() {
                return Err(ComputeError::DeviceLost);
            }
            if is_rendered {
                // The render graph does not run in every frame.
                executor
                    .graph
                    .submit_through(ComputePlacement::AfterCameras);
            }
            Ok(())
        })
    }

    pub fn update_memory(&mut self, tables: &mut Tables) {
        let removed = std::mem::take(&mut tables.removed);
        if let Ok(Executor { memory, device, .. }) = &mut self.executor {
            memory.add_tables(tables.tables.iter().map(|table| &*table.layout), device);
            removed.into_iter().for_each(|job| memory.free(job));
        }
    }

    /// As [`Executor::submit`]. What goes wrong is found by the next wait.
    pub fn submit(&mut self, tables: &Tables, at_once: bool) {
        self.executor
            .iter_mut()
            .for_each(|executor| executor.submit(tables.frame, at_once));
    }

    pub fn collect_latest(
        &mut self,
        tables: &mut Tables,
        wanted: impl Fn(&Answer) -> bool,
    ) -> Result<(Vec<Answer>, Downloaded), ComputeError> {
        self.attempt(tables, None, |executor| executor.collect_latest(wanted))
    }

    pub fn collect(
        &mut self,
        tables: &mut Tables,
        world: &World,
        is_observed: impl Fn(u32) -> bool,
    ) -> Downloaded {
        let frame = tables.frame.saturating_sub(1);
        let (arrived, downloaded) = self
            .attempt(tables, Some(world), |executor| {
                executor.collect(frame, is_observed)
            })
            .unwrap_or_default();
        tables.receive(arrived);
        downloaded
    }

    /// An error from `work` ends the executor.
    fn attempt<T>(
        &mut self,
        tables: &mut Tables,
        world: Option<&World>,
        work: impl FnOnce(&mut Executor) -> Result<T, ComputeError>,
    ) -> Result<T, ComputeError> {
        let executor = self
            .executor
            .as_mut()
            .map_err(|error| ComputeError::clone(error))?;
        let result = work(executor);
        executor
            .findings
            .reports
            .drain(..)
            .for_each(|report| tables.log(report, world));
        result.inspect_err(|error| self.disconnect(error.clone(), tables))
    }
}
