//! What extract asks of the renderer's side.

use bevy::{platform::collections::HashSet, prelude::*};

use crate::{
    ComputeError,
    declare::plan::Shared,
    executor::{device::Device, textures::Textures},
};

/// Why an asset cannot be used, with the field's name left to fill in.
#[derive(Clone)]
pub(crate) enum Unusable {
    Missing(String),
    Unfit(String),
}

impl Unusable {
    pub fn of(self, field: &str) -> ComputeError {
        let field = field.to_owned();
        match self {
            Self::Missing(reason) => ComputeError::AssetMissing { field, reason },
            Self::Unfit(problem) => ComputeError::ImageMismatch { field, problem },
        }
    }
}

/// The assets that changed in a frame, and the images that its cameras draw to.
#[derive(Default)]
pub(crate) struct AssetNews {
    pub edited: HashSet<Shared>,
    pub arrived: HashSet<Shared>,
    pub camera_targets: HashSet<AssetId<Image>>,
}

#[derive(Clone, Copy)]
pub(crate) struct ImageUse {
    pub storage: bool,
    pub written: bool,
}

pub(crate) trait AssetAccess {
    /// Makes sure that `textures` has the image. False while it is still to come.
    fn image(
        &mut self,
        id: AssetId<Image>,
        usage: ImageUse,
        textures: &mut Textures,
        device: &Device,
    ) -> Result<bool, Unusable>;

    /// The size of a mesh's vertices. `None` while it is still to come.
    fn vertex_bytes(&self, id: AssetId<Mesh>) -> Result<Option<u64>, Unusable>;
}

pub(crate) trait Renderer: AssetAccess {
    /// Brings the textures that jobs have used up to date with their assets.
    fn refresh(
        &mut self,
        own_world: &mut World,
        textures: &mut Textures,
        device: &Device,
    ) -> AssetNews;

    /// Whether a frame is rendered while the app goes on with the next.
    fn is_pipelined(&self) -> bool;
}
