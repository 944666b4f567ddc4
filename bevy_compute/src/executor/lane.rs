//! The submits of one kind of delivery, from recording until their answers are collected.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use wgpu::{CommandEncoder, MapMode};

use super::{
    answer::{Answer, Outcome},
    copies::Copies,
    device::Device,
    download::Downloaded,
    staging::{Chunk, StagingPool},
};
use crate::ComputeError;

/// Answers, with the index of their job type.
pub(crate) type Answers = (usize, Vec<Answer>);

/// One frame's work, while it is being recorded.
#[derive(Default)]
pub(crate) struct Batch {
    encoder: Option<CommandEncoder>,
    pub(super) downloads: Vec<Chunk>,
    pub(super) answers: Vec<Answers>,
}

impl Batch {
    pub(super) fn encoder(&mut self, device: &Device) -> &mut CommandEncoder {
        let descriptor = wgpu::CommandEncoderDescriptor {
            label: Some("bevy_compute"),
        };
        self.encoder
            .get_or_insert_with(|| device.raw.create_command_encoder(&descriptor))
    }

    pub(super) fn copy(&mut self, copies: Copies, device: &Device) {
        if !copies.is_empty() {
            copies.encode(self.encoder(device));
        }
    }
}

struct Submission {
    downloads: Vec<Chunk>,
    answers: Vec<Answers>,
    progress: Arc<Progress>,
}

/// Updated by wgpu's callbacks, on whichever thread submits or polls.
#[derive(Default)]
struct Progress {
    callbacks_left: AtomicUsize,
    failed: AtomicBool,
}

impl Progress {
    fn callback(self: &Arc<Self>) -> impl FnOnce(bool) + Send + use<> {
        self.callbacks_left.fetch_add(1, Ordering::Relaxed);
        let progress = self.clone();
        move |succeeded| {
            progress.failed.fetch_or(!succeeded, Ordering::Relaxed);
            progress.callbacks_left.fetch_sub(1, Ordering::Release);
        }
    }

    fn is_done(&self) -> bool {
        self.callbacks_left.load(Ordering::Acquire) == 0
    }
}

#[derive(Default)]
pub(super) struct Lane {
    pub batch: Batch,
    submitted: VecDeque<Submission>,
}

impl Lane {
    pub fn has_work(&self) -> bool {
        self.batch.encoder.is_some()
    }

    pub fn submit(&mut self, device: &Device) {
        let Batch {
            encoder,
            downloads,
            answers,
        } = std::mem::take(&mut self.batch);
        let progress = Arc::<Progress>::default();
        if let Some(encoder) = encoder {
            device.queue.submit([encoder.finish()]);
            let done = progress.callback();
            device.queue.on_submitted_work_done(move || done(true));
        }
        for chunk in &downloads {
            let done = progress.callback();
            chunk
                .buffer
                .raw()
                .map_async(MapMode::Read, ..chunk.used, move |mapped| {
                    done(mapped.is_ok())
                });
        }
        if !answers.is_empty() {
            self.submitted.push_back(Submission {
                downloads,
                answers,
                progress,
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.submitted.is_empty()
    }

    pub fn is_done(&self) -> bool {
        self.submitted
            .iter()
            .all(|submission| submission.progress.is_done())
    }

    pub fn has_failed(&self) -> bool {
        self.submitted
            .iter()
            .any(|submission| submission.progress.failed.load(Ordering::Relaxed))
    }

    /// Takes the answers of the submissions that are done, oldest first.
    pub fn collect(
        &mut self,
        pool: &StagingPool,
        downloaded: &mut Downloaded,
        arrived: &mut Vec<Answers>,
    ) {
        let succeeded =
            |s: &mut Submission| s.progress.is_done() && !s.progress.failed.load(Ordering::Relaxed);
        while let Some(mut submission) = self.submitted.pop_front_if(succeeded) {
            let first_chunk = downloaded.extend(submission.downloads, pool);
            if first_chunk > 0 {
                let answers = submission
                    .answers
                    .iter_mut()
                    .flat_map(|(_, answers)| answers);
                answers
                    .flat_map(Answer::locations_mut)
                    .for_each(|location| location.chunk += first_chunk);
            }
            arrived.append(&mut submission.answers);
        }
    }

    /// Gives up on everything that was recorded or submitted.
    pub fn fail(self, error: &ComputeError) -> impl Iterator<Item = Answers> {
        let submitted = self
            .submitted
            .into_iter()
            .flat_map(|submission| submission.answers);
        submitted
            .chain(self.batch.answers)
            .map(|(job_type, mut answers)| {
                for answer in answers
                    .iter_mut()
                    .filter(|a| !matches!(a.outcome, Outcome::Failed(_)))
                {
                    answer.outcome = Outcome::Failed(Box::new(error.clone()));
                }
                (job_type, answers)
            })
    }
}
