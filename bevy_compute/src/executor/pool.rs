//! Buffers that are used again from frame to frame, and dropped when they no longer are.
//!
//! wgpu's `StagingBelt` only uploads, never gives memory back, and panics when it cannot allocate.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wgpu::BufferUsages;

use super::{
    IDLE_FRAMES,
    device::{Device, GpuBuffer},
};
use crate::ComputeError;

const MIN_CHUNK: u64 = 64 << 10;
/// Only a single larger reservation gets a larger chunk.
pub(super) const MAX_CHUNK: u64 = 64 << 20;

pub(super) struct Chunk {
    pub buffer: GpuBuffer,
    pub used: u64,
    idle_frames: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Room {
    pub size: u64,
    pub align: u64,
    /// About how much will be reserved from now on, this included.
    pub expected: u64,
}

#[derive(Clone)]
pub(super) struct Pool {
    label: &'static str,
    usage: BufferUsages,
    free: Arc<Mutex<Vec<Chunk>>>,
}

impl Pool {
    pub fn new(label: &'static str, usage: BufferUsages) -> Self {
        Self {
            label,
            usage,
            free: Arc::default(),
        }
    }

    /// Takes room from the last of the `open` chunks, first adding one if that is full. Returns the
    /// chunk's index and the offset.
    pub fn reserve(
        &self,
        open: &mut Vec<Chunk>,
        room: Room,
        device: &Device,
    ) -> Result<(usize, u64), ComputeError> {
        let fits = |chunk: &Chunk| {
            chunk.used.next_multiple_of(room.align) + room.size <= chunk.buffer.size()
        };
        if !open.last().is_some_and(fits) {
            // Doubling keeps the chunks few when the bytes come in many small lots.
            let so_far: u64 = open.iter().map(|chunk| chunk.used).sum();
            let limit = match self.usage.contains(BufferUsages::STORAGE) {
                true => device.max_storage_bytes(),
                false => device.limits.max_buffer_size & !15,
            };
            let wanted = room
                .expected
                .max(so_far.min(MAX_CHUNK / 16))
                .clamp(MIN_CHUNK, MAX_CHUNK)
                .min(limit)
                .max(room.size);
            let size = with_room_to_grow(wanted).min(limit).max(wanted);
            open.push(
                self.take(wanted)
                    .map_or_else(|| self.create(size, device), Ok)?,
            );
        }
        let index = open.len() - 1;
        let offset = open[index].used.next_multiple_of(room.align);
        open[index].used = offset + room.size;
        Ok((index, offset))
    }

    /// A much larger chunk is left alone, or small work would keep it alive.
    fn take(&self, wanted: u64) -> Option<Chunk> {
        let mut free = self.free();
        let (index, _) = (free.iter().enumerate())
            .filter(|(_, chunk)| (wanted..=4 * wanted).contains(&chunk.buffer.size()))
            .min_by_key(|(_, chunk)| (chunk.buffer.size(), chunk.buffer.id()))?;
        Some(free.swap_remove(index))
    }

    fn create(&self, size: u64, device: &Device) -> Result<Chunk, ComputeError> {
        Ok(Chunk {
            buffer: device.create_buffer(self.label, size, self.usage)?,
            used: 0,
            idle_frames: 0,
        })
    }

    /// An upload chunk must come back mapped, and any other unmapped.
    pub fn give_back(&self, chunk: Chunk) {
        self.free().push(Chunk {
            used: 0,
            idle_frames: 0,
            ..chunk
        });
    }

    pub fn end_frame(&self) {
        self.free().retain_mut(|chunk| {
            chunk.idle_frames += 1;
            chunk.idle_frames < IDLE_FRAMES
        });
    }

    fn free(&self) -> MutexGuard<'_, Vec<Chunk>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// GPU memory for the commands of one wave. Those recorded later can have it again, as they come
/// later on the queue.
pub(super) struct Scratch {
    pool: Pool,
    open: Vec<Chunk>,
}

impl Scratch {
    pub fn new(label: &'static str, usage: BufferUsages) -> Self {
        Self {
            pool: Pool::new(label, usage | BufferUsages::COPY_DST),
            open: Vec::new(),
        }
    }

    pub fn reserve(
        &mut self,
        room: Room,
        device: &Device,
    ) -> Result<(GpuBuffer, u64), ComputeError> {
        let (chunk, offset) = self.pool.reserve(&mut self.open, room, device)?;
        Ok((self.open[chunk].buffer.clone(), offset))
    }

    /// A buffer that nothing else has until the next release.
    pub fn whole(&mut self, size: u64, device: &Device) -> Result<GpuBuffer, ComputeError> {
        let (mut own, room) = (
            Vec::new(),
            Room {
                size,
                align: 4,
                expected: size,
            },
        );
        let (chunk, _) = self.pool.reserve(&mut own, room, device)?;
        let buffer = own[chunk].buffer.clone();
        self.open.append(&mut own);
        Ok(buffer)
    }

    pub fn release(&mut self) {
        self.open
            .drain(..)
            .for_each(|chunk| self.pool.give_back(chunk));
    }

    pub fn end_frame(&self) {
        self.pool.end_frame();
    }
}

/// Rounds up by at most a quarter, so that slow growth does not need a new buffer each frame.
fn with_room_to_grow(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(16))
}
