//! Everything asked of the GPU, as plain data.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};

use smallvec::SmallVec;

use crate::{
    ComputeError, ImageRegion,
    declare::{
        binding_set::BindingSet,
        gpu_vec::{Patch, SharedVec},
        layout::{JobData, JobLayout},
        plan::{Inputs, Plan},
        staging::Staged,
    },
};

/// A command's place in the order that things were asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub frame: u64,
    pub phase: Phase,
    /// An automatic run's `ComputeOrder`.
    pub order: i32,
    /// The request's number, or for an automatic run its job's serial.
    pub rank: u64,
    /// Whether its answer has a recipient of its own.
    pub awaited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Requested,
    Automatic,
    /// Reads of a job that runs by itself, which see that frame's run.
    AfterRuns,
}

/// One insertion of a job component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JobId {
    pub table: u32,
    /// Its row in that table. Rows are used again.
    pub slot: u32,
    /// Counts insertions over all types, and is never used again.
    pub serial: u64,
}

impl JobId {
    /// Stands for any bare value of a table's type. It has no row, and keeps nothing on the GPU.
    pub const fn loose(table: u32) -> Self {
        Self {
            table,
            slot: 0,
            serial: u64::MAX,
        }
    }

    pub fn is_loose(self) -> bool {
        self.serial == u64::MAX
    }

    /// Which arenas it is in. Loose runs have their own, so they never move another job's state.
    pub fn arenas(self) -> usize {
        2 * self.table as usize + usize::from(self.is_loose())
    }
}

pub(crate) enum Command {
    Job(JobCommand),
    /// Edits of a `GpuVec`. They belong to no job, and have no answer.
    Patch(Ticket, Patches),
    /// Work that the executor cannot do. It holds up what conflicts with it until it is removed.
    #[cfg_attr(
        not(feature = "surfaces"),
        expect(dead_code, reason = "only surfaces have such work")
    )]
    Gate(Ticket, Box<Inputs>),
}

pub(crate) struct JobCommand {
    pub ticket: Ticket,
    pub job: JobId,
    pub action: Action,
}

pub(crate) enum Action {
    Run(Run),
    Read(Box<Read>),
    /// A run that cannot be done. It keeps its place, so that its error comes in order.
    Refuse(Arc<ComputeError>, Option<Arc<Inputs>>),
}

/// Replace some bindings, do the plan, and read back the `staging` fields.
///
/// It reads and writes its own job's plain fields, and what its inputs list.
#[derive(Clone)]
pub(crate) struct Run {
    /// Counts the job's runs from 1.
    pub number: u64,
    /// `None` for the main plan, so that threads do not contend for its count.
    pub plan: Option<Arc<SharedPlan>>,
    pub inputs: Option<Arc<Inputs>>,
    /// The elements in each binding.
    pub lens: SmallVec<[u32; 4]>,
    pub uploads: BindingSet,
    pub zeroes: BindingSet,
    /// `None` if the component is at hand, and no upload has been taken from it yet.
    pub taken: Option<Box<Taken>>,
}

/// The bytes of a run's uploads, where it has them.
#[derive(Clone)]
pub(crate) enum Taken {
    /// A copy of each, by binding. The component is not needed.
    Snapshot(Box<[Vec<u8>]>),
    /// Some large ones, each with its binding. The component is at hand too.
    Staged(Vec<(usize, Staged)>),
}

/// A plan, with a number that equal plans of its job type share.
pub(crate) struct SharedPlan {
    pub id: u64,
    pub plan: Plan,
}

pub(crate) struct Read {
    pub binding: usize,
    pub part: Part,
    /// The `GpuVec` or image that it reads, if it is one.
    pub inputs: Inputs,
}

#[derive(Clone)]
pub(crate) enum Part {
    Whole,
    Elements(Range<usize>),
    Region(ImageRegion),
}

pub(crate) struct Patches {
    pub vec: Arc<SharedVec>,
    pub patches: Vec<Patch>,
    /// The length after them.
    pub len: usize,
}

