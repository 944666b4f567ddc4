//! What each command comes to.

use std::{ops::Range, sync::Arc};

use smallvec::SmallVec;

use super::{download::Location, image_download::ImageDownload};
use crate::{
    ComputeError,
    commands::{JobId, Phase, Ticket},
    declare::binding_set::BindingSet,
};

pub(crate) struct Answer {
    pub ticket: Ticket,
    pub job: JobId,
    /// Whether it counts toward its job's cap on runs in flight.
    pub is_run: bool,
    pub outcome: Outcome,
}

/// Answers to the jobs of one table.
#[derive(Default)]
pub(crate) struct Answers {
    pub list: Vec<Answer>,
    /// Whether their slots are known to ascend, so that no job has two.
    pub is_by_slot: bool,
}

impl Answers {
    pub fn append(&mut self, mut other: Self) {
        if self.list.is_empty() {
            *self = other;
        } else if !other.list.is_empty() {
            self.list.append(&mut other.list);
            self.is_by_slot = false;
        }
    }
}

impl From<Answer> for Answers {
    fn from(answer: Answer) -> Self {
        Self {
            list: vec![answer],
            is_by_slot: true,
        }
    }
}

pub(crate) enum Outcome {
    Ran(Results),
    Read {
        binding: usize,
        elements: Range<usize>,
        location: Location,
    },
    ReadImage(Box<ImageDownload>),
    Failed(Arc<ComputeError>),
}

pub(crate) struct Results {
    /// The run's.
    pub number: u64,
    /// The buffers that were read back, each of which has a location.
    pub staged: BindingSet,
    pub locations: SmallVec<[Location; 2]>,
    pub images: Box<[ImageDownload]>,
}

impl Results {
    pub(super) fn location_of(&mut self, binding: usize) -> Option<&mut Location> {
        self.locations
            .get_mut(self.staged.iter().position(|staged| staged == binding)?)
    }
}

impl Answer {
    /// One to overwrite.
    pub(super) fn blank() -> Self {
        Self {
            ticket: Ticket {
                frame: 0,
                phase: Phase::Requested,
                order: 0,
                rank: 0,
                awaited: false,
            },
            job: JobId::loose(0),
            is_run: false,
            outcome: Outcome::Read {
                binding: 0,
                elements: 0..0,
                location: Location::default(),
            },
        }
    }

    pub(super) fn each_location(&mut self, mut visit: impl FnMut(&mut Location)) {
        let images = match &mut self.outcome {
            Outcome::Ran(results) => {
                results.locations.iter_mut().for_each(&mut visit);
                &mut results.images[..]
            }
            Outcome::ReadImage(image) => std::slice::from_mut(&mut **image),
            Outcome::Read { location, .. } => return visit(location),
            Outcome::Failed(_) => return,
        };
        images
            .iter_mut()
            .flat_map(|image| &mut image.parts)
            .for_each(|part| visit(&mut part.location));
    }
}
