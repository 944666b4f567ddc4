//! The draw calls.

use std::{any::TypeId, sync::Arc};

use bevy::{camera::visibility::RenderLayers, prelude::*};

use super::{
    Surface,
    camera::layers::{self, Wanted},
    canvas::Canvas,
    jobs::{DrawImage, DrawLayer, DrawPixels, Encoding, Pixels, ToImage},
    sheets::{Layer, Sheet, Use},
    style::{Blend, Placement, pixel_of},
};
use crate::{
    Compute, ComputeError, Pending,
    declare::{
        gpu_vec::SharedVec,
        plan::{Inputs, SceneUse, Shared},
    },
    sharing::find_asset,
};

/// # Drawing
///
/// Coordinates are pixels from the top left. An edge that falls within a pixel is antialiased.
impl Canvas<'_> {
    /// Replaces every pixel, alpha included.
    pub fn clear(&mut self, color: impl Into<Color>) -> Result<(), ComputeError> {
        let sheet = self.join_batch("clear")?;
        (sheet.clear, sheet.rects) = (Some(pixel_of(color)), default());
        Ok(())
    }

    /// Draws a filled rectangle.
    pub fn rect(&mut self, rect: Rect, color: impl Into<Color>) -> Result<(), ComputeError> {
        self.blend_rect(rect, color, Blend::Over)
    }

    /// As [`rect`](Self::rect), mixed in another way.
    pub fn blend_rect(
        &mut self,
        rect: Rect,
        color: impl Into<Color>,
        blend: Blend,
    ) -> Result<(), ComputeError> {
        let sheet = self.join_batch("rect")?;
        sheet
            .rects
            .push(rect, pixel_of(color), blend, sheet.pixels.size);
        if sheet.rects.is_full() {
            self.host.compute().commit(self.entity)?;
        }
        Ok(())
    }

    /// Draws another surface, or this one, with the pixels that it has at this call.
    pub fn draw_surface(
        &mut self,
        source: Entity,
        placement: impl Into<Placement>,
    ) -> Result<(), ComputeError> {
        let mut from = self.host.compute().commit(source)?;
        let pixels = self.next_draw("draw_surface")?;
        if source == self.entity {
            from = Pixels::transparent(pixels.size);
            self.copy_pixels(&pixels, &from)?;
        }
        let job = DrawPixels::new(&pixels, &from, placement.into());
        job.map_or(Ok(()), |job| {
            self.host.compute().paint(self.entity, job, ())
        })
    }

    /// Draws a 2D image, in the colours that a sprite would show.
    ///
    /// # Errors
    ///
    /// [`ComputeError::NotReady`] while it loads, or [`ComputeError::AssetMissing`].
    pub fn draw_image(
        &mut self,
        image: &Handle<Image>,
        placement: impl Into<Placement>,
    ) -> Result<(), ComputeError> {
        let (entity, placement, pixels) =
            (self.entity, placement.into(), self.next_draw("draw_image")?);
        self.host.lend(&mut |gpu| {
            let found = find_asset(image.id(), gpu.images.as_deref(), gpu.server.as_deref());
            let found = found.map_err(|unusable| unusable.of("draw_image"))?;
            let found = found.ok_or_else(|| ComputeError::NotReady {
                waiting_for: "the image to load".into(),
            })?;
            let encoding = Encoding::srgb_if(found.texture_descriptor.format.is_srgb());
            let job = DrawImage::new(&pixels, image, found.size(), encoding, placement);
            job.map_or(Ok(()), |job| gpu.compute.paint(entity, job, image.clone()))
        })
    }

    /// Runs a job on the surface. `job` is given two images that each hold its pixels, as gamma-space
    /// `rgba8unorm`: one to read, and one to write. The second then becomes the surface.
    ///
    /// The job's type needs its plugin. While its shader loads, this draw and those after it wait.
    /// If it fails, the surface stays as it was. The future, which can be dropped, gives the job
    /// back with any other results.
    pub fn filter<C: Compute>(
        &mut self,
        job: impl FnOnce(Handle<Image>, Handle<Image>) -> C,
    ) -> Result<Pending<C>, ComputeError> {
        let (entity, pixels) = (self.entity, self.next_draw("filter")?);
        let compute = self.host.compute();
        let images = [
            compute.scratch(entity, Use::FilterInput)?,
            compute.scratch(entity, Use::FilterOutput)?,
        ];
        let [input, output] = images.each_ref().map(|image| Handle::clone(&image.0));
        let run = compute.describe_bare(job(input.clone(), output.clone()))?;

        for image in [&input, &output] {
            compute.paint(entity, ToImage::new(&pixels, image), ())?;
        }
        let pending = compute.send_bare(run, |compute, recipient| {
            compute.sheets().reply(entity, recipient)
        });
        let placement = Placement::at(Vec2::ZERO).blend(Blend::Replace);
        let result = DrawImage::new(&pixels, &output, pixels.size, Encoding::Srgb, placement);
        result.map_or(Ok(()), |job| compute.paint(entity, job, images))?;
        Ok(pending)
    }

    /// Draws an entity once, through the surface's camera: a sprite, a mesh, text, a light, with any
    /// children. It exists only while it is rendered, and no other camera sees it.
    ///
    /// Entities that are drawn one after another are rendered together, with the camera and the
    /// assets as they are then; a [`flush`](Self::flush) settles that. In 2D the later one is in
    /// front where their `z` is equal. One whose assets are still loading is left out.
    pub fn draw(&mut self, bundle: impl Bundle) -> Result<(), ComputeError> {
        let open = self.require_drawing("draw")?.open_layer;
        let (counters, layers) = (self.scene_counters(), &self.host.compute().sheets().layers);
        let is_open = |(rank, at_start): &(u64, _)| {
            *at_start == counters
                && layers
                    .get(rank)
                    .is_some_and(|layer| versions(&layer.vecs.0) == layer.vecs.1)
        };
        let rank = match open.filter(is_open) {
            Some((rank, _)) => rank,
            None => self.add_layer("draw", RenderLayers::none(), |_, _| Ok(()))?,
        };
        let sheet = self.sheet()?;
        (sheet.open_layer, sheet.copy.is_current) = (Some((rank, counters)), false);
        if let Some(layer) = self.host.compute().sheets().layers.get_mut(&rank) {
            layer
                .spawns
                .push(Box::new(|entity| _ = entity.insert(bundle)));
        }
        Ok(())
    }

    /// Draws the world's own entities that are on those layers, through the surface's camera.
    ///
    /// From a [`Gpu`](crate::Gpu), they are rendered as they are at the end of `Update`. From
    /// [the world](crate::WorldSurfaceExt::surface) they are rendered in this call, which can then
    /// fail as a [load](Self::load_pixels) can, and draw nothing.
    pub fn draw_world(&mut self, shown: RenderLayers) -> Result<(), ComputeError> {
        self.add_layer("draw_world", shown, |world, rank| {
            layers::render(world, Wanted::Layers(&[rank]))
        })
        .map(drop)
    }

    fn join_batch(&mut self, call: &'static str) -> Result<&mut Sheet, ComputeError> {
        let entity = self.entity;
        if !self.require_drawing(call)?.has_batch() {
            self.host.compute().sheets().batching.push(entity);
        }
        let sheet = self.sheet()?;
        (sheet.open_layer, sheet.copy.is_current) = (None, false);
        Ok(sheet)
    }

    /// Returns its pixels, for a draw that is a command of its own.
    fn next_draw(&mut self, call: &'static str) -> Result<Pixels, ComputeError> {
        self.require_drawing(call)?.copy.is_current = false;
        self.host.compute().commit(self.entity)
    }

    fn scene_counters(&mut self) -> [u64; 2] {
        let compute = self.host.compute();
        [compute.sheets().showings, compute.scene_changes()]
    }

    /// Returns the rank of its gate. An error from `with_world` takes the layer back.
    fn add_layer(
        &mut self,
        call: &'static str,
        shown: RenderLayers,
        with_world: fn(&mut World, u64) -> Result<(), ComputeError>,
    ) -> Result<u64, ComputeError> {
        let (surface, pixels) = (self.entity, self.next_draw(call)?);
        let compute = self.host.compute();
        let (texture, vecs) = (
            compute.scratch(surface, Use::Layer)?,
            compute.queue_shown_patches(),
        );
        let sheets = compute.sheets();
        let on_show = sheets
            .all
            .values()
            .flatten()
            .filter(|sheet| sheet.may_be_on_show());
        let inputs = Inputs {
            reads: on_show
                .map(|sheet| sheet.image.id())
                .chain(sheets.orphans.iter().copied())
                .map(Shared::Image)
                .collect(),
            // The second stands for its camera, which renders one layer at a time.
            writes: vec![
                Shared::Image(texture.0.id()),
                Shared::Job(surface, TypeId::of::<Surface>()),
            ],
            scene: Some(SceneUse::Draws),
            ..default()
        };
        let (rank, at_start) = (compute.add_gate(inputs), versions(&vecs));
        let layer = Layer {
            surface,
            texture: texture.clone(),
            shown,
            lens: None,
            vecs: (vecs, at_start),
            spawns: Vec::new(),
        };
        compute.sheets().layers.insert(rank, layer);

        let rendered = self
            .host
            .world()
            .map_or(Ok(()), |world| with_world(world, rank));
        let compute = self.host.compute();
        rendered.inspect_err(|_| _ = compute.withdraw_layer(rank))?;
        let encoding = compute.sheet(surface)?.blends_in;
        compute.paint(
            surface,
            DrawLayer(pixels.vec, Handle::clone(&texture.0), encoding),
            texture,
        )?;
        Ok(rank)
    }
}

/// Grows whenever any of them is edited.
fn versions(vecs: &[Arc<SharedVec>]) -> u64 {
    vecs.iter().map(|vec| vec.state().version).sum()
}
