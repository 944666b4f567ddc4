//! One job's row: whether it wants to run, what its next run is, and what is on its way.

use std::sync::Arc;

use bevy::ecs::{
    change_detection::{DetectChanges, Mut, Tick},
    entity::Entity,
};

use super::fields::{Delivered, Fields, Rules};
use crate::{
    ComputeDelivery, ComputeError,
    commands::{Action, JobId, Run, SharedPlan},
    declare::{
        binding_set::BindingSet,
        layout::{JobData, JobLayout},
        passes::KernelKey,
        plan::Inputs,
    },
    executor::{answer::Results, download::Downloaded},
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
    pub planned: Option<Planned>,
    runs: u64,
    memory: Memory,
    history: Option<Box<History>>,

    /// Whether `OnChange` owes it a run.
    pub due: bool,
    /// Why its last run failed, until something changes. `EveryFrame` holds off meanwhile.
    pub failure: Option<Arc<ComputeError>>,
    /// Whether it is in its table's list of jobs to look at.
    pub awake: bool,
    pub queued: u32,
    /// The frame and step of its latest command.
    pub latest: Option<(u64, Step)>,
    flight: Flight,
}

/// What few jobs have.
#[derive(Default)]
struct History {
    /// The `once` passes that have run.
    done: Vec<KernelKey>,
    /// Runs up to this number were built on one that failed, and fail with it.
    void: Option<(u64, Arc<ComputeError>)>,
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
    /// With whether its runs left something there that Rust has no copy of.
    InUse {
        gpu_only: bool,
    },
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
            planned: None,
            runs: 0,
            memory: Memory::Unused,
            history: None,
            due: true,
            failure: None,
            awake: false,
            queued: 0,
            latest: None,
            flight: Flight::default(),
        }
    }

    pub fn notice(&mut self, changed: Tick) {
        if self.seen.replace(changed) != Some(changed) {
            self.touched = true;
            self.rerun();
        }
    }

    /// Something that it uses has changed.
    pub fn rerun(&mut self) {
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
        let own = if std::mem::take(&mut self.touched) {
            layout.plain | layout.appended
        } else {
            BindingSet::EMPTY
        };
        if !(own | layout.shared).is_empty() {
            self.fields
                .compare(own | layout.shared, self.runs + 1, data, rules, scratch);
        }
    }

    /// Describes a run on the values that were last compared and planned.
    pub fn next_run(&mut self, data: &JobData, rules: Rules) -> Action {
        let layout = rules.layout;
        let lost = || {
            Arc::new(ComputeError::StateLost {
                job: layout.name.clone(),
            })
        };
        let planned = self
            .planned
            .clone()
            .filter(|_| self.memory != Memory::Lost)
            .unwrap_or_else(|| Err(lost()));
        let (plan, inputs) = match self
            .fields
            .check_sizes(rules)
            .map_err(Arc::new)
            .and(planned)
        {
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
        if !plan.plan.once.is_empty() {
            self.history
                .get_or_insert_default()
                .done
                .extend_from_slice(&plan.plan.once);
        }
        let zeroes = outputs | (layout.cleared & layout.plain);
        self.runs += 1;
        Action::Run(Run {
            number: self.runs,
            plan,
            inputs,
            lens: self.fields.lens(),
            uploads: replaced - zeroes,
            zeroes,
            snapshot: None,
        })
    }

    /// The error of an earlier run that this one was built on.
    pub fn voids(&self, run: &Run) -> Option<&Arc<ComputeError>> {
        let (last, error) = self.history.as_ref()?.void.as_ref()?;
        (run.number <= *last).then_some(error)
    }

    /// Notes that a run was not done. What it would have sent is left for the next.
    pub fn fail(&mut self, action: &Action, error: &Arc<ComputeError>) {
        self.failure = Some(error.clone());
        let Action::Run(run) = action else {
            return;
        };
        let (replaced, once) = (run.uploads | run.zeroes, &run.plan.plan.once);
        self.fields.unsent |= replaced;
        // A run only carries what changed since the one before.
        if self.voids(run).is_none() && !(replaced.is_empty() && once.is_empty()) {
            self.history.get_or_insert_default().void = Some((self.runs, error.clone()));
        }
        if let Some(history) = &mut self.history {
            history.done.retain(|done| !once.contains(done));
        }
    }

    pub fn recorded(&mut self, run: &Run, layout: &JobLayout) {
        let written = layout.writable | run.plan.plan.overwritten;
        let kept = written - layout.staging - layout.cleared;
        let gpu_only = !kept.is_empty() || self.memory == Memory::InUse { gpu_only: true };
        (self.memory, self.failure) = (Memory::InUse { gpu_only }, None);
    }

    /// Whether a command can go: not if a run would pass the cap, or answers could pass each other.
    pub fn has_room(&self, delivery: ComputeDelivery, is_run: bool) -> bool {
        let Flight {
            commands,
            runs,
            delivery: current,
        } = self.flight;
        let capped = is_run
            && delivery == ComputeDelivery::WhenReady
            && runs >= ComputeDelivery::MAX_IN_FLIGHT;
        !capped && (delivery == current || commands == 0)
    }

    pub fn sent(&mut self, delivery: ComputeDelivery, is_run: bool) {
        let Flight { commands, runs, .. } = self.flight;
        self.flight = Flight {
            commands: commands + 1,
            runs: runs + u32::from(is_run),
            delivery,
        };
    }

    pub fn answered(&mut self, is_run: bool) {
        self.flight.commands -= 1;
        self.flight.runs -= u32::from(is_run);
    }

    /// The device is gone, and the runs that were described for it with it.
    pub fn forget_gpu(&mut self, layout: &JobLayout, error: &Arc<ComputeError>) {
        self.fields.unsent = layout.plain;
        if self.flight.runs > 0 {
            self.failure = Some(error.clone());
        }
        if self.queued > 0 {
            self.history.get_or_insert_default().void = Some((self.runs, error.clone()));
        }
        if let Memory::InUse { gpu_only } = self.memory {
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
        delivered
    }
}
