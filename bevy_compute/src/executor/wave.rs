//! Records a group of runs: allocate, upload, do the plan, download.

use bevy::ecs::world::World;

use super::{
    Executor,
    answer::{Answer, Outcome, Results},
    appends::PendingAppend,
    checks::plan_image_download,
    copies::Copies,
    download::{self, Download, Location},
    group::{Group, Member},
    memory::AppendRoom,
    places::Where,
    pool::Room,
    script::{Line, Script},
    steps::Steps,
    upload::{Source, Upload},
};
use crate::{ComputeError, declare::binding_set::BindingSet, schedule::BatchId};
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
            let replaced = members
                .iter()
                .filter(|member| (member.run.uploads | member.run.zeroes).contains(binding));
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
        let at = Where::new(group, members, memory, &appends);
        let (at, steps, mesh_writes) =
            Steps::new(at, device, supplies, world, id.placement).run()?;

        let mut inputs = Copies::default();
        let uploads = uploads(&at);
        supplies.uploader.stage(&uploads, device, &mut inputs)?;
        zero(&at, &mut inputs)?;
        let mut script = Script::default();
        script.push(Line::Copies(inputs));
        script.append(steps);

        let (images, buffers) = (group.staged().iter())
            .partition::<Vec<_>, _>(|&b| group.layout.bindings[b].is_image());
        let staged: BindingSet = buffers.into_iter().collect();
        let mut bytes_downloaded = 0;
        let mut answers = Vec::with_capacity(members.len());
        for member in members {
            let mut downloads = Vec::new();
            for &binding in &images {
                let inputs = member.run.inputs();
                let download =
                    plan_image_download(group.layout, inputs, binding, None, memory, device)?;
                if let Some((mut download, texture)) = download.zip(memory.texture(inputs, binding))
                {
                    script.push(Line::CopyTexels(download.plan(
                        texture,
                        &supplies.downloads,
                        &mut batch.downloads,
                        device,
                    )?));
                    bytes_downloaded += download.bytes();
                    downloads.push(download);
                }
            }
            let locations = SmallVec::from_elem(Location::default(), staged.len());
            let results = Results {
                number: member.run.number,
                staged,
                locations,
                images: downloads.into(),
            };
            answers.push(Answer {
                ticket: member.command.ticket,
                job: member.job,
                is_run: true,
                outcome: Outcome::Ran(results),
            });
        }
        let mut downloads = downloads(&at, &mut answers);
        script.push(Line::Copies(download::plan(
            &mut downloads,
            &supplies.downloads,
            &mut batch.downloads,
            device,
        )?));

        stats.runs += members.len() as u64;
        stats.bytes_uploaded += uploads.iter().map(|upload| upload.size).sum::<u64>();
        stats.bytes_downloaded +=
            bytes_downloaded + downloads.iter().map(|download| download.size).sum::<u64>();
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
fn zero(at: &Where, copies: &mut Copies) -> Result<(), ComputeError> {
    let layout = at.group.layout;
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
    Ok(())
}

/// What is appended is left out. How much of it to read is not known yet.
fn downloads<'a>(at: &Where<'a>, answers: &'a mut [Answer]) -> Vec<Download<'a>> {
    let mut downloads = Vec::with_capacity(answers.len() * at.group.layout.staging.len());
    for (member, answer) in answers.iter_mut().enumerate() {
        let Outcome::Ran(results) = &mut answer.outcome else {
            continue;
        };
        for (binding, location) in results.staged.iter().zip(&mut results.locations) {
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
    downloads
}
