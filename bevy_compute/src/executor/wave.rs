//! Records a group of runs: allocate, upload, do the plan, download.

use bevy::ecs::world::World;

use super::{
    Executor,
    answer::{Answer, Outcome, Results},
    appends::PendingAppend,
    checks::plan_image_download,
    copies::Copies,
    device::Device,
    download::{self, Download, Location},
    group::{Group, Member},
    memory::AppendRoom,
    places::{self, Where},
    pool::{Chunk, Pool, Room},
    script::{Line, Script},
    steps::Steps,
    upload::{Source, Upload},
};
use crate::{
    ComputeError,
    declare::{binding_set::BindingSet, job::Kind},
    parallel,
    schedule::BatchId,
};
use smallvec::SmallVec;

impl Executor {
    /// The runs have passed [`check`](Self::check). After an error none of them has run, and only
    /// fields that they were replacing with another length are gone from the GPU.
    pub fn record_runs(
        &mut self,
        batch: BatchId,
        group: Group,
        members: &[Member],
        world: &mut World,
    ) -> Result<(), ComputeError> {
        let mut resized = Vec::new();
        let recorded = self
            .resize(batch, group, members, &mut resized)
            .and_then(|()| self.record(batch, group, members, world));
        if recorded.is_err() {
            let arenas = &mut self.memory.arenas[members[0].job.arenas()];
            resized
                .into_iter()
                .for_each(|(binding, slot)| arenas[binding].free(slot));
        }
        self.supplies.params.release();
        self.supplies.scratch.release();
        recorded
    }

    fn resize(
        &mut self,
        batch: BatchId,
        group: Group,
        members: &[Member],
        resized: &mut Vec<(usize, u32)>,
    ) -> Result<(), ComputeError> {
        for binding in group.layout.plain.iter() {
            let replaced = members.iter().filter(|member| {
                !member.is_placed && (member.run.uploads | member.run.zeroes).contains(binding)
            });
            let wanted = replaced.map(|member| (member.job.slot, member.run.lens[binding]));
            let arena = &mut self.memory.arenas[members[0].job.arenas()][binding];
            let mut moves = Copies::default();
            let result = arena.resize(wanted, &self.device, &mut moves, |slot| {
                resized.push((binding, slot))
            });
            self.batches
                .entry(batch)
                .or_default()
                .copy(moves, &self.device);
            result?;
        }
        Ok(())
    }

    fn record(
        &mut self,
        id: BatchId,
        group: Group,
        members: &[Member],
        world: &mut World,
    ) -> Result<(), ComputeError> {
        let appends = self.reserve_appends(id, group, members)?;
        let Self {
            device,
            memory,
            supplies,
            batches,
            stats,
            ..
        } = self;
        let batch = batches.entry(id).or_default();
        let slices = places::slices(group.layout, members, memory, &appends);
        let at = Where::new(group, members, memory, &slices);
        let (images, buffers) = (group.staged().iter())
            .partition::<Vec<_>, _>(|&b| group.layout.bindings[b].is_image());
        let buffers = buffers.into_iter().collect();

        // Each of these goes through every run, and mostly waits for memory.
        let (pool, chunks) = (supplies.downloads.clone(), &mut batch.downloads);
        let mut plan_answers = || answers(&at, buffers, &pool, chunks, device);
        let uploader = supplies.uploader.clone();
        let stage_inputs = || {
            let (uploads, mut copies) = (uploads(&at), Copies::default());
            uploader.stage(&uploads, device, &mut copies)?;
            Ok::<_, ComputeError>((
                copies,
                uploads.iter().map(|upload| upload.size).sum::<u64>(),
            ))
        };
        let steps = || Steps::new(at.clone(), device, supplies, world, id.placement).run();
        let ((answered, zeroes), (staged, steps)) = parallel::join(
            members.len(),
            || (plan_answers(), zeroes(&at)),
            || parallel::join(members.len(), stage_inputs, steps),
        );
        let ((steps, mesh_writes), (inputs, bytes_uploaded)) = (steps?, staged?);
        let (mut answers, outputs, mut bytes_downloaded) = answered?;

        let mut script = Script::default();
        script.push(Line::Copies(inputs));
        script.push(Line::Copies(zeroes?));
        script.append(steps);
        script.push(Line::Copies(outputs));

        for (member, answer) in members
            .iter()
            .zip(&mut answers)
            .take_while(|_| !images.is_empty())
        {
            let (inputs, mut downloads) = (member.run.inputs(), Vec::new());
            for &binding in &images {
                let download =
                    plan_image_download(group.layout, inputs, binding, None, memory, device)?;
                if let Some((mut download, texture)) = download.zip(memory.texture(inputs, binding))
                {
                    script.push(Line::CopyTexels(download.plan(
                        texture,
                        &pool,
                        &mut batch.downloads,
                        device,
                    )?));
                    bytes_downloaded += download.bytes();
                    downloads.push(download);
                }
            }
            if let Outcome::Ran(results) = &mut answer.outcome {
                results.images = downloads.into();
            }
        }

        stats.runs += members.len() as u64;
        stats.bytes_uploaded += bytes_uploaded;
        stats.bytes_downloaded += bytes_downloaded;
        stats.dispatches += script.encode(&group.layout.name, batch, device);
        supplies.meshes.writes.extend(mesh_writes);

        let each = group.layout.appended.len();
        let pending = appends.iter().enumerate().map(|(index, room)| {
            PendingAppend::new(batch.answers.len() + index / each, room, group.layout)
        });
        batch.appends.extend(pending.collect::<Vec<_>>());
        batch.answer_all(answers);
        Ok(())
    }

