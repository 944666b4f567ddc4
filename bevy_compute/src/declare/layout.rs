//! A job type as a list of bindings, and the bytes of each.

use std::{borrow::Cow, ops::Range};

use bevy::{ecs::entity::Entity, utils::prelude::ShortName};
use twox_hash::XxHash3_128;

use super::{
    binding_set::BindingSet,
    codec::{Backing, Codec},
    job::{AsComputeBindGroup, FieldInfo, Flags},
    shape::Shape,
    staging::{Staged, Stager, elements_in_piece},
    wgsl_type::Declaration,
};
use crate::{
    ComputeError,
    parallel::{self, GRAIN},
};

/// A job of any type.
pub(crate) type JobData = dyn AsComputeBindGroup;

pub(crate) struct JobLayout {
    pub name: String,
    pub bindings: Vec<Binding>,
    /// Those in the type's arenas.
    pub plain: BindingSet,
    /// `GpuVec`s and images, which other jobs can bind too.
    pub shared: BindingSet,
    pub converted: BindingSet,
    pub appended: BindingSet,
    pub writable: BindingSet,
    pub staging: BindingSet,
    pub cleared: BindingSet,
    /// The fields with `len`.
    pub outputs: BindingSet,
    /// Whether its bindings go by name, and take their address space and access from the shader.
    pub by_name: bool,
}

pub(crate) struct Binding {
    /// The `@binding` number, unless it goes by name.
    pub index: Option<u32>,
    /// Such as `Scale::input`, for errors.
    pub name: String,
    pub flags: Flags,
    pub shape: Shape,
    pub backing: Backing,
    /// The binding that decides this one's length: itself, or the end of its `len` chain.
    pub extent: usize,
    /// The binding that counts what is appended to this one.
    pub counter: Option<usize>,
    /// More than one only for merged uniforms.
    pub members: Vec<Member>,
}

pub(crate) struct Member {
    pub name: Cow<'static, str>,
    /// Its place in the derive's description.
    pub position: usize,
    pub offset: usize,
    pub codec: Codec,
    pub declaration: Declaration,
}

pub(crate) fn job_name<C>() -> String {
    ShortName::of::<C>().to_string()
}

pub(crate) fn not_a_job<C>(entity: Entity) -> ComputeError {
    ComputeError::NotAJob {
        entity,
        job: job_name::<C>(),
    }
}

pub(crate) fn no_plugin<C>() -> ComputeError {
    ComputeError::NoPlugin {
        job: job_name::<C>(),
    }
}

impl JobLayout {
    pub fn new(name: String, fields: Vec<FieldInfo>) -> Self {
        let mut bindings: Vec<Binding> = Vec::new();
        for (position, field) in fields.into_iter().enumerate() {
            let member = Member {
                name: field.name,
                position,
                offset: 0,
                codec: field.codec,
                declaration: field.declaration,
            };
            match bindings
                .iter_mut()
                .find(|b| b.index.is_some() && b.index == field.binding)
            {
                Some(binding) => binding.merge(member),
                None => bindings.push(Binding {
                    index: field.binding,
                    name: format!("{name}::{}", member.name),
                    flags: field.flags,
                    shape: member.codec.shape,
                    backing: member.codec.backing,
                    extent: bindings.len(),
                    counter: None,
                    members: vec![member],
                }),
            }
        }

        for index in 0..bindings.len() {
            let source = |&b: &usize| binding_of(&bindings, bindings[b].flags.len_of?);
            bindings[index].extent = std::iter::successors(Some(index), source)
                .last()
                .unwrap_or(index);
            bindings[index].counter = bindings[index]
                .flags
                .counter
                .and_then(|at| binding_of(&bindings, at));
            if let Some(counter) = bindings[index].counter {
                bindings[index].flags.staging = true;
                (
                    bindings[counter].flags.staging,
                    bindings[counter].flags.clear,
                ) = (true, true);
            }
        }

        let having = |test: fn(&Binding) -> bool| {
            (0..bindings.len())
                .filter(|&b| test(&bindings[b]))
                .collect()
        };
        Self {
            name,
            plain: having(|b| matches!(b.backing, Backing::Plain | Backing::Converted)),
            shared: having(|b| matches!(b.backing, Backing::Shared(_) | Backing::Image(_))),
            converted: having(|b| matches!(b.backing, Backing::Converted)),
            appended: having(|b| b.counter.is_some()),
            writable: having(|b| b.flags.writable()),
            staging: having(|b| b.flags.staging),
            cleared: having(|b| b.flags.clear),
            outputs: having(|b| b.flags.len_of.is_some()),
            by_name: bindings.iter().any(|b| b.index.is_none()),
            bindings,
        }
    }

    /// The binding that holds the field at `position` in the derive's description.
    pub fn binding_of(&self, position: usize) -> Option<usize> {
        binding_of(&self.bindings, position)
    }

    pub fn invalid_passes(&self, problem: String) -> ComputeError {
        ComputeError::InvalidPasses {
            job: self.name.clone(),
            problem,
        }
    }
}

fn binding_of(bindings: &[Binding], position: usize) -> Option<usize> {
    bindings
        .iter()
        .position(|b| b.members.iter().any(|m| m.position == position))
}

