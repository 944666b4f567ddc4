//! Goes through a plan for a group of runs, one step for all of them at a time.

use std::sync::Arc;

use bevy::{ecs::world::World, platform::collections::HashMap};

use super::{
    Supplies,
    copies::{Copies, Slice},
    device::{Device, refused},
    meshes::MeshWrite,
    places::{Seat, Where},
    pool::Room,
    script::{Call, Line, Script},
};
use crate::{
    ComputeError, ComputePlacement,
    declare::{
        custom::{Exposed, GpuSlice, PassContext},
        plan::{Dispatch, Op},
    },
    panics::caught,
};

#[derive(Default)]
pub(super) struct Planned {
    /// What must be copied before the script.
    pub setup: Copies,
    pub script: Script,
    pub mesh_writes: Vec<MeshWrite>,
}

pub(super) struct Steps<'a, 's> {
    pub at: Where<'a>,
    pub device: &'a Device,
    pub supplies: &'s mut Supplies,
    /// The Compute World, for custom passes.
    world: &'s mut World,
    placement: ComputePlacement,
    /// What must be copied before the first step.
    pub setup: Copies,
    script: Script,
    mesh_writes: Vec<MeshWrite>,
    /// By kernel and homes, so that a repeat prepares a dispatch at most once for each way round.
    prepared: HashMap<(usize, Vec<usize>), Arc<[Call]>>,
    has_run: Vec<bool>,
}

impl<'a, 's> Steps<'a, 's> {
    pub fn new(
        at: Where<'a>,
        device: &'a Device,
        supplies: &'s mut Supplies,
        world: &'s mut World,
        placement: ComputePlacement,
    ) -> Self {
        Self {
            has_run: vec![false; at.group.kernels.len()],
            at,
            device,
            supplies,
            world,
            placement,
            setup: Copies::default(),
            script: Script::default(),
            mesh_writes: Vec::new(),
            prepared: HashMap::default(),
        }
    }

    /// Afterwards every field's data is in its own memory again.
    pub fn run(mut self) -> Result<Planned, ComputeError> {
        self.ops(&self.at.group.plan.ops)?;
        for binding in 0..self.at.homes.len() {
            // Whichever binding has its data in this one's memory trades places with it.
            let squatter = self
                .at
                .homes
                .iter()
                .position(|&home| home == binding)
                .unwrap_or(binding);
            if squatter != binding {
                self.exchange(binding, squatter)?;
                self.at.homes.swap(binding, squatter);
            }
        }
        Ok(Planned {
            setup: self.setup,
            script: self.script,
            mesh_writes: self.mesh_writes,
        })
    }

