//! Records a group of runs: allocate, upload, do the plan, download.

use bevy::{ecs::world::World, log::info_span};

use super::{
    Executor,
    answer::{Answer, Answers, Outcome},
    appends::PendingAppend,
    checks::plan_image_download,
    copies::Copies,
    device::Device,
    group::{Group, Runs},
    memory::AppendRoom,
    places::{Spans, Where},
    pool::{Chunk, Pool, Room},
    script::{Line, Script},
    steps::{Planned, Steps},
    transfers::{self, Readback},
};
use crate::{
    ComputeError,
    declare::binding_set::BindingSet,
    parallel::{self, JOB_COST},
    schedule::BatchId,
};

impl Executor {
    /// The runs have passed [`check`](Self::check), and no list is empty. After an error none of them
    /// has run, and only fields that they were replacing with another length are gone from the GPU.
    pub fn record_runs(
        &mut self,
        batch: BatchId,
        group: Group,
        lists: &[Runs],
        world: &mut World,
    ) -> Result<(), ComputeError> {
        let _span = info_span!("record", job = group.layout.name).entered();
        let mut resized = Vec::new();
        let recorded = self
            .reserve_appends(batch, group, lists)
            .and_then(|appends| {
                // Lengths seldom change, so they are only gone through when one has.
                if self.record(batch, group, lists, &appends, world)? {
                    return Ok(());
                }
                self.resize(batch, group, lists, &mut resized)?;
                let recorded = self.record(batch, group, lists, &appends, world)?;
                recorded
                    .then_some(())
                    .ok_or_else(|| ComputeError::NotOnGpu {
                        field: group.layout.name.clone(),
                    })
            });
        if recorded.is_err() {
            let arenas = &mut self.memory.arenas[lists[0].members[0].job.arenas()];
            resized
                .into_iter()
                .for_each(|(binding, slot)| arenas[binding].free(slot));
        }
        // The next group of bare values has the same memory. Without fusion, each has its own pass.
        if lists[0].members[0].job.is_loose() || !group.fusion {
            self.end_step(batch);
        }
        recorded
    }

    /// Comes between commands that depend on each other.
    pub fn end_step(&mut self, batch: BatchId) {
        self.batches
            .get_mut(&batch)
            .into_iter()
            .for_each(|batch| batch.end_step(&self.device));
        self.supplies.params.release();
        self.supplies.scratch.release();
    }

