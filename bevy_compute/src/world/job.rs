//! One job's row: whether it wants to run, what its next run is, and what is on its way.

use std::sync::Arc;

use bevy::{
    asset::AssetId,
    ecs::{
        change_detection::{DetectChanges, Mut, Tick},
        entity::Entity,
    },
    image::Image,
    math::UVec3,
};

use super::{
    fields::{Delivered, Fields, Rules},
    plans::Plans,
};
use crate::{
    ComputeDelivery, ComputeError, ComputeMode, ComputePlacement, Passes, Wait,
    commands::{Action, JobCommand, JobId, Run, SharedPlan, Taken, Ticket},
    declare::{
        binding_set::BindingSet,
        layout::{JobData, JobLayout},
        passes::KernelKey,
        plan::{Inputs, Shared},
    },
    executor::{answer::Results, download::Downloaded, textures::Textures},
    schedule::Step,
};

/// What a job's passes came to when they were last asked for.
pub(super) type Planned = Result<(Arc<SharedPlan>, Option<Arc<Inputs>>), Arc<ComputeError>>;

pub(super) struct Job {
    pub entity: Entity,
    pub id: JobId,
    pub fields: Fields,
    /// The component's change tick when last seen. Results set it too, so they are not edits.
    pub seen: Option<Tick>,
    /// Whether the component changed since its fields were last compared.
    pub touched: bool,
    /// There if a system has run it at once, whose later edits have the same change tick.
    early: Option<Box<EarlyRun>>,
    /// As of when they were last inserted, or the job was last looked at.
    pub mode: ComputeMode,
    pub placement: Option<ComputePlacement>,
    pub planned: Option<Planned>,
    runs: u64,
    /// What its plans have changed other than through a shader.
    overwritten: BindingSet,
    memory: Memory,
    history: Option<Box<History>>,

    /// Whether `OnChange` owes it a run.
    pub due: bool,
    /// What kept it from the GPU at the last extract.
    pub wait: Option<Wait>,
    /// Why its last run failed, until something changes. `EveryFrame` holds off meanwhile.
    pub failure: Option<Arc<ComputeError>>,
    /// The number of requests, of all jobs, that came before the run that it is owed.
    pub due_after: u64,
    /// Its requests that have not gone to the GPU, and the runs among them.
    pub queued: u32,
    pub queued_runs: u32,
    /// The frame and step of its latest command.
    latest: Option<(u64, Step)>,
    flight: Flight,
}

struct EarlyRun {
    /// The job's runs by then, and what its passes were.
    runs: u64,
    passes: (Option<u64>, Option<Vec<UVec3>>),
    /// The fingerprint that each of its images had.
    images: Vec<(AssetId<Image>, u128)>,
}

/// What few jobs have.
#[derive(Default)]
struct History {
    /// The `once` passes that have run.
    done: Vec<KernelKey>,
    /// The number of the run that each was in.
    done_in: Vec<u64>,
    /// The last run that was delivered.
    delivered: u64,
    /// Runs up to this number were built on one that failed, and fail with it.
    void: Option<(u64, Arc<ComputeError>)>,
    /// A run that failed, whose edits are left to the one that had been described after it.
    unsent: Option<Run>,
}

impl History {
    fn undo_once(&mut self, undone: impl Fn(u64) -> bool) {
        let kept = self
            .done
            .drain(..)
            .zip(self.done_in.drain(..))
            .filter(|&(_, run)| !undone(run));
        (self.done, self.done_in) = kept.unzip();
    }
}

/// Its commands that have no answer yet.
#[derive(Default)]
struct Flight {
    commands: u32,
    runs: u32,
    delivery: ComputeDelivery,
}

#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Unused,
    InUse,
    /// The device was lost, and Rust has all that it held.
    Restorable,
    Lost,
}

impl Job {
    pub fn new(entity: Entity, id: JobId, layout: &JobLayout) -> Self {
        Self {
            entity,
            id,
            fields: Fields::new(layout),
            seen: None,
            touched: true,
            early: None,
            mode: ComputeMode::default(),
            placement: None,
            planned: None,
            runs: 0,
            overwritten: BindingSet::EMPTY,
            memory: Memory::Unused,
            history: None,
            due: true,
            wait: None,
            failure: None,
            due_after: u64::MAX,
            queued: 0,
            queued_runs: 0,
            latest: None,
            flight: Flight::default(),
        }
    }

