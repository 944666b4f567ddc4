//! Draws many rectangles in one dispatch. They are sorted into tiles, and each pixel of a tile goes
//! through that tile's list in order.

use bevy::{
    prelude::*,
    shader::{ShaderDefVal, ShaderRef},
};

use super::{
    jobs::{Pixels, touched},
    style::Blend,
};
use crate::{AsComputeBindGroup, Compute, GpuVec, Passes, wgsl};

/// The side of a tile, in pixels.
const TILE: u32 = 16;
/// These bound a run's memory, and how long one invocation loops.
const MAX_ENTRIES: usize = 1 << 20;
const MAX_RECTS: usize = 1 << 14;

/// Rectangles that have not become a run yet.
#[derive(Default)]
pub(super) struct RectBatch {
    bounds: Vec<Vec4>,
    paints: Vec<UVec2>,
    /// A tile's row and column, and then a rectangle that touches it.
    entries: Vec<(u16, u16, u32)>,
    mixes: bool,
}

impl RectBatch {
    pub fn push(&mut self, rect: Rect, color: u32, blend: Blend, size: UVec2) {
        let Some(touched) = touched(rect, size) else {
            return;
        };
        let (first, last, index) = (
            touched.min / TILE,
            (touched.max - 1) / TILE,
            self.bounds.len() as u32,
        );
        for row in first.y..=last.y {
            self.entries
                .extend((first.x..=last.x).map(|column| (row as u16, column as u16, index)));
        }
        self.bounds.push((rect.min, rect.max).into());
        self.paints.push(UVec2::new(color, blend as u32));
        self.mixes |= blend.mixes();
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MAX_ENTRIES || self.bounds.len() >= MAX_RECTS
    }

    pub fn into_job(self, pixels: &Pixels) -> Rects {
        let Self {
            bounds,
            paints,
            mut entries,
            mixes,
        } = self;
        entries.sort_unstable();
        let mut end = 0;
        let tiles = entries
            .chunk_by(|a, b| (a.0, a.1) == (b.0, b.1))
            .map(|list| {
                let (start, (row, column, _)) = (end, list[0]);
                end += list.len() as u32;
                UVec4::new(u32::from(column) * TILE, u32::from(row) * TILE, start, end)
            });
        Rects {
            size: pixels.size,
            pixels: pixels.vec.share(),
            bounds,
            paints,
            mixes,
            tiles: tiles.collect(),
            lists: entries.iter().map(|&(.., rect)| rect).collect(),
        }
    }
}

#[derive(Component, AsComputeBindGroup)]
pub(super) struct Rects {
    #[uniform(0)]
    size: UVec2,
    #[storage(1, dispatch)]
    pixels: GpuVec<u32>,
    /// Each rectangle's two corners.
    #[storage(2, read_only)]
    bounds: Vec<Vec4>,
    /// Each rectangle's colour and blend.
    #[storage(3, read_only)]
    paints: Vec<UVec2>,
    /// Each tile's top left pixel, and the range of its list.
    #[storage(4, read_only)]
    tiles: Vec<UVec4>,
    #[storage(5, read_only)]
    lists: Vec<u32>,
    mixes: bool,
}

impl Compute for Rects {
    fn compute_shader() -> ShaderRef {
        wgsl!(concat!(
            include_str!("shaders/blend.wgsl"),
            include_str!("shaders/rects.wgsl")
        ))
    }

    fn shader_defs() -> Vec<ShaderDefVal> {
        vec![ShaderDefVal::UInt("TILE".into(), TILE)]
    }

    fn passes(&self, passes: &mut Passes) {
        let pass = passes.run_main().workgroups(self.tiles.len() as u32);
        if self.mixes {
            pass.def("MIXES");
        }
    }
}
