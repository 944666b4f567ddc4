//! A job type as a list of bindings, and the bytes of each.

use std::ops::Range;

use bevy::utils::prelude::ShortName;
use twox_hash::XxHash3_128;

use super::{
    binding_set::BindingSet,
    codec::Codec,
    job::{AsComputeBindGroup, FieldInfo, Flags},
    shape::Shape,
};
use crate::parallel::{self, GRAIN};

/// A job of any type.
pub(crate) type JobData = dyn AsComputeBindGroup;

pub(crate) struct JobLayout {
    pub name: String,
    pub bindings: Vec<Binding>,
    pub all: BindingSet,
    pub writable: BindingSet,
    pub staging: BindingSet,
    pub cleared: BindingSet,
    /// The fields with `len`.
    pub outputs: BindingSet,
}

pub(crate) struct Binding {
    /// The `@binding` number.
    pub index: u32,
    /// Such as `Scale::input`, for errors.
    pub name: String,
    pub flags: Flags,
    pub shape: Shape,
    /// The binding that decides this one's length: itself, or the end of its `len` chain.
    pub extent: usize,
    /// More than one only for merged uniforms.
    pub members: Vec<Member>,
}

pub(crate) struct Member {
    pub name: &'static str,
    /// Its place in the derive's description.
    pub position: usize,
    pub offset: usize,
    pub codec: Codec,
}

pub(crate) fn job_name<C>() -> String {
    ShortName::of::<C>().to_string()
}

impl JobLayout {
    pub fn of<C: AsComputeBindGroup>() -> Self {
        Self::new(job_name::<C>(), C::describe())
    }

    fn new(name: String, fields: Vec<FieldInfo>) -> Self {
        let mut bindings: Vec<Binding> = Vec::new();
        for (position, field) in fields.into_iter().enumerate() {
            let member = Member {
                name: field.name,
                position,
                offset: 0,
                codec: field.codec,
            };
            match bindings.iter_mut().find(|b| b.index == field.binding) {
                Some(binding) => binding.merge(member),
                None => bindings.push(Binding {
                    index: field.binding,
                    name: format!("{name}::{}", field.name),
                    flags: field.flags,
                    shape: member.codec.shape,
                    extent: bindings.len(),
                    members: vec![member],
                }),
            }
        }

        let having = |flag: fn(Flags) -> bool| {
            (0..bindings.len())
                .filter(|&b| flag(bindings[b].flags))
                .collect()
        };
        let mut layout = Self {
            name,
            all: having(|_| true),
            writable: having(Flags::writable),
            staging: having(|flags| flags.staging),
            cleared: having(|flags| flags.clear),
            outputs: having(|flags| flags.len_of.is_some()),
            bindings,
        };
        for output in layout.outputs.iter() {
            let source = |&b: &usize| layout.binding_of(layout.bindings[b].flags.len_of?);
            let root = std::iter::successors(Some(output), source).last();
            layout.bindings[output].extent = root.unwrap_or(output);
        }
        layout
    }

    /// The binding that holds the field at `position` in the derive's description.
    pub fn binding_of(&self, position: usize) -> Option<usize> {
        (self.bindings.iter()).position(|b| b.members.iter().any(|m| m.position == position))
    }

    /// Whether a run leaves anything for the next that Rust has no copy of.
    pub fn keeps_gpu_only_state(&self) -> bool {
        !(self.writable - self.staging - self.cleared).is_empty()
    }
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
            true => GRAIN.div_ceil(self.shape.stride),
            false => len.max(1),
        };
        // One piece even with no elements, as there may be a header.
        let starts = (0..len.max(1)).step_by(step);
        starts.map(move |start| start..len.min(start + step))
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
        let mut pieces: Vec<_> = self.pieces(len).map(|piece| (piece, 0)).collect();
        parallel::for_each_part(&mut pieces, bytes, |pieces| {
            let mut scratch = Vec::new();
            for (piece, hash) in pieces {
                *hash = XxHash3_128::oneshot(self.bytes(job, piece.clone(), &mut scratch));
            }
        });
        let hashes: Vec<u128> = pieces.into_iter().map(|(_, hash)| hash).collect();
        XxHash3_128::oneshot(bytemuck::cast_slice(&hashes))
    }
}
