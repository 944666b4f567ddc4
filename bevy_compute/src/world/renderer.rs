//! What extract asks of the renderer's side.

use bevy::{platform::collections::HashSet, prelude::*};

use crate::{
    ComputeError,
    declare::plan::Shared,
    executor::{device::Device, textures::Textures},
};

/// Why an asset cannot be used, with the field's name left to fill in.
pub(crate) enum Unusable {
    Missing(String),
    Unfit(String),
}

impl Unusable {
    pub(super) fn of(self, field: &str) -> ComputeError {
        let field = field.to_owned();
        match self {
            Self::Missing(reason) => ComputeError::AssetMissing { field, reason },
            Self::Unfit(problem) => ComputeError::ImageMismatch { field, problem },
        }
    }
}

/// The assets that changed in a frame.
#[derive(Default)]
pub(crate) struct AssetNews {
    pub edited: HashSet<Shared>,
    pub arrived: HashSet<Shared>,
}

pub(crate) trait Renderer {
    /// Brings the textures that jobs have used up to date with their assets.
    fn refresh(&mut self, world: &World, textures: &mut Textures, device: &Device) -> AssetNews;

    /// Makes sure that `textures` has the image. False while it is still to come.
    fn image(
        &mut self,
        id: AssetId<Image>,
        storage: bool,
        world: &World,
        textures: &mut Textures,
        device: &Device,
    ) -> Result<bool, Unusable>;

    /// The size of a mesh's vertices. `None` while it is still to come.
    fn vertex_bytes(&self, id: AssetId<Mesh>, world: &World) -> Result<Option<u64>, Unusable>;

    fn is_camera_target(&self, id: AssetId<Image>) -> bool;
}
