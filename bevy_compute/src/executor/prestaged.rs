//! Staging memory that is written before its upload is recorded.

use std::sync::{Arc, Mutex, PoisonError};

use wgpu::MAP_ALIGNMENT;

use super::{
    device::{Device, GpuBuffer},
    pool::{Chunk, Pool, Room},
};
use crate::declare::staging::{Staged, Stager, Write};

/// Bytes at the start of a buffer that is theirs until they are recorded.
pub(super) struct Prestaged {
    pub buffer: GpuBuffer,
    pub size: u64,
    /// Its device's.
    epoch: u64,
    chunk: Mutex<Option<Chunk>>,
    pool: Pool,
}

impl Prestaged {
    /// `None` if they were staged on an earlier device.
    pub fn on<'a>(device: &Device, staged: &'a Staged) -> Option<&'a Self> {
        staged
            .downcast_ref::<Self>()
            .filter(|staged| staged.epoch == device.epoch)
    }

    pub fn take_chunk(&self) -> Option<Chunk> {
        self.chunk
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
    }
}

impl Drop for Prestaged {
    fn drop(&mut self) {
        if let Some(unused) = self.take_chunk() {
            self.pool.give_back(unused);
        }
    }
}

impl Stager for (Pool, Device) {
    fn stage(&self, size: usize, fill: &mut dyn FnMut(Write)) -> Option<Staged> {
        let ((pool, device), size, mut own) = (self, size as u64, Vec::new());
        // Touching the staging memory of a lost device would panic.
        (size <= device.max_storage_bytes() && !device.is_lost()).then_some(())?;
        let room = Room {
            size,
            align: MAP_ALIGNMENT,
            expected: 0,
        };
        pool.reserve(&mut own, room, device).ok()?;
        let chunk = own.pop()?;
        let buffer = chunk.buffer.clone();
        fill(&|offset, bytes| {
            let range = offset as u64..(offset + bytes.len()) as u64;
            buffer
                .raw()
                .get_mapped_range_mut(range)
                .copy_from_slice(bytes);
        });
        Some(Arc::new(Prestaged {
            buffer,
            size,
            epoch: device.epoch,
            chunk: Mutex::new(Some(chunk)),
            pool: pool.clone(),
        }))
    }
}