    #[inline]
    pub fn notice(&mut self, changed: Tick) {
        if self.seen.replace(changed) != Some(changed) {
            self.touched = true;
            self.rerun();
        }
    }

    /// `requests` is how many were made before, or `u64::MAX` if that is not known. A run that it was
    /// not owed while it was `Manual` does not go ahead of those.
    pub fn set_mode(&mut self, mode: ComputeMode, requests: u64) {
        if std::mem::replace(&mut self.mode, mode) == ComputeMode::Manual {
            self.due_after = requests;
        }
    }

    /// Something that it uses has changed.
    pub fn rerun(&mut self) {
        if !self.due {
            self.due_after = u64::MAX;
        }
        (self.due, self.failure) = (true, None);
    }

    pub fn plan(&self) -> Option<&SharedPlan> {
        Some(&self.planned.as_ref()?.as_ref().ok()?.0)
    }

    pub fn inputs(&self) -> Option<&Arc<Inputs>> {
        self.planned.as_ref()?.as_ref().ok()?.1.as_ref()
    }

    pub fn done_once(&self) -> &[KernelKey] {
        self.history.as_ref().map_or(&[], |history| &history.done)
    }

    /// Finds out which fields were edited. A `GpuVec` can be, through another share, at any time.
    pub fn compare(&mut self, data: &JobData, rules: Rules, scratch: &mut Vec<u8>) {
        let layout = rules.layout;
        // Change detection can be bypassed, and an upload must not go by a length that is out of date.
        let resized = |&index: &usize| layout.bindings[index].len(data) != self.fields.len(index);
        // A request that fails leaves its uploads to the next run.
        let may_upload = if self.queued_runs > 0 {
            layout.plain
        } else {
            self.fields.unsent
        };
        let own = match std::mem::take(&mut self.touched) {
            true => layout.plain | layout.appended,
            false => (may_upload - layout.outputs)
                .iter()
                .filter(resized)
                .collect(),
        };
        if !(own | layout.shared).is_empty() {
            self.fields
                .compare(own | layout.shared, self.runs + 1, data, rules, scratch);
        }
    }

    /// Compares and plans, whatever change detection says.
    pub fn look_again(&mut self, data: &JobData, rules: Rules, plans: &Plans) {
        self.touched = true;
        self.compare(data, rules, &mut Vec::new());
        plans.replan(self, data, rules.layout, &mut Passes::default());
    }

    /// Whether an edit of `key` is one that its run in the middle of the frame has seen, or one that
    /// [`notice_late_edits`](Self::notice_late_edits) will find.
    pub fn has_seen(&self, key: &Shared, textures: &Textures) -> bool {
        self.early.as_ref().is_some_and(|early| match key {
            Shared::Vec(_) => true,
            Shared::Image(id) => textures
                .get(id)
                .is_some_and(|texture| early.images.contains(&(*id, texture.fingerprint))),
            Shared::Mesh(_) | Shared::Job(..) => false,
        })
    }

    /// Finds the edits that a system made after it ran the job.
    #[inline]
    pub fn notice_late_edits(&mut self, data: &JobData, rules: Rules, plans: &Plans) {
        if let Some(early) = self.early.take() {
            self.look_again(data, rules, plans);
            if self.fields.edited_since(early.runs) || self.passes() != early.passes {
                self.rerun();
            }
        }
    }

    /// Notes that a system has run it at once, or tried to.
    pub fn ran_early(&mut self, images: Vec<(AssetId<Image>, u128)>) {
        self.early = Some(Box::new(EarlyRun {
            runs: self.runs,
            passes: self.passes(),
            images,
        }));
    }

    fn passes(&self) -> (Option<u64>, Option<Vec<UVec3>>) {
        (
            self.plan().map(|plan| plan.id),
            self.inputs().map(|inputs| inputs.counts.clone()),
        )
    }

