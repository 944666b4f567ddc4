//! All the GPU memory of one job type.

use wgpu::BufferUsages;

use super::{
    IDLE_FRAMES,
    arena::Arena,
    bind_groups::BindGroups,
    copies::Copies,
    device::{Device, GpuBuffer},
};
use crate::{ComputeError, declare::layout::JobLayout};

pub(crate) struct Storage {
    /// By binding.
    pub(super) arenas: Vec<Arena>,
    pub(super) params: Params,
    pub(super) bind_groups: BindGroups,
}

impl Storage {
    pub fn new(layout: &JobLayout, device: &Device) -> Self {
        Self {
            arenas: layout
                .bindings
                .iter()
                .map(|binding| Arena::new(binding, device))
                .collect(),
            params: Params::default(),
            bind_groups: BindGroups::default(),
        }
    }

    pub fn holds(&self, slot: u32) -> bool {
        self.arenas.iter().any(|arena| arena.find(slot).is_some())
    }

    /// Safe with runs in flight: whatever takes the memory over comes later on the queue.
    pub fn free(&mut self, slot: u32) {
        self.arenas.iter_mut().for_each(|arena| arena.free(slot));
    }

    pub(super) fn end_frame(&mut self, device: &Device, moves: &mut Copies) {
        self.arenas
            .iter_mut()
            .for_each(|arena| arena.end_frame(device, moves));
        self.params.end_frame();
        self.bind_groups.end_frame();
    }
}

/// The buffer that holds job tables, and the uniforms of jobs that run alone. Each pass refills it.
#[derive(Default)]
pub(super) struct Params {
    buffer: Option<GpuBuffer>,
    sparse_frames: u32,
}

impl Params {
    const MIN_BYTES: u64 = 4 << 10;

    pub fn reserve(&mut self, bytes: u64, device: &Device) -> Result<GpuBuffer, ComputeError> {
        let size = bytes.max(Self::MIN_BYTES).next_power_of_two();
        let buffer = match self.buffer.take().filter(|buffer| buffer.size() >= bytes) {
            Some(buffer) => buffer,
            None => {
                let usage = BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST;
                device.create_buffer("bevy_compute job tables", size, usage)?
            }
        };
        if buffer.size() <= 4 * size {
            self.sparse_frames = 0;
        }
        Ok(self.buffer.insert(buffer).clone())
    }

    fn end_frame(&mut self) {
        self.sparse_frames += 1;
        if self.sparse_frames >= IDLE_FRAMES {
            *self = Self::default();
        }
    }
}
