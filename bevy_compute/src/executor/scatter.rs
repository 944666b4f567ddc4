//! Does many small copies as one dispatch. As commands, each would take a barrier and microseconds.

use std::collections::BTreeMap;

use wgpu::{BindGroupLayout, BufferUsages, ComputePipeline};

use super::{
    Supplies,
    bind_groups::Resource,
    copies::{BufferCopy, Copies},
    device::{Device, GpuBuffer, refused},
    pool::Scratch,
    script::{Call, Line, Script, Workgroups},
    upload::in_pieces,
};
use crate::ComputeError;

/// Fewer copies than this between two buffers are quicker as commands, and so are larger ones.
const FEWEST: usize = 32;
const MAX_BYTES: u64 = 64 << 10;

/// As the shader has them.
const MOVES_IN_A_WORKGROUP: usize = 8;
const NOWHERE: u32 = u32::MAX;

/// A longer copy is cut up, to give the GPU enough to do at once.
const MOVE_WORDS: u32 = 256;
/// Keeps a table within what any device can bind.
const MAX_MOVES: usize = 1 << 18;

pub(super) struct Scatter {
    /// Compiled when it is first needed, which in most apps is never.
    kernel: Option<(ComputePipeline, BindGroupLayout)>,
    tables: Scratch,
    /// Shaders cannot bind staging memory, so this stands in for it.
    stand_ins: Scratch,
}

/// What a shader binds for a buffer, and the byte of that buffer at which it starts.
struct Bound {
    buffer: GpuBuffer,
    start: u64,
    /// Set if it is a stand-in.
    stands_for: Option<(GpuBuffer, u64)>,
}

impl Scatter {
    pub fn new() -> Self {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        Self {
            kernel: None,
            tables: Scratch::new("bevy_compute moves", usage),
            stand_ins: Scratch::new("bevy_compute moved data", usage),
        }
    }

    pub fn end_frame(&self) {
        self.tables.end_frame();
        self.stand_ins.end_frame();
    }

    fn kernel(
        &mut self,
        device: &Device,
    ) -> Result<(ComputePipeline, BindGroupLayout), ComputeError> {
        let compile = || {
            let pipeline = device
                .raw
                .create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                    label: Some("bevy_compute scatter"),
                    layout: None,
                    module: &device
                        .raw
                        .create_shader_module(wgpu::include_wgsl!("scatter.wgsl")),
                    entry_point: None,
                    compilation_options: Default::default(),
                    cache: None,
                });
            let layout = pipeline.get_bind_group_layout(0);
            (pipeline, layout)
        };
        let kernel = self
            .kernel
            .take()
            .map_or_else(|| device.checked(compile).map_err(refused), Ok)?;
        Ok(self.kernel.insert(kernel).clone())
    }

    /// `None` if the device could not bind it. `ranges` are where it is used, as offsets and sizes.
    fn bind(
        &mut self,
        buffer: &GpuBuffer,
        ranges: impl Iterator<Item = (u64, u64)>,
        device: &Device,
    ) -> Result<Option<Bound>, ComputeError> {
        if buffer.raw().usage().contains(BufferUsages::STORAGE) {
            return Ok(Some(Bound {
                buffer: buffer.clone(),
                start: 0,
                stands_for: None,
            }));
        }
        let (start, end) = ranges.fold((u64::MAX, 0), |(start, end), (offset, size)| {
            (start.min(offset), end.max(offset + size))
        });
        let size = end - start;
        if size > device.max_storage_bytes() {
            return Ok(None);
        }
        let stand_in = self.stand_ins.whole(size, device)?;
        Ok(Some(Bound {
            buffer: stand_in,
            start,
            stands_for: Some((buffer.clone(), size)),
        }))
    }
}

impl Supplies {
    /// Adds copies that do not depend on each other, and so can be done in any order. Where those go
    /// to staging memory, nothing else may lie between them.
    pub(super) fn copy_apart(
        &mut self,
        copies: Copies,
        script: &mut Script,
        device: &Device,
    ) -> Result<(), ComputeError> {
        if copies.0.len() < FEWEST {
            script.push(Line::Copies(copies));
            return Ok(());
        }
        let (mut commands, mut by_route) = (Copies::default(), BTreeMap::<_, Vec<_>>::new());
        for copy in copies.0 {
            let route = (
                copy.to.0.id(),
                copy.from.as_ref().map(|(buffer, _)| buffer.id()),
            );
            if copy.size > MAX_BYTES {
                &mut commands.0
            } else {
                by_route.entry(route).or_default()
            }
            .push(copy);
        }
        let mut routes: Vec<_> = by_route.into_values().collect();
        routes
            .iter_mut()
            .filter(|route| route.len() < FEWEST)
            .for_each(|route| commands.0.append(route));
        routes.retain(|route| !route.is_empty());
        for arriving in routes.chunk_by(|a, b| a[0].to.0.id() == b[0].to.0.id()) {
            self.scatter_into(arriving, &mut commands, script, device)?;
        }
        // Last, as a stand-in is copied back with the gaps that these fill.
        script.push(Line::Copies(commands));
        Ok(())
    }

