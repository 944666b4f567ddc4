//! Turns one wave of commands into wgpu calls: allocate, upload, dispatch, download.

use super::{
    Recorder,
    answer::{Answer, Outcome},
    arena::Arena,
    copies::Copies,
    dispatch::{Planner, Work},
    download::{self, Download, Location},
    pipelines::Pipelines,
    storage::Storage,
    upload::{Source, Upload},
};
use crate::{
    ComputeError,
    commands::{Action, Command, Read, Run, Scheduled},
    declare::layout::{Binding, JobData, JobLayout},
};

/// Commands of one job type, none of which depends on another.
pub(crate) struct Wave<'a> {
    pub commands: &'a [Scheduled<'a>],
    pub layout: &'a JobLayout,
    pub pipelines: &'a Pipelines,
    pub fusion: bool,
}

impl Wave<'_> {
    /// After an error no kernel has run, and only bindings that were being replaced have changed.
    pub fn record(
        &self,
        storage: &mut Storage,
        recorder: &mut Recorder,
    ) -> Result<Vec<Answer>, ComputeError> {
        let device = recorder.device;
        for (binding, arena) in storage.arenas.iter_mut().enumerate() {
            let replaced = self
                .runs()
                .filter(|(_, run, _)| (run.uploads | run.zeroes).contains(binding));
            let mut moves = Copies::default();
            let resized = arena.resize(
                replaced.map(|(slot, run, _)| (slot, run.lens[binding])),
                device,
                &mut moves,
            );
            recorder.batch.copy(moves, device);
            resized?;
        }

        let mut inputs = Copies::default();
        let uploads = self.uploads(&storage.arenas);
        let bytes_uploaded: u64 = uploads.iter().map(|upload| upload.size).sum();
        recorder.uploader.stage(&uploads, device, &mut inputs)?;
        self.zero(&storage.arenas, &mut inputs);

        let planner = Planner {
            pipelines: self.pipelines,
            layout: self.layout,
            device,
            fusion: self.fusion,
        };
        let passes = planner.plan(self.work(), storage, recorder.uploader)?;

        let arenas = &storage.arenas;
        let mut answers: Vec<_> = self
            .commands
            .iter()
            .map(|s| self.answer(&s.command, arenas))
            .collect();
        let mut downloads = self.downloads(&mut answers, arenas);
        let outputs = download::plan(
            &mut downloads,
            recorder.downloads,
            &mut recorder.batch.downloads,
            device,
        )?;

        let stats = &mut *recorder.stats;
        stats.runs += self.runs().count() as u64;
        stats.dispatches += passes.dispatch_count() as u64;
        stats.bytes_uploaded += bytes_uploaded;
        stats.bytes_downloaded += downloads.iter().map(|download| download.size).sum::<u64>();

        recorder.batch.copy(inputs, device);
        if passes.dispatch_count() > 0 {
            passes.encode(&self.layout.name, device, recorder.batch.encoder(device));
        }
        recorder.batch.copy(outputs, device);
        Ok(answers)
    }

    fn runs(&self) -> impl Iterator<Item = (u32, &Run, &JobData)> {
        self.commands
            .iter()
            .filter_map(|Scheduled { command, data }| match &command.action {
                Action::Run(run) => Some((command.job.slot, run, *data)),
                _ => None,
            })
    }

    /// In the order that they lie on the GPU, so that neighbours go up in one copy.
    fn uploads<'b>(&'b self, arenas: &'b [Arena]) -> Vec<Upload<'b>> {
        let mut uploads =
            Vec::with_capacity(self.runs().map(|(_, run, _)| run.uploads.len()).sum());
        for (index, binding) in self.layout.bindings.iter().enumerate() {
            let first = uploads.len();
            for (slot, run, data) in self
                .runs()
                .filter(|(_, run, _)| run.uploads.contains(index))
            {
                let Some(((buffer, start), _)) = arenas[index].bytes_of(slot) else {
                    continue;
                };
                for piece in binding.pieces(run.lens[index] as usize) {
                    let (offset, size) = (
                        piece.start * binding.shape.stride,
                        binding.shape.bytes(piece.len()),
                    );
                    let source = match &run.snapshot {
                        Some(snapshot) => Source::Bytes(&snapshot[index][offset..offset + size]),
                        None => Source::Field {
                            binding,
                            data,
                            piece,
                        },
                    };
                    uploads.push(Upload {
                        source,
                        to: (buffer, start + offset as u64),
                        size: size as u64,
                    });
                }
            }
            uploads[first..].sort_unstable_by_key(|upload| (upload.to.0.id(), upload.to.1));
        }
        uploads
    }

    fn zero(&self, arenas: &[Arena], copies: &mut Copies) {
        for binding in (self.layout.cleared | self.layout.outputs).iter() {
            let zeroed = self
                .runs()
                .filter(|(_, run, _)| run.zeroes.contains(binding));
            let mut ranges: Vec<_> = zeroed
                .filter_map(|(slot, ..)| arenas[binding].bytes_of(slot))
                .collect();
            ranges.sort_unstable_by_key(|((buffer, offset), _)| (buffer.id(), *offset));
            ranges
                .into_iter()
                .for_each(|(place, size)| copies.zero(place, size));
        }
    }

    fn work(&self) -> Vec<Work> {
        let items = |run: &Run| {
            self.pipelines.interface.dispatched.map_or(1, |binding| {
                self.layout.bindings[binding]
                    .shape
                    .items(run.lens[binding] as usize) as u32
            })
        };
        let work = self.runs().map(|(slot, run, _)| Work {
            slot,
            items: items(run),
        });
        work.filter(|work| work.items > 0).collect()
    }

    fn answer(&self, command: &Command, arenas: &[Arena]) -> Answer {
        let outcome = match &command.action {
            Action::Run(run) => Ok(Outcome::Ran {
                number: run.number,
                results: smallvec::smallvec![Location::default(); self.layout.staging.len()],
            }),
            Action::Read(read) => {
                let block = arenas[read.binding].find(command.job.slot);
                check_read(
                    read,
                    block.map(|(block, _)| block.len as usize),
                    &self.layout.bindings[read.binding],
                )
            }
            Action::Refuse(error) => Err(ComputeError::clone(error)),
        };
        outcome.map_or_else(
            |error| Answer::failure(command, &error),
            |outcome| Answer::new(command, outcome),
        )
    }

    fn downloads<'b>(&self, answers: &'b mut [Answer], arenas: &'b [Arena]) -> Vec<Download<'b>> {
        let mut downloads = Vec::with_capacity(answers.len() * self.layout.staging.len());
        for Answer { job, outcome, .. } in answers {
            match outcome {
                Outcome::Ran { results, .. } => {
                    for (binding, location) in self.layout.staging.iter().zip(results) {
                        if let Some((from, size)) = arenas[binding].bytes_of(job.slot) {
                            downloads.push(Download {
                                from,
                                size,
                                location,
                            });
                        }
                    }
                }
                Outcome::Read {
                    binding,
                    elements,
                    location,
                } => {
                    let arena = &arenas[*binding];
                    if let Some(((buffer, start), _)) = arena.bytes_of(job.slot) {
                        let from = (buffer, start + (elements.start * arena.shape.stride) as u64);
                        downloads.push(Download {
                            from,
                            size: arena.shape.bytes(elements.len()) as u64,
                            location,
                        });
                    }
                }
                Outcome::Failed(_) => {}
            }
        }
        downloads
    }
}

fn check_read(read: &Read, len: Option<usize>, binding: &Binding) -> Result<Outcome, ComputeError> {
    let field = || binding.name.clone();
    let len = len.ok_or_else(|| ComputeError::NotOnGpu { field: field() })?;
    let elements = read.elements.clone().unwrap_or(0..len);
    if elements.start > elements.end || elements.end > len {
        return Err(ComputeError::OutOfRange {
            field: field(),
            start: elements.start,
            end: elements.end,
            len,
        });
    }
    Ok(Outcome::Read {
        binding: read.binding,
        elements,
        location: Location::default(),
    })
}
