//! The handle that a surface is used through, and its lifecycle.

use bevy::{image::ToExtents, prelude::*};

use super::{
    camera::layers::{self, Wanted},
    frame,
    jobs::{DrawPixels, Pixels, ToImage},
    sheets::Sheet,
    style::{Blend, Placement},
};
use crate::{
    ComputeError, ComputeWorld, Gpu, WorldGpuExt,
    declare::plan::{Inputs, Shared},
    world::needs::Goal,
};

/// Draws on a [`Surface`](crate::Surface), and reads its pixels.
///
/// Calls take effect in the order that they are made, across all surfaces. They wait for the end of
/// the frame and go to the GPU together, unless a load or a flush needs them sooner.
///
/// Each call can fail with [`NotASurface`](ComputeError::NotASurface), and each that draws with
/// [`OutOfOrder`](ComputeError::OutOfOrder) unless it is between `begin_draw` and `end_draw`. No
/// error costs the surface any pixels.
pub struct Canvas<'a> {
    pub(super) host: &'a mut dyn Host,
    pub(super) entity: Entity,
}

/// What a canvas was taken from.
pub(super) trait Host {
    fn compute(&mut self) -> &mut ComputeWorld;
    fn world(&mut self) -> Option<&mut World>;
    fn lend(
        &mut self,
        work: &mut dyn FnMut(&mut Gpu) -> Result<(), ComputeError>,
    ) -> Result<(), ComputeError>;
}

impl Host for Gpu<'_> {
    fn compute(&mut self) -> &mut ComputeWorld {
        &mut self.compute
    }

    fn world(&mut self) -> Option<&mut World> {
        None
    }

    fn lend(
        &mut self,
        work: &mut dyn FnMut(&mut Gpu) -> Result<(), ComputeError>,
    ) -> Result<(), ComputeError> {
        work(self)
    }
}

impl Host for World {
    fn compute(&mut self) -> &mut ComputeWorld {
        self.resource_mut::<ComputeWorld>().into_inner()
    }

    fn world(&mut self) -> Option<&mut World> {
        Some(self)
    }

    fn lend(
        &mut self,
        work: &mut dyn FnMut(&mut Gpu) -> Result<(), ComputeError>,
    ) -> Result<(), ComputeError> {
        self.with_gpu(work)
    }
}

impl Gpu<'_> {
    /// The surface on `entity`. It can draw entities, but cannot load or flush until they have been
    /// rendered: that takes [the world's](WorldSurfaceExt::surface).
    ///
    /// # Errors
    ///
    /// [`ComputeError::NotASurface`] or [`ComputeError::SurfaceSize`].
    pub fn surface(&mut self, entity: Entity) -> Result<Canvas<'_>, ComputeError> {
        self.compute.sheet(entity)?;
        Ok(Canvas { host: self, entity })
    }
}

/// Gives exclusive systems a [`Canvas`].
pub trait WorldSurfaceExt {
    /// The surface on `entity`. Its loads and flushes render the entities that they need.
    ///
    /// # Errors
    ///
    /// [`ComputeError::NotASurface`] or [`ComputeError::SurfaceSize`].
    fn surface(&mut self, entity: Entity) -> Result<Canvas<'_>, ComputeError>;
}

impl WorldSurfaceExt for World {
    fn surface(&mut self, entity: Entity) -> Result<Canvas<'_>, ComputeError> {
        self.get_resource_mut::<ComputeWorld>()
            .ok_or(ComputeError::NoSurfacePlugin)?
            .sheet(entity)?;
        Ok(Canvas { host: self, entity })
    }
}