impl Binding {
    /// Appends a member as WGSL lays out a struct.
    fn merge(&mut self, mut member: Member) {
        let shape = member.codec.shape;
        let end = (self.members.last()).map_or(0, |last| last.offset + last.codec.shape.size());
        member.offset = end.next_multiple_of(shape.align);
        let align = self.shape.align.max(shape.align);
        self.shape = Shape::sized(
            (member.offset + shape.size()).next_multiple_of(align),
            align,
        );
        self.name = format!("{}, {}", self.name, member.name);
        self.members.push(member);
    }

    pub fn is_image(&self) -> bool {
        matches!(self.backing, Backing::Image(_))
    }

    /// The only member of a storage binding.
    pub fn field(&self) -> &Member {
        &self.members[0]
    }

    pub fn len(&self, job: &JobData) -> usize {
        let field = self.field();
        (field.codec.len)(job.field(field.position))
    }

    /// Cuts `len` elements into ranges that can be encoded apart, each about a task's worth.
    pub fn pieces(&self, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let step = match self.field().codec.sliceable && self.shape.bytes(len) > GRAIN {
            true => elements_in_piece(GRAIN, self.shape.stride),
            false => len,
        };
        // One piece even with no elements, as there may be a header.
        std::iter::successors(Some(0..len.min(step)), move |last| {
            (last.end < len).then(|| last.end..len.min(last.end + step))
        })
    }

    /// The GPU bytes of one of the [`pieces`](Self::pieces).
    pub fn bytes<'a>(
        &self,
        job: &'a JobData,
        piece: Range<usize>,
        scratch: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        let field = self.field();
        if let Some(raw) = field.codec.raw {
            let stride = self.shape.stride;
            return &raw(job.field(field.position))[piece.start * stride..piece.end * stride];
        }
        scratch.clear();
        scratch.resize(self.shape.bytes(piece.len()), 0);
        for member in &self.members {
            let out = &mut scratch[member.offset..];
            (member.codec.encode)(job.field(member.position), piece.clone(), out);
        }
        scratch
    }

    /// Makes the field what `bytes` from the GPU hold.
    pub fn decode(&self, job: &mut JobData, bytes: &[u8]) {
        let field = self.field();
        (field.codec.decode)(
            job.field_mut(field.position),
            self.shape.len_in(bytes.len()),
            bytes,
        );
    }

    /// For each four bytes of a value with one element, whether they are more than padding.
    pub fn words_in_use(&self) -> Vec<bool> {
        let mut bytes = vec![0; self.shape.bytes(1)];
        for Member { codec, offset, .. } in &self.members {
            let ones = vec![1_u32; codec.shape.bytes(1) / 4];
            if let Some(value) = (codec.create)(1, bytemuck::cast_slice(&ones)) {
                (codec.encode)(&*value, 0..1, &mut bytes[*offset..]);
            }
        }
        bytes.chunks(4).map(|word| word != [0; 4]).collect()
    }

    pub fn snapshot(&self, job: &JobData, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.shape.bytes(len));
        let mut scratch = Vec::new();
        for piece in self.pieces(len) {
            bytes.extend_from_slice(self.bytes(job, piece, &mut scratch));
        }
        bytes
    }

    /// A 128-bit hash of the value. Bevy only says that a component changed; this says which of its
    /// fields did, without keeping a second copy of them.
    pub fn fingerprint(&self, job: &JobData, len: usize, scratch: &mut Vec<u8>) -> u128 {
        let bytes = self.shape.bytes(len);
        if bytes <= GRAIN {
            return XxHash3_128::oneshot(self.bytes(job, 0..len, scratch));
        }
        hash_pieces(self.pieces(len), bytes, |piece, scratch| {
            XxHash3_128::oneshot(self.bytes(job, piece, scratch))
        })
    }

    /// The [`fingerprint`](Self::fingerprint) of a large value, and its bytes ready for the GPU. Each
    /// piece is then read from memory once and not twice.
    pub fn fingerprint_and_stage(
        &self,
        job: &JobData,
        len: usize,
        stager: &dyn Stager,
    ) -> Option<(u128, Staged)> {
        let (size, mut fingerprint) = (self.shape.bytes(len), 0);
        let staged = stager.stage(size, &mut |write| {
            fingerprint = hash_pieces(self.pieces(len), size, |piece, scratch| {
                let offset = piece.start * self.shape.stride;
                let bytes = self.bytes(job, piece, scratch);
                let hash = XxHash3_128::oneshot(bytes);
                write(offset, bytes);
                hash
            });
        })?;
        Some((fingerprint, staged))
    }
}

/// Hashes the pieces on several threads, and then their hashes.
pub(crate) fn hash_pieces<P: Clone + Send>(
    pieces: impl Iterator<Item = P>,
    bytes: usize,
    hash: impl Fn(P, &mut Vec<u8>) -> u128 + Sync,
) -> u128 {
    let mut pieces: Vec<_> = pieces.map(|piece| (piece, 0)).collect();
    parallel::map_parts(&mut pieces, bytes, |pieces| {
        let mut scratch = Vec::new();
        pieces
            .iter_mut()
            .for_each(|(piece, out)| *out = hash(piece.clone(), &mut scratch));
    });
    let hashes: Vec<u128> = pieces.into_iter().map(|(_, hash)| hash).collect();
    XxHash3_128::oneshot(bytemuck::cast_slice(&hashes))
}
