//! Answers that go to whoever asked, and not out as events.

use bevy::prelude::*;

use super::{backend::Backend, tables::Tables};
use crate::{
    ComputeDelivery, ComputeError, ComputePlacement,
    commands::JobId,
    declare::layout::JobLayout,
    executor::{
        answer::{Answer, Outcome},
        download::Downloaded,
        image_download::ImageDownload,
        textures::{Texture, fingerprint},
    },
};

/// What a command that did not fail came to.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub outcome: &'a Outcome,
    pub downloaded: &'a Downloaded,
    pub layout: &'a JobLayout,
}

pub(crate) type Recipient = Box<dyn FnOnce(Result<Arrival, ComputeError>) + Send + Sync>;

pub(crate) struct Reply {
    pub recipient: Recipient,
    /// A loose command has no entity to take these from.
    pub delivery: ComputeDelivery,
    pub placement: Option<ComputePlacement>,
}

impl Tables {
    pub fn arrival<'a>(
        &'a self,
        answer: &'a Answer,
        downloaded: &'a Downloaded,
    ) -> Result<Arrival<'a>, ComputeError> {
        match &answer.outcome {
            Outcome::Failed(error) => Err(ComputeError::clone(error)),
            outcome => Ok(Arrival {
                outcome,
                downloaded,
                layout: &self.table(answer.job).layout,
            }),
        }
    }

    pub fn reply(&mut self, answer: &Answer, downloaded: &Downloaded) {
        if let Some((_, reply)) = self.replies.remove(&answer.ticket.rank) {
            (reply.recipient)(self.arrival(answer, downloaded));
        }
    }

    /// Drops the recipients of jobs that are gone, which tells them so.
    pub fn cancel_replies(&mut self) {
        let mut replies = std::mem::take(&mut self.replies);
        replies.retain(|_, (job, _): &mut (JobId, _)| job.is_loose() || self.job(*job).is_some());
        self.replies = replies;
    }
}

impl Backend {
    /// Writes the `staging` images of a run into their assets. Returns those that were edited or
    /// removed since it was sent, and so were left alone.
    pub fn write_images<'a>(
        &mut self,
        outcome: &'a Outcome,
        downloaded: &Downloaded,
        mut assets: Option<&mut Assets<Image>>,
    ) -> Vec<&'a ImageDownload> {
        let Outcome::Ran(results) = outcome else {
            return Vec::new();
        };
        let is_displaced = |download: &&ImageDownload| {
            let texture = self.texture_mut(download.image);
            // Untracked, or Bevy would upload it again.
            let image = assets
                .as_mut()
                .and_then(|assets| assets.get_mut_untracked(download.image));
            // An edit's event comes late in the frame, so the version does not show the very latest.
            let unedited = texture.zip(image).filter(|(texture, image)| {
                texture.version == download.version && texture.matches(image)
            });
            let Some((texture, image)) = unedited else {
                return true;
            };
            download.unpack(
                downloaded,
                image.data_order,
                image.data.get_or_insert_default(),
            );
            texture.fingerprint = fingerprint(image);
            false
        };
        results.images.iter().filter(is_displaced).collect()
    }

    /// Keeps the results of earlier runs, which have yet to be announced, out of a run's images.
    pub fn supersede_images(&mut self, outcome: &Outcome) {
        if let Outcome::Ran(results) = outcome {
            for download in &results.images {
                self.texture_mut(download.image)
                    .into_iter()
                    .for_each(|texture| texture.version = Texture::next_version());
            }
        }
    }

    fn texture_mut(&mut self, image: AssetId<Image>) -> Option<&mut Texture> {
        self.executor.as_mut().ok()?.memory.textures.get_mut(&image)
    }
}
