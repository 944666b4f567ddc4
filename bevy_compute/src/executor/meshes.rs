//! Vertices on their way to a mesh.
//!
//! Bevy decides where a mesh's vertices are while it prepares the frame, which is after jobs are
//! recorded. So a job copies them to a buffer here, and the render graph takes them from there.

use bevy::{asset::AssetId, mesh::Mesh, platform::collections::HashMap};
use wgpu::BufferUsages;

use super::{
    IDLE_FRAMES,
    device::{Device, GpuBuffer},
};
use crate::{ComputeError, ComputePlacement};

pub(crate) struct MeshWrite {
    pub mesh: AssetId<Mesh>,
    pub buffer: GpuBuffer,
    pub bytes: u64,
    /// Where the job is that fills the buffer.
    pub placement: ComputePlacement,
}

#[derive(Default)]
pub(crate) struct Meshes {
    /// With the frames since each was used. Writes at one placement go over each other, in order.
    buffers: HashMap<(AssetId<Mesh>, ComputePlacement), (GpuBuffer, u32)>,
    /// This frame's, for the renderer's side to take.
    pub writes: Vec<MeshWrite>,
}

impl Meshes {
    pub(super) fn buffer(
        &mut self,
        key: (AssetId<Mesh>, ComputePlacement),
        bytes: u64,
        device: &Device,
    ) -> Result<GpuBuffer, ComputeError> {
        let buffer = match self
            .buffers
            .get(&key)
            .filter(|(buffer, _)| buffer.size() >= bytes)
        {
            Some((buffer, _)) => buffer.clone(),
            None => device.create_buffer(
                "bevy_compute vertices",
                bytes,
                BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            )?,
        };
        self.buffers.insert(key, (buffer.clone(), 0));
        Ok(buffer)
    }

    pub(super) fn end_frame(&mut self) {
        self.buffers.retain(|_, (_, idle_frames)| {
            *idle_frames += 1;
            *idle_frames < IDLE_FRAMES
        });
    }
}
