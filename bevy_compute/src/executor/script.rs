//! A wave's wgpu calls, held back until nothing about the wave can fail any more.

use std::sync::Arc;

use wgpu::{BindGroup, CommandBuffer, ComputePipeline};

use super::{
    batch::Batch,
    copies::Copies,
    device::{Device, GpuBuffer},
    image_download::TexelCopy,
    pipelines::PassName,
    textures::copy_texture,
};

/// One dispatch.
pub(super) struct Call {
    pub pipeline: ComputePipeline,
    pub group: BindGroup,
    pub workgroups: Workgroups,
}

pub(super) enum Workgroups {
    /// So many in each of so many layers.
    Count(u32, u32),
    Indirect(GpuBuffer, u64),
}

pub(super) enum Line {
    Copies(Copies),
    /// Shared, as a repeat says the same again.
    Calls(Arc<PassName>, Arc<[Call]>),
    /// A dispatch that stands for copies.
    Moves(Call),
    CopyTexture {
        from: wgpu::Texture,
        to: wgpu::Texture,
    },
    CopyTexels(Vec<TexelCopy>),
    Custom(CommandBuffer),
}

#[derive(Default)]
pub(super) struct Script(Vec<Line>);

impl Script {
    pub fn push(&mut self, line: Line) {
        match &line {
            Line::Copies(copies) if copies.is_empty() => {}
            Line::Calls(_, calls) if calls.is_empty() => {}
            _ => self.0.push(line),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    pub fn dispatches(&self) -> u64 {
        self.0
            .iter()
            .map(|line| {
                if let Line::Calls(_, calls) = line {
                    calls.len() as u64
                } else {
                    0
                }
            })
            .sum()
    }

    pub fn encode(self, label: &str, batch: &mut Batch, device: &Device) {
        let mut lines = self.0.into_iter().peekable();
        while let Some(line) = lines.next() {
            match line {
                Line::Copies(copies) => copies.encode(batch.encoder(device)),
                Line::CopyTexture { from, to } => copy_texture(&from, &to, batch.encoder(device)),
                Line::CopyTexels(copies) => copies
                    .iter()
                    .for_each(|copy| copy.encode(batch.encoder(device))),
                Line::Custom(commands) => batch.insert(commands),
                Line::Moves(call) => {
                    call.encode(&mut begin_pass(label, None, batch, device), device)
                }
                Line::Calls(ref name, _) => {
                    let (name, timestamps) = (name.clone(), batch.probed.time(name, device));
                    // Timestamps are written between passes.
                    let is_timed = timestamps.is_some();
                    let joins = |line: &Line| matches!(line, Line::Calls(next, _) if !is_timed || Arc::ptr_eq(next, &name));
                    let (mut pass, mut line) =
                        (begin_pass(label, timestamps, batch, device), Some(line));
                    while let Some(Line::Calls(_, calls)) = line {
                        calls.iter().for_each(|call| call.encode(&mut pass, device));
                        line = lines.next_if(joins);
                    }
                }
            }
        }
    }
}

fn begin_pass<'a>(
    label: &str,
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
    batch: &'a mut Batch,
    device: &Device,
) -> wgpu::ComputePass<'a> {
    let descriptor = wgpu::ComputePassDescriptor {
        label: Some(label),
        timestamp_writes,
    };
    batch.encoder(device).begin_compute_pass(&descriptor)
}

impl Call {
    fn encode(&self, pass: &mut wgpu::ComputePass, device: &Device) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        match &self.workgroups {
            Workgroups::Indirect(buffer, offset) => {
                pass.dispatch_workgroups_indirect(buffer.raw(), *offset)
            }
            // Past the limit of one axis, fold into rows. The shader unfolds them.
            Workgroups::Count(count, layers) => {
                let rows = count.div_ceil(device.limits.max_compute_workgroups_per_dimension);
                pass.dispatch_workgroups(count.div_ceil(rows), rows, *layers);
            }
        }
    }
}
