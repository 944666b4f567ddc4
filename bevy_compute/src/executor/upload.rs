//! Writes bytes into staging memory, on several threads if they are many.

use std::{
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use wgpu::{BufferUsages, MAP_ALIGNMENT, MapMode};

use super::{
    copies::{Copies, Place},
    device::{Device, GpuBuffer},
    pool::{Chunk, Pool, Room},
};
use crate::{
    ComputeError,
    declare::layout::{Binding, JobData},
    parallel::{self, GRAIN},
};

/// Cuts `bytes` into uploads of a size that threads can share.
pub(super) fn in_pieces<'a>(
    bytes: &'a [u8],
    (buffer, start): Place<'a>,
) -> impl Iterator<Item = Upload<'a>> {
    let pieces = (start..).step_by(GRAIN).zip(bytes.chunks(GRAIN));
    pieces.map(move |(offset, piece)| Upload {
        source: Source::Bytes(piece),
        to: (buffer, offset),
        size: piece.len() as u64,
    })
}

/// At most about [`GRAIN`] bytes on their way to the GPU.
pub(super) struct Upload<'a> {
    pub source: Source<'a>,
    pub to: Place<'a>,
    pub size: u64,
}

pub(super) enum Source<'a> {
    Field {
        binding: &'a Binding,
        data: &'a JobData,
        piece: Range<usize>,
    },
    Bytes(&'a [u8]),
}

/// Its clones are the same one, so that several threads can stage at once.
#[derive(Clone)]
pub(super) struct Uploader {
    pool: Pool,
    chunks: Arc<Mutex<Chunks>>,
}

#[derive(Default)]
struct Chunks {
    open: Vec<Chunk>,
    /// Unmapped, for commands that are about to be submitted.
    closed: Vec<Chunk>,
    /// Unmapped, for commands that wait for the render graph.
    held: Vec<Chunk>,
}

impl Uploader {
    pub fn new() -> Self {
        Self {
            pool: Pool::new(
                "bevy_compute uploads",
                BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            ),
            chunks: Arc::default(),
        }
    }

    /// Stages `uploads`, and adds the copies that deliver them.
    pub fn stage(
        &self,
        uploads: &[Upload],
        device: &Device,
        copies: &mut Copies,
    ) -> Result<(), ComputeError> {
        let total: u64 = uploads.iter().map(|upload| upload.size).sum();
        let mut parcels: Vec<(GpuBuffer, Range<u64>, &[Upload])> = Vec::new();
        let (mut rest, mut remaining) = (uploads, total);
        while !rest.is_empty() {
            let (mut count, mut size) = (0, 0);
            while count < rest.len() && size < GRAIN as u64 {
                size += rest[count].size;
                count += 1;
            }
            // Two large pieces together could pass the device's limit.
            if count > 1 && size > 4 * GRAIN as u64 {
                count -= 1;
                size -= rest[count].size;
            }
            let parcel;
            (parcel, rest) = rest.split_at(count);
            if size == 0 {
                continue;
            }

            let open = &mut self.chunks().open;
            let (chunk, start) = self.pool.reserve(
                open,
                Room {
                    size,
                    align: MAP_ALIGNMENT,
                    expected: remaining,
                },
                device,
            )?;
            let buffer = &open[chunk].buffer;
            let mut offset = start;
            for upload in parcel {
                copies.copy((buffer, offset), upload.to, upload.size);
                offset += upload.size;
            }
            parcels.push((buffer.clone(), start..offset, parcel));
            remaining -= size;
        }

        parallel::map_parts(&mut parcels, total as usize, |parcels| {
            let mut scratch = Vec::new();
            for (buffer, range, parcel) in parcels {
                let mut view = buffer.raw().get_mapped_range_mut(range.clone());
                let mut out = view.slice(..);
                for upload in *parcel {
                    let mut next;
                    (next, out) = out.split_at(upload.size as usize);
                    next.copy_from_slice(match &upload.source {
                        Source::Field {
                            binding,
                            data,
                            piece,
                        } => binding.bytes(*data, piece.clone(), &mut scratch),
                        Source::Bytes(bytes) => bytes,
                    });
                }
            }
        });
        Ok(())
    }

    /// Comes before the submit of anything that was staged.
    pub fn close(&self) {
        let Chunks { open, closed, .. } = &mut *self.chunks();
        open.iter().for_each(|chunk| chunk.buffer.raw().unmap());
        closed.append(open);
    }

    /// Comes after all of those submits. Chunks return to the pool once the GPU has read them.
    pub fn recall(&self) {
        for chunk in self.chunks().closed.drain(..) {
            let (buffer, pool) = (chunk.buffer.clone(), self.pool.clone());
            buffer.raw().map_async(MapMode::Write, .., move |mapped| {
                if mapped.is_ok() {
                    pool.give_back(chunk);
                }
            });
        }
    }

    /// Instead of [`recall`](Self::recall), if some of those submits are left for later in the frame.
    pub fn hold(&self) {
        let Chunks { closed, held, .. } = &mut *self.chunks();
        held.append(closed);
    }

    /// Comes after every submit of the frame.
    pub fn end_frame(&self) {
        let mut held = std::mem::take(&mut self.chunks().held);
        self.chunks().closed.append(&mut held);
        self.recall();
        self.pool.end_frame();
    }

    fn chunks(&self) -> MutexGuard<'_, Chunks> {
        self.chunks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
