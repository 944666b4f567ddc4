//! Saves images that were read back.

use std::path::Path;

use bevy::{
    asset::RenderAssetUsages,
    color::ColorToPacked,
    image::Image,
    image::{TextureFormatPixelInfo, ToExtents},
    render::render_resource::{TextureDimension, TextureFormat},
};

use crate::ComputeError;

/// Saves an image's first layer with the colours that a sprite would show: an sRGB format's bytes
/// as they are, and any other format taken as linear. It needs Bevy's `png` feature.
///
/// # Errors
///
/// [`ComputeError::NotSaved`], for an image with no data, a format with no colours, or a path that
/// cannot be written or does not end in `.png`.
pub fn save_png(image: &Image, path: impl AsRef<Path>) -> Result<(), ComputeError> {
    let path = path.as_ref();
    let failed = |reason: &dyn ToString| ComputeError::NotSaved {
        path: path.display().to_string(),
        reason: reason.to_string(),
    };
    if !path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("png"))
    {
        return Err(failed(&"its name does not end in `.png`"));
    }

    let (width, height) = (image.width(), image.height());
    let is_flat = image.texture_descriptor.size.depth_or_array_layers == 1
        && image.texture_descriptor.dimension == TextureDimension::D2;
    let texel_bytes = image
        .texture_descriptor
        .format
        .pixel_size()
        .map_err(|error| failed(&error))?;
    let (texels, held) = (
        width as usize * height as usize,
        image.data.as_ref().map_or(0, Vec::len),
    );
    if held < texels.saturating_mul(texel_bytes) {
        return Err(failed(&format!(
            "the image holds {held} bytes, which is not all of {width}x{height}; give its field `staging`, or read it from the GPU"
        )));
    }
    let mut bytes = Vec::with_capacity(4 * texels);
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let colour = if is_flat {
            image.get_color_at(x, y)
        } else {
            image.get_color_at_3d(x, y, 0)
        };
        bytes.extend(
            colour
                .map_err(|error| failed(&error))?
                .to_srgba()
                .to_u8_array(),
        );
    }
    let srgb = Image::new(
        image.size().to_extents(),
        TextureDimension::D2,
        bytes,
        TextureFormat::Rgba8UnormSrgb,
        RenderAssetUsages::MAIN_WORLD,
    );
    srgb.try_into_dynamic()
        .map_err(|error| failed(&error))?
        .save(path)
        .map_err(|error| failed(&error))
}