impl Command {
    pub fn ticket(&self) -> Ticket {
        match *self {
            Self::Job(JobCommand { ticket, .. })
            | Self::Patch(ticket, _)
            | Self::Gate(ticket, _) => ticket,
        }
    }

    pub fn as_request(&self) -> Option<&JobCommand> {
        match self {
            Self::Job(command) => Some(command),
            Self::Patch(..) | Self::Gate(..) => None,
        }
    }

    /// The job that it is for, unless it is loose or for none.
    pub fn entity_job(&self) -> Option<JobId> {
        self.as_request()
            .map(|request| request.job)
            .filter(|job| !job.is_loose())
    }

    /// `ranks` is in order.
    pub fn is_gate_among(&self, ranks: &[u64]) -> bool {
        matches!(self, Self::Gate(ticket, _) if ranks.binary_search(&ticket.rank).is_ok())
    }

    pub fn as_patches(&self) -> Option<(Ticket, &Patches)> {
        match self {
            Self::Job(_) | Self::Gate(..) => None,
            Self::Patch(ticket, patches) => Some((*ticket, patches)),
        }
    }
}

impl SharedPlan {
    /// Each table interns the main plan first.
    pub const MAIN_ID: u64 = 1;

    pub fn main() -> &'static Self {
        static MAIN: LazyLock<SharedPlan> = LazyLock::new(|| SharedPlan {
            id: SharedPlan::MAIN_ID,
            plan: Plan::main(),
        });
        &MAIN
    }
}

impl Run {
    pub fn plan(&self) -> &SharedPlan {
        self.plan.as_deref().unwrap_or(SharedPlan::main())
    }

    pub fn inputs(&self) -> &Inputs {
        self.inputs.as_deref().unwrap_or(Inputs::NONE)
    }

    pub fn snapshot(&self, binding: usize) -> Option<&[u8]> {
        match self.taken.as_deref()? {
            Taken::Snapshot(copies) => Some(&copies[binding]),
            Taken::Staged(_) => None,
        }
    }

    pub fn staged(&self, binding: usize) -> Option<&Staged> {
        match self.taken.as_deref()? {
            Taken::Snapshot(_) => None,
            Taken::Staged(all) => all
                .iter()
                .find(|(own, _)| *own == binding)
                .map(|(_, staged)| staged),
        }
    }
}

impl Action {
    pub fn as_run(&self) -> Option<&Run> {
        if let Self::Run(run) = self {
            Some(run)
        } else {
            None
        }
    }

    /// Has a run take a copy of what it uploads, so that it no longer needs `data`.
    pub fn take_snapshot(&mut self, layout: &JobLayout, data: &JobData) {
        if let Self::Run(run) = self {
            let copies = layout.bindings.iter().enumerate().map(|(index, binding)| {
                match run.uploads.contains(index) {
                    true => binding.snapshot(data, run.lens[index] as usize),
                    false => Vec::new(),
                }
            });
            run.taken = Some(Box::new(Taken::Snapshot(copies.collect())));
        }
    }

    pub fn is_run(&self) -> bool {
        !matches!(self, Self::Read(_))
    }

    pub fn inputs(&self) -> &Inputs {
        match self {
            Self::Run(run) => run.inputs(),
            Self::Read(read) => &read.inputs,
            Self::Refuse(_, inputs) => inputs.as_deref().unwrap_or(Inputs::NONE),
        }
    }
}

impl Patches {
    /// Takes the edits made so far. They are left if the array is too large to hold them, as it
    /// may shrink again.
    pub fn take(vec: &Arc<SharedVec>, max_bytes: u64) -> Option<Self> {
        let mut state = vec.state();
        let fits = state.len.saturating_mul(vec.stride) as u64 <= max_bytes;
        (fits && !state.patches.is_empty()).then(|| Self {
            vec: vec.clone(),
            patches: std::mem::take(&mut state.patches),
            len: state.len,
        })
    }

    /// Undoes [`take`](Self::take). Later takes must be put back first.
    pub fn put_back(self) {
        self.vec.state().patches.splice(..0, self.patches);
    }
}
