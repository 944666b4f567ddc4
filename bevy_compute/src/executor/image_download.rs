//! Brings texels back from the GPU, and takes out the padding that copies put after each row.

use bevy::{
    asset::{AssetId, RenderAssetUsages},
    image::Image,
    math::UVec3,
};
use wgpu::{
    COPY_BYTES_PER_ROW_ALIGNMENT, CommandEncoder, Extent3d, TextureDimension, TextureFormat,
    util::TextureDataOrder,
};

use super::{
    device::{Device, GpuBuffer},
    download::{Downloaded, Location},
    pool::{Chunk, Pool, Room},
    textures::{Texture, is_layered},
};
use crate::{
    ComputeError, ImageRegion,
    parallel::{self, GRAIN},
};

/// Direct3D's, which is the strictest.
const PLACEMENT_ALIGNMENT: u64 = 512;

pub(crate) struct ImageDownload {
    pub binding: usize,
    pub image: AssetId<Image>,
    /// The texture's when the copy was recorded.
    pub version: u64,
    format: TextureFormat,
    dimension: TextureDimension,
    texel_bytes: u32,
    /// One for each mip level that is read.
    pub(super) parts: Vec<Part>,
}

pub(super) struct Part {
    mip: u32,
    origin: UVec3,
    size: UVec3,
    pub location: Location,
}

/// A copy of one [`Part`] into staging memory.
pub(super) struct TexelCopy {
    texture: wgpu::Texture,
    mip_level: u32,
    origin: UVec3,
    size: UVec3,
    buffer: GpuBuffer,
    layout: wgpu::TexelCopyBufferLayout,
}

impl ImageDownload {
    /// Of `region`, or of every level. Says why that cannot be read.
    pub(super) fn new(
        binding: usize,
        image: AssetId<Image>,
        texture: &Texture,
        region: Option<ImageRegion>,
    ) -> Result<Self, String> {
        let format = texture.format;
        let texel_bytes = format
            .block_copy_size(None)
            .filter(|_| format.block_dimensions() == (1, 1) && texture.raw.sample_count() == 1);
        let texel_bytes =
            texel_bytes.ok_or_else(|| format!("its format, {format:?}, cannot be read back"))?;

        let part = |ImageRegion { mip, origin, size }| {
            texture.check_level(mip)?;
            let whole = texture.size(mip);
            let size = size.unwrap_or(whole.saturating_sub(origin));
            if size.min_element() == 0 || origin.saturating_add(size).cmpgt(whole).any() {
                return Err(format!(
                    "a region of size {size} at {origin} is empty or outside level {mip}, of size {whole}"
                ));
            }
            if format.is_depth_stencil_format() && size.truncate() != whole.truncate() {
                return Err("a depth image can only be read whole".into());
            }
            Ok(Part {
                mip,
                origin,
                size,
                location: Location::default(),
            })
        };
        let parts = match region {
            Some(region) => vec![part(region)?],
            None => (0..texture.raw.mip_level_count())
                .map(|mip| {
                    part(ImageRegion {
                        mip,
                        ..ImageRegion::default()
                    })
                })
                .collect::<Result<_, _>>()?,
        };
        Ok(Self {
            binding,
            image,
            version: texture.version,
            format,
            dimension: texture.raw.dimension(),
            texel_bytes,
            parts,
        })
    }

    /// The texels' own bytes.
    pub(super) fn bytes(&self) -> u64 {
        let texels = self
            .parts
            .iter()
            .map(|part| part.size.as_u64vec3().element_product());
        texels.sum::<u64>() * u64::from(self.texel_bytes)
    }

    /// The staging memory that its largest level takes.
    pub(super) fn largest_part(&self) -> u64 {
        self.parts
            .iter()
            .map(|part| self.padded_bytes(part.size))
            .max()
            .unwrap_or(0)
    }

