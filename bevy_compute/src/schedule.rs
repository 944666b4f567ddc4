//! Orders commands by what they read and write.

use std::{cmp::Reverse, collections::BinaryHeap, iter::successors};

use bevy::platform::collections::{HashMap, HashSet};

use crate::{
    ComputeDelivery, ComputePlacement,
    commands::Patches,
    declare::plan::{Inputs, SceneUse, Shared},
};

/// One submit of a frame. They go on the queue in this type's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchId {
    pub placement: ComputePlacement,
    /// Even for work that the CPU waits for and odd for when-ready work, so that by default the
    /// wait does not include slow work of the same frame.
    round: u32,
}

impl BatchId {
    pub fn delivery(self) -> ComputeDelivery {
        if self.round.is_multiple_of(2) {
            ComputeDelivery::NextFrame
        } else {
            ComputeDelivery::WhenReady
        }
    }
}

/// When a command is done. Commands of one step do not depend on each other, so they can be fused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Step {
    pub batch: BatchId,
    wave: u32,
}

impl Step {
    /// The first step in or after `placement`, and after `previous`, that has that delivery.
    pub fn first(
        placement: ComputePlacement,
        delivery: ComputeDelivery,
        previous: Option<Self>,
    ) -> Self {
        let start = Self {
            batch: BatchId {
                placement,
                round: 0,
            },
            wave: 0,
        };
        let step = previous.map_or(start, |step| {
            start.max(Self {
                wave: step.wave + 1,
                ..step
            })
        });
        if step.batch.delivery() == delivery {
            return step;
        }
        Self {
            batch: BatchId {
                round: step.batch.round + 1,
                ..step.batch
            },
            wave: 0,
        }
    }
}

/// What a command reads and writes, of what other jobs can reach too.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub reads: &'a [Shared],
    pub writes: &'a [Shared],
    /// One more write: a patch's array, or a job's own fields if another job may copy from them.
    pub own: Option<Shared>,
    pub scene: Option<SceneUse>,
}

impl<'a> Access<'a> {
    pub fn of(inputs: &'a Inputs) -> Self {
        Self {
            reads: &inputs.reads,
            writes: &inputs.writes,
            own: None,
            scene: inputs.scene,
        }
    }

    pub fn of_patches(Patches { vec, .. }: &Patches) -> Self {
        Self {
            own: Some(Shared::Vec(vec.id)),
            scene: vec.state().has_handle.then_some(SceneUse::Changes),
            ..Self::of(Inputs::NONE)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.reads.is_empty() && self.writes.is_empty() && self.own.is_none()
    }

    pub fn writes(&self) -> impl Iterator<Item = &Shared> {
        self.writes.iter().chain(&self.own)
    }
}

/// The latest of some mark that commands left on what they touched.
pub(crate) struct Marks<T> {
    uses: HashMap<Shared, Uses<T>>,
    /// By [`SceneUse`].
    scene: [Option<T>; 2],
}

struct Uses<T> {
    read: Option<T>,
    written: Option<T>,
}

impl<T> Default for Marks<T> {
    fn default() -> Self {
        Self {
            uses: HashMap::default(),
            scene: [None, None],
        }
    }
}

impl<T: Copy + Ord> Marks<T> {
    /// The latest mark of the commands that one with this access must come after.
    pub fn latest_conflict(&self, access: Access) -> Option<T> {
        let of_reads = access
            .reads
            .iter()
            .filter_map(|key| self.uses.get(key)?.written);
        let of_writes = access
            .writes()
            .filter_map(|key| self.uses.get(key))
            .filter_map(|uses| uses.read.max(uses.written));
        let of_scene = access.scene.and_then(|own| self.scene[1 - own as usize]);
        of_reads.chain(of_writes).chain(of_scene).max()
    }

    pub fn is_empty(&self) -> bool {
        self.uses.is_empty()
    }

    pub fn mark(&mut self, access: Access, mark: T) {
        if let Some(own) = access.scene {
            self.scene[own as usize] = self.scene[own as usize].max(Some(mark));
        }
        let keys = access
            .reads
            .iter()
            .map(|key| (key, false))
            .chain(access.writes().map(|key| (key, true)));
        for (key, writes) in keys {
            let uses = self.uses.entry(*key).or_insert(Uses {
                read: None,
                written: None,
            });
            let latest = if writes {
                &mut uses.written
            } else {
                &mut uses.read
            };
            *latest = (*latest).max(Some(mark));
        }
    }
}

/// Orders runs so that whatever writes something goes before whatever only reads it. Where that
/// leaves a choice, or forms a cycle, the given order decides. Returns their indices.
pub(crate) fn writers_first(runs: &[Access]) -> Vec<usize> {
    #[derive(Default)]
    struct Resource {
        writers: Vec<usize>,
        writers_left: usize,
        readers: Vec<usize>,
    }

    let mut resources = HashMap::<Shared, Resource>::default();
    for (index, run) in runs.iter().enumerate() {
        for key in run.writes() {
            let resource = resources.entry(*key).or_default();
            resource.writers.push(index);
            resource.writers_left += 1;
        }
    }
    let mut waits_for = vec![0; runs.len()];
    for (index, run) in runs.iter().enumerate() {
        for key in run.reads {
            if let Some(resource) = resources.get_mut(key) {
                resource.readers.push(index);
                waits_for[index] += 1;
            }
        }
    }

    let mut ready: BinaryHeap<_> = (0..runs.len())
        .filter(|&index| waits_for[index] == 0)
        .map(Reverse)
        .collect();
    let (mut order, mut placed) = (Vec::with_capacity(runs.len()), vec![false; runs.len()]);
    let mut unplaced = 0..runs.len();
    while order.len() < runs.len() {
        let index = ready.pop().map(|Reverse(index)| index).unwrap_or_else(|| {
            // Everything left waits for a cycle. Following the waits leads into one.
            unplaced.start = unplaced.clone().find(|&index| !placed[index]).unwrap_or(0);
            let awaited = |&index: &usize| {
                let writers = runs[index]
                    .reads
                    .iter()
                    .filter_map(|key| resources.get(key))
                    .flat_map(|resource| &resource.writers);
                writers.copied().find(|&writer| !placed[writer])
            };
            let mut seen = HashSet::new();
            let entry = successors(Some(unplaced.start), awaited)
                .find(|&index| !seen.insert(index))
                .unwrap_or(unplaced.start);
            successors(awaited(&entry), awaited)
                .take_while(|&index| index != entry)
                .fold(entry, usize::min)
        });
        if std::mem::replace(&mut placed[index], true) {
            continue;
        }
        order.push(index);
        for key in runs[index].writes() {
            let Some(resource) = resources.get_mut(key) else {
                continue;
            };
            resource.writers_left -= 1;
            for &reader in resource
                .readers
                .iter()
                .filter(|_| resource.writers_left == 0)
            {
                waits_for[reader] -= 1;
                ready.extend((waits_for[reader] == 0).then_some(Reverse(reader)));
            }
        }
    }
    order
}
