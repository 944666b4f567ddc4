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
    /// By [`JobId::arenas`], then by binding. Those of bindings that are not plain stay empty.
    pub(super) arenas: Vec<Vec<Arena>>,
    /// For each table, the slots that this frame's loose runs have taken.
    loose_slots: Vec<u32>,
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
        for layout in layouts.skip(self.loose_slots.len()) {
            let arenas = || {
                layout
                    .bindings
                    .iter()
                    .map(|binding| Arena::new(binding, device))
                    .collect()
            };
            self.arenas.extend([arenas(), arenas()]);
            self.loose_slots.push(0);
        }
    }

    /// Safe with runs in flight: whatever takes the memory over comes later on the queue.
    pub fn free(&mut self, job: JobId) {
        self.arenas[job.arenas()]
            .iter_mut()
            .for_each(|arena| arena.free(job.slot));
    }

    /// Where the `index`th loose run of a group is. Each group uses the same slots again.
    pub fn place_loose(&mut self, job: JobId, index: usize) -> JobId {
        let taken = &mut self.loose_slots[job.table as usize];
        *taken = (*taken).max(index as u32 + 1);
        JobId {
            slot: index as u32,
            ..job
        }
    }

    /// Frees the slots that the frame's loose runs did not need.
    pub(super) fn trim_loose(&mut self) {
        for (table, taken) in (0..).zip(&mut self.loose_slots) {
            let taken = std::mem::take(taken);
            self.arenas[JobId::loose(table).arenas()]
                .iter_mut()
                .for_each(|arena| arena.free_from(taken));
        }
    }

    #[inline]
    pub(super) fn plain(&self, job: JobId, binding: usize) -> Option<Slice<'_>> {
        self.arenas[job.arenas()][binding].find(job.slot)
    }

    #[inline]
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
                    step: 0,
                    shape,
                })
            }
            Backing::Append => {
                let room = owner.appends.iter().find(|room| room.binding == binding)?;
                Some(Slice {
                    buffer: &room.buffer,
                    start: room.start,
                    len: room.capacity,
                    step: room.capacity.max(1),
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
