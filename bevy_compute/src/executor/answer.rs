//! What each command comes to.

use std::ops::Range;

use smallvec::SmallVec;

use super::download::Location;
use crate::{
    ComputeError,
    commands::{Action, Command, JobId, Ticket},
};

pub(crate) struct Answer {
    pub ticket: Ticket,
    pub job: JobId,
    pub outcome: Outcome,
}

pub(crate) enum Outcome {
    Ran {
        number: u64,
        /// One for each `staging` binding.
        results: SmallVec<[Location; 2]>,
    },
    Read {
        binding: usize,
        elements: Range<usize>,
        location: Location,
    },
    Failed(Box<ComputeError>),
}

impl Answer {
    pub fn new(command: &Command, outcome: Outcome) -> Self {
        Self {
            ticket: command.ticket,
            job: command.job,
            outcome,
        }
    }

    /// A command that was already refused keeps its own error.
    pub fn failure(command: &Command, error: &ComputeError) -> Self {
        let error = match &command.action {
            Action::Refuse(own) => own,
            Action::Run(_) | Action::Read(_) => error,
        };
        Self::new(command, Outcome::Failed(Box::new(error.clone())))
    }

    pub(super) fn locations_mut(&mut self) -> &mut [Location] {
        match &mut self.outcome {
            Outcome::Ran { results, .. } => results,
            Outcome::Read { location, .. } => std::slice::from_mut(location),
            Outcome::Failed(_) => &mut [],
        }
    }
}
