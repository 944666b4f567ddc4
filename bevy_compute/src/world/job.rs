//! One job's row: what Rust held when last seen, and what the GPU has yet to be told.

use bevy::ecs::{
    change_detection::{DetectChanges, Mut, Tick},
    entity::Entity,
};
use smallvec::SmallVec;

use crate::{
    ComputeDelivery, ComputeError,
    commands::{Action, Run},
    declare::{
        binding_set::BindingSet,
        events::Carried,
        layout::{JobData, JobLayout},
    },
    executor::download::{Downloaded, Location},
};

/// A job type's layout, and the most bytes that the device takes in each binding.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub layout: &'a JobLayout,
    pub max_bytes: &'a [u64],
}

pub(super) struct Job {
    pub entity: Entity,
    pub serial: u64,
    fields: SmallVec<[Tracked; 2]>,
    /// The component's change tick when last seen. Results set it too, so they are not edits.
    pub seen: Option<Tick>,
    /// Whether the component changed since its fields were last compared.
    pub touched: bool,
    /// The bindings that the next run must replace.
    unsent: BindingSet,
    runs: u64,
    memory: Memory,

    /// Whether `OnChange` owes it a run.
    pub due: bool,
    /// Set when an automatic run fails, so that `EveryFrame` reports it once.
    pub halted: bool,
    /// Whether it is in its table's list of jobs to look at.
    pub awake: bool,
    pub queued: u32,
    in_flight: u32,
    lane: ComputeDelivery,
}

#[derive(Clone, Copy, Default)]
struct Tracked {
    fingerprint: u128,
    len: usize,
    /// The first run that has the latest edit. Results of earlier runs must not overwrite it.
    first_run: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Intact,
    /// The device was lost, and Rust has all that it held.
    Restorable,
    Lost,
}

/// What a run's event says.
pub(super) struct Delivered {
    pub outdated: bool,
    pub displaced: Vec<Carried>,
}

impl Job {
    pub fn new(entity: Entity, serial: u64, layout: &JobLayout) -> Self {
        Self {
            entity,
            serial,
            fields: smallvec::smallvec![Tracked::default(); layout.bindings.len()],
            seen: None,
            touched: true,
            unsent: layout.all,
            runs: 0,
            memory: Memory::Intact,
            due: true,
            halted: false,
            awake: false,
            queued: 0,
            in_flight: 0,
            lane: ComputeDelivery::NextFrame,
        }
    }

    pub fn notice(&mut self, changed: Tick) {
        if self.seen.replace(changed) != Some(changed) {
            (self.touched, self.due, self.halted) = (true, true, false);
        }
    }

    /// The bytes that it had when last compared.
    pub fn bytes(&self, layout: &JobLayout) -> usize {
        let sizes = layout
            .bindings
            .iter()
            .zip(&self.fields)
            .map(|(b, f)| b.shape.bytes(f.len));
        sizes.fold(0, usize::saturating_add)
    }

    /// Finds out which fields were edited.
    pub fn compare(&mut self, data: &JobData, rules: Rules, scratch: &mut Vec<u8>) {
        if !std::mem::take(&mut self.touched) {
            return;
        }
        let layout = rules.layout;
        for index in (layout.all - layout.outputs).iter() {
            let binding = &layout.bindings[index];
            let len = binding.len(data);
            // A field that will be refused is not worth reading.
            let fits = binding.shape.bytes(len) as u64 <= rules.max_bytes[index];
            let fingerprint = if fits {
                binding.fingerprint(data, len, scratch)
            } else {
                len as u128
            };
            if fingerprint != self.fields[index].fingerprint {
                self.fields[index] = Tracked {
                    fingerprint,
                    len,
                    first_run: self.runs + 1,
                };
                self.unsent |= BindingSet::of(index);
            }
        }
        for index in layout.outputs.iter() {
            let extent = layout.bindings[index].extent;
            let len = layout.bindings[extent].shape.items(self.fields[extent].len);
            if std::mem::replace(&mut self.fields[index].len, len) != len {
                self.unsent |= BindingSet::of(index);
            }
        }
    }