impl Canvas<'_> {
    /// Starts drawing, on the pixels that it has. A drawing can stay open over several frames.
    pub fn begin_draw(&mut self) -> Result<(), ComputeError> {
        if std::mem::replace(&mut self.sheet()?.is_drawing, true) {
            return Err(ComputeError::OutOfOrder {
                call: "begin_draw",
                needs: "end_draw",
            });
        }
        Ok(())
    }

    /// Sends what has been drawn, and what that depends on, to the GPU now. It does not wait, and
    /// the surface's image and window show nothing new.
    ///
    /// It can fail as [`load_pixels`](Self::load_pixels) can.
    pub fn flush(&mut self) -> Result<(), ComputeError> {
        self.require_drawing("flush")?;
        let inputs = self.make_readable()?.1;
        self.host
            .lend(&mut |gpu| gpu.now(|now| now.flush(Goal::reading(&inputs))))
    }

    /// Ends the drawing, and writes it to the surface's [image](Self::image) and window, in time
    /// for this frame's cameras.
    pub fn end_draw(&mut self) -> Result<(), ComputeError> {
        self.require_drawing("end_draw")?;
        let (entity, image) = (self.entity, self.sheet()?.image.clone());
        let pixels = self.host.compute().commit(entity)?;
        if self.sheet()?.image_size != pixels.size {
            self.resize_image(&image, pixels.size)?;
        }
        self.host
            .compute()
            .paint(entity, ToImage::new(&pixels, &image), ())?;
        self.sheet()?.is_drawing = false;
        let sheets = self.host.compute().sheets();
        sheets.showings += 1;
        sheets.ended.push(entity);
        self.host.world().into_iter().for_each(frame::show_ended);
        Ok(())
    }

    /// The picture as of the last [`end_draw`](Self::end_draw), for sprites, materials and jobs. It
    /// is `Rgba8UnormSrgb`, and its texels are on the GPU alone.
    pub fn image(&mut self) -> Result<Handle<Image>, ComputeError> {
        let sheet = self.sheet()?;
        let (is_first, image) = (!sheet.may_be_on_show(), sheet.image.clone());
        self.host.compute().sheets().showings += u64::from(is_first);
        Ok(image)
    }

    /// Its width and height, in pixels.
    pub fn size(&mut self) -> Result<UVec2, ComputeError> {
        Ok(self.sheet()?.pixels.size)
    }

    /// Changes its size. Pixels keep their place from the top left, and new ones are transparent.
    /// Its image follows at the next [`end_draw`](Self::end_draw), and the CPU copy is dropped.
    ///
    /// # Errors
    ///
    /// [`ComputeError::SurfaceSize`].
    pub fn resize(&mut self, size: UVec2) -> Result<(), ComputeError> {
        let (entity, compute) = (self.entity, self.host.compute());
        compute.check_surface_size(size)?;
        let old = compute.commit(entity)?;
        if old.size != size {
            let new = Pixels::transparent(size);
            self.copy_pixels(&old, &new)?;
            let sheet = self.sheet()?;
            (sheet.pixels, sheet.copy, sheet.scratch) = (new, default(), default());
        }
        Ok(())
    }

    /// Whether it has draws that have not gone to the GPU.
    pub fn is_pending(&mut self) -> Result<bool, ComputeError> {
        let sheet = self.sheet()?;
        let (has_batch, key) = (sheet.has_batch(), Shared::Vec(sheet.pixels.vec.shared.id));
        Ok(has_batch || self.host.compute().is_about_to_write(key))
    }

    /// An edit of an image takes effect before all the work that is waiting, so what uses the image
    /// at its old size is sent first.
    fn resize_image(&mut self, image: &Handle<Image>, size: UVec2) -> Result<(), ComputeError> {
        let inputs = Inputs {
            writes: vec![Shared::Image(image.id())],
            ..default()
        };
        let rendered = self.host.world().map_or(Ok(()), |world| {
            layers::render(world, Wanted::NeededBy(&inputs))
        });
        self.host.lend(&mut |gpu| {
            // What cannot be sent yet sees the image cut to its new size. That must not stop a drawing.
            _ = rendered
                .clone()
                .and_then(|()| gpu.now(|now| now.flush(Goal::reading(&inputs))));
            gpu.images()?
                .get_mut(image)
                .into_iter()
                .for_each(|mut image| image.texture_descriptor.size = size.to_extents());
            Ok(())
        })?;
        self.sheet()?.image_size = size;
        Ok(())
    }

    pub(super) fn sheet(&mut self) -> Result<&mut Sheet, ComputeError> {
        self.host.compute().sheet(self.entity)
    }

    pub(super) fn require_drawing(
        &mut self,
        call: &'static str,
    ) -> Result<&mut Sheet, ComputeError> {
        Some(self.sheet()?)
            .filter(|sheet| sheet.is_drawing)
            .ok_or(ComputeError::OutOfOrder {
                call,
                needs: "begin_draw",
            })
    }

    pub(super) fn copy_pixels(&mut self, from: &Pixels, to: &Pixels) -> Result<(), ComputeError> {
        let job = DrawPixels::new(to, from, Placement::at(Vec2::ZERO).blend(Blend::Replace));
        job.map_or(Ok(()), |job| {
            self.host.compute().paint(self.entity, job, ())
        })
    }

    /// Makes commands of all its draws, and renders the entities that those need if it can.
    pub(super) fn make_readable(&mut self) -> Result<(Pixels, Inputs), ComputeError> {
        let pixels = self.host.compute().commit(self.entity)?;
        let inputs = Inputs::reading(0, Some(&pixels.vec.shared), None);
        if let Some(world) = self.host.world() {
            layers::render(world, Wanted::NeededBy(&inputs))?;
        }
        Ok((pixels, inputs))
    }
}
