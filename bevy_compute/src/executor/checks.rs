//! Finds what is wrong with a run before any of it is recorded. wgpu would find most of it too,
//! but only at the submit, which would take every other job's work down with it.

use super::{
    Executor,
    device::Device,
    group::{Group, Member},
    image_download::ImageDownload,
    memory::Memory,
};
use crate::{
    ComputeError, ImageRegion,
    declare::{
        job::Kind,
        layout::{Binding, JobLayout},
        plan::{Dispatch, Extent, Inputs, Op},
        shape::MAX_FIELD_BYTES,
    },
    shader::rewrite::table::MAX_UNITS,
};

impl Executor {
    pub fn check(&self, group: Group, member: &Member) -> Result<(), ComputeError> {
        let check = Check {
            group,
            member,
            memory: &self.memory,
            device: &self.device,
        };
        group.plan.each_op(|op| check.op(op))?;
        (group.layout.staging & group.layout.shared)
            .iter()
            .try_for_each(|binding| {
                plan_image_download(
                    group.layout,
                    member.run.inputs(),
                    binding,
                    None,
                    &self.memory,
                    &self.device,
                )
                .map(drop)
            })
    }
}

/// `None` if the binding is not an image.
pub(super) fn plan_image_download(
    layout: &JobLayout,
    inputs: &Inputs,
    binding: usize,
    region: Option<ImageRegion>,
    memory: &Memory,
    device: &Device,
) -> Result<Option<ImageDownload>, ComputeError> {
    let Some((image, texture)) = inputs.image(binding).zip(memory.texture(inputs, binding)) else {
        return Ok(None);
    };
    let field = &layout.bindings[binding];
    let download = ImageDownload::new(binding, image, texture, region)
        .map_err(|problem| mismatch(field, problem))?;
    let (bytes, limit) = (
        download.largest_part(),
        device.limits.max_buffer_size.min(MAX_FIELD_BYTES),
    );
    if bytes > limit {
        return Err(ComputeError::TooLarge {
            field: field.name.clone(),
            bytes,
            limit,
        });
    }
    Ok(Some(download))
}

struct Check<'a> {
    group: Group<'a>,
    member: &'a Member,
    memory: &'a Memory,
    device: &'a Device,
}

