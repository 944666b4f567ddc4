//! The one place that turns commands into wgpu calls, and brings their answers back.

pub(crate) mod answer;
mod appends;
mod arena;
mod batch;
mod bind_groups;
mod checks;
mod collect;
mod copies;
pub(crate) mod device;
mod dispatch;
pub(crate) mod download;
pub(crate) mod group;
pub(crate) mod image_download;
mod memory;
pub(crate) mod meshes;
pub(crate) mod pipelines;
mod places;
mod pool;
mod prestaged;
pub(crate) mod probes;
mod reads;
mod scatter;
mod script;
mod steps;
pub(crate) mod submission;
pub(crate) mod textures;
mod transfers;
mod upload;
mod vecs;
mod wave;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use wgpu::BufferUsages;

use self::{
    answer::{Answer, Answers, Outcome},
    appends::PendingAppend,
    batch::Batch,
    bind_groups::BindGroups,
    copies::Copies,
    device::Device,
    memory::Memory,
    meshes::{MeshWrite, Meshes},
    pipelines::PassName,
    pool::{Pool, Scratch},
    probes::{Findings, Probes},
    scatter::Scatter,
    script::Script,
    submission::{GraphSubmits, Progress, Submission, Submit},
    upload::Uploader,
};
use crate::{
    ComputeDelivery, ComputeError, ComputePlacement, ComputeStats, Unfused,
    commands::{JobId, Patches},
    declare::staging::Stager,
    schedule::BatchId,
};

/// How long memory, bind groups and pipelines that are not needed are kept, in case they are again.
pub(crate) const IDLE_FRAMES: u32 = 60;

/// Commands must be recorded in the order of their batches, which is their order on the queue.
pub(crate) struct Executor {
    pub device: Device,
    pub memory: Memory,
    pub stats: ComputeStats,
    pub graph: GraphSubmits,
    pub findings: Findings,
    supplies: Supplies,
    /// This frame's.
    batches: BTreeMap<BatchId, Batch>,
    /// In the order of the queue.
    waited: VecDeque<Submission>,
    when_ready: VecDeque<Submission>,
}

/// What recording draws on, and gives back.
struct Supplies {
    uploader: Uploader,
    downloads: Pool,
    appends: Pool,
    /// Job tables, indirect counts, and the uniforms of jobs that run alone.
    params: Scratch,
    scratch: Scratch,
    scatter: Scatter,
    probes: Probes,
    /// What kept the runs of the latest group apart, each with one job that it did.
    unfused: BTreeMap<Unfused, JobId>,
    bind_groups: BindGroups,
    meshes: Meshes,
    /// Lists that were announced this frame. New memory for a long one would be slow to touch.
    answers: Vec<Vec<Answer>>,
}

impl Supplies {
    /// A list that may hold old answers.
    fn spare_answers(&mut self, count: usize) -> Vec<Answer> {
        let fitting = self
            .answers
            .iter()
            .position(|list| (count / 2..=2 * count).contains(&list.capacity()));
        fitting
            .map(|index| self.answers.swap_remove(index))
            .unwrap_or_default()
    }
}

impl Executor {
    pub fn new(device: Device, stats: ComputeStats) -> Self {
        let supplies = Supplies {
            uploader: Uploader::new(&device),
            downloads: Pool::new(
                "bevy_compute downloads",
                BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            ),
            appends: Pool::new(
                "bevy_compute appends",
                BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            ),
            params: Scratch::new(
                "bevy_compute job tables",
                BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::INDIRECT,
            ),
            scratch: Scratch::new(
                "bevy_compute scratch",
                BufferUsages::COPY_SRC | BufferUsages::STORAGE,
            ),
            scatter: Scatter::new(),
            probes: Probes::default(),
            unfused: BTreeMap::new(),
            answers: Vec::new(),
            bind_groups: BindGroups::default(),
            meshes: Meshes::default(),
        };
        Self {
            device,
            memory: Memory::default(),
            stats,
            graph: GraphSubmits::default(),
            findings: Findings::default(),
            supplies,
            batches: BTreeMap::new(),
            waited: VecDeque::new(),
            when_ready: VecDeque::new(),
        }
    }

    /// Finishes the last frame, and gives back what is no longer needed.
    pub fn begin_frame(&mut self) {
        // The render graph does not run in every frame.
        self.graph.submit_through(ComputePlacement::AfterCameras);
        self.restore_vecs();
        self.memory.trim_loose();

        let mut moves = Copies::default();
        self.memory
            .arenas
            .iter_mut()
            .flatten()
            .for_each(|arena| arena.end_frame(&self.device, &mut moves));
        self.copy_first(moves);
        self.memory.vecs.end_frame();

        let Supplies {
            uploader,
            downloads,
            appends,
            params,
            scratch,
            scatter,
            bind_groups,
            meshes,
            ..
        } = &mut self.supplies;
        uploader.end_frame();
        [downloads, appends]
            .into_iter()
            .for_each(|pool| pool.end_frame());
        [params, scratch]
            .into_iter()
            .for_each(|scratch| scratch.end_frame());
        scatter.end_frame();
        meshes.end_frame();
        bind_groups.end_frame();
    }

