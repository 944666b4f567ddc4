//! How things are put on a surface.

use bevy::{color::ColorToPacked, prelude::*};

/// The colour of a pixel, which is `0xAARRGGBB`: sRGB, with straight alpha.
pub fn argb(pixel: u32) -> Color {
    let [a, r, g, b] = pixel.to_be_bytes();
    Color::srgba_u8(r, g, b, a)
}

pub(super) fn pixel_of(color: impl Into<Color>) -> u32 {
    let [r, g, b, a] = color.into().to_srgba().to_u8_array();
    u32::from_be_bytes([a, r, g, b])
}

/// How what is drawn mixes with what is there. It works on the stored, gamma-space values.
///
/// All but [`Replace`](Self::Replace) then lay the mix over the surface by its alpha.
// `blend.wgsl` goes by these numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Blend {
    /// What is drawn.
    #[default]
    Over = 0,
    /// What is drawn, its alpha too.
    Replace = 1,
    /// The sum.
    Add = 2,
    /// What is there, less what is drawn.
    Subtract = 3,
    /// The product, which darkens.
    Multiply = 4,
    /// The product of the inverses, inverted, which lightens.
    Screen = 5,
    /// The greater of each channel.
    Lightest = 6,
    /// The lesser of each channel.
    Darkest = 7,
    /// The distance between the two.
    Difference = 8,
}

impl Blend {
    /// Whether its shader needs the `MIXES` def.
    pub(super) fn mixes(self) -> bool {
        !matches!(self, Self::Over | Self::Replace)
    }
}

/// Where and how a surface or an image is drawn. A `Vec2` is [`at`](Self::at), and a `Rect` is
/// [`filling`](Self::filling).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Placement {
    pub(super) corner: Vec2,
    pub(super) size: Option<Vec2>,
    pub(super) part: Option<URect>,
    pub(super) blend: Blend,
    pub(super) tint: u32,
    pub(super) smooth: bool,
}

impl Placement {
    /// At its own size, with its top left corner here.
    pub fn at(corner: Vec2) -> Self {
        Self {
            corner,
            size: None,
            part: None,
            blend: Blend::Over,
            tint: u32::MAX,
            smooth: true,
        }
    }

    /// Stretched to a rectangle.
    pub fn filling(rect: Rect) -> Self {
        Self {
            size: Some(rect.size()),
            ..Self::at(rect.min)
        }
    }

    /// Draws only these of its pixels.
    pub fn part(self, part: URect) -> Self {
        Self {
            part: Some(part),
            ..self
        }
    }

    /// Mixes in another way than [`Blend::Over`].
    pub fn blend(self, blend: Blend) -> Self {
        Self { blend, ..self }
    }

    /// Multiplies its pixels by a colour, alpha included.
    pub fn tint(self, color: impl Into<Color>) -> Self {
        Self {
            tint: pixel_of(color),
            ..self
        }
    }

    /// Takes the nearest pixel, and does not interpolate.
    pub fn nearest(self) -> Self {
        Self {
            smooth: false,
            ..self
        }
    }
}

impl From<Vec2> for Placement {
    fn from(corner: Vec2) -> Self {
        Self::at(corner)
    }
}

impl From<Rect> for Placement {
    fn from(rect: Rect) -> Self {
        Self::filling(rect)
    }
}