    fn resize(
        &mut self,
        batch: BatchId,
        group: Group,
        lists: &[Runs],
        resized: &mut Vec<(usize, u32)>,
    ) -> Result<(), ComputeError> {
        for binding in group.layout.plain.iter() {
            let members = lists.iter().flat_map(|list| list.members);
            let replaced =
                members.filter(|member| (member.run.uploads | member.run.zeroes).contains(binding));
            let wanted = replaced.map(|member| (member.job.slot, member.run.lens[binding]));
            let arena = &mut self.memory.arenas[lists[0].members[0].job.arenas()][binding];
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

    /// Returns false, and does nothing, if the arenas must be resized first.
    fn record(
        &mut self,
        id: BatchId,
        group: Group,
        lists: &[Runs],
        appends: &[AppendRoom],
        world: &mut World,
    ) -> Result<bool, ComputeError> {
        let Self {
            device,
            memory,
            supplies,
            batches,
            stats,
            ..
        } = self;
        let Some(spans) = Spans::find(group.layout, lists, memory, appends) else {
            return Ok(false);
        };
        let (batch, at, count) = (
            batches.entry(id).or_default(),
            Where::new(group, &spans, memory),
            Runs::count(lists),
        );
        let images: BindingSet = group
            .staged()
            .iter()
            .filter(|&binding| group.layout.bindings[binding].is_image())
            .collect();
        let (readback, outputs) = Readback::plan(
            &at,
            group.staged() - images,
            &supplies.downloads,
            &mut batch.downloads,
            device,
        )?;

        let (uploader, mut inputs, mut uploaded) =
            (supplies.uploader.clone(), Copies::default(), Ok(0));
        let (mut answers, mut steps) = (supplies.spare_answers(count), Ok(Default::default()));
        let mut prestaged = Vec::new();
        let stage_inputs = || {
            let uploads;
            (uploads, prestaged) = transfers::uploads(&at, device, &mut inputs);
            uploaded = uploader.stage(&uploads, device, &mut inputs);
        };
        let plan_steps =
            || steps = Steps::new(at.clone(), device, supplies, world, id.placement).run();
        parallel::join(count * JOB_COST, stage_inputs, || {
            parallel::join(
                count * JOB_COST / 2,
                || readback.answer(&at, &mut answers),
                plan_steps,
            )
        });
        let (
            Planned {
                setup,
                script,
                mesh_writes,
            },
            uploaded,
        ) = (steps?, uploaded?);

        let [mut before, mut after] = [(); 2].map(|()| Script::default());
        for copies in [inputs, transfers::zeroes(&at)?] {
            supplies.copy_apart(copies, &mut before, device)?;
        }
        before.push(Line::Copies(setup));
        supplies.copy_apart(outputs, &mut after, device)?;
        let staging = (&supplies.downloads, &mut batch.downloads);
        let texels = read_images(&at, images, &mut answers, staging, &mut after, device)?;

        prestaged.iter().for_each(|staged| uploader.adopt(staged));
        stats.runs += count as u64;
        stats.bytes_uploaded += uploaded + prestaged.iter().map(|staged| staged.size).sum::<u64>();
        stats.bytes_downloaded += readback.bytes + texels;
        stats.dispatches += script.dispatches();
        batch.add_beside(&group.layout.name, [before, script, after]);
        supplies.meshes.writes.extend(mesh_writes);
        let table = lists[0].members[0].job.table;
        batch.probed.prints |= group
            .kernels
            .iter()
            .any(|kernel| kernel.interface.report_index.is_some());
        batch.brings_news |= batch.probed.prints
            || !group.staged().is_empty()
            || lists.iter().any(Runs::any_is_awaited);
        let first = batch.answer_all(
            table,
            Answers {
                list: answers,
                is_by_slot: Runs::are_by_slot(lists),
            },
        );
        let each = group.layout.appended.len();
        let pending = appends.iter().enumerate().map(|(index, room)| {
            PendingAppend::new((table, first + index / each), room, group.layout)
        });
        batch.appends.extend(pending);
        Ok(true)
    }

    fn reserve_appends(
        &mut self,
        id: BatchId,
        group: Group,
        lists: &[Runs],
    ) -> Result<Vec<AppendRoom>, ComputeError> {
        if group.layout.appended.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = || {
            let members = lists.iter().flat_map(|list| list.members);
            members.flat_map(|member| {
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

/// Has each run's `images` read back, and returns the bytes that those are.
fn read_images(
    at: &Where,
    images: BindingSet,
    answers: &mut [Answer],
    (pool, chunks): (&Pool, &mut Vec<Chunk>),
    script: &mut Script,
    device: &Device,
) -> Result<u64, ComputeError> {
    let mut bytes = 0;
    for (seat, answer) in at.seats().zip(answers).take_while(|_| !images.is_empty()) {
        let (inputs, mut downloads) = (at.member(seat).run.inputs(), Vec::new());
        for binding in images.iter() {
            let download =
                plan_image_download(at.group.layout, inputs, binding, None, at.memory, device)?;
            if let Some((mut download, texture)) = download.zip(at.memory.texture(inputs, binding))
            {
                script.push(Line::CopyTexels(
                    download.plan(texture, pool, chunks, device)?,
                ));
                bytes += download.bytes();
                downloads.push(download);
            }
        }
        if let Outcome::Ran(results) = &mut answer.outcome {
            results.images = downloads.into();
        }
    }
    Ok(bytes)
}
