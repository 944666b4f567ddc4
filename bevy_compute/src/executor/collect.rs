//! Waits for submissions, and takes their answers.

use std::time::Duration;

use bevy::platform::time::Instant;

use super::{
    Executor,
    answer::{Answer, Answers},
    appends,
    download::Downloaded,
    submission::Submission,
};
use crate::ComputeError;

/// A wait spins for this long, and then sleeps for a small share of what it has already taken.
const SPIN: Duration = Duration::from_millis(1);

impl Executor {
    /// Waits for the next-frame work that is due after the extract of `frame`, and takes its answers
    /// and any others that are ready. After an error it has taken none.
    pub fn collect(&mut self, frame: u64) -> Result<(Vec<Answers>, Downloaded), ComputeError> {
        let (mut arrived, mut downloaded) = (Vec::new(), Downloaded::default());
        if self.waited.is_empty() && self.when_ready.is_empty() {
            return Ok((arrived, downloaded));
        }

        let is_due = |submission: &Submission| submission.due <= frame;
        self.wait_until(|executor| {
            executor
                .waited
                .iter()
                .filter(|s| is_due(s))
                .all(Submission::is_complete)
        })?;

        let due = std::iter::from_fn(|| self.waited.pop_front_if(|submission| is_due(submission)));
        let ready = std::iter::from_fn(|| {
            self.when_ready
                .pop_front_if(|submission| submission.is_complete())
        });
        for Submission { mut batch, .. } in due.chain(ready) {
            let first_chunk = downloaded.extend(batch.downloads, &self.supplies.downloads);
            if first_chunk > 0 {
                batch
                    .answers
                    .iter_mut()
                    .for_each(|answer| answer.each_location(|at| at.chunk += first_chunk));
            }
            arrived.push(Answers {
                list: batch.answers,
                is_mixed: batch.is_mixed,
            });
        }
        Ok((arrived, downloaded))
    }

    /// Waits for the latest submit, and takes those of its answers that are `wanted`.
    pub fn collect_latest(
        &mut self,
        wanted: impl Fn(&Answer) -> bool,
    ) -> Result<(Vec<Answer>, Downloaded), ComputeError> {
        self.wait_until(|executor| executor.waited.back().is_none_or(Submission::is_complete))?;
        let mut downloaded = Downloaded::default();
        if let Some(Submission { batch, .. }) = self
            .waited
            .pop_back_if(|latest| latest.batch.answers.iter().all(&wanted))
        {
            downloaded.extend(batch.downloads, &self.supplies.downloads);
            return Ok((batch.answers, downloaded));
        }
        let answers = self.waited.back_mut().map(|Submission { batch, .. }| {
            downloaded.borrow(&batch.downloads);
            batch
                .answers
                .extract_if(.., |answer| wanted(answer))
                .collect()
        });
        Ok((answers.unwrap_or_default(), downloaded))
    }

    fn wait_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), ComputeError> {
        let start = Instant::now();
        if self
            .when_ready
            .front()
            .is_some_and(|first| !first.progress.is_done())
        {
            self.device.poll();
        }
        loop {
            // Most waits are short. Checking for faults at every turn would only add to them.
            while !done(self)
                && !self.has_appends_to_fetch()
                && start.elapsed() < SPIN
                && self.device.poll()
            {
                std::thread::yield_now();
            }
            if self.device.is_lost() {
                return Err(ComputeError::DeviceLost);
            }
            if let Some(error) = self
                .submissions()
                .find_map(|submission| submission.progress.error.get())
            {
                return Err(error.clone());
            }
            self.fetch_appends();
            if done(self) {
                return Ok(());
            }
            if start.elapsed() >= SPIN {
                std::thread::sleep((start.elapsed() / 32).min(Duration::from_millis(2)));
                self.device.poll_by_submitting();
            }
        }
    }

    fn has_appends_to_fetch(&self) -> bool {
        self.waited
            .iter()
            .any(|submission| !submission.batch.appends.is_empty() && submission.progress.is_done())
    }

    /// Starts the second trip of each submission whose counters have arrived.
    fn fetch_appends(&mut self) {
        for Submission {
            batch, progress, ..
        } in self.waited.iter_mut().chain(&mut self.when_ready)
        {
            if batch.appends.is_empty() || !progress.is_done() || progress.error.get().is_some() {
                continue;
            }
            let (appends, mapped) = (std::mem::take(&mut batch.appends), batch.downloads.len());
            let (copies, bytes) = appends::plan(
                &appends,
                &mut batch.answers,
                &mut batch.downloads,
                &self.supplies.downloads,
                &self.device,
            );
            batch.copy(copies, &self.device);
            let commands = batch.take_commands();
            self.stats.submits += u64::from(!commands.is_empty());
            self.stats.bytes_downloaded += bytes;
            progress.prepare(commands, &batch.downloads[mapped..], &self.device)();
            batch
                .append_chunks
                .drain(..)
                .for_each(|chunk| self.supplies.appends.give_back(chunk));
        }
    }
}

impl Submission {
    fn is_complete(&self) -> bool {
        self.batch.appends.is_empty()
            && self.progress.is_done()
            && self.progress.error.get().is_none()
    }
}
