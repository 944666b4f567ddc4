//! What stays on the GPU from run to run, and where a run's fields are in it.

use super::{
    arena::Arena,
    copies::Slice,
    device::{Device, GpuBuffer},
    textures::{Texture, Textures},
    vecs::Vecs,
};
use crate::{
    commands::JobId,
    declare::{codec::Backing, layout::JobLayout, plan::Inputs},
};

#[derive(Default)]
pub(crate) struct Memory {
    /// By table, then by binding. Those of bindings that are not plain stay empty.
    pub(super) arenas: Vec<Vec<Arena>>,
    pub vecs: Vecs,
    pub textures: Textures,
}

/// One job, as far as finding its fields goes.
#[derive(Clone, Copy)]
pub(super) struct Owner<'a> {
    pub job: JobId,
    pub layout: &'a JobLayout,
    pub inputs: &'a Inputs,
    /// This run's pooled room for each binding that is appended to.
    pub appends: &'a [AppendRoom],
}

pub(super) struct AppendRoom {
    pub binding: usize,
    pub buffer: GpuBuffer,
    pub start: u32,
    pub capacity: u32,
}

impl Memory {
    /// Takes the layouts of all tables, and makes arenas for those that are new.
    pub fn add_tables<'a>(
        &mut self,
        layouts: impl Iterator<Item = &'a JobLayout>,
        device: &Device,
    ) {
        for layout in layouts.skip(self.arenas.len()) {
            self.arenas.push(
                layout
                    .bindings
                    .iter()
                    .map(|binding| Arena::new(binding, device))
                    .collect(),
            );
        }
    }

    /// Safe with runs in flight: whatever takes the memory over comes later on the queue.
    pub fn free(&mut self, job: JobId) {
        self.arenas[job.table as usize]
            .iter_mut()
            .for_each(|arena| arena.free(job.slot));
    }

    pub(super) fn plain(&self, job: JobId, binding: usize) -> Option<Slice<'_>> {
        self.arenas[job.table as usize][binding].find(job.slot)
    }

    pub(super) fn slice<'a>(&'a self, owner: Owner<'a>, binding: usize) -> Option<Slice<'a>> {
        let described = &owner.layout.bindings[binding];
        let shape = &described.shape;
        match described.backing {
            Backing::Plain | Backing::Converted => self.plain(owner.job, binding),
            Backing::Shared(_) => {
                let known = self.vecs.get(owner.inputs.vec(binding)?.id)?;
                Some(Slice {
                    buffer: &known.buffer,
                    start: 0,
                    len: known.len as u32,
                    shape,
                })
            }
            Backing::Append => {
                let room = owner.appends.iter().find(|room| room.binding == binding)?;
                Some(Slice {
                    buffer: &room.buffer,
                    start: room.start,
                    len: room.capacity,
                    shape,
                })
            }
            Backing::Image(_) => None,
        }
    }

    pub(super) fn texture(&self, inputs: &Inputs, binding: usize) -> Option<&Texture> {
        self.textures.get(&inputs.image(binding)?)
    }
}
