//! Everything asked of the GPU, as plain data, and the order that it may be done in.

use std::ops::Range;

use bevy::platform::collections::HashMap;
use smallvec::SmallVec;

use crate::{
    ComputeError,
    declare::{
        binding_set::BindingSet,
        layout::{JobData, JobLayout},
    },
};

/// A command's place in the order that things were asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub frame: u64,
    pub phase: Phase,
    /// The request's number, or for an automatic run its job's serial.
    pub rank: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Requested,
    Automatic,
    /// Reads of a job that runs by itself, which see that frame's run.
    AfterRuns,
}

/// One insertion of a job component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JobId {
    /// Its row in its type's table. Rows are used again.
    pub slot: u32,
    /// Counts insertions over all types, and is never used again.
    pub serial: u64,
}

pub(crate) struct Command {
    pub ticket: Ticket,
    pub job: JobId,
    pub action: Action,
}

pub(crate) enum Action {
    Run(Run),
    Read(Read),
    /// Something that cannot be done. It keeps its place so that its error comes in order.
    Refuse(Box<ComputeError>),
}

/// Replace some bindings, dispatch the kernel, and read back the `staging` fields.
pub(crate) struct Run {
    /// Counts the job's runs from 1.
    pub number: u64,
    /// The elements in each binding.
    pub lens: SmallVec<[u32; 4]>,
    pub uploads: BindingSet,
    pub zeroes: BindingSet,
    /// The bytes of each upload, by binding. `None` if the component is at hand to take them from.
    pub snapshot: Option<Box<[Vec<u8>]>>,
}

pub(crate) struct Read {
    pub binding: usize,
    /// `None` for all of them.
    pub elements: Option<Range<usize>>,
}

impl Action {
    pub fn refuse(error: ComputeError) -> Self {
        Self::Refuse(Box::new(error))
    }

    pub fn reads(&self, layout: &JobLayout) -> BindingSet {
        match self {
            Self::Run(_) => layout.all,
            Self::Read(read) => BindingSet::of(read.binding),
            Self::Refuse(_) => BindingSet::EMPTY,
        }
    }

    pub fn writes(&self, layout: &JobLayout) -> BindingSet {
        match self {
            Self::Run(run) => layout.writable | run.uploads | run.zeroes,
            Self::Read(_) | Self::Refuse(_) => BindingSet::EMPTY,
        }
    }
}

/// A command that goes to the GPU this frame, with its job's component.
pub(crate) struct Scheduled<'a> {
    pub command: Command,
    pub data: &'a JobData,
}

/// Splits one type's commands, given in order, into waves. No command in a wave writes what another
/// in it reads or writes, so a wave can be fused; and each command is as early as that allows.
pub(crate) fn into_waves<'a>(
    commands: Vec<Scheduled<'a>>,
    layout: &JobLayout,
) -> Vec<Vec<Scheduled<'a>>> {
    #[derive(Default)]
    struct Latest {
        wave: usize,
        reads: BindingSet,
        writes: BindingSet,
    }

    // A job has at most one automatic run a frame, and jobs share no memory.
    if commands
        .iter()
        .all(|s| s.command.ticket.phase == Phase::Automatic)
    {
        return vec![commands];
    }
    let mut waves: Vec<Vec<Scheduled>> = Vec::new();
    let mut latest = HashMap::<u32, Latest>::default();
    for scheduled in commands {
        let Command { job, action, .. } = &scheduled.command;
        let (reads, writes) = (action.reads(layout), action.writes(layout));
        let latest = latest.entry(job.slot).or_default();
        if writes.intersects(latest.reads | latest.writes) || reads.intersects(latest.writes) {
            *latest = Latest {
                wave: latest.wave + 1,
                ..Latest::default()
            };
        }
        latest.reads |= reads;
        latest.writes |= writes;
        if latest.wave == waves.len() {
            waves.push(Vec::new());
        }
        waves[latest.wave].push(scheduled);
    }
    waves
}
