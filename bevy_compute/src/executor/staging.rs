//! Mappable buffers that are used again from frame to frame, and dropped when they no longer are.
//!
//! wgpu's `StagingBelt` only uploads, never gives memory back, and panics when it cannot allocate.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wgpu::{BufferUsages, MAP_ALIGNMENT, MapMode};

use super::{
    IDLE_FRAMES,
    device::{Device, GpuBuffer},
};
use crate::ComputeError;

const MIN_CHUNK: u64 = 64 << 10;
/// Only a single larger field gets a larger chunk.
pub(super) const MAX_CHUNK: u64 = 64 << 20;

pub(super) struct Chunk {
    pub buffer: GpuBuffer,
    pub used: u64,
    idle_frames: u32,
}

#[derive(Clone)]
pub(super) struct StagingPool {
    usage: BufferUsages,
    free: Arc<Mutex<Vec<Chunk>>>,
}

impl StagingPool {
    pub fn new(mode: MapMode) -> Self {
        let usage = match mode {
            MapMode::Write => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            MapMode::Read => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        };
        Self {
            usage,
            free: Arc::default(),
        }
    }

    /// Takes `size` bytes from the last of the `open` chunks, first adding one if that is full.
    /// `expected` is about how much will be taken in all. Returns the chunk's index and the offset.
    pub fn reserve(
        &self,
        open: &mut Vec<Chunk>,
        size: u64,
        expected: u64,
        device: &Device,
    ) -> Result<(usize, u64), ComputeError> {
        loop {
            if let Some(chunk) = open.last_mut() {
                let offset = chunk.used.next_multiple_of(MAP_ALIGNMENT);
                if offset + size <= chunk.buffer.size() {
                    chunk.used = offset + size;
                    return Ok((open.len() - 1, offset));
                }
            }
            // Doubling keeps the chunks few when the bytes come in many small lots.
            let so_far: u64 = open.iter().map(|chunk| chunk.used).sum();
            let wanted = expected.max(so_far).clamp(MIN_CHUNK, MAX_CHUNK).max(size);
            open.push(self.take(wanted, device)?);
        }
    }

    fn take(&self, wanted: u64, device: &Device) -> Result<Chunk, ComputeError> {
        let wanted = wanted.min(device.limits.max_buffer_size & !3);
        let mut free = self.free();
        // A much larger chunk is left alone, or small work would keep it alive.
        let fitting = (free.iter().enumerate())
            .filter(|(_, chunk)| (wanted..=4 * wanted).contains(&chunk.buffer.size()))
            .min_by_key(|(_, chunk)| chunk.buffer.size());
        if let Some((index, _)) = fitting {
            return Ok(free.remove(index));
        }
        drop(free);

        let size = with_room_to_grow(wanted).min(device.limits.max_buffer_size & !3);
        let buffer = device.create_buffer("bevy_compute staging", size, self.usage)?;
        Ok(Chunk {
            buffer,
            used: 0,
            idle_frames: 0,
        })
    }

    /// An upload chunk must come back mapped, and a download chunk unmapped.
    pub fn give_back(&self, chunk: Chunk) {
        self.free().insert(
            0,
            Chunk {
                used: 0,
                idle_frames: 0,
                ..chunk
            },
        );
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

/// Rounds up by at most a quarter, so that slow growth does not need a new buffer each frame.
fn with_room_to_grow(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(16))
}
