//! The textures behind the images that jobs bind.

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bevy::{asset::AssetId, image::Image, math::UVec3, platform::collections::HashMap};
use twox_hash::XxHash3_128;
use wgpu::{
    BindingType, Extent3d, TextureDimension, TextureFormat, TextureSampleType, TextureUsages,
    TextureView, TextureViewDimension,
};

use super::device::{Device, refused};
use crate::{ComputeError, declare::layout::hash_pieces, parallel::GRAIN, shader::interface::Used};

/// The renderer's side keeps this up to date.
pub(crate) type Textures = HashMap<AssetId<Image>, Texture>;

pub(crate) struct Texture {
    /// Changes whenever `raw` or `sampler` does.
    pub id: u64,
    /// Never of an sRGB format, so that jobs see the stored values.
    pub raw: wgpu::Texture,
    pub sampler: wgpu::Sampler,
    /// The format of the asset.
    pub format: TextureFormat,
    /// Changes when results that are on their way must no longer be written to the asset.
    pub version: u64,
    /// A hash of the asset as it was last uploaded or written back.
    pub fingerprint: u128,
    /// For swaps.
    pub spare: OnceLock<wgpu::Texture>,
}

impl Texture {
    pub fn next_version() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Relaxed)
    }

    /// Whether the asset is as it was when last uploaded or written back. Bevy may have taken its data.
    pub fn matches(&self, image: &Image) -> bool {
        image.data.is_none() && self.raw.size() == image.texture_descriptor.size
            || self.fingerprint == fingerprint(image)
    }

    pub fn is_storage(&self) -> bool {
        self.raw.usage().contains(TextureUsages::STORAGE_BINDING)
    }

    /// The texels of a mip level. `z` counts layers or depth.
    pub fn size(&self, mip: u32) -> UVec3 {
        let size = self.raw.size().mip_level_size(mip, self.raw.dimension());
        UVec3::new(size.width, size.height, size.depth_or_array_layers)
    }

    /// The levels that a binding of type `ty` covers.
    pub(super) fn levels(&self, ty: BindingType, mip: Option<u32>) -> Range<u32> {
        match (ty, mip) {
            (BindingType::Sampler(_), _) => 0..0,
            (_, Some(mip)) => mip..mip.saturating_add(1),
            (BindingType::StorageTexture { .. }, None) => 0..1,
            (_, None) => 0..self.raw.mip_level_count(),
        }
    }

    /// `None` for a sampler.
    pub(super) fn view(&self, ty: BindingType, mip: Option<u32>) -> Option<TextureView> {
        let (BindingType::Texture { view_dimension, .. }
        | BindingType::StorageTexture { view_dimension, .. }) = ty
        else {
            return None;
        };
        let levels = self.levels(ty, mip);
        Some(self.raw.create_view(&wgpu::TextureViewDescriptor {
            dimension: Some(view_dimension),
            base_mip_level: levels.start,
            mip_level_count: Some(levels.end - levels.start),
            ..Default::default()
        }))
    }

    /// Says why it cannot be bound as `used`.
    pub(super) fn check(
        &self,
        used: &Used,
        mip: Option<u32>,
        device: &Device,
    ) -> Result<(), String> {
        let (name, ours) = (&used.name, self.format);
        let view_dimension = match used.ty {
            BindingType::StorageTexture { format, .. } if format != self.raw.format() => {
                return Err(format!(
                    "its format is {ours:?}, and `{name}` is declared with {format:?}"
                ));
            }
            BindingType::Texture {
                sample_type,
                view_dimension,
                ..
            } => {
                self.check_sample_type(sample_type, name, device)?;
                view_dimension
            }
            BindingType::StorageTexture { view_dimension, .. } => view_dimension,
            _ => return Ok(()),
        };

        let (size, dimension) = (self.size(0), self.raw.dimension());
        let layers_fit = match view_dimension {
            TextureViewDimension::D2 => size.z == 1,
            TextureViewDimension::Cube => size.z == 6,
            TextureViewDimension::CubeArray => size.z.is_multiple_of(6),
            _ => true,
        };
        if !layers_fit || view_dimension.compatible_texture_dimension() != dimension {
            return Err(format!(
                "it is a {dimension:?} image of size {size}, and `{name}` is a {view_dimension:?} texture"
            ));
        }
        self.check_level(mip.unwrap_or(0))
    }

    pub(super) fn check_level(&self, mip: u32) -> Result<(), String> {
        let levels = self.raw.mip_level_count();
        if mip < levels {
            Ok(())
        } else {
            Err(format!("it has {levels} mip levels, so no level {mip}"))
        }
    }

    fn check_sample_type(
        &self,
        wanted: TextureSampleType,
        name: &str,
        device: &Device,
    ) -> Result<(), String> {
        use TextureSampleType::{Depth, Float};
        let format = self.format;
        let filters = device
            .format_features(format)
            .flags
            .contains(wgpu::TextureFormatFeatureFlags::FILTERABLE);
        match (format.sample_type(None, None), wanted) {
            (Some(Float { .. }), Float { filterable: true }) if !filters => Err(format!(
                "this adapter cannot filter {format:?}; read `{name}` with `textureLoad`"
            )),
            (Some(Float { .. }), Float { .. }) | (Some(Depth), Float { filterable: false }) => {
                Ok(())
            }
            (Some(held), _) if held == wanted => Ok(()),
            _ => Err(format!(
                "its format is {format:?}, and `{name}` holds {wanted:?}"
            )),
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let traits = |raw: &wgpu::Texture| {
            (
                raw.size(),
                raw.dimension(),
                raw.format(),
                raw.mip_level_count(),
            )
        };
        traits(&self.raw) == traits(&other.raw)
    }

    pub(super) fn spare(&self, device: &Device) -> Result<wgpu::Texture, ComputeError> {
        if let Some(spare) = self.spare.get() {
            return Ok(spare.clone());
        }
        let descriptor = wgpu::TextureDescriptor {
            label: Some("bevy_compute swap"),
            size: self.raw.size(),
            mip_level_count: self.raw.mip_level_count(),
            sample_count: 1,
            dimension: self.raw.dimension(),
            format: self.raw.format(),
            usage: TextureUsages::COPY_SRC | TextureUsages::COPY_DST,
            view_formats: &[],
        };
        device.count_object();
        let spare = device
            .checked(|| device.raw.create_texture(&descriptor))
            .map_err(refused)?;
        Ok(self.spare.get_or_init(|| spare).clone())
    }
}

