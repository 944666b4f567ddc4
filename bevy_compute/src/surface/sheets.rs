//! Each surface's state, and how its draws become commands.

use std::{
    any::TypeId,
    collections::BTreeMap,
    mem::take,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bevy::{camera::visibility::RenderLayers, ecs::entity::EntityHashMap, prelude::*};

use super::{
    jobs::{Encoding, Fill, Pixels},
    lens::Lens,
    rects::RectBatch,
    scratch::{Scratch, Scratches},
};
use crate::{
    Compute, ComputeDelivery, ComputeError, ComputePlacement, ComputeWorld,
    commands::Action,
    declare::{gpu_vec::SharedVec, layout::job_name},
    world::replies::{Recipient, Reply},
};

/// A resource of the Compute World.
#[derive(Resource, Default)]
pub(super) struct Sheets {
    /// The error is why a surface cannot be used.
    pub all: EntityHashMap<Result<Sheet, ComputeError>>,
    /// The surfaces that may have draws which are not commands yet.
    pub batching: Vec<Entity>,
    /// The surfaces whose `end_draw` has not reached their camera.
    pub ended: Vec<Entity>,
    /// By the rank of the gate that waits for each.
    pub layers: BTreeMap<u64, Layer>,
    /// Counts the calls after which an entity may show a surface differently.
    pub showings: u64,
    /// The images of surfaces that are gone, while they may still be about to be written.
    pub orphans: Vec<AssetId<Image>>,
    pub scratches: Scratches,
    pub failures: Failures,
}

pub(super) struct Sheet {
    pub pixels: Pixels,
    /// What `end_draw` writes.
    pub image: Handle<Image>,
    pub image_size: UVec2,
    pub is_drawing: bool,
    /// Its camera's, as of when the surface was inserted.
    pub blends_in: Encoding,
    pub copy: CpuCopy,
    /// Its batch: a clear, and then rectangles.
    pub clear: Option<u32>,
    pub rects: RectBatch,
    /// The layer that more entities can join, and what the scene's counters were at its start.
    pub open_layer: Option<(u64, [u64; 2])>,
    /// By [`Use`].
    pub scratch: [Option<Scratch>; 3],
}

#[derive(Clone, Copy)]
pub(super) enum Use {
    Layer,
    FilterInput,
    FilterOutput,
}

#[derive(Default)]
pub(super) struct CpuCopy {
    /// Empty until the first load.
    pub pixels: Vec<u32>,
    /// Whether nothing was drawn since it was loaded or sent.
    pub is_current: bool,
    /// Whether it has edits that `update_pixels` has not sent.
    pub is_edited: bool,
}

/// Entities that a surface's camera renders together, onto a transparent texture. That is then
/// drawn on the surface as any image is, so rendering it again is harmless.
pub(super) struct Layer {
    pub surface: Entity,
    pub texture: Scratch,
    /// The world's own entities that it shows.
    pub shown: RenderLayers,
    /// There once its surface is gone. Another may have been drawn with it.
    pub lens: Option<Lens>,
    /// What materials can show, and the sum of their versions at its start.
    pub vecs: (Vec<Arc<SharedVec>>, u64),
    pub spawns: Vec<Box<dyn FnOnce(&mut EntityWorldMut) + Send + Sync>>,
}

/// The draws that failed on the GPU's side, and have not been reported.
#[derive(Clone, Default)]
pub(super) struct Failures(Arc<Mutex<Vec<(Entity, ComputeError)>>>);

impl Failures {
    pub fn list(&self) -> MutexGuard<'_, Vec<(Entity, ComputeError)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sheet {
    pub fn new(size: UVec2, image: Handle<Image>, blends_in: Encoding) -> Self {
        Self {
            pixels: Pixels::transparent(size),
            image,
            image_size: size,
            is_drawing: false,
            blends_in,
            copy: default(),
            clear: None,
            rects: default(),
            open_layer: None,
            scratch: default(),
        }
    }

    pub fn has_batch(&self) -> bool {
        self.clear.is_some() || !self.rects.is_empty()
    }

    /// Whether anything holds its image but itself and its camera.
    pub fn may_be_on_show(&self) -> bool {
        matches!(&self.image, Handle::Strong(handle) if Arc::strong_count(handle) > 2)
    }
}

impl ComputeWorld {
    pub(super) fn sheets(&mut self) -> &mut Sheets {
        self.world_mut()
            .get_resource_or_init::<Sheets>()
            .into_inner()
    }

    pub(super) fn sheet(&mut self, entity: Entity) -> Result<&mut Sheet, ComputeError> {
        let sheets = self.world_mut().get_resource_mut::<Sheets>();
        let sheet = sheets
            .ok_or(ComputeError::NoSurfacePlugin)?
            .into_inner()
            .all
            .get_mut(&entity)
            .ok_or(ComputeError::NotASurface { entity })?;
        sheet.as_mut().map_err(|error| error.clone())
    }

    /// Before there is a device, this goes by the limits that every device has.
    pub(super) fn check_surface_size(&mut self, size: UVec2) -> Result<(), ComputeError> {
        let limits = self
            .executor()
            .map_or_else(wgpu::Limits::default, |executor| {
                executor.device.limits.clone()
            });
        let max_side = limits.max_texture_dimension_2d;
        let max_pixels = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(1 << 30)
            / 4;
        if size.min_element() > 0
            && size.max_element() <= max_side
            && size.as_u64vec2().element_product() <= max_pixels
        {
            return Ok(());
        }
        Err(ComputeError::SurfaceSize {
            width: size.x,
            height: size.y,
            max_side,
            max_pixels,
        })
    }

    /// Makes commands of a surface's batch. Returns its pixels, for the command that comes next.
    pub(super) fn commit(&mut self, surface: Entity) -> Result<Pixels, ComputeError> {
        let sheet = self.sheet(surface)?;
        sheet.open_layer = None;
        let (pixels, clear, rects) = (
            sheet.pixels.share(),
            sheet.clear.take(),
            take(&mut sheet.rects),
        );
        if let Some(color) = clear {
            self.paint(surface, Fill(color, pixels.vec.share()), ())?;
        }
        if !rects.is_empty() {
            self.paint(surface, rects.into_job(&pixels), ())?;
        }
        Ok(pixels)
    }

    /// Queues a run of one of the jobs that draw. `kept` lives until it is done.
    pub(super) fn paint<C: Compute>(
        &mut self,
        surface: Entity,
        job: C,
        kept: impl Send + Sync + 'static,
    ) -> Result<(), ComputeError> {
        let (id, mut action) = self.describe_loose(TypeId::of::<C>(), job_name::<C>, &job)?;
        // Layers name the surfaces that they may show, so they need not wait for all of them.
        if let Action::Run(run) = &mut action
            && let Some(inputs) = run.inputs.as_mut().and_then(Arc::get_mut)
        {
            inputs.scene = None;
        }
        let reply = self.sheets().reply(surface, Box::new(move |_| drop(kept)));
        self.enqueue(id, action, Some(reply))
    }

    /// Returns its surface.
    pub(super) fn withdraw_layer(&mut self, rank: u64) -> Option<Entity> {
        self.remove_gates(&[rank]);
        Some(self.sheets().layers.remove(&rank)?.surface)
    }

    pub(super) fn scratch(
        &mut self,
        surface: Entity,
        used_as: Use,
    ) -> Result<Scratch, ComputeError> {
        let sheet = self.sheet(surface)?;
        if let Some(scratch) = &sheet.scratch[used_as as usize] {
            return Ok(scratch.clone());
        }
        let size = sheet.pixels.size;
        let created = self.with_scratches(|scratches, executor| scratches.create(size, executor));
        let scratch = created.ok_or(ComputeError::NoRenderer)??;
        Ok(self.sheet(surface)?.scratch[used_as as usize]
            .insert(scratch)
            .clone())
    }

    /// `None` if there is no device.
    pub(super) fn with_scratches<T>(
        &mut self,
        work: impl FnOnce(&mut Scratches, &mut crate::executor::Executor) -> T,
    ) -> Option<T> {
        let mut scratches = take(&mut self.sheets().scratches);
        let result = self
            .executor()
            .map(|executor| work(&mut scratches, executor));
        self.sheets().scratches = scratches;
        result
    }
}

impl Sheets {
    /// A draw goes ahead of the frame even if it reads a camera's target, which it sees as it was.
    pub fn reply(&self, surface: Entity, recipient: Recipient) -> Reply {
        let failures = self.failures.clone();
        Reply {
            recipient: Box::new(move |arrival| {
                if let Err(error) = &arrival {
                    failures.list().push((surface, error.clone()));
                }
                recipient(arrival);
            }),
            delivery: ComputeDelivery::NextFrame,
            placement: Some(ComputePlacement::AheadOfFrame),
        }
    }
}
