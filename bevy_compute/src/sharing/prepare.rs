//! Makes a texture that both jobs and the renderer can use.

use bevy::{
    image::{Image, ImageSampler, TextureSrgbViewFormats},
    render::{
        render_resource::{Sampler, Texture},
        texture::GpuImage,
    },
};
use wgpu::{
    TextureUsages,
    util::{DeviceExt, TextureDataOrder},
};

use crate::executor::{device::Device, textures::copy_texture};

type Descriptor = wgpu::TextureDescriptor<'static>;

pub(super) struct Preparation<'a> {
    pub image: &'a Image,
    /// What the renderer has for it now.
    pub previous: Option<&'a GpuImage>,
    /// Whether the asset is newer than `previous`.
    pub edited: bool,
    pub storage: bool,
    /// One that still serves.
    pub sampler: Option<Sampler>,
    pub default_sampler: Sampler,
}

impl Preparation<'_> {
    pub fn run(self, device: &Device) -> Result<GpuImage, String> {
        let image = self.image;
        let descriptor = descriptor(image, self.storage, device)?;
        let texture = self.texture(&descriptor, device)?;

        // The renderer sees the asset's own format. An sRGB view cannot be for storage.
        let mut view = image.texture_view_descriptor.clone().unwrap_or_default();
        view.format = view.format.or(Some(image.texture_descriptor.format));
        view.usage = Some(descriptor.usage - TextureUsages::STORAGE_BINDING)
            .filter(|_| view.format.is_some_and(|f| f.is_srgb()));
        let same_view = |previous: &&GpuImage| {
            previous.texture.id() == texture.id()
                && previous.texture_view_descriptor.as_ref() == Some(&view)
        };
        let texture_view = self
            .previous
            .filter(same_view)
            .map_or_else(|| texture.create_view(&view), |p| p.texture_view.clone());

        let sampler = self.sampler.unwrap_or_else(|| match &image.sampler {
            ImageSampler::Default => self.default_sampler,
            ImageSampler::Descriptor(descriptor) => {
                device.raw.create_sampler(&descriptor.as_wgpu()).into()
            }
        });
        // With `had_data`, Bevy logs an error about an asset whose data it has already taken.
        Ok(GpuImage {
            texture,
            texture_view,
            sampler,
            texture_descriptor: descriptor,
            texture_view_descriptor: Some(view),
            had_data: false,
        })
    }

    /// The asset's data wins if it is newer than the GPU's. Otherwise what the GPU has is kept.
    fn texture(&self, descriptor: &Descriptor, device: &Device) -> Result<Texture, String> {
        let previous = self.previous.filter(|previous| {
            let old = &previous.texture_descriptor;
            old.format.remove_srgb_suffix() == descriptor.format
                && old.dimension == descriptor.dimension
        });
        let same = previous
            .filter(|previous| previous.texture_descriptor == *descriptor)
            .map(|p| p.texture.clone());
        let readable =
            previous.filter(|previous| previous.texture.usage().contains(TextureUsages::COPY_SRC));
        let data = self
            .image
            .data
            .as_deref()
            .filter(|_| self.edited || readable.is_none());

        match (data, same) {
            (Some(data), Some(texture))
                if descriptor.mip_level_count == 1 && !descriptor.format.is_compressed() =>
            {
                check_data(descriptor, data)?;
                let (size, texel_bytes) =
                    (descriptor.size, descriptor.format.block_copy_size(None));
                let layout = wgpu::TexelCopyBufferLayout {
                    offset: 0,
                    bytes_per_row: texel_bytes.map(|bytes| bytes * size.width),
                    rows_per_image: Some(size.height),
                };
                device
                    .queue
                    .write_texture(texture.as_image_copy(), data, layout, size);
                Ok(texture)
            }
            (None, Some(texture)) => Ok(texture),
            (None, None)
                if readable.is_none() && previous.is_some_and(|previous| previous.had_data) =>
            {
                let advice = "give it `COPY_SRC` or `MAIN_WORLD` usage";
                Err(format!(
                    "its data is on the GPU alone, and cannot be copied; {advice}"
                ))
            }
            _ => {
                let data = data.map(|data| (data, self.image.data_order));
                create(
                    descriptor,
                    data,
                    readable.map(|previous| &*previous.texture),
                    device,
                )
                .map(Texture::from)
            }
        }
    }
}

/// The image's own, with the usages that jobs need and a format that gives them the stored values.
pub(super) fn descriptor(
    image: &Image,
    storage: bool,
    device: &Device,
) -> Result<Descriptor, String> {
    let mut descriptor = image.texture_descriptor.clone();
    let own_format = descriptor.format;
    descriptor.usage |=
        TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC | TextureUsages::COPY_DST;
    if own_format.is_srgb() {
        descriptor.format = own_format.remove_srgb_suffix();
        descriptor.view_formats = descriptor.format.srgb_view_formats();
    }
    if storage {
        descriptor.usage |= TextureUsages::STORAGE_BINDING;
        if !device
            .format_features(descriptor.format)
            .allowed_usages
            .contains(TextureUsages::STORAGE_BINDING)
        {
            return Err(format!(
                "this adapter cannot use {own_format:?} as a storage texture; use Rgba8Unorm, Rgba16Float or R32Float"
            ));
        }
    }
    Ok(descriptor)
}

/// A texture that holds `data`, or else what it has room for of `source`, or else zeros.
pub(super) fn create(
    descriptor: &Descriptor,
    data: Option<(&[u8], TextureDataOrder)>,
    source: Option<&wgpu::Texture>,
    device: &Device,
) -> Result<wgpu::Texture, String> {
    if let Some((data, order)) = data {
        check_data(descriptor, data)?;
        return Ok(device
            .raw
            .create_texture_with_data(&device.queue, descriptor, order, data));
    }
    let texture = device
        .checked(|| device.raw.create_texture(descriptor))
        .map_err(|error| error.to_string())?;
    source
        .into_iter()
        .for_each(|source| copy_now(source, &texture, device));
    Ok(texture)
}

pub(super) fn copy_now(from: &wgpu::Texture, to: &wgpu::Texture, device: &Device) {
    let mut encoder = device
        .raw
        .create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
    copy_texture(from, to, &mut encoder);
    device.queue.submit([encoder.finish()]);
}

fn check_data(descriptor: &Descriptor, data: &[u8]) -> Result<(), String> {
    let level_size = |level| {
        descriptor
            .mip_level_size(level)
            .unwrap_or_default()
            .physical_size(descriptor.format)
    };
    let needed: u64 = (0..descriptor.mip_level_count)
        .map(|level| {
            descriptor
                .format
                .theoretical_memory_footprint(level_size(level))
        })
        .sum();
    if data.len() as u64 >= needed {
        return Ok(());
    }
    Err(format!(
        "it has {} bytes of data, and its size and format take {needed}",
        data.len()
    ))
}