    fn reserve_appends(
        &mut self,
        id: BatchId,
        group: Group,
        members: &[Member],
    ) -> Result<Vec<AppendRoom>, ComputeError> {
        if group.layout.appended.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = || {
            members.iter().flat_map(|member| {
                group
                    .layout
                    .appended
                    .iter()
                    .map(|binding| (binding, member.run.lens[binding]))
            })
        };
        let stride = |binding: usize| group.layout.bindings[binding].shape.stride as u64;
        let size = |(binding, capacity): (usize, u32)| u64::from(capacity.max(1)) * stride(binding);
        let mut expected: u64 = wanted().map(size).sum();
        let open = &mut self.batches.entry(id).or_default().append_chunks;
        let rooms = wanted().map(|(binding, capacity)| {
            let room = Room {
                size: size((binding, capacity)),
                align: stride(binding),
                expected,
            };
            let (chunk, offset) = self.supplies.appends.reserve(open, room, &self.device)?;
            expected -= room.size;
            Ok(AppendRoom {
                binding,
                buffer: open[chunk].buffer.clone(),
                start: (offset / room.align) as u32,
                capacity,
            })
        });
        rooms.collect()
    }
}

/// In the order that they lie on the GPU, so that neighbours go up in one copy.
fn uploads<'a>(at: &Where<'a>) -> Vec<Upload<'a>> {
    let mut uploads = Vec::with_capacity(at.members.len());
    for index in at.group.layout.plain.iter() {
        let (binding, first) = (&at.group.layout.bindings[index], uploads.len());
        if binding.flags.kind == Kind::Uniform && at.carries_uniforms() {
            continue;
        }
        for (&Member { run, data, .. }, slice) in at.members.iter().zip(at.column(index)) {
            let Some((buffer, start)) = slice
                .filter(|_| run.uploads.contains(index))
                .map(|slice| slice.place())
            else {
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

/// Pooled memory is zeroed too, as it last held another job's data.
fn zeroes(at: &Where) -> Result<Copies, ComputeError> {
    let (layout, mut copies) = (at.group.layout, Copies::default());
    let always = layout.cleared | layout.appended;
    for binding in (always | layout.outputs).iter() {
        let zeroed = (0..at.members.len())
            .filter(|&member| (always | at.members[member].run.zeroes).contains(binding));
        let slices = zeroed.map(|member| {
            at.slice(member, binding)
                .ok_or_else(|| at.not_on_gpu(binding))
        });
        let mut slices = slices.collect::<Result<Vec<_>, _>>()?;
        slices.sort_unstable_by_key(|slice| (slice.buffer.id(), slice.start));
        slices
            .iter()
            .for_each(|slice| copies.zero(slice.place(), slice.bytes()));
    }
    Ok(copies)
}

/// Each run's answer, the copies that bring back its `staged` buffers, and the bytes that those are.
/// What is appended is left out: how much of it to read is not known yet.
fn answers(
    at: &Where,
    staged: BindingSet,
    pool: &Pool,
    chunks: &mut Vec<Chunk>,
    device: &Device,
) -> Result<(Vec<Answer>, Copies, u64), ComputeError> {
    let locations = vec![Location::default(); staged.len()];
    let answer = |member: &Member| Answer {
        ticket: member.command.ticket,
        job: member.job,
        is_run: true,
        outcome: Outcome::Ran(Results {
            number: member.run.number,
            staged,
            locations: SmallVec::from_slice(&locations),
            images: Box::default(),
        }),
    };
    let mut answers: Vec<_> = at.members.iter().map(answer).collect();

    let mut downloads = Vec::with_capacity(answers.len() * staged.len());
    for (member, answer) in answers.iter_mut().enumerate() {
        let Outcome::Ran(results) = &mut answer.outcome else {
            continue;
        };
        for (binding, location) in staged.iter().zip(&mut results.locations) {
            if let Some(slice) = at
                .slice(member, binding)
                .filter(|_| !at.group.layout.appended.contains(binding))
            {
                downloads.push(Download {
                    from: slice.place(),
                    size: slice.bytes(),
                    location,
                });
            }
        }
    }
    let copies = download::plan(&mut downloads, pool, chunks, device)?;
    let bytes = downloads.iter().map(|download| download.size).sum();
    Ok((answers, copies, bytes))
}
