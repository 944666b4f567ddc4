//! What the docs promise, done one call at a time on the CPU.

use std::collections::VecDeque;

use bevy::prelude::*;
use bevy_compute::prelude::*;

use super::jobs::{Kind, Values, twin};

#[derive(Default)]
pub struct Oracle {
    /// In the order of their insertion.
    pub jobs: Vec<Job>,
    pub tables: [Vec<u32>; 2],
    /// Counts what has been asked for.
    asked: u64,
}

pub struct Job {
    pub entity: Entity,
    pub kind: Kind,
    pub mode: ComputeMode,
    pub delivery: ComputeDelivery,
    pub table: usize,
    pub rust: Values,
    /// `None` until it has run.
    pub gpu: Option<Values>,
    /// Whether `data`, `hidden` and `seed` were edited since they were last sent.
    unsent: [bool; 3],
    is_owed_a_run: bool,
    /// Count the edits of anything bound, and of `data`.
    edits: u32,
    data_edits: u32,
    pub answers: VecDeque<Answer>,
}

pub struct Answer {
    /// `None` for a failure.
    pub data: Option<Vec<u32>>,
    /// Its place among the requests, if it is one.
    pub request: Option<u64>,
    edits: u32,
    data_edits: u32,
}

impl Job {
    pub fn new(
        entity: Entity,
        kind: Kind,
        mode: ComputeMode,
        delivery: ComputeDelivery,
        table: usize,
        rust: Values,
    ) -> Self {
        Self {
            entity,
            kind,
            mode,
            delivery,
            table,
            rust,
            gpu: None,
            unsent: [true; 3],
            is_owed_a_run: true,
            edits: 0,
            data_edits: 0,
            answers: VecDeque::new(),
        }
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Values)) {
        let old = self.rust.clone();
        edit(&mut self.rust);
        let new = &self.rust;
        let edited = [
            old.data != new.data,
            old.hidden != new.hidden,
            old.seed != new.seed,
        ];
        self.unsent = [0, 1, 2].map(|field| self.unsent[field] || edited[field]);
        self.edits += u32::from(edited.contains(&true) || old.step != new.step);
        self.data_edits += u32::from(edited[0]);
        self.is_owed_a_run = true;
    }

    pub fn share_other_table(&mut self) {
        self.table ^= 1;
        self.edits += u32::from(self.kind != Kind::Plain);
    }

    /// Takes the next answer. Returns it, with whether it is outdated.
    pub fn deliver(&mut self) -> Option<(Answer, bool)> {
        let answer = self.answers.pop_front()?;
        if let Some(data) = answer
            .data
            .as_ref()
            .filter(|_| answer.data_edits == self.data_edits)
        {
            self.rust.data.clone_from(data);
        }
        let is_outdated = answer.edits != self.edits;
        Some((answer, is_outdated))
    }

    fn would_fail(&self) -> bool {
        self.rust.copies_hidden && self.rust.hidden.len() > self.rust.data.len()
    }
}

impl Oracle {
    pub fn patch(&mut self, table: usize, patch: impl FnOnce(&mut Vec<u32>)) {
        patch(&mut self.tables[table]);
        for job in self
            .jobs
            .iter_mut()
            .filter(|job| job.table == table && job.kind != Kind::Plain)
        {
            (job.is_owed_a_run, job.edits) = (true, job.edits + 1);
        }
    }

    pub fn request(&mut self, index: usize) {
        self.asked += 1;
        self.run_and_answer(index, Some(self.asked));
    }

    /// Returns whether it succeeds.
    pub fn run_now(&mut self, index: usize) -> bool {
        let (data, job) = (self.run(index), &mut self.jobs[index]);
        job.is_owed_a_run = false;
        // Earlier runs are outdated by it.
        data.map(|data| {
            (job.rust.data, job.edits, job.data_edits) = (data, job.edits + 1, job.data_edits + 1)
        })
        .is_some()
    }

    /// Does the automatic runs. Only a `Reader` reads what it does not write, so those go last.
    pub fn end_frame(&mut self) {
        let mut order: Vec<_> = (0..self.jobs.len()).collect();
        order.sort_by_key(|&index| self.jobs[index].kind == Kind::Reader);
        for index in order {
            let job = &mut self.jobs[index];
            let runs = match job.mode {
                ComputeMode::OnChange => job.is_owed_a_run,
                ComputeMode::EveryFrame => job.is_owed_a_run || !job.would_fail(),
                ComputeMode::Manual => false,
            };
            if runs {
                job.is_owed_a_run = false;
                self.run_and_answer(index, None);
            }
        }
    }

    fn run_and_answer(&mut self, index: usize, request: Option<u64>) {
        let (data, job) = (self.run(index), &mut self.jobs[index]);
        job.answers.push_back(Answer {
            data,
            request,
            edits: job.edits,
            data_edits: job.data_edits,
        });
    }

    fn run(&mut self, index: usize) -> Option<Vec<u32>> {
        let source = self.jobs[index]
            .rust
            .source
            .map(|entity| self.jobs.iter().find(|job| job.entity == entity).unwrap());
        let (seed, job) = (
            source.map(|source| source.gpu.as_ref().unwrap().seed),
            &mut self.jobs[index],
        );
        if job.would_fail() {
            return None;
        }
        let (rust, gpu) = (&job.rust, job.gpu.get_or_insert_default());
        let [data, hidden, own_seed] = std::mem::take(&mut job.unsent);
        gpu.step = rust.step;
        if data {
            gpu.data.clone_from(&rust.data);
        }
        if hidden {
            gpu.hidden.clone_from(&rust.hidden);
        }
        gpu.seed = seed.unwrap_or(if own_seed { rust.seed } else { gpu.seed });
        if rust.copies_hidden {
            gpu.data[..gpu.hidden.len()].copy_from_slice(&gpu.hidden);
        }
        twin(job.kind, gpu, &mut self.tables[job.table]);
        Some(gpu.data.clone())
    }
}
