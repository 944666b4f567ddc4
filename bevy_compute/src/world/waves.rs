//! A frame's commands, by the step that they go in.

use std::collections::BTreeMap;

use super::readiness::Findings;
use crate::{
    commands::{JobCommand, Patches},
    declare::layout::JobData,
    schedule::Step,
};

/// A job's command that goes this frame.
pub(super) struct Scheduled<'w> {
    pub command: JobCommand,
    pub data: &'w JobData,
    pub outside: Findings,
    /// Whether it is a run that no other command's failure can reach.
    pub independent: bool,
}

/// One step's commands.
#[derive(Default)]
pub(super) struct Wave<'w> {
    pub patches: Vec<Patches>,
    /// By arenas and plan, which is 0 for all but runs. Each thread's share stays in its own list,
    /// and no list has both commands that are independent and ones that are not.
    pub groups: BTreeMap<(usize, u64), Vec<Vec<Scheduled<'w>>>>,
}

#[derive(Default)]
pub(super) struct Waves<'w> {
    pub by_step: BTreeMap<Step, Wave<'w>>,
    /// Room for the first group, which is usually the only one.
    spare: Vec<Scheduled<'w>>,
}

impl<'w> Waves<'w> {
    pub fn expect(&mut self, commands: usize) {
        self.spare.reserve(commands);
    }

    pub fn push(&mut self, step: Step, scheduled: Scheduled<'w>) {
        let plan = scheduled
            .command
            .action
            .as_run()
            .map_or(0, |run| run.plan().id);
        let groups = &mut self.by_step.entry(step).or_default().groups;
        let lists = groups
            .entry((scheduled.command.job.arenas(), plan))
            .or_insert_with(|| vec![std::mem::take(&mut self.spare)]);
        match lists.last_mut().filter(|list| {
            list.first()
                .is_none_or(|first| first.independent == scheduled.independent)
        }) {
            Some(list) => list.push(scheduled),
            None => lists.push(vec![scheduled]),
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (step, wave) in other.by_step {
            let groups = &mut self.by_step.entry(step).or_default().groups;
            wave.groups
                .into_iter()
                .for_each(|(key, lists)| groups.entry(key).or_default().extend(lists));
        }
    }
}