    /// Describes a run on the values that were last compared.
    pub fn next_run(&mut self, data: &JobData, rules: Rules) -> Action {
        let layout = rules.layout;
        if self.memory == Memory::Lost {
            return Action::refuse(ComputeError::StateLost {
                job: layout.name.clone(),
            });
        }
        for ((binding, field), &limit) in layout
            .bindings
            .iter()
            .zip(&self.fields)
            .zip(rules.max_bytes)
        {
            let bytes = binding.shape.bytes(field.len) as u64;
            if bytes > limit {
                return Action::refuse(ComputeError::TooLarge {
                    field: binding.name.clone(),
                    bytes,
                    limit,
                });
            }
        }

        let replaced = std::mem::take(&mut self.unsent);
        let mut outputs = replaced & layout.outputs;
        if self.memory == Memory::Restorable {
            let differs =
                |&index: &usize| layout.bindings[index].len(data) != self.fields[index].len;
            outputs = outputs.iter().filter(differs).collect();
        }
        let zeroes = outputs | layout.cleared;
        self.runs += 1;
        Action::Run(Run {
            number: self.runs,
            lens: self.fields.iter().map(|field| field.len as u32).collect(),
            uploads: replaced - zeroes,
            zeroes,
            snapshot: None,
        })
    }

    /// Fails an action that was never recorded. What a run would have sent is left for the next.
    pub fn refuse(&mut self, action: &mut Action, error: &ComputeError) {
        match action {
            Action::Run(run) => {
                self.unsent |= run.uploads | run.zeroes;
                self.halted = true;
            }
            Action::Read(_) => {}
            Action::Refuse(_) => return,
        }
        *action = Action::refuse(error.clone());
    }

    /// Takes a place on the GPU, unless a run would pass the cap or answers could pass each other.
    pub fn admit(&mut self, delivery: ComputeDelivery, is_run: bool) -> bool {
        let capped = is_run && delivery == ComputeDelivery::WhenReady;
        let full = capped && self.in_flight >= ComputeDelivery::MAX_IN_FLIGHT;
        if full || (delivery != self.lane && self.in_flight > 0) {
            return false;
        }
        self.lane = delivery;
        self.in_flight += 1;
        true
    }

    pub fn answered(&mut self) {
        self.in_flight -= 1;
    }

    /// `was_on_gpu` is whether it had memory on the device that is gone.
    pub fn forget_gpu(&mut self, layout: &JobLayout, was_on_gpu: bool) {
        self.unsent = layout.all;
        self.halted |= self.in_flight > 0;
        if was_on_gpu {
            self.memory = if layout.keeps_gpu_only_state() {
                Memory::Lost
            } else {
                Memory::Restorable
            };
        }
    }

    /// Writes the results of run `number` into the fields that were not edited since it was sent.
    pub fn deliver(
        &mut self,
        (number, results): (u64, &[Location]),
        downloaded: &Downloaded,
        data: &mut Mut<JobData>,
        rules: Rules,
        scratch: &mut Vec<u8>,
    ) -> Delivered {
        self.notice(data.last_changed());
        self.compare(&**data, rules, scratch);

        let mut displaced = Vec::new();
        for (index, &location) in rules.layout.staging.iter().zip(results) {
            let (binding, tracked) = (&rules.layout.bindings[index], &mut self.fields[index]);
            let (field, bytes) = (binding.field(), downloaded.bytes(location));
            let len = binding.shape.len_in(bytes.len());
            if tracked.first_run > number {
                displaced
                    .extend((field.codec.create)(len, bytes).map(|value| (field.position, value)));
                continue;
            }
            (field.codec.decode)(data.field_mut(field.position), len, bytes);
            if !rules.layout.outputs.contains(index) {
                tracked.fingerprint = binding.fingerprint(&**data, binding.len(&**data), scratch);
            }
        }
        self.seen = Some(data.last_changed());
        if self.memory == Memory::Restorable {
            self.memory = Memory::Intact;
        }
        Delivered {
            outdated: self.fields.iter().any(|field| field.first_run > number),
            displaced,
        }
    }
}
