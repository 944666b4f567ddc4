//! Writes bytes into staging memory, on several threads if they are many.

use std::{
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use wgpu::{BufferUsages, MAP_ALIGNMENT, MapMode};

use super::{
    copies::{Copies, Place},
    device::{Device, GpuBuffer},
    group::Runs,
    pool::{Chunk, Pool, Room},
    prestaged::Prestaged,
    submission::Submit,
};
use crate::{
    ComputeError,
    declare::{layout::Binding, staging::Stager},
    parallel::{self, GRAIN, JOB_COST},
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
    /// That piece of each run's field, one after another.
    Field {
        binding: &'a Binding,
        index: usize,
        runs: Runs<'a>,
        piece: Range<usize>,
    },
    Bytes(&'a [u8]),
}

impl Upload<'_> {
    fn cost(&self) -> u64 {
        match &self.source {
            Source::Field { runs, .. } => self.size + (runs.len() * JOB_COST / 2) as u64,
            Source::Bytes(_) => self.size,
        }
    }

    /// Calls `write` with its bytes, in order.
    fn read(&self, scratch: &mut Vec<u8>, mut write: impl FnMut(&[u8])) {
        match &self.source {
            Source::Bytes(bytes) => write(bytes),
            Source::Field {
                binding,
                index,
                runs,
                piece,
            } => {
                let (offset, size) = (
                    piece.start * binding.shape.stride,
                    binding.shape.bytes(piece.len()),
                );
                for (member, &data) in runs.members.iter().zip(runs.data) {
                    write(match member.run.snapshot(*index) {
                        Some(snapshot) => &snapshot[offset..][..size],
                        None => binding.bytes(data, piece.clone(), scratch),
                    });
                }
            }
        }
    }
}

/// Its clones are the same one, so that several threads can stage at once.
#[derive(Clone)]
pub(super) struct Uploader {
    pool: Pool,
    chunks: Arc<Mutex<Chunks>>,
    pub stager: Arc<dyn Stager>,
}

#[derive(Default)]
struct Chunks {
    open: Vec<Chunk>,
    /// Unmapped, for commands that are about to be submitted.
    closed: Vec<Chunk>,
}

impl Uploader {
    pub fn new(device: &Device) -> Self {
        let pool = Pool::new(
            "bevy_compute uploads",
            BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
        );
        Self {
            stager: Arc::new((pool.clone(), device.clone())),
            pool,
            chunks: Arc::default(),
        }
    }

    /// Stages `uploads`, and adds the copies that deliver them. Returns their bytes.
    pub fn stage(
        &self,
        uploads: &[Upload],
        device: &Device,
        copies: &mut Copies,
    ) -> Result<u64, ComputeError> {
        let total: u64 = uploads.iter().map(|upload| upload.size).sum();
        let mut parcels: Vec<(GpuBuffer, Range<u64>, &[Upload])> = Vec::new();
        let (mut rest, mut remaining) = (uploads, total);
        while !rest.is_empty() {
            let (mut count, mut size, mut cost) = (0, 0, 0);
            while count < rest.len() && cost < GRAIN as u64 {
                size += rest[count].size;
                cost += rest[count].cost();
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

        let cost: u64 = uploads.iter().map(Upload::cost).sum();
        parallel::map_parts(&mut parcels, cost as usize, |parcels| {
            let mut scratch = Vec::new();
            for (buffer, range, parcel) in parcels {
                let mut view = buffer.raw().get_mapped_range_mut(range.clone());
                let (mut out, mut offset) = (view.slice(..), 0);
                for upload in *parcel {
                    upload.read(&mut scratch, |bytes| {
                        out.slice(offset..offset + bytes.len())
                            .copy_from_slice(bytes);
                        offset += bytes.len();
                    });
                }
            }
        });
        Ok(total)
    }

    /// Takes over memory whose copy is about to be recorded.
    pub fn adopt(&self, staged: &Prestaged) {
        if let Some(chunk) = staged.take_chunk() {
            chunk.buffer.raw().unmap();
            self.chunks().closed.push(chunk);
        }
    }

    /// Comes before the submit of anything that was staged.
    pub fn close(&self) {
        let Chunks { open, closed, .. } = &mut *self.chunks();
        open.iter().for_each(|chunk| chunk.buffer.raw().unmap());
        closed.append(open);
    }

    /// Returns what must be called after all of those submits. Chunks then return to the pool once the
    /// GPU has read them.
    pub fn recall(&self) -> Submit {
        let (closed, pool) = (std::mem::take(&mut self.chunks().closed), self.pool.clone());
        Box::new(move || {
            for chunk in closed {
                let (buffer, pool) = (chunk.buffer.clone(), pool.clone());
                buffer.raw().map_async(MapMode::Write, .., move |mapped| {
                    if mapped.is_ok() {
                        pool.give_back(chunk);
                    }
                });
            }
        })
    }

    pub fn end_frame(&self) {
        self.pool.end_frame();
    }

    fn chunks(&self) -> MutexGuard<'_, Chunks> {
        self.chunks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
