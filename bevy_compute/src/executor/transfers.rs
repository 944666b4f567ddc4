//! What goes up before a group's plan, and what comes back after it.

use smallvec::SmallVec;

use super::{
    answer::{Answer, Outcome, Results},
    copies::Copies,
    device::Device,
    download::{self, Download, Location},
    group::Runs,
    places::Where,
    pool::{Chunk, Pool},
    prestaged::Prestaged,
    upload::{Source, Upload},
};
use crate::{
    ComputeError,
    declare::{binding_set::BindingSet, job::Kind},
    parallel::{self, GRAIN, JOB_COST},
};

/// Binding by binding, so that neighbours go up in one copy. What is staged already is added to
/// `copies` instead, and returned beside them.
pub(super) fn uploads<'a>(
    at: &Where<'a>,
    device: &Device,
    copies: &mut Copies,
) -> (Vec<Upload<'a>>, Vec<&'a Prestaged>) {
    let (mut uploads, mut prestaged) = (Vec::with_capacity(at.spans.len()), Vec::new());
    for index in at.group.layout.plain.iter() {
        let binding = &at.group.layout.bindings[index];
        if binding.flags.kind == Kind::Uniform && at.carries_uniforms() {
            continue;
        }
        for (span, runs) in at.spans.iter().enumerate() {
            let Some(slice) = at
                .first_slice(span, index)
                .filter(|_| runs.members[0].run.uploads.contains(index))
            else {
                continue;
            };
            let together = GRAIN.div_ceil(slice.bytes() as usize + JOB_COST);
            for first in (0..runs.len()).step_by(together) {
                let runs = runs.part(first..runs.len().min(first + together));
                let (buffer, start) = slice.nth(first as u32).place();
                // Such a field is too large to go together with another run's.
                if let Some(staged) = runs.members[0]
                    .run
                    .staged(index)
                    .and_then(|staged| Prestaged::on(device, staged))
                {
                    copies.copy((&staged.buffer, 0), (buffer, start), slice.bytes());
                    prestaged.push(staged);
                    continue;
                }
                uploads.extend(binding.pieces(slice.len as usize).map(|piece| Upload {
                    to: (buffer, start + (piece.start * binding.shape.stride) as u64),
                    size: (runs.len() * binding.shape.bytes(piece.len())) as u64,
                    source: Source::Field {
                        binding,
                        index,
                        runs,
                        piece,
                    },
                }));
            }
        }
    }
    (uploads, prestaged)
}

/// Pooled memory is zeroed too, as it last held another job's data.
pub(super) fn zeroes(at: &Where) -> Result<Copies, ComputeError> {
    let (layout, mut copies) = (at.group.layout, Copies::default());
    let always = layout.cleared | layout.appended;
    for binding in (always | layout.outputs).iter() {
        for (span, runs) in at.spans.iter().enumerate() {
            if (always | runs.members[0].run.zeroes).contains(binding) {
                let slice = at
                    .first_slice(span, binding)
                    .ok_or_else(|| at.not_on_gpu(binding))?;
                copies.zero(slice.place(), slice.bytes_of(runs.len()));
            }
        }
    }
    Ok(copies)
}

/// The buffers that are read back after a group's plan. What is appended is left out: how much of it
/// to read is not known yet.
pub(super) struct Readback {
    staged: BindingSet,
    /// For each of those in turn, where every span's bytes will be.
    locations: Vec<Location>,
    pub bytes: u64,
}

impl Readback {
    /// Also returns the copies that do it.
    pub fn plan(
        at: &Where,
        staged: BindingSet,
        pool: &Pool,
        chunks: &mut Vec<Chunk>,
        device: &Device,
    ) -> Result<(Self, Copies), ComputeError> {
        let mut locations = vec![Location::default(); staged.len() * at.spans.len()];
        let (mut downloads, mut bytes) = (Vec::with_capacity(locations.len()), 0);
        for (binding, locations) in staged.iter().zip(locations.chunks_mut(at.spans.len())) {
            for (span, (runs, location)) in at.spans.iter().zip(locations).enumerate() {
                if let Some(slice) = at
                    .first_slice(span, binding)
                    .filter(|_| !at.group.layout.appended.contains(binding))
                {
                    bytes += slice.bytes() * runs.len() as u64;
                    downloads.push(Download {
                        from: slice.place(),
                        size: slice.bytes_of(runs.len()),
                        location,
                    });
                }
            }
        }
        let copies = download::plan(&mut downloads, pool, chunks, device)?;
        Ok((
            Self {
                staged,
                locations,
                bytes,
            },
            copies,
        ))
    }

    /// Makes `answers` each run's. What it held is dropped on the threads that overwrite it.
    pub fn answer(&self, at: &Where, answers: &mut Vec<Answer>) {
        let count = Runs::count(at.spans);
        answers.resize_with(count, Answer::blank);
        let size = count.div_ceil(parallel::parts_for(count * JOB_COST / 2));
        let (mut parts, mut rest, mut first_span, mut taken) = (Vec::new(), &mut answers[..], 0, 0);
        for (span, runs) in at.spans.iter().enumerate() {
            taken += runs.len();
            if 2 * taken >= size || span + 1 == at.spans.len() {
                let part;
                (part, rest) = rest.split_at_mut(std::mem::take(&mut taken));
                parts.push((std::mem::replace(&mut first_span, span + 1)..span + 1, part));
            }
        }
        parallel::map(parts, count * JOB_COST / 2, |(spans, mut answers)| {
            for span in spans {
                let own;
                (own, answers) = answers.split_at_mut(at.spans[span].len());
                self.answer_span(at, span, own);
            }
        });
    }

    fn answer_span(&self, at: &Where, span: usize, answers: &mut [Answer]) {
        // The first run's location, and the step to the next one's.
        let firsts = self.staged.iter().enumerate().map(|(position, binding)| {
            let whole = self.locations[position * at.spans.len() + span];
            let slice = at.first_slice(span, binding).filter(|_| whole.size > 0);
            slice.map_or((whole, 0), |slice| {
                (
                    Location {
                        size: slice.bytes() as u32,
                        ..whole
                    },
                    slice.step * slice.shape.stride as u32,
                )
            })
        });
        let mut next: SmallVec<[_; 4]> = firsts.collect();
        for (answer, member) in answers.iter_mut().zip(at.spans[span].members) {
            let mut locations = SmallVec::new();
            for (location, step) in &mut next {
                locations.push(*location);
                location.offset = location.offset.wrapping_add(*step);
            }
            let results = Results {
                number: member.run.number,
                staged: self.staged,
                locations,
                images: Box::default(),
            };
            *answer = Answer {
                ticket: member.ticket,
                job: member.job,
                is_run: true,
                outcome: Outcome::Ran(results),
            };
        }
    }
}