impl Check<'_> {
    fn op(&self, op: &Op) -> Result<(), ComputeError> {
        match *op {
            Op::Dispatch(ref dispatch) => self.dispatch(dispatch),
            Op::Swap(a, b) => self.swap(a, b),
            Op::Copy { from, to } => self.copy(
                self.name(from),
                self.bytes(from),
                self.field(from).shape.stride,
                to,
            ),
            Op::CopyFrom { source, to } => self.member.source(source).map_or(Ok(()), |source| {
                let slice = self.memory.plain(source.job, source.binding);
                let slice = slice.ok_or_else(|| ComputeError::NotOnGpu {
                    field: source.name.clone(),
                })?;
                self.copy(&source.name, slice.bytes(), slice.shape.stride, to)
            }),
            Op::WriteMesh { from, mesh } => {
                let room = self
                    .member
                    .outside
                    .as_ref()
                    .map_or(0, |outside| outside.mesh_bytes[mesh]);
                fits(
                    (self.name(from), self.bytes(from)),
                    ("the mesh's vertices", room),
                )
            }
            Op::Repeat(..) | Op::Clear(_) | Op::Custom(_) => Ok(()),
        }
    }

    fn dispatch(&self, dispatch: &Dispatch) -> Result<(), ComputeError> {
        let interface = &self.group.kernels[dispatch.kernel].interface;
        let inputs = self.member.run.inputs();
        for used in &interface.images {
            if let Some(texture) = self.memory.texture(inputs, used.binding) {
                let checked = texture.check(used, dispatch.mip(used.binding), self.device);
                checked.map_err(|problem| mismatch(self.field(used.binding), problem))?;
            }
        }
        if !self.group.layout.shared.is_empty() {
            self.aliases(dispatch)?;
        }
        if let Extent::Indirect(arguments) = dispatch.extent
            && self.bytes(arguments) < 12
        {
            return self.invalid(format!(
                "`{}` is too small to hold three workgroup counts",
                self.name(arguments)
            ));
        }

        let items = self
            .group
            .items(dispatch)?
            .of(&self.member.run, self.memory, |binding| {
                self.member.run.lens[binding]
            });
        if interface.units(items) > MAX_UNITS || items.max_element() == u32::MAX {
            return self.invalid(format!(
                "{items} items are more than one dispatch can run; split them up"
            ));
        }
        Ok(())
    }

    /// One dispatch cannot both write something and have it bound a second time.
    fn aliases(&self, dispatch: &Dispatch) -> Result<(), ComputeError> {
        let interface = &self.group.kernels[dispatch.kernel].interface;
        let inputs = self.member.run.inputs();
        let all = || interface.buffers.iter().chain(&interface.images);
        for written in all().filter(|used| used.writes()) {
            for other in all().filter(|other| other.binding != written.binding) {
                let vecs = inputs.vec(written.binding).zip(inputs.vec(other.binding));
                let textures = [written, other].map(|used| {
                    let texture = self.memory.texture(inputs, used.binding)?;
                    Some((
                        texture.id,
                        texture.levels(used.ty, dispatch.mip(used.binding)),
                    ))
                });
                if vecs.is_some_and(|(a, b)| a.id == b.id)
                    || matches!(textures, [Some((a, x)), Some((b, y))] if a == b && x.start < y.end && y.start < x.end)
                {
                    let (a, b) = (self.name(written.binding), self.name(other.binding));
                    return self.invalid(format!(
                        "`{a}` is written, and `{b}` is the same memory; use two and swap them"
                    ));
                }
            }
        }
        Ok(())
    }

    fn swap(&self, a: usize, b: usize) -> Result<(), ComputeError> {
        let (run, inputs) = (&self.member.run, self.member.run.inputs());
        let (first, second) = (self.name(a), self.name(b));
        // With a swap, such a second binding would come to be bound beside a write of it.
        let memory_of = |binding| (inputs.vec(binding).map(|vec| vec.id), inputs.image(binding));
        let mut others = self
            .group
            .layout
            .shared
            .iter()
            .filter(|&other| self.field(other).flags.kind != Kind::Sampler);
        if let Some(other) = others.find(|&other| {
            [a, b]
                .iter()
                .any(|&side| other != side && memory_of(other) == memory_of(side))
        }) {
            return self.invalid(format!(
                "cannot swap `{first}` with `{second}`: `{}` is the same memory as one of them",
                self.name(other)
            ));
        }
        match self
            .memory
            .texture(inputs, a)
            .zip(self.memory.texture(inputs, b))
        {
            Some((a, b)) if !a.is_like(b) => self.invalid(format!(
                "cannot swap `{first}`, {:?} of size {}, with `{second}`, {:?} of size {}",
                a.format,
                a.size(0),
                b.format,
                b.size(0)
            )),
            None if run.lens[a] != run.lens[b] => self.invalid(format!(
                "cannot swap `{first}`, of {} elements, with `{second}`, of {}",
                run.lens[a], run.lens[b]
            )),
            _ => Ok(()),
        }
    }

    fn copy(&self, from: &str, bytes: u64, stride: usize, to: usize) -> Result<(), ComputeError> {
        let target = self.field(to);
        fits((from, bytes), (&target.name, self.bytes(to)))?;
        let [small, large] = [
            stride.min(target.shape.stride),
            stride.max(target.shape.stride),
        ];
        if large.is_multiple_of(small) {
            return Ok(());
        }
        self.invalid(format!(
            "the elements of `{from}` take {stride} bytes, and those of `{}` {}",
            target.name, target.shape.stride
        ))
    }

    fn field(&self, binding: usize) -> &Binding {
        &self.group.layout.bindings[binding]
    }

    fn name(&self, binding: usize) -> &str {
        &self.field(binding).name
    }

    fn bytes(&self, binding: usize) -> u64 {
        self.field(binding)
            .shape
            .bytes(self.member.run.lens[binding] as usize) as u64
    }

    fn invalid(&self, problem: String) -> Result<(), ComputeError> {
        Err(self.group.layout.invalid_passes(problem))
    }
}

fn fits((from, from_bytes): (&str, u64), (to, to_bytes): (&str, u64)) -> Result<(), ComputeError> {
    if from_bytes <= to_bytes {
        return Ok(());
    }
    Err(ComputeError::CopyDoesNotFit {
        from: from.into(),
        from_bytes,
        to: to.into(),
        to_bytes,
    })
}

fn mismatch(field: &Binding, problem: String) -> ComputeError {
    ComputeError::ImageMismatch {
        field: field.name.clone(),
        problem,
    }
}
