//! The one place that turns commands into wgpu calls, and brings their answers back.

pub(crate) mod answer;
mod arena;
mod bind_groups;
mod copies;
pub(crate) mod device;
mod dispatch;
pub(crate) mod download;
pub(crate) mod lane;
pub(crate) mod pipelines;
mod staging;
pub(crate) mod storage;
mod upload;
pub(crate) mod wave;

use std::time::Duration;

use bevy::platform::time::Instant;
use wgpu::MapMode;

use self::{
    answer::Answer,
    copies::Copies,
    device::Device,
    download::Downloaded,
    lane::{Answers, Batch, Lane},
    staging::StagingPool,
    storage::Storage,
    upload::Uploader,
};
use crate::{ComputeDelivery, ComputeError, ComputeStats};

/// How long memory and bind groups that are not needed are kept, in case they are again.
const IDLE_FRAMES: u32 = 60;

pub(crate) struct Executor {
    pub device: Device,
    uploader: Uploader,
    downloads: StagingPool,
    /// Submitted first, so that the CPU's wait does not include this frame's slow work.
    next_frame: Lane,
    when_ready: Lane,
}

/// What a wave records into.
pub(crate) struct Recorder<'a> {
    device: &'a Device,
    uploader: &'a mut Uploader,
    downloads: &'a StagingPool,
    batch: &'a mut Batch,
    stats: &'a mut ComputeStats,
}

impl Recorder<'_> {
    /// The answers arrive when the work recorded for them is done.
    pub fn finish(self, job_type: usize, answers: Vec<Answer>) {
        self.batch.answers.push((job_type, answers));
    }
}

impl Executor {
    pub fn new(device: Device) -> Self {
        Self {
            device,
            uploader: Uploader::new(),
            downloads: StagingPool::new(MapMode::Read),
            next_frame: Lane::default(),
            when_ready: Lane::default(),
        }
    }

    /// A type must record in the order of submission: next-frame work, then when-ready work.
    pub fn recorder<'a>(
        &'a mut self,
        delivery: ComputeDelivery,
        stats: &'a mut ComputeStats,
    ) -> Recorder<'a> {
        let lane = match delivery {
            ComputeDelivery::NextFrame => &mut self.next_frame,
            ComputeDelivery::WhenReady => &mut self.when_ready,
        };
        Recorder {
            device: &self.device,
            uploader: &mut self.uploader,
            downloads: &self.downloads,
            batch: &mut lane.batch,
            stats,
        }
    }

    /// Gives back what a type no longer needs. It comes after all of that type's work.
    pub fn tidy(&mut self, storage: &mut Storage) {
        let mut moves = Copies::default();
        storage.end_frame(&self.device, &mut moves);
        self.when_ready.batch.copy(moves, &self.device);
    }

    /// After an error the GPU's memory is in no known state.
    pub fn submit(&mut self, stats: &mut ComputeStats) -> Result<(), ComputeError> {
        let submitted = self.device.checked(|| {
            self.uploader.before_submit();
            for lane in [&mut self.next_frame, &mut self.when_ready] {
                stats.submits += u64::from(lane.has_work());
                lane.submit(&self.device);
            }
            self.uploader.after_submit();
        });
        self.uploader.end_frame();
        self.downloads.end_frame();
        submitted.map_err(|error| ComputeError::Refused {
            message: error.to_string(),
        })
    }

    /// Waits for the next-frame work, and takes its answers and any others that are ready.
    pub fn collect(&mut self) -> Result<(Vec<Answers>, Downloaded), ComputeError> {
        let (mut arrived, mut downloaded) = Default::default();
        if self.next_frame.is_empty() && self.when_ready.is_empty() {
            return Ok((arrived, downloaded));
        }

        let start = Instant::now();
        loop {
            if !(self.next_frame.is_done() && self.when_ready.is_done()) {
                // This fires callbacks as `Device::poll` does. That would panic on a lost device,
                // and if told to wait would hold up the render thread's submits.
                self.device.queue.submit([]);
            }
            if self.device.is_lost() || self.next_frame.has_failed() || self.when_ready.has_failed()
            {
                return Err(ComputeError::DeviceLost);
            }
            if self.next_frame.is_done() {
                break;
            }
            pause(start.elapsed());
        }
        for lane in [&mut self.next_frame, &mut self.when_ready] {
            lane.collect(&self.downloads, &mut downloaded, &mut arrived);
        }
        Ok((arrived, downloaded))
    }

    /// Fails everything that has no answer yet.
    pub fn abandon(self, error: &ComputeError) -> impl Iterator<Item = Answers> {
        self.next_frame
            .fail(error)
            .chain(self.when_ready.fail(error))
    }
}

/// Short waits spin. Long ones sleep for a small share of what they have already taken.
fn pause(waited: Duration) {
    if waited < Duration::from_micros(400) {
        std::thread::yield_now();
    } else {
        std::thread::sleep((waited / 32).min(Duration::from_millis(2)));
    }
}