    /// After an error nothing has changed.
    pub fn record_patches(
        &mut self,
        batch: BatchId,
        patches: &Patches,
    ) -> Result<(), ComputeError> {
        let mut script = Script::default();
        self.stats.bytes_uploaded +=
            self.memory
                .vecs
                .patch(patches, &mut self.supplies, &mut script, &self.device)?;
        script.encode(
            "GpuVec",
            self.batches.entry(batch).or_default(),
            &self.device,
        );
        Ok(())
    }

    pub fn stager(&self) -> &dyn Stager {
        &*self.supplies.uploader.stager
    }

    /// Takes lists of answers that have been announced, in place of any that went unused.
    pub fn reuse(&mut self, lists: Vec<Vec<Answer>>) {
        self.supplies.answers = lists;
    }

    /// Moves those of these `GpuVec`s that materials can show to buffers that only jobs see, so
    /// that they can be written while the last frame is still rendering.
    pub fn shelter_vecs(&mut self, ids: &[u64]) {
        let mut copies = Copies::default();
        ids.iter()
            .for_each(|&id| self.memory.vecs.shelter(id, &self.device, &mut copies));
        self.copy_first(copies);
    }

    /// Undoes [`shelter_vecs`](Self::shelter_vecs), once the last frame has been submitted.
    pub fn restore_vecs(&mut self) {
        let copies = self.memory.vecs.restore();
        self.copy_first(copies);
    }

    fn copy_first(&mut self, copies: Copies) {
        if !copies.is_empty() {
            self.batches
                .entry(BatchId::default())
                .or_default()
                .copy(copies, &self.device);
        }
    }

    /// Adds an answer, which arrives with the rest of its batch.
    pub fn answer(&mut self, batch: BatchId, answer: Answer) {
        let batch = self.batches.entry(batch).or_default();
        batch.brings_news = true;
        batch.answer_all(answer.job.table, answer.into());
    }

    /// The bytes of pooled room that runs on the GPU hold.
    pub fn append_bytes(&self) -> u64 {
        self.submissions()
            .flat_map(|submission| &submission.batch.appends)
            .map(PendingAppend::bytes)
            .sum()
    }

    pub fn take_unfused(&mut self) -> BTreeMap<Unfused, JobId> {
        std::mem::take(&mut self.supplies.unfused)
    }

    /// Passes are timed from the first call on.
    pub fn take_pass_times(&mut self) -> Vec<(Arc<PassName>, Duration)> {
        if self.device.queries.is_none() {
            self.device.queries = probes::create_queries(&self.device);
        }
        std::mem::take(&mut self.findings.times)
    }

    pub fn take_mesh_writes(&mut self) -> Vec<MeshWrite> {
        std::mem::take(&mut self.supplies.meshes.writes)
    }

    /// Submits what has been recorded, or with `at_once` false leaves that to [`graph`](Self::graph).
    pub fn submit(&mut self, frame: u64, at_once: bool) {
        self.supplies.uploader.close();
        let graph = &self.graph;
        let send = |placement, submit: Submit| {
            if at_once {
                submit()
            } else {
                graph.push(placement, submit)
            }
        };
        let (mut last, origins) = (
            None,
            std::mem::take(&mut self.supplies.probes.origins).into(),
        );
        for (id, mut batch) in std::mem::take(&mut self.batches) {
            // With no memory to read them into, they are lost and the runs go on.
            _ = self.supplies.probes.close(
                &mut batch,
                &origins,
                &self.supplies.downloads,
                &self.device,
            );
            let (commands, progress) = (batch.take_commands(), Arc::<Progress>::default());
            self.stats.submits += u64::from(commands.is_some());
            send(
                *last.insert(id.placement),
                progress.prepare(commands, &batch.downloads, &self.device),
            );
            let in_graph = id.placement != ComputePlacement::AheadOfFrame;
            // The render thread has surely submitted this frame only once the next is extracted.
            let submission = Submission {
                batch,
                progress,
                due: frame + u64::from(in_graph),
            };
            match id.delivery() {
                ComputeDelivery::NextFrame if !submission.batch.answers.is_empty() => {
                    self.waited.push_back(submission)
                }
                _ => self.when_ready.push_back(submission),
            }
        }
        if let Some(placement) = last {
            send(placement, self.supplies.uploader.recall());
        }
    }

    /// Fails everything that has no answer yet.
    pub fn abandon(self, error: &ComputeError) -> Vec<(u32, Answers)> {
        self.memory.vecs.mark_lost();
        let submitted = self
            .waited
            .into_iter()
            .chain(self.when_ready)
            .map(|submission| submission.batch);
        let mut answers: Vec<_> = submitted
            .chain(self.batches.into_values())
            .flat_map(|batch| batch.answers)
            .collect();
        let error = Arc::new(error.clone());
        for answer in answers
            .iter_mut()
            .flat_map(|(_, answers)| &mut answers.list)
            .filter(|answer| !matches!(answer.outcome, Outcome::Failed(_)))
        {
            answer.outcome = Outcome::Failed(error.clone());
        }
        answers
    }

    fn submissions(&self) -> impl Iterator<Item = &Submission> {
        self.waited.iter().chain(&self.when_ready)
    }
}
