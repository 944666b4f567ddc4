//! Where the fields of a group's runs are, as its plan goes on.
//!
//! Runs that are alike and lie side by side in every arena form a *span*. A span takes one copy and
//! one record of a job table however long it is, so most of recording does not go through each run.

use super::{
    copies::Slice,
    group::{Group, Member, Runs},
    memory::{AppendRoom, Memory},
    textures::Texture,
};
use crate::{
    ComputeError,
    declare::layout::JobLayout,
    parallel::{self, JOB_COST},
};

#[derive(Default)]
pub(super) struct Spans<'a> {
    runs: Vec<Runs<'a>>,
    /// For each span in turn, every binding of its first run.
    slices: Vec<Option<Slice<'a>>>,
}

/// One run.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub span: usize,
    pub nth: u32,
}

#[derive(Clone)]
pub(super) struct Where<'a> {
    pub group: Group<'a>,
    pub spans: &'a [Runs<'a>],
    pub memory: &'a Memory,
    slices: &'a [Option<Slice<'a>>],
    /// For each binding, the one whose memory holds its data. A swap only changes this.
    pub homes: Vec<usize>,
}

impl<'a> Spans<'a> {
    /// `None` unless the arenas have every field that is replaced at its new length. `appends` is each
    /// run's in turn.
    pub fn find(
        layout: &'a JobLayout,
        lists: &[Runs<'a>],
        memory: &'a Memory,
        mut appends: &'a [AppendRoom],
    ) -> Option<Self> {
        let parts = lists.iter().map(|&list| {
            let own;
            (own, appends) = appends.split_at(list.len() * layout.appended.len());
            (list, own)
        });
        let found = parallel::map(
            parts.collect(),
            Runs::count(lists) * JOB_COST / 2,
            |(list, appends)| Self::of_list(layout, list, memory, appends),
        );
        found
            .into_iter()
            .try_fold(Self::default(), |mut all, mut part| {
                all.runs.append(&mut part.as_mut()?.runs);
                all.slices.append(&mut part?.slices);
                Some(all)
            })
    }

    fn of_list(
        layout: &'a JobLayout,
        list: Runs<'a>,
        memory: &'a Memory,
        appends: &'a [AppendRoom],
    ) -> Option<Self> {
        let (bindings, each) = (layout.bindings.len(), layout.appended.len());
        let slice = |index: usize, binding| {
            memory.slice(
                list.members[index].owner(layout, &appends[index * each..][..each]),
                binding,
            )
        };
        let (mut spans, mut start) = (Self::default(), 0);
        while let Some(first @ Member { run, .. }) = list.members.get(start) {
            spans
                .slices
                .extend((0..bindings).map(|binding| slice(start, binding)));
            let slices = &spans.slices[spans.slices.len() - bindings..];
            let is_placed = |binding: usize| {
                slices[binding].is_some_and(|slice| slice.len == run.lens[binding])
            };
            (run.uploads | run.zeroes)
                .iter()
                .all(is_placed)
                .then_some(())?;
            let follows = |&index: &usize| {
                list.members[index].is_like(first)
                    && (layout.plain | layout.appended).iter().all(|binding| {
                        let pair = slices[binding].zip(slice(index, binding));
                        pair.is_some_and(|(first, own)| first.nth((index - start) as u32).is(own))
                    })
            };
            let end = start + 1 + (start + 1..list.len()).take_while(follows).count();
            spans.runs.push(list.part(start..end));
            start = end;
        }
        Some(spans)
    }
}

impl<'a> Where<'a> {
    pub fn new(group: Group<'a>, spans: &'a Spans<'a>, memory: &'a Memory) -> Self {
        Self {
            group,
            spans: &spans.runs,
            memory,
            slices: &spans.slices,
            homes: (0..group.layout.bindings.len()).collect(),
        }
    }

    /// A bare value that runs alone sends its uniforms with its table. Nothing needs them after the
    /// run, and that spares two of a small run's three copies.
    pub fn carries_uniforms(&self) -> bool {
        matches!(self.spans, [Runs { members: [only], .. }] if only.job.is_loose())
            && !self.group.layout.by_name
    }

    /// Every run, in order.
    pub fn seats(&self) -> impl Iterator<Item = Seat> + use<'a> {
        let spans = self.spans.iter().enumerate();
        spans.flat_map(|(span, runs)| (0..runs.len() as u32).map(move |nth| Seat { span, nth }))
    }

    pub fn member(&self, Seat { span, nth }: Seat) -> &'a Member {
        &self.spans[span].members[nth as usize]
    }

    /// That of a span's first run.
    #[inline]
    pub fn first_slice(&self, span: usize, binding: usize) -> Option<Slice<'a>> {
        self.slices[span * self.homes.len() + self.homes[binding]]
    }

    pub fn slice(&self, Seat { span, nth }: Seat, binding: usize) -> Option<Slice<'a>> {
        Some(self.first_slice(span, binding)?.nth(nth))
    }

    pub fn texture(&self, span: usize, binding: usize) -> Option<&'a Texture> {
        self.memory.texture(
            self.spans[span].members[0].run.inputs(),
            self.homes[binding],
        )
    }

    /// Every run's slice of a binding.
    pub fn slices(&self, binding: usize) -> Result<Vec<Slice<'a>>, ComputeError> {
        self.seats()
            .map(|seat| {
                self.slice(seat, binding)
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