/// Changes when an image's size or texels do.
pub(crate) fn fingerprint(image: &Image) -> u128 {
    let data = image.data.as_deref().unwrap_or_default();
    let size = image.texture_descriptor.size;
    let size = [size.width, size.height, size.depth_or_array_layers];
    let pieces = data.chunks(GRAIN).chain([bytemuck::cast_slice(&size)]);
    hash_pieces(pieces, data.len(), |piece, _| XxHash3_128::oneshot(piece))
}

/// Copies what two textures of one format have in common, at every mip level.
pub(crate) fn copy_texture(
    from: &wgpu::Texture,
    to: &wgpu::Texture,
    encoder: &mut wgpu::CommandEncoder,
) {
    for mip_level in 0..from.mip_level_count().min(to.mip_level_count()) {
        let [a, b] = [from, to].map(|t| {
            t.size()
                .mip_level_size(mip_level, t.dimension())
                .physical_size(t.format())
        });
        let size = Extent3d {
            width: a.width.min(b.width),
            height: a.height.min(b.height),
            depth_or_array_layers: a.depth_or_array_layers.min(b.depth_or_array_layers),
        };
        let [from, to] = [from, to].map(|texture| wgpu::TexelCopyTextureInfo {
            mip_level,
            ..texture.as_image_copy()
        });
        encoder.copy_texture_to_texture(from, to, size);
    }
}

/// Whether `z` counts layers, which mip levels do not halve.
pub(super) fn is_layered(dimension: TextureDimension) -> bool {
    dimension != TextureDimension::D3
}