    /// Describes a run on the values that were last compared and planned.
    #[inline]
    pub fn next_run(&mut self, data: &JobData, rules: Rules) -> Action {
        let (layout, staged) = (rules.layout, self.fields.take_staged());
        let checked = match (&self.planned, self.fields.check_sizes(rules)) {
            (_, Err(error)) => Err(Arc::new(error)),
            (Some(planned), _) if self.memory != Memory::Lost => {
                planned.as_ref().map_err(Arc::clone)
            }
            _ => Err(Arc::new(ComputeError::StateLost {
                job: layout.name.clone(),
            })),
        };
        let (plan, inputs) = match checked {
            Ok(planned) => planned,
            Err(error) => return Action::Refuse(error, self.inputs().cloned()),
        };

        let replaced = std::mem::take(&mut self.fields.unsent);
        let mut outputs = replaced & layout.outputs;
        if self.memory == Memory::Restorable {
            let differs =
                |&index: &usize| layout.bindings[index].len(data) != self.fields.len(index);
            outputs = outputs.iter().filter(differs).collect();
        }
        self.runs += 1;
        for once in &plan.plan.once {
            let history = self.history.get_or_insert_default();
            history.done.push(once.clone());
            history.done_in.push(self.runs);
        }
        self.overwritten |= plan.plan.overwritten;
        let zeroes = outputs | (layout.cleared & layout.plain);
        Action::Run(Run {
            number: self.runs,
            plan: (plan.id != SharedPlan::MAIN_ID).then(|| plan.clone()),
            inputs: inputs.clone(),
            lens: self.fields.lens(),
            uploads: replaced - zeroes,
            zeroes,
            taken: staged.map(|staged| Box::new(Taken::Staged(staged))),
        })
    }

    /// As [`next_run`](Self::next_run), after which `OnChange` owes it nothing.
    #[inline]
    pub fn owed_run(&mut self, data: &JobData, rules: Rules) -> Action {
        (self.due, self.due_after, self.failure) = (false, u64::MAX, None);
        self.next_run(data, rules)
    }

    /// The automatic run that it is owed, which has been given a step.
    pub fn automatic_run(&mut self, ticket: Ticket, data: &JobData, rules: Rules) -> JobCommand {
        JobCommand {
            ticket,
            job: self.id,
            action: self.owed_run(data, rules),
        }
    }

    /// The error of an earlier run that this one was built on.
    pub fn voids(&self, run: &Run) -> Option<&Arc<ComputeError>> {
        let (last, error) = self.history.as_ref()?.void.as_ref()?;
        (run.number <= *last).then_some(error)
    }

    /// Readies a run that is about to be recorded, after one that may have failed.
    pub fn catch_up(&mut self, run: &mut Run) {
        let Some(failed) = self
            .history
            .as_mut()
            .and_then(|history| history.unsent.take())
        else {
            return;
        };
        let own = run.uploads | run.zeroes;
        (run.uploads, run.zeroes) = (
            run.uploads | (failed.uploads - own),
            run.zeroes | (failed.zeroes - own),
        );
        // Only a request can have a run described after it, and a request has a snapshot.
        if let Some((Taken::Snapshot(snapshot), Taken::Snapshot(mut earlier))) = run
            .taken
            .as_deref_mut()
            .zip(failed.taken.map(|taken| *taken))
        {
            (failed.uploads - own)
                .iter()
                .for_each(|index| snapshot[index] = std::mem::take(&mut earlier[index]));
        }
    }

    /// Notes that a run was not done. What it would have sent is left for the next.
    pub fn fail(&mut self, run: Option<&Run>, error: &Arc<ComputeError>) {
        self.failure = Some(error.clone());
        let Some(run) = run else {
            return;
        };
        let (replaced, once) = (run.uploads | run.zeroes, &run.plan().plan.once);
        if self.runs == run.number {
            self.fields.unsent |= replaced;
        } else {
            // A run only carries what changed since the one before.
            let (is_void, history) = (
                self.voids(run).is_some(),
                self.history.get_or_insert_default(),
            );
            history.unsent = Some(run.clone());
            if !is_void && !once.is_empty() {
                history.void = Some((self.runs, error.clone()));
            }
        }
        if let Some(history) = &mut self.history {
            history.undo_once(|number| number == run.number);
        }
    }