    /// Finds room in the `open` chunks, and returns the copies that fill it.
    pub(super) fn plan(
        &mut self,
        texture: &Texture,
        pool: &Pool,
        open: &mut Vec<Chunk>,
        device: &Device,
    ) -> Result<Vec<TexelCopy>, ComputeError> {
        let mut copies = Vec::new();
        for index in 0..self.parts.len() {
            let Part {
                mip, origin, size, ..
            } = self.parts[index];
            let bytes = self.padded_bytes(size);
            let (chunk, offset) = pool.reserve(
                open,
                Room {
                    size: bytes,
                    align: PLACEMENT_ALIGNMENT,
                    expected: bytes,
                },
                device,
            )?;
            self.parts[index].location = Location {
                chunk: chunk as u32,
                offset: offset as u32,
                size: bytes as u32,
            };
            copies.push(TexelCopy {
                texture: texture.raw.clone(),
                mip_level: mip,
                origin,
                size,
                buffer: open[chunk].buffer.clone(),
                layout: wgpu::TexelCopyBufferLayout {
                    offset,
                    bytes_per_row: Some(self.padded_row(size)),
                    rows_per_image: Some(size.y),
                },
            });
        }
        Ok(copies)
    }

    /// Replaces `out` with the texels, laid out as an `Image` holds them.
    pub fn unpack(&self, downloaded: &Downloaded, order: TextureDataOrder, out: &mut Vec<u8>) {
        let size = self.bytes() as usize;
        if out.len() != size {
            *out = vec![0; size];
        }
        let (mut rest, mut pieces) = (&mut out[..], Vec::new());
        let by_layer = order == TextureDataOrder::LayerMajor && is_layered(self.dimension);
        let groups = if by_layer {
            self.parts[0].size.z as usize
        } else {
            1
        };
        for group in 0..groups {
            for part in &self.parts {
                let bytes = downloaded.bytes(part.location);
                let share = bytes.len() / groups;
                let (row, padded) = (
                    (part.size.x * self.texel_bytes) as usize,
                    self.padded_row(part.size) as usize,
                );
                for rows in bytes[group * share..][..share].chunks(GRAIN.next_multiple_of(padded)) {
                    let piece;
                    (piece, rest) = rest.split_at_mut(rows.len() / padded * row);
                    pieces.push(piece.chunks_exact_mut(row).zip(rows.chunks_exact(padded)));
                }
            }
        }
        parallel::map_parts(&mut pieces, size, |pieces| {
            pieces
                .iter_mut()
                .flatten()
                .for_each(|(row, padded)| row.copy_from_slice(&padded[..row.len()]));
        });
    }

    pub fn to_image(&self, downloaded: &Downloaded) -> Image {
        let mut image = Image::new_uninit(
            extent(self.parts[0].size),
            self.dimension,
            self.format,
            RenderAssetUsages::default(),
        );
        image.texture_descriptor.mip_level_count = self.parts.len() as u32;
        self.unpack(downloaded, image.data_order, image.data.insert(Vec::new()));
        image
    }

    fn padded_row(&self, size: UVec3) -> u32 {
        (size.x * self.texel_bytes).next_multiple_of(COPY_BYTES_PER_ROW_ALIGNMENT)
    }

    fn padded_bytes(&self, size: UVec3) -> u64 {
        u64::from(self.padded_row(size)) * u64::from(size.y) * u64::from(size.z)
    }
}

impl TexelCopy {
    pub fn encode(&self, encoder: &mut CommandEncoder) {
        let UVec3 { x, y, z } = self.origin;
        encoder.copy_texture_to_buffer(
            wgpu::TexelCopyTextureInfo {
                mip_level: self.mip_level,
                origin: wgpu::Origin3d { x, y, z },
                ..self.texture.as_image_copy()
            },
            wgpu::TexelCopyBufferInfo {
                buffer: self.buffer.raw(),
                layout: self.layout,
            },
            extent(self.size),
        );
    }
}

fn extent(size: UVec3) -> Extent3d {
    Extent3d {
        width: size.x,
        height: size.y,
        depth_or_array_layers: size.z,
    }
}
