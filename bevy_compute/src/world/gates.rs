//! What surfaces ask of the queue. A gate keeps the place of work that they do themselves.

use std::sync::Arc;

use bevy::platform::collections::HashSet;

use super::{ComputeWorld, loose::Bare, needs::Goal};
use crate::{
    commands::Command,
    declare::{
        gpu_vec::SharedVec,
        plan::{Inputs, Shared},
    },
    schedule::Marks,
};

impl<'a> Goal<'a> {
    pub fn reading(inputs: &'a Inputs) -> Self {
        Self {
            job: Bare::JOB,
            is_run: false,
            inputs,
            gates: &[],
        }
    }
}

impl ComputeWorld {
    /// Makes commands of the edits so far of the `GpuVec`s that materials can show, and returns those.
    pub(crate) fn queue_shown_patches(&mut self) -> Vec<Arc<SharedVec>> {
        let tables = self.tables();
        let vecs = tables.vecs.values().filter_map(|(vec, _)| vec.upgrade());
        let shown: Vec<_> = vecs.filter(|vec| vec.state().has_handle).collect();
        shown.iter().for_each(|vec| tables.queue_patches(vec));
        shown
    }

    /// Returns its rank.
    pub(crate) fn add_gate(&mut self, inputs: Inputs) -> u64 {
        let tables = self.tables();
        let ticket = tables.next_ticket();
        tables.queue.push(Command::Gate(ticket, Box::new(inputs)));
        ticket.rank
    }

    /// `ranks` is in order.
    pub(crate) fn remove_gates(&mut self, ranks: &[u64]) {
        self.tables()
            .queue
            .retain(|command| !command.is_gate_among(ranks));
    }

    /// The ranks of the gates that `goal` needs, and that need no other gate.
    pub(crate) fn first_gates(&mut self, goal: Goal) -> Vec<u64> {
        let tables = self.tables();
        let (mut gated, mut gated_jobs, mut first) = (Marks::default(), HashSet::new(), Vec::new());
        for command in tables
            .needs(goal)
            .into_iter()
            .map(|place| &tables.queue[place])
        {
            let (access, job) = (tables.access(command), command.entity_job());
            let is_gated = gated.latest_conflict(access).is_some()
                || job.is_some_and(|job| gated_jobs.contains(&job));
            match command {
                Command::Gate(ticket, _) if !is_gated => first.push(ticket.rank),
                _ if !is_gated => continue,
                _ => {}
            }
            gated.mark(access, ());
            gated_jobs.extend(job);
        }
        first
    }

    pub(crate) fn is_about_to_write(&mut self, key: Shared) -> bool {
        let tables = self.tables();
        tables.queue.iter().any(|command| {
            tables
                .access(command)
                .writes()
                .any(|written| *written == key)
        })
    }

    /// Counts the requests that change what entities look like.
    pub(crate) fn scene_changes(&mut self) -> u64 {
        self.tables().scene_changes
    }

    pub(crate) fn queue_patches(&mut self, vec: &Arc<SharedVec>) {
        self.tables()
            .queue_patches_of(&Inputs::reading(0, Some(vec), None));
    }

    /// The render thread is idle, and stays so until the next extract.
    pub(crate) fn note_frame_rendered(&mut self) {
        self.tables().unrendered = None;
    }
}
