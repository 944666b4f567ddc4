//! Waits for submissions, and takes their answers.

use std::{mem::take, time::Duration};

use bevy::{log::info_span, platform::time::Instant};

use super::{
    Executor,
    answer::{Answer, Answers},
    appends,
    download::Downloaded,
    submission::Submission,
};
use crate::{ComputeError, IS_WEB};

/// A wait spins for this long, and then sleeps for a small share of what it has already taken.
const SPIN: Duration = Duration::from_millis(1);
const LONG: Duration = Duration::from_millis(50);

impl Executor {
    /// Waits for the next-frame work that is due after the extract of `frame`, and takes its answers
    /// and any others that are ready, with their tables. After an error it has taken none.
    ///
    /// Work that reads nothing back gets a frame more, unless a table of it `is_observed`. No
    /// result is late for it, and the GPU is then busy with it while the CPU goes on.
    pub fn collect(
        &mut self,
        frame: u64,
        is_observed: impl Fn(u32) -> bool,
    ) -> Result<(Vec<(u32, Answers)>, Downloaded), ComputeError> {
        let (mut arrived, mut downloaded) = (Vec::new(), Downloaded::default());
        if self.waited.is_empty() && self.when_ready.is_empty() {
            return Ok((arrived, downloaded));
        }
        let is_due = |Submission { batch, due, .. }: &Submission| {
            let is_heard =
                batch.brings_news || batch.answers.keys().any(|&table| is_observed(table));
            *due + u64::from(!is_heard) <= frame
        };
        let due = match IS_WEB {
            true => self
                .waited
                .iter()
                .take_while(|submission| submission.is_complete())
                .count(),
            false => self
                .waited
                .iter()
                .rposition(is_due)
                .map_or(0, |last| last + 1),
        };
        self.wait_until(|executor| executor.waited.range(..due).all(Submission::is_complete))?;
        let ready = std::iter::from_fn(|| {
            self.when_ready
                .pop_front_if(|submission| submission.is_complete())
        });
        for Submission { mut batch, .. } in self.waited.drain(..due).chain(ready) {
            take(&mut batch.probed).read(&batch.downloads, &self.device, &mut self.findings);
            let first_chunk =
                downloaded.extend(take(&mut batch.downloads), &self.supplies.downloads);
            if first_chunk > 0 {
                batch
                    .each_answer()
                    .for_each(|answer| answer.each_location(|at| at.chunk += first_chunk));
            }
            arrived.extend(batch.answers);
        }
        Ok((arrived, downloaded))
    }

    /// Waits for the latest submit, and takes those of its answers that are `wanted`, in order.
    pub fn collect_latest(
        &mut self,
        wanted: impl Fn(&Answer) -> bool,
    ) -> Result<(Vec<Answer>, Downloaded), ComputeError> {
        self.wait_until(|executor| executor.waited.back().is_none_or(Submission::is_complete))?;
        let (mut taken, mut downloaded) = (Vec::new(), Downloaded::default());
        if let Some(Submission { batch, .. }) = self.waited.back_mut() {
            take(&mut batch.probed).read(&batch.downloads, &self.device, &mut self.findings);
            batch.answers.retain(|_, answers| {
                taken.extend(answers.list.extract_if(.., |answer| wanted(answer)));
                !answers.list.is_empty()
            });
            if batch.answers.is_empty() {
                downloaded.extend(take(&mut batch.downloads), &self.supplies.downloads);
                self.waited.pop_back();
            } else {
                downloaded.borrow(&batch.downloads);
            }
        }
        taken.sort_by_key(|answer| answer.ticket);
        Ok((taken, downloaded))
    }

    fn wait_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), ComputeError> {
        let (start, _span) = (Instant::now(), info_span!("wait").entered());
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
                self.stats.waited += start.elapsed();
                return Ok(());
            }
            if start.elapsed() >= SPIN {
                std::thread::sleep((start.elapsed() / 32).min(Duration::from_millis(2)));
                // A device that is lost during a long wait is best found by a submit.
                if start.elapsed() >= LONG || !self.device.poll() {
                    self.device.poll_by_submitting();
                }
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
            let (appends, mapped) = (take(&mut batch.appends), batch.downloads.len());
            let (script, bytes) = appends::plan(
                &appends,
                &mut batch.answers,
                &mut batch.downloads,
                &mut self.supplies,
                &self.device,
            );
            script.encode("bevy_compute appends", batch, &self.device);
            self.supplies.uploader.close();
            let commands = batch.take_commands();
            self.stats.submits += u64::from(commands.is_some());
            self.stats.bytes_downloaded += bytes;
            progress.prepare(commands, &batch.downloads[mapped..], &self.device)();
            self.supplies.uploader.recall()();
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