    /// Whether a command can go: not if a run would pass the cap, or answers could pass each other.
    #[inline]
    pub fn has_room(&self, delivery: ComputeDelivery, is_run: bool) -> bool {
        let Flight {
            commands,
            runs,
            delivery: current,
        } = self.flight;
        let capped = is_run
            && delivery == ComputeDelivery::WhenReady
            && runs >= ComputeDelivery::MAX_IN_FLIGHT;
        // What went ahead of a frame is collected before any when-ready work that comes after it.
        let is_ahead = self
            .latest
            .is_none_or(|(_, step)| step.batch.placement == ComputePlacement::AheadOfFrame);
        !capped
            && (delivery == current
                || commands == 0
                || (delivery == ComputeDelivery::WhenReady && is_ahead))
    }

    /// Gives a command the first step that comes after the job's others and after `previous`.
    #[inline]
    pub fn send(
        &mut self,
        frame: u64,
        placement: ComputePlacement,
        delivery: ComputeDelivery,
        is_run: bool,
        previous: Option<Step>,
    ) -> Step {
        let own = self
            .latest
            .filter(|(of, _)| *of == frame)
            .map(|(_, step)| step);
        let step = Step::first(placement, delivery, own.max(previous));
        self.latest = Some((frame, step));
        let Flight { commands, runs, .. } = self.flight;
        self.flight = Flight {
            commands: commands + 1,
            runs: runs + u32::from(is_run),
            delivery,
        };
        step
    }

    /// A request has left the queue.
    pub fn dequeue(&mut self, is_run: bool) {
        self.wait = None;
        self.queued -= 1;
        self.queued_runs -= u32::from(is_run);
    }

    /// A request goes in the middle of the frame. Its answer comes with the frame's others.
    pub fn send_early(&mut self, is_run: bool) {
        self.dequeue(is_run);
        if self.flight.commands == 0 {
            self.flight.delivery = ComputeDelivery::NextFrame;
        }
        self.flight.commands += 1;
        self.flight.runs += u32::from(is_run);
    }

    pub fn is_in_flight(&self) -> bool {
        self.flight.commands > 0
    }

    pub fn answered(&mut self, is_run: bool) {
        self.flight.commands -= 1;
        self.flight.runs -= u32::from(is_run);
    }

    /// The device is gone, and the runs that were described for it with it.
    pub fn forget_gpu(&mut self, layout: &JobLayout, error: &Arc<ComputeError>) {
        self.fields.unsent = layout.plain;
        self.fields.take_staged();
        if self.flight.runs > 0 {
            self.failure = Some(error.clone());
        }
        if self.queued > 0 {
            self.history.get_or_insert_default().void = Some((self.runs, error.clone()));
        }
        if let Some(history) = &mut self.history {
            let delivered = history.delivered;
            history.undo_once(|number| number > delivered);
        }
        if self.memory == Memory::InUse {
            let gpu_only =
                !((layout.writable | self.overwritten) - layout.staging - layout.cleared)
                    .is_empty();
            self.memory = if gpu_only {
                Memory::Lost
            } else {
                Memory::Restorable
            };
        }
    }

    pub fn deliver(
        &mut self,
        results: &Results,
        downloaded: &Downloaded,
        data: &mut Mut<JobData>,
        rules: Rules,
        scratch: &mut Vec<u8>,
    ) -> Delivered {
        self.notice(data.last_changed());
        self.compare(&**data, rules, scratch);
        let delivered = self
            .fields
            .deliver(results, downloaded, data, rules, scratch);
        self.seen = Some(data.last_changed());
        self.memory = Memory::InUse;
        self.history
            .iter_mut()
            .for_each(|history| history.delivered = history.delivered.max(results.number));
        delivered
    }

    /// Delivers the latest run, ahead of any earlier ones.
    pub fn deliver_early(
        &mut self,
        results: &Results,
        downloaded: &Downloaded,
        data: &mut Mut<JobData>,
        rules: Rules,
    ) {
        self.deliver(results, downloaded, data, rules, &mut Vec::new());
        self.fields.supersede(results);
    }
}
