//! Finds the waiting commands that some data depends on.

use bevy::platform::collections::HashSet;

use super::{tables::Tables, waves::Waves};
use crate::{
    ComputeError, ComputeMode, ComputePlacement,
    commands::{Action, Command, JobCommand, JobId},
    declare::plan::{Inputs, Shared},
    schedule::{Access, Marks},
};

/// What is wanted in the middle of a frame, as if by a command behind all the others.
#[derive(Clone, Copy)]
pub(crate) struct Goal<'a> {
    pub job: JobId,
    pub is_run: bool,
    pub inputs: &'a Inputs,
    /// Gates that are wanted too, by rank and in order.
    pub gates: &'a [u64],
}

/// What the render thread may not have submitted yet, of the frame that was last extracted.
#[derive(Default)]
pub(super) struct Unrendered {
    pub marks: Marks<()>,
    /// Their arenas may be about to move.
    pub tables: HashSet<u32>,
}

impl Tables {
    pub fn access_of<'a>(&self, job: JobId, is_run: bool, inputs: &'a Inputs) -> Access<'a> {
        let own = is_run
            .then(|| self.job(job))
            .flatten()
            .map(|row| Shared::Job(row.entity, self.table(job).typed.id));
        Access {
            own,
            ..Access::of(inputs)
        }
    }

    pub fn access<'a>(&self, command: &'a Command) -> Access<'a> {
        match command {
            Command::Job(JobCommand { job, action, .. }) => {
                self.access_of(*job, action.is_run(), action.inputs())
            }
            Command::Patch(_, patches) => Access::of_patches(patches),
            Command::Gate(_, inputs) => Access::of(inputs),
        }
    }

    /// The places in the queue of what must come before `goal`, in order.
    pub fn needs(&self, goal: Goal) -> Vec<usize> {
        if self.queue.is_empty() {
            return Vec::new();
        }
        let (mut marks, mut jobs, mut needed) = (Marks::default(), HashSet::new(), Vec::new());
        marks.mark(self.access_of(goal.job, goal.is_run, goal.inputs), ());
        jobs.extend((!goal.job.is_loose()).then_some(goal.job));
        for (place, command) in self.queue.iter().enumerate().rev() {
            let request = command
                .as_request()
                .filter(|request| !request.job.is_loose());
            if let Some(JobCommand { job, action, .. }) = request
                // The read of a job that runs by itself comes after the frame's runs.
                && self.job(*job).is_none_or(|job| !action.is_run() && job.mode != ComputeMode::Manual)
            {
                continue;
            }
            let access = self.access(command);
            if request.is_some_and(|request| jobs.contains(&request.job))
                || command.is_gate_among(goal.gates)
                || marks.latest_conflict(access).is_some()
            {
                marks.mark(access, ());
                jobs.extend(request.map(|request| request.job));
                needed.push(place);
            }
        }
        needed.reverse();
        needed
    }

    /// Says why `goal` and what it `needs` cannot go ahead of the rest of the frame.
    pub fn check_early(&self, goal: Goal, needs: &[usize]) -> Result<(), ComputeError> {
        let in_graph = |job, problem| {
            Err(ComputeError::InRenderGraph {
                job: self.name_of(job),
                problem,
            })
        };
        let commands = needs.iter().map(|&place| &self.queue[place]);
        for JobCommand {
            ticket,
            job,
            action,
        } in commands.clone().filter_map(Command::as_request)
        {
            let placement = self.job(*job).map_or_else(
                || self.replies.get(&ticket.rank)?.1.placement,
                |job| job.placement,
            );
            if self.placement(placement, action.inputs()) != ComputePlacement::AheadOfFrame {
                return in_graph(Some(*job), "has a request waiting for its place there");
            }
            if matches!(action, Action::Run(run) if !run.inputs().meshes.is_empty()) {
                return in_graph(Some(*job), "has a request waiting that writes a mesh");
            }
        }
        if !goal.inputs.meshes.is_empty() {
            return in_graph(Some(goal.job), "writes a mesh");
        }

        let own = (
            self.requests + 1,
            Some(goal.job),
            self.access_of(goal.job, goal.is_run, goal.inputs),
        );
        let all = commands.map(|command| {
            (
                command.ticket().rank,
                command.as_request().map(|request| request.job),
                self.access(command),
            )
        });
        let mut shared = Marks::default();
        for (rank, job, access) in all.chain([own]) {
            if let Some(Unrendered { marks, tables }) = &self.unrendered {
                let source = |key: &Shared| match *key {
                    Shared::Job(entity, job_type) => self.find(job_type, entity).map(|job| job.id),
                    _ => None,
                };
                let mut jobs = access.reads.iter().filter_map(source).chain(job);
                if let Some(job) = jobs.find(|job| !job.is_loose() && tables.contains(&job.table)) {
                    return in_graph(
                        Some(job),
                        "had jobs there in the last frame, which may still be rendering",
                    );
                }
                if marks.latest_conflict(access).is_some() {
                    return in_graph(
                        job,
                        "uses data that the last frame uses there, and that may still be rendering",
                    );
                }
            }
            if !(access.reads.is_empty() && access.writes.is_empty()) {
                shared.mark(
                    Access {
                        own: None,
                        ..access
                    },
                    rank,
                );
            }
        }
        self.check_producers(goal, &shared)
    }

    /// An automatic run takes its values at the end of the frame, so it cannot be brought forward.
    fn check_producers(&self, goal: Goal, ranks: &Marks<u64>) -> Result<(), ComputeError> {
        if ranks.is_empty() {
            return Ok(());
        }
        let sharing = self
            .tables
            .iter()
            .filter(|table| !table.layout.shared.is_empty());
        let mut owed = sharing.flat_map(|table| table.rows.awake()).filter(|job| {
            job.due
                && job.mode != ComputeMode::Manual
                && job.queued_runs == 0
                && !(goal.is_run && job.id == goal.job)
        });
        let producer = owed.find(|job| {
            let writes = job.inputs().map(|inputs| Access {
                reads: &[],
                ..Access::of(inputs)
            });
            writes
                .and_then(|writes| ranks.latest_conflict(writes))
                .is_some_and(|rank| job.due_after < rank)
        });
        producer.map_or(Ok(()), |job| {
            Err(ComputeError::NotReady {
                waiting_for: format!(
                    "`{}`, which writes its data, to have the run that it is owed",
                    self.name_of(Some(job.id))
                ),
            })
        })
    }

    pub fn left_to_the_renderer(&self, waves: &Waves) -> Unrendered {
        let mut left = Unrendered::default();
        let targets: Vec<_> = self
            .camera_targets
            .iter()
            .copied()
            .map(Shared::Image)
            .collect();
        left.marks.mark(
            Access {
                writes: &targets,
                ..Access::of(Inputs::NONE)
            },
            (),
        );
        for (_, wave) in waves
            .by_step
            .iter()
            .filter(|(step, _)| step.batch.placement != ComputePlacement::AheadOfFrame)
        {
            wave.patches
                .iter()
                .for_each(|patches| left.marks.mark(Access::of_patches(patches), ()));
            let groups = || wave.groups.values();
            let independent = groups().flat_map(|group| &group.independent);
            left.tables
                .extend(independent.map(|list| list.members[0].job.table));
            for JobCommand { job, action, .. } in groups()
                .flat_map(|group| &group.others)
                .map(|scheduled| &scheduled.command)
            {
                left.marks.mark(
                    Access {
                        scene: None,
                        ..Access::of(action.inputs())
                    },
                    (),
                );
                let sources = action
                    .inputs()
                    .sources
                    .iter()
                    .filter_map(|&(entity, field)| Some(self.find(field.job, entity)?.id));
                left.tables.extend(
                    sources
                        .chain([*job])
                        .filter(|job| !job.is_loose())
                        .map(|job| job.table),
                );
            }
        }
        left
    }

    /// Where a command goes, unless something that it depends on goes later.
    pub fn placement(&self, chosen: Option<ComputePlacement>, inputs: &Inputs) -> ComputePlacement {
        let follows_a_camera = || {
            inputs
                .images
                .iter()
                .any(|(_, image)| self.camera_targets.contains(image))
        };
        chosen
            .or_else(|| follows_a_camera().then_some(ComputePlacement::AfterCameras))
            .unwrap_or_default()
    }

    fn name_of(&self, job: Option<JobId>) -> String {
        job.filter(|job| job.table > 0)
            .map_or("this call".into(), |job| {
                self.table(job).layout.name.clone()
            })
    }
}