    /// `routes` all lead to one buffer. What a shader cannot do is added to `commands`.
    fn scatter_into(
        &mut self,
        routes: &[Vec<BufferCopy>],
        commands: &mut Copies,
        script: &mut Script,
        device: &Device,
    ) -> Result<(), ComputeError> {
        let written = routes.iter().flatten().map(|copy| (copy.to.1, copy.size));
        let Some(to) = self.scatter.bind(&routes[0][0].to.0, written, device)? else {
            commands.0.extend(routes.iter().flatten().cloned());
            return Ok(());
        };
        for route in routes {
            let read = route
                .iter()
                .filter_map(|copy| Some((copy.from.as_ref()?.1, copy.size)));
            let from = route[0]
                .from
                .as_ref()
                .map(|(buffer, _)| self.scatter.bind(buffer, read, device))
                .transpose()?;
            if matches!(from, Some(None)) {
                commands.0.extend_from_slice(route);
                continue;
            }
            let (from, mut before) = (from.flatten(), Copies::default());
            if let Some(Bound {
                buffer,
                start,
                stands_for: Some((staging, size)),
            }) = &from
            {
                before.copy((staging, *start), (buffer, 0), *size);
            }
            script.push(Line::Copies(before));
            let most = MAX_MOVES.min(device.max_storage_bytes() as usize / 16);
            for moves in moves_of(route, from.as_ref(), &to).chunks(most) {
                self.dispatch_moves(
                    moves,
                    from.as_ref().map(|from| &from.buffer),
                    &to.buffer,
                    script,
                    device,
                )?;
            }
        }
        let mut after = Copies::default();
        if let Some((staging, size)) = &to.stands_for {
            after.copy((&to.buffer, 0), (staging, to.start), *size);
        }
        script.push(Line::Copies(after));
        self.scatter.stand_ins.release();
        Ok(())
    }

    fn dispatch_moves(
        &mut self,
        moves: &[[u32; 3]],
        from: Option<&GpuBuffer>,
        to: &GpuBuffer,
        script: &mut Script,
        device: &Device,
    ) -> Result<(), ComputeError> {
        let words = [&[moves.len() as u32], moves.as_flattened()].concat();
        let size = 4 * words.len() as u64;
        let table = self.scatter.tables.whole(size, device)?;
        self.scatter.tables.release();
        let (uploads, mut copies) = (
            in_pieces(bytemuck::cast_slice(&words), (&table, 0)),
            Copies::default(),
        );
        self.uploader
            .stage(&uploads.collect::<Vec<_>>(), device, &mut copies)?;
        script.push(Line::Copies(copies));

        let (pipeline, layout) = self.scatter.kernel(device)?;
        let buffers = [&table, from.unwrap_or(&table), to].map(|buffer| Resource::Buffer {
            buffer,
            offset: 0,
            size: buffer.size(),
        });
        let bound: Vec<_> = (0..).zip(buffers).collect();
        script.push(Line::Moves(Call {
            pipeline,
            group: self
                .bind_groups
                .get(&layout, &bound, "bevy_compute scatter", device)?,
            workgroups: Workgroups::Count(moves.len().div_ceil(MOVES_IN_A_WORKGROUP) as u32, 1),
        }));
        Ok(())
    }
}

fn moves_of(route: &[BufferCopy], from: Option<&Bound>, to: &Bound) -> Vec<[u32; 3]> {
    let word = |bytes: u64| (bytes / 4) as u32;
    let mut moves = Vec::with_capacity(route.len());
    for copy in route {
        let read = copy
            .from
            .as_ref()
            .zip(from)
            .map(|((_, offset), from)| word(offset - from.start));
        let (written, count) = (word(copy.to.1 - to.start), word(copy.size));
        moves.extend((0..count).step_by(MOVE_WORDS as usize).map(|done| {
            [
                read.map_or(NOWHERE, |read| read + done),
                written + done,
                MOVE_WORDS.min(count - done),
            ]
        }));
    }
    moves
}
