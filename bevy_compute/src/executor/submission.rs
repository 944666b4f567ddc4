//! A batch from when it is recorded until its answers are collected.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use bevy::log::info_span;
use wgpu::MapMode;

use super::{
    batch::{Batch, Commands},
    device::{Device, refused},
    pool::Chunk,
};
use crate::{ComputeError, ComputePlacement};

pub(super) struct Submission {
    pub batch: Batch,
    pub progress: Arc<Progress>,
    /// The frame after whose extract it is waited for, if it is.
    pub due: u64,
}

/// Updated by wgpu's callbacks, on whichever thread submits or polls.
#[derive(Default)]
pub(super) struct Progress {
    steps_left: AtomicUsize,
    pub error: OnceLock<ComputeError>,
}

impl Progress {
    /// Adds a step, and returns the function that ends it.
    fn step(self: &Arc<Self>) -> impl FnOnce(Result<(), ComputeError>) + Send + Sync + use<> {
        self.steps_left.fetch_add(1, Ordering::Relaxed);
        let progress = self.clone();
        move |result| {
            if let Err(error) = result {
                progress.error.get_or_init(|| error);
            }
            progress.steps_left.fetch_sub(1, Ordering::Release);
        }
    }

    pub fn is_done(&self) -> bool {
        self.steps_left.load(Ordering::Acquire) == 0
    }

    /// Returns the function that submits `commands`, and then maps the `downloads` that they fill.
    pub fn prepare(
        self: &Arc<Self>,
        commands: Option<Commands>,
        downloads: &[Chunk],
        device: &Device,
    ) -> Submit {
        let maps: Vec<_> = downloads
            .iter()
            .map(|chunk| (chunk.buffer.clone(), chunk.used, self.step()))
            .collect();
        let (submitted, executed, device) = (self.step(), self.step(), device.clone());
        Box::new(move || {
            let _span = info_span!("submit").entered();
            let commands = commands.map(|finish| device.checked(finish)).transpose();
            let commands = match commands {
                Ok(commands) => commands,
                Err(error) => return submitted(Err(refused(error))),
            };
            let submit = || {
                if let Some(commands) = commands {
                    device.queue.submit(commands);
                    device
                        .queue
                        .on_submitted_work_done(move || executed(Ok(())));
                } else {
                    executed(Ok(()));
                }
                for (buffer, used, mapped) in maps {
                    buffer.raw().map_async(MapMode::Read, ..used, |result| {
                        mapped(result.or(Err(ComputeError::DeviceLost)))
                    });
                }
            };
            device.checked_then(submit, |error| {
                submitted(error.map(refused).map_or(Ok(()), Err))
            });
        })
    }
}

pub(super) type Submit = Box<dyn FnOnce() + Send + Sync>;

/// The frame's submits that have not been made, in order. Those in the render graph wait for it.
#[derive(Clone, Default)]
pub(crate) struct GraphSubmits(Arc<Mutex<VecDeque<(ComputePlacement, Submit)>>>);

impl GraphSubmits {
    pub(super) fn push(&self, placement: ComputePlacement, submit: Submit) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push_back((placement, submit));
    }

    pub fn has_any_through(&self, placement: ComputePlacement) -> bool {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .front()
            .is_some_and(|(own, _)| *own <= placement)
    }

    /// Makes the submits that belong at or before `placement`, or waits for the thread that is.
    pub fn submit_through(&self, placement: ComputePlacement) {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some((_, submit)) = waiting.pop_front_if(|(own, _)| *own <= placement) {
            submit();
        }
    }
}
