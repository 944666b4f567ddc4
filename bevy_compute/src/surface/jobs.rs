//! The jobs that draw. A surface's pixels are a `GpuVec`, so its draws are ordered, batched and
//! flushed as any other runs are.

use bevy::{
    prelude::*,
    render::render_resource::ShaderType,
    shader::{ShaderDefVal, ShaderRef},
};

use super::style::Placement;
use crate::{AsComputeBindGroup, Compute, GpuVec, Passes, wgsl};

/// Rows of `0xAARRGGBB`, from the top left.
pub(super) struct Pixels {
    pub size: UVec2,
    pub vec: GpuVec<u32>,
}

impl Pixels {
    pub fn transparent(size: UVec2) -> Self {
        Self {
            size,
            vec: GpuVec::zeroed(size.element_product() as usize),
        }
    }

    pub fn share(&self) -> Self {
        Self {
            size: self.size,
            vec: self.vec.share(),
        }
    }
}

#[derive(Component, AsComputeBindGroup)]
pub(super) struct Fill(#[uniform(0)] pub u32, #[storage(1)] pub GpuVec<u32>);

impl Compute for Fill {
    fn compute_shader() -> ShaderRef {
        wgsl!(include_str!("shaders/fill.wgsl"))
    }
}

#[derive(Component, AsComputeBindGroup)]
pub(super) struct ToImage(
    #[uniform(0)] UVec2,
    #[storage(1, read_only)] GpuVec<u32>,
    #[storage_texture(2, dispatch)] Handle<Image>,
);

impl ToImage {
    pub fn new(pixels: &Pixels, image: &Handle<Image>) -> Self {
        Self(pixels.size, pixels.vec.share(), image.clone())
    }
}

impl Compute for ToImage {
    fn compute_shader() -> ShaderRef {
        wgsl!(include_str!("shaders/to_image.wgsl"))
    }
}

/// Whether texels are gamma-space values, or, in a layer, whether they were blended as such.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Srgb,
    Linear,
}

impl Encoding {
    pub fn srgb_if(is_srgb: bool) -> Self {
        if is_srgb { Self::Srgb } else { Self::Linear }
    }

    fn def(self) -> Option<&'static str> {
        (self == Self::Linear).then_some("LINEAR")
    }
}

/// Lays what a camera rendered over the surface.
#[derive(Component, AsComputeBindGroup)]
pub(super) struct DrawLayer(
    #[storage(0)] pub GpuVec<u32>,
    #[texture(1, dispatch)] pub Handle<Image>,
    pub Encoding,
);

impl Compute for DrawLayer {
    fn compute_shader() -> ShaderRef {
        wgsl!(concat!(
            include_str!("shaders/srgb.wgsl"),
            include_str!("shaders/layer.wgsl")
        ))
    }

    fn passes(&self, passes: &mut Passes) {
        let pass = passes.run_main();
        self.2.def().into_iter().for_each(|def| _ = pass.def(def));
    }
}

#[derive(ShaderType)]
struct Stamp {
    bounds: Vec4,
    part: UVec4,
    scale: Vec2,
    /// The top left pixel that it touches.
    first: UVec2,
    width: u32,
    source_width: u32,
    mode: u32,
    tint: u32,
}

/// The pixels of a surface of `size` that `rect` touches, if there are any.
pub(super) fn touched(rect: Rect, size: UVec2) -> Option<URect> {
    let (min, max) = (
        rect.min.floor().as_uvec2(),
        rect.max.ceil().as_uvec2().min(size),
    );
    (rect.min.cmplt(rect.max).all() && min.cmplt(max).all()).then_some(URect { min, max })
}

