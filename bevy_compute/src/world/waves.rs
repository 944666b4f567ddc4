//! A frame's commands, by the step that they go in.

use std::collections::BTreeMap;

use super::readiness::Findings;
use crate::{
    commands::{JobCommand, Patches},
    declare::layout::JobData,
    executor::group::{Member, Runs},
    schedule::Step,
};

/// A job's command that goes this frame.
pub(super) struct Scheduled<'w> {
    pub command: JobCommand,
    pub data: &'w JobData,
    pub outside: Findings,
}

/// Runs of one group, each with its job's fields.
#[derive(Default)]
pub(super) struct RunList<'w> {
    pub members: Vec<Member>,
    pub data: Vec<&'w JobData>,
}

/// The commands of one step that have the same arenas and plan.
#[derive(Default)]
pub(super) struct Grouped<'w> {
    /// Automatic runs that no other command's failure can reach, as each thread found them.
    pub independent: Vec<RunList<'w>>,
    pub others: Vec<Scheduled<'w>>,
}

/// One step's commands.
#[derive(Default)]
pub(super) struct Wave<'w> {
    pub patches: Vec<Patches>,
    /// By arenas and plan, which is 0 for all but runs.
    pub groups: BTreeMap<(usize, u64), Grouped<'w>>,
}

#[derive(Default)]
pub(super) struct Waves<'w> {
    pub by_step: BTreeMap<Step, Wave<'w>>,
}

impl<'w> RunList<'w> {
    #[inline]
    pub fn push(&mut self, member: Member, data: &'w JobData) {
        self.members.push(member);
        self.data.push(data);
    }

    pub fn runs(&self, are_automatic: bool) -> Runs<'_> {
        Runs {
            members: &self.members,
            data: &self.data,
            are_automatic,
        }
    }
}

impl<'w> Waves<'w> {
    pub fn push(&mut self, step: Step, scheduled: Scheduled<'w>) {
        let JobCommand { job, action, .. } = &scheduled.command;
        let plan = action.as_run().map_or(0, |run| run.plan().id);
        self.group(step, job.arenas(), plan).others.push(scheduled);
    }

    pub fn group(&mut self, step: Step, arenas: usize, plan: u64) -> &mut Grouped<'w> {
        self.by_step
            .entry(step)
            .or_default()
            .groups
            .entry((arenas, plan))
            .or_default()
    }
}
