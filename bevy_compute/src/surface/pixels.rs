//! Reading and writing a surface's pixels from the CPU.

use std::{ops::Range, path::Path};

use bevy::{asset::RenderAssetUsages, image::ToExtents, prelude::*};
use wgpu::{TextureDimension, TextureFormat};

use super::{canvas::Canvas, sheets::CpuCopy};
use crate::{ComputeError, Pending, gpu::values, save_png, world::loose::Bare};

/// # Pixels
///
/// Pixels are `0xAARRGGBB`, sRGB with straight alpha, in rows from the top left. These calls work
/// inside and outside a drawing. The surface has a CPU copy of its pixels: a load fills it,
/// [`set`](Self::set) and [`pixels_mut`](Self::pixels_mut) edit it, and
/// [`update_pixels`](Self::update_pixels) sends it back.
impl Canvas<'_> {
    /// Makes the CPU copy everything that has been drawn so far, and returns it. It flushes what the
    /// surface depends on and nothing else, and with nothing new it does no GPU work.
    ///
    /// # Errors
    ///
    /// [`ComputeError::NeedsWorld`] if it depends on entities that are still to be rendered and the
    /// canvas is from a [`Gpu`](crate::Gpu); [`ComputeError::NotReady`] while a filter's shader
    /// loads; or, once, what a draw failed with.
    pub fn load_pixels(&mut self) -> Result<&[u32], ComputeError> {
        let copy = &mut self.sheet()?.copy;
        if !copy.is_current || copy.is_edited {
            let mut pixels = std::mem::take(&mut copy.pixels);
            let read = self.read(None, &mut pixels);
            let copy = &mut self.sheet()?.copy;
            copy.pixels = pixels;
            read?;
            (copy.is_current, copy.is_edited) = (true, false);
            self.take_failure()?;
        }
        Ok(&self.sheet()?.copy.pixels)
    }

    /// Everything that has been drawn so far, as a future. It never blocks or needs the world, and
    /// leaves the CPU copy as it is.
    pub fn load_pixels_async(&mut self) -> Pending<Vec<u32>> {
        let compute = self.host.compute();
        match compute.commit(self.entity) {
            Ok(pixels) => compute.read_bare_async(values::read_of(&pixels.vec, ..), values::of_vec),
            Err(error) => Pending::failed(error),
        }
    }

    /// The CPU copy, to edit. It is loaded first if the surface has been drawn on since, unless it
    /// already has edits.
    pub fn pixels_mut(&mut self) -> Result<&mut [u32], ComputeError> {
        let copy = self.working_copy()?;
        copy.is_edited = true;
        Ok(&mut copy.pixels)
    }

    /// A pixel of the CPU copy, which is loaded as for [`pixels_mut`](Self::pixels_mut). 0 outside it.
    pub fn get(&mut self, x: i32, y: i32) -> Result<u32, ComputeError> {
        self.index_of(x, y)?
            .map_or(Ok(0), |index| Ok(self.working_copy()?.pixels[index]))
    }

    /// Edits a pixel of the CPU copy, as [`pixels_mut`](Self::pixels_mut) does. Outside it, nothing.
    pub fn set(&mut self, x: i32, y: i32, pixel: u32) -> Result<(), ComputeError> {
        if let Some(index) = self.index_of(x, y)? {
            self.pixels_mut()?[index] = pixel;
        }
        Ok(())
    }

    /// Replaces all of the surface with the CPU copy.
    ///
    /// # Errors
    ///
    /// [`ComputeError::OutOfOrder`] if there has been no load to make one.
    pub fn update_pixels(&mut self) -> Result<(), ComputeError> {
        let copy = &self.sheet()?.copy;
        if copy.pixels.is_empty() {
            return Err(ComputeError::OutOfOrder {
                call: "update_pixels",
                needs: "load_pixels",
            });
        }
        if copy.is_edited || !copy.is_current {
            let (compute, entity) = (self.host.compute(), self.entity);
            let mut pixels = compute.commit(entity)?;
            let copy = &mut compute.sheet(entity)?.copy;
            pixels.vec.set_slice(0, &copy.pixels)?;
            (copy.is_current, copy.is_edited) = (true, false);
            compute.queue_patches(&pixels.vec.shared);
        }
        Ok(())
    }

    /// The surface's pixels within `region`, with 0 for those outside it. Only the region's rows
    /// are read back, and the CPU copy is left as it is.
    ///
    /// # Errors
    ///
    /// As [`load_pixels`](Self::load_pixels), or [`ComputeError::SurfaceSize`] for a region larger
    /// than a surface can be.
    pub fn read_region(&mut self, region: IRect) -> Result<Vec<u32>, ComputeError> {
        let rows = self.rows_of(region)?;
        let mut pixels = vec![0; extent_of(region).element_product() as usize];
        if let Some((first, last)) = rows.first().zip(rows.last()) {
            let (start, mut span) = (first.0.start, Vec::new());
            self.read(Some(start..last.0.end), &mut span)?;
            self.take_failure()?;
            for (on_surface, in_region) in rows {
                pixels[in_region]
                    .copy_from_slice(&span[on_surface.start - start..on_surface.end - start]);
            }
        }
        Ok(pixels)
    }

    /// Replaces the surface's pixels within `region`, with no load. What falls outside it is dropped.
    ///
    /// # Errors
    ///
    /// [`ComputeError::PixelCount`], unless there is one pixel for each of the region's.
    pub fn write_region(&mut self, region: IRect, pixels: &[u32]) -> Result<(), ComputeError> {
        let size = extent_of(region);
        if pixels.len() as u64 != size.as_u64vec2().element_product() {
            return Err(ComputeError::PixelCount {
                given: pixels.len(),
                width: size.x,
                height: size.y,
            });
        }
        let rows = self.rows_of(region)?;
        self.sheet()?.copy.is_current = false;
        let compute = self.host.compute();
        let mut vec = compute.commit(self.entity)?.vec;
        rows.into_iter().try_for_each(|(on_surface, in_region)| {
            vec.set_slice(on_surface.start, &pixels[in_region])
        })?;
        compute.queue_patches(&vec.shared);
        Ok(())
    }

    /// Saves everything that has been drawn so far. It needs Bevy's `png` feature.
    ///
    /// # Errors
    ///
    /// As [`load_pixels`](Self::load_pixels), or [`ComputeError::NotSaved`].
    pub fn save_png(&mut self, path: impl AsRef<Path>) -> Result<(), ComputeError> {
        let size = self.size()?;
        let pixels = self.read_region(IRect::from_corners(IVec2::ZERO, size.as_ivec2()))?;
        let bytes = pixels
            .iter()
            .flat_map(|pixel| pixel.rotate_left(8).to_be_bytes())
            .collect();
        save_png(
            &Image::new(
                size.to_extents(),
                TextureDimension::D2,
                bytes,
                TextureFormat::Rgba8UnormSrgb,
                RenderAssetUsages::MAIN_WORLD,
            ),
            path,
        )
    }

    fn working_copy(&mut self) -> Result<&mut CpuCopy, ComputeError> {
        if !self.sheet()?.copy.is_edited {
            self.load_pixels()?;
        }
        Ok(&mut self.sheet()?.copy)
    }

    /// After an error `out` is as it was.
    fn read(
        &mut self,
        range: Option<Range<usize>>,
        out: &mut Vec<u32>,
    ) -> Result<(), ComputeError> {
        let vec = self.make_readable()?.0.vec;
        let range = range.unwrap_or(0..vec.len());
        self.host.lend(&mut |gpu| {
            let read = values::read_of(&vec, range.clone());
            gpu.now(|now| {
                now.read(Bare::JOB, read, |arrival| {
                    _ = values::into_vec(arrival, out)
                })
            })
        })
    }

    fn take_failure(&mut self) -> Result<(), ComputeError> {
        let entity = self.entity;
        let mut failures = self.host.compute().sheets().failures.list();
        let own: Vec<_> = failures
            .extract_if(.., |(surface, _)| *surface == entity)
            .collect();
        own.into_iter()
            .next()
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    fn index_of(&mut self, x: i32, y: i32) -> Result<Option<usize>, ComputeError> {
        let size = self.size()?.as_ivec2();
        Ok(((0..size.x).contains(&x) && (0..size.y).contains(&y))
            .then(|| (y * size.x + x) as usize))
    }

    /// For each row that `region` shares with the surface, its indices in the one and the other.
    fn rows_of(
        &mut self,
        region: IRect,
    ) -> Result<Vec<(Range<usize>, Range<usize>)>, ComputeError> {
        let (size, region_size) = (self.size()?, extent_of(region));
        self.host
            .compute()
            .check_surface_size(region_size.max(UVec2::ONE))?;
        let shared = region.intersect(IRect::from_corners(IVec2::ZERO, size.as_ivec2()));
        if shared.is_empty() {
            return Ok(Vec::new());
        }
        let row = |start: IVec2, width: u32| {
            let start = start.y as usize * width as usize + start.x as usize;
            start..start + shared.width() as usize
        };
        let starts = (shared.min.y..shared.max.y).map(|y| IVec2::new(shared.min.x, y));
        Ok(starts
            .map(|start| (row(start, size.x), row(start - region.min, region_size.x)))
            .collect())
    }
}

/// Zero on an axis where its corners are the wrong way round.
fn extent_of(region: IRect) -> UVec2 {
    (region.max.as_i64vec2() - region.min.as_i64vec2())
        .max(default())
        .as_uvec2()
}