impl Stamp {
    fn new(
        target: &Pixels,
        source_size: UVec2,
        placement: Placement,
        encoding: Encoding,
    ) -> Option<(Self, Variant)> {
        let whole = URect::from_corners(UVec2::ZERO, source_size);
        let wanted = placement.part.unwrap_or(whole);
        let part = Some(wanted.intersect(whole)).filter(|part| !part.is_empty())?;
        // What is wanted from outside the source is left out, and the rest stays where it would be.
        let stretch = placement
            .size
            .map_or(Vec2::ONE, |size| size / wanted.size().as_vec2());
        let [min, max] = [part.min, part.max]
            .map(|corner| placement.corner + (corner - wanted.min).as_vec2() * stretch);
        let touched = touched(Rect { min, max }, target.size)?;
        let stamp = Self {
            bounds: (min, max).into(),
            part: (part.min, part.max).into(),
            scale: stretch.recip(),
            first: touched.min,
            width: target.size.x,
            source_width: source_size.x,
            mode: placement.blend as u32,
            tint: placement.tint,
        };
        let is_aligned = stretch == Vec2::ONE && min.fract() == Vec2::ZERO;
        Some((
            stamp,
            Variant {
                touched: touched.size(),
                interpolates: placement.smooth && !is_aligned,
                mixes: placement.blend.mixes(),
                encoding,
            },
        ))
    }
}

/// What a stamp's dispatch is. A software driver runs every branch, so those not taken are left out.
struct Variant {
    touched: UVec2,
    interpolates: bool,
    mixes: bool,
    encoding: Encoding,
}

impl Variant {
    fn add_to(&self, passes: &mut Passes) {
        let pass = passes.run_main().over(self.touched);
        let defs = [
            self.interpolates.then_some("INTERPOLATES"),
            self.mixes.then_some("MIXES"),
            self.encoding.def(),
        ];
        defs.into_iter().flatten().for_each(|def| _ = pass.def(def));
    }
}

fn stamp_shader() -> ShaderRef {
    wgsl!(concat!(
        include_str!("shaders/blend.wgsl"),
        include_str!("shaders/srgb.wgsl"),
        include_str!("shaders/stamp.wgsl")
    ))
}

#[derive(Component, AsComputeBindGroup)]
pub(super) struct DrawPixels {
    #[uniform(0)]
    stamp: Stamp,
    #[storage(1, dispatch)]
    pixels: GpuVec<u32>,
    #[storage(2, read_only)]
    source: GpuVec<u32>,
    variant: Variant,
}

impl DrawPixels {
    /// `None` if it would touch no pixel.
    pub fn new(target: &Pixels, source: &Pixels, placement: Placement) -> Option<Self> {
        let (stamp, variant) = Stamp::new(target, source.size, placement, Encoding::Srgb)?;
        Some(Self {
            stamp,
            pixels: target.vec.share(),
            source: source.vec.share(),
            variant,
        })
    }
}

impl Compute for DrawPixels {
    fn compute_shader() -> ShaderRef {
        stamp_shader()
    }

    fn passes(&self, passes: &mut Passes) {
        self.variant.add_to(passes);
    }
}

#[derive(Component, AsComputeBindGroup)]
pub(super) struct DrawImage {
    #[uniform(0)]
    stamp: Stamp,
    #[storage(1, dispatch)]
    pixels: GpuVec<u32>,
    #[texture(2)]
    source: Handle<Image>,
    variant: Variant,
}

impl DrawImage {
    /// `None` if it would touch no pixel.
    pub fn new(
        target: &Pixels,
        source: &Handle<Image>,
        size: UVec2,
        encoding: Encoding,
        placement: Placement,
    ) -> Option<Self> {
        let (stamp, variant) = Stamp::new(target, size, placement, encoding)?;
        Some(Self {
            stamp,
            pixels: target.vec.share(),
            source: source.clone(),
            variant,
        })
    }
}

impl Compute for DrawImage {
    fn compute_shader() -> ShaderRef {
        stamp_shader()
    }

    fn shader_defs() -> Vec<ShaderDefVal> {
        vec!["FROM_IMAGE".into()]
    }

    fn passes(&self, passes: &mut Passes) {
        self.variant.add_to(passes);
    }
}
