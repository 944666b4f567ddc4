//! Where the fields of a group's runs are, as its plan goes on.

use super::{
    copies::Slice,
    group::{Group, Member},
    memory::{AppendRoom, Memory},
    textures::Texture,
};
use crate::{ComputeError, declare::layout::JobLayout};

#[derive(Clone)]
pub(super) struct Where<'a> {
    pub group: Group<'a>,
    pub members: &'a [Member<'a>],
    pub memory: &'a Memory,
    slices: &'a [Option<Slice<'a>>],
    /// For each binding, the one whose memory holds its data. A swap only changes this.
    pub homes: Vec<usize>,
}

/// For each binding in turn, every run's slice. `appends` is each run's in turn.
pub(super) fn slices<'a>(
    layout: &'a JobLayout,
    members: &[Member<'a>],
    memory: &'a Memory,
    appends: &'a [AppendRoom],
) -> Vec<Option<Slice<'a>>> {
    let each = layout.appended.len();
    let mut slices = Vec::with_capacity(layout.bindings.len() * members.len());
    for binding in 0..layout.bindings.len() {
        if layout.plain.contains(binding) {
            let arena = &memory.arenas[members[0].job.arenas()][binding];
            slices.extend(members.iter().map(|member| arena.find(member.job.slot)));
        } else {
            let owners = members
                .iter()
                .enumerate()
                .map(|(index, member)| member.owner(layout, &appends[index * each..][..each]));
            slices.extend(owners.map(|owner| memory.slice(owner, binding)));
        }
    }
    slices
}

impl<'a> Where<'a> {
    pub fn new(
        group: Group<'a>,
        members: &'a [Member<'a>],
        memory: &'a Memory,
        slices: &'a [Option<Slice<'a>>],
    ) -> Self {
        Self {
            group,
            members,
            memory,
            slices,
            homes: (0..group.layout.bindings.len()).collect(),
        }
    }

    /// A bare value that runs alone sends its uniforms with its table. Nothing needs them after the
    /// run, and that spares two of a small run's three copies.
    pub fn carries_uniforms(&self) -> bool {
        matches!(self.members, [only] if only.job.is_loose()) && !self.group.layout.by_name
    }

    pub fn column(&self, binding: usize) -> &[Option<Slice<'a>>] {
        &self.slices[self.homes[binding] * self.members.len()..][..self.members.len()]
    }

    #[inline]
    pub fn slice(&self, member: usize, binding: usize) -> Option<Slice<'a>> {
        self.slices[self.homes[binding] * self.members.len() + member]
    }

    pub fn texture(&self, member: usize, binding: usize) -> Option<&'a Texture> {
        self.memory
            .texture(self.members[member].run.inputs(), self.homes[binding])
    }

    /// Every run's slice of a binding.
    pub fn slices(&self, binding: usize) -> Result<Vec<Slice<'a>>, ComputeError> {
        (0..self.members.len())
            .map(|member| {
                self.slice(member, binding)
                    .ok_or_else(|| self.not_on_gpu(binding))
            })
            .collect()
    }

    pub fn not_on_gpu(&self, binding: usize) -> ComputeError {
        ComputeError::NotOnGpu {
            field: self.group.layout.bindings[binding].name.clone(),
        }
    }
}
