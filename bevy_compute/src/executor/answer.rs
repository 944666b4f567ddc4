//! What each command comes to.

use std::{ops::Range, sync::Arc};

use smallvec::SmallVec;

use super::{download::Location, image_download::ImageDownload};
use crate::{
    ComputeError,
    commands::{JobId, Ticket},
    declare::binding_set::BindingSet,
};

pub(crate) struct Answer {
    pub ticket: Ticket,
    pub job: JobId,
    /// Whether it counts toward its job's cap on runs in flight.
    pub is_run: bool,
    pub outcome: Outcome,
}

pub(crate) struct Answers {
    pub list: Vec<Answer>,
    /// Whether they may be of more than one table.
    pub is_mixed: bool,
}

impl From<Vec<Answer>> for Answers {
    fn from(list: Vec<Answer>) -> Self {
        Self {
            list,
            is_mixed: true,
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