    fn ops(&mut self, ops: &[Op]) -> Result<(), ComputeError> {
        for op in ops {
            match *op {
                Op::Dispatch(ref dispatch) => self.dispatch(dispatch)?,
                Op::Repeat(count, ref body) => (0..count).try_for_each(|_| self.ops(body))?,
                Op::Swap(a, b) => self.at.homes.swap(a, b),
                Op::Copy { from, to } => self.copy(&self.at.slices(from)?, &self.at.slices(to)?)?,
                Op::CopyFrom { source, to } => {
                    let memory = self.at.memory;
                    let sources = self
                        .at
                        .seats()
                        .filter_map(|seat| self.at.member(seat).source(source));
                    let sources: Vec<_> = sources
                        .filter_map(|source| memory.plain(source.job, source.binding))
                        .collect();
                    self.copy(&sources, &self.at.slices(to)?)?;
                }
                Op::Clear(binding) => {
                    let mut copies = Copies::default();
                    self.at
                        .slices(binding)?
                        .iter()
                        .for_each(|slice| copies.zero(slice.place(), slice.bytes()));
                    self.copy_apart(copies)?;
                }
                Op::WriteMesh { from, mesh } => self.write_mesh(from, mesh)?,
                Op::Custom(index) => self
                    .at
                    .seats()
                    .try_for_each(|seat| self.custom(seat, index))?,
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, dispatch: &Dispatch) -> Result<(), ComputeError> {
        if std::mem::replace(&mut self.has_run[dispatch.kernel], true) && dispatch.once {
            return Ok(());
        }
        let key = (dispatch.kernel, self.at.homes.clone());
        let calls = match self.prepared.get(&key) {
            Some(calls) => calls.clone(),
            None => {
                let calls = self.calls(dispatch)?.into();
                self.prepared.entry(key).or_insert(calls).clone()
            }
        };
        self.script
            .push(Line::Copies(self.indirect_copies(dispatch, &calls)));
        self.script.push(Line::Calls(
            self.at.group.kernels[dispatch.kernel].name.clone(),
            calls,
        ));
        Ok(())
    }

    fn copy(&mut self, from: &[Slice], to: &[Slice]) -> Result<(), ComputeError> {
        // wgpu cannot copy within one buffer.
        if from
            .iter()
            .zip(to)
            .any(|(from, to)| from.buffer.id() == to.buffer.id())
        {
            return self.copy_through_scratch(from, Copies::default(), to);
        }
        self.copy_apart(direct(from, to))
    }

    fn copy_apart(&mut self, copies: Copies) -> Result<(), ComputeError> {
        self.supplies
            .copy_apart(copies, &mut self.script, self.device)
    }

    /// `meanwhile` is done when `from` has been saved, and before `to` is written.
    fn copy_through_scratch(
        &mut self,
        from: &[Slice],
        meanwhile: Copies,
        to: &[Slice],
    ) -> Result<(), ComputeError> {
        let (mut save, mut restore) = (Copies::default(), Copies::default());
        let mut expected = from.iter().map(Slice::bytes).sum();
        for (from, to) in from.iter().zip(to) {
            let size = from.bytes();
            let (buffer, offset) = self.supplies.scratch.reserve(
                Room {
                    size,
                    align: 4,
                    expected,
                },
                self.device,
            )?;
            save.copy(from.place(), (&buffer, offset), size);
            restore.copy((&buffer, offset), to.place(), size);
            expected -= size;
        }
        self.supplies.scratch.release();
        [save, meanwhile, restore]
            .into_iter()
            .try_for_each(|copies| self.copy_apart(copies))
    }

    /// Exchanges the contents of the memory that two bindings have their data in.
    fn exchange(&mut self, a: usize, b: usize) -> Result<(), ComputeError> {
        if !self.at.group.layout.bindings[a].is_image() {
            let (a, b) = (self.at.slices(a)?, self.at.slices(b)?);
            return self.copy_through_scratch(&a, direct(&b, &a), &b);
        }
        for Seat { span, .. } in self.at.seats() {
            if let Some((a, b)) = self.at.texture(span, a).zip(self.at.texture(span, b)) {
                let spare = a.spare(self.device)?;
                for (from, to) in [(&a.raw, &spare), (&b.raw, &a.raw), (&spare, &b.raw)] {
                    self.script.push(Line::CopyTexture {
                        from: from.clone(),
                        to: to.clone(),
                    });
                }
            }
        }
        Ok(())
    }

    fn write_mesh(&mut self, from: usize, mesh: usize) -> Result<(), ComputeError> {
        let mut copies = Copies::default();
        for (seat, slice) in self
            .at
            .seats()
            .zip(self.at.slices(from)?)
            .filter(|(_, slice)| slice.len > 0)
        {
            let (mesh, bytes) = (
                self.at.member(seat).run.inputs().meshes[mesh],
                slice.bytes(),
            );
            let buffer = self
                .supplies
                .meshes
                .buffer((mesh, self.placement), bytes, self.device)?;
            copies.copy(slice.place(), (&buffer, 0), bytes);
            self.mesh_writes.push(MeshWrite {
                mesh,
                buffer,
                bytes,
                placement: self.placement,
            });
        }
        self.script.push(Line::Copies(copies));
        Ok(())
    }

    /// It gets an encoder of its own, so that a mistake in it fails this run and not the frame's.
    fn custom(&mut self, seat: Seat, index: usize) -> Result<(), ComputeError> {
        let (at, layout) = (&self.at, self.at.group.layout);
        let exposed = layout.shared.iter().filter_map(|binding| {
            let buffer = at.slice(seat, binding).map(|slice| {
                Exposed::Buffer(GpuSlice {
                    buffer: slice.buffer.raw().clone(),
                    len: slice.len as usize,
                    bytes: slice.bytes(),
                })
            });
            let exposed = buffer.or_else(|| {
                Some(Exposed::Texture(
                    at.texture(seat.span, binding)?.raw.clone(),
                ))
            })?;
            Some((layout.bindings[binding].field().position, exposed))
        });
        let (device, world) = (&self.device.raw, &mut *self.world);
        let recorded = self.device.checked(|| {
            let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor {
                label: Some(&layout.name),
            });
            let mut context = PassContext {
                device,
                encoder: &mut encoder,
                world,
                job: at.group.job_type,
                exposed: exposed.collect(),
            };
            let pass = &at.member(seat).run.inputs().customs[index];
            caught(|| pass(&mut context))
                .unwrap_or_else(|panic| Err(panic.into()))
                .map(|()| encoder.finish())
        });
        let failed = |error| layout.invalid_passes(format!("a custom pass failed: {error}"));
        self.script
            .push(Line::Custom(recorded.map_err(refused)?.map_err(failed)?));
        Ok(())
    }
}

fn direct(from: &[Slice], to: &[Slice]) -> Copies {
    let mut copies = Copies::default();
    from.iter()
        .zip(to)
        .for_each(|(from, to)| copies.copy(from.place(), to.place(), from.bytes()));
    copies
}
