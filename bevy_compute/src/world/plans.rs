//! The plans that a table's jobs have, and the kernels that those need.

use std::{
    any::TypeId,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bevy::platform::collections::{HashMap, HashSet};

use super::{
    job::Job,
    kernel::{Change, Kernel, Workshop},
};
use crate::{
    ComputeError, Passes,
    commands::SharedPlan,
    declare::{
        layout::{JobData, JobLayout},
        passes::KernelKey,
        plan::{Inputs, Op, Plan},
    },
    executor::{IDLE_FRAMES, pipelines::Pipelines},
    panics::caught,
};

/// Compiling is slow, so a plan that no job has is kept far longer than memory is.
const KEPT_FRAMES: u32 = 20 * IDLE_FRAMES;

/// A plan's pipelines, or `None` while any of them loads or compiles.
pub(super) type Status = Option<Result<Vec<Arc<Pipelines>>, Arc<ComputeError>>>;

pub(super) struct Plans {
    job_type: TypeId,
    passes: fn(&JobData, &mut Passes),
    main: Arc<SharedPlan>,
    /// Jobs are planned on several threads.
    known: Mutex<Known>,
    kernels: HashMap<KernelKey, Kernel>,
    /// In the order of their plans' ids.
    statuses: Vec<(u64, Status)>,
}

#[derive(Default)]
struct Known {
    /// With the frames since a job had each.
    plans: HashMap<Plan, (Arc<SharedPlan>, u32)>,
    next_id: u64,
    /// Whether the statuses are out of date.
    changed: bool,
}

impl Known {
    fn intern(&mut self, plan: Plan) -> Arc<SharedPlan> {
        let entry = self.plans.entry(plan).or_insert_with_key(|plan| {
            (self.next_id, self.changed) = (self.next_id + 1, true);
            (
                Arc::new(SharedPlan {
                    id: self.next_id,
                    plan: plan.clone(),
                }),
                0,
            )
        });
        entry.1 = 0;
        entry.0.clone()
    }
}

impl Plans {
    /// The main plan is compiled from the start, as most jobs have it.
    pub fn new(job_type: TypeId, passes: fn(&JobData, &mut Passes)) -> Self {
        let mut known = Known::default();
        Self {
            job_type,
            passes,
            main: known.intern(Plan::main()),
            known: Mutex::new(known),
            kernels: HashMap::default(),
            statuses: Vec::new(),
        }
    }

    /// Asks the job for its passes.
    pub fn replan(&self, job: &mut Job, data: &JobData, layout: &JobLayout, passes: &mut Passes) {
        if let Err(panic) = caught(|| (self.passes)(data, passes)) {
            *passes = Passes::default();
            passes.refuse(layout.invalid_passes(format!("they panicked: {panic}")));
        }
        let compiled = passes.compile(self.job_type, layout, job.done_once());
        let is_main = matches!(compiled, Ok(None)) && layout.shared.is_empty();
        if is_main && job.plan().is_some_and(|plan| plan.id == self.main.id) {
            return;
        }
        let planned = compiled.and_then(|compiled| {
            let (plan, mut inputs) = match compiled {
                None => (self.main.clone(), Inputs::default()),
                // Its own spares the lock, which every thread would want.
                Some((plan, inputs)) => {
                    let own = job
                        .planned
                        .iter()
                        .flatten()
                        .find(|(own, _)| own.plan == plan);
                    (
                        own.map_or_else(|| self.known().intern(plan), |(own, _)| own.clone()),
                        inputs,
                    )
                }
            };
            inputs.bind(data, layout, &plan.plan)?;
            Ok((plan, (!is_main).then(|| Arc::new(inputs))))
        });
        job.planned = Some(planned.map_err(Arc::new));
    }

    pub fn status(&self, plan: &SharedPlan) -> &Status {
        let found = self.statuses.binary_search_by_key(&plan.id, |&(id, _)| id);
        found.map_or(&None, |index| &self.statuses[index].1)
    }

    /// Whether any job has had a plan other than the main one lately.
    pub fn has_others(&self) -> bool {
        self.known().plans.len() > 1
    }

    pub fn copies_from_others(&self) -> bool {
        let copies = |plan: &Plan| {
            plan.each_op(|op| {
                if matches!(op, Op::CopyFrom { .. }) {
                    Err(())
                } else {
                    Ok(())
                }
            })
            .is_err()
        };
        self.known().plans.keys().any(copies)
    }

    /// Whether there are plans that [`poll`](Self::poll) has not seen.
    pub fn has_news(&self) -> bool {
        self.known().changed
    }

    /// Returns the plans whose shaders were reloaded.
    pub fn poll(&mut self, workshop: &Workshop) -> HashSet<u64> {
        let known = self.known.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut changed = std::mem::take(&mut known.changed);
        if changed {
            let needed: HashSet<_> = known.plans.keys().flat_map(|plan| &plan.kernels).collect();
            self.kernels
                .retain(|key, kernel| needed.contains(key) || kernel.is_compiling());
            for key in needed {
                self.kernels
                    .entry(key.clone())
                    .or_insert_with(|| Kernel::new(key, workshop.defaults));
            }
        }

        let mut reloaded = Vec::new();
        for (key, kernel) in &mut self.kernels {
            let change = kernel.poll(key, workshop);
            changed |= change != Change::Nothing;
            reloaded.extend((change == Change::Reload).then(|| key.clone()));
        }
        if !changed {
            return HashSet::new();
        }
        let plans = || known.plans.values().map(|(shared, _)| shared);
        self.statuses = plans()
            .map(|shared| {
                (
                    shared.id,
                    status(&shared.plan, &self.kernels, workshop.layout),
                )
            })
            .collect();
        self.statuses.sort_unstable_by_key(|&(id, _)| id);
        plans()
            .filter(|shared| shared.plan.kernels.iter().any(|key| reloaded.contains(key)))
            .map(|shared| shared.id)
            .collect()
    }

    pub fn end_frame(&mut self) {
        let known = self.known.get_mut().unwrap_or_else(PoisonError::into_inner);
        known.plans.retain(|_, (shared, idle_frames)| {
            *idle_frames = if Arc::strong_count(shared) > 1 {
                0
            } else {
                *idle_frames + 1
            };
            known.changed |= *idle_frames >= KEPT_FRAMES;
            *idle_frames < KEPT_FRAMES
        });
    }

    /// The device is new.
    pub fn invalidate(&mut self) {
        self.kernels.values_mut().for_each(Kernel::invalidate);
        self.statuses.clear();
        self.known().changed = true;
    }

    /// Whether the plans that jobs have can run. With no jobs, whether the main plan can.
    pub fn is_ready(&self) -> Result<bool, ComputeError> {
        let known = self.known();
        let holders = |shared: &Arc<SharedPlan>| {
            Arc::strong_count(shared) - 1 - usize::from(shared.id == self.main.id)
        };
        let mut in_use = known
            .plans
            .values()
            .map(|(shared, _)| shared)
            .filter(|shared| holders(shared) > 0)
            .peekable();
        let unused = in_use.peek().is_none();
        in_use
            .chain(unused.then_some(&self.main))
            .try_fold(true, |ready, shared| match self.status(shared) {
                // Its passes may yet name an entry point and a count.
                Some(Err(error))
                    if unused
                        && matches!(
                            **error,
                            ComputeError::NoEntryPoint { .. } | ComputeError::NoItemCount { .. }
                        ) =>
                {
                    Ok(ready)
                }
                Some(Err(error)) => Err(ComputeError::clone(error)),
                status => Ok(ready && status.is_some()),
            })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn status(plan: &Plan, kernels: &HashMap<KernelKey, Kernel>, layout: &JobLayout) -> Status {
    let compiled = plan.kernels.iter().map(|key| kernels.get(key)?.usable());
    let pipelines = compiled
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .collect::<Result<Vec<_>, _>>();
    Some(pipelines.and_then(|pipelines| {
        if *plan == Plan::main() {
            pipelines[0]
                .interface
                .check_as_only_pass(layout, &pipelines[0].shader)?;
        }
        Ok(pipelines)
    }))
}
