//! Tells which of a job's fields were edited, and keeps results from overwriting those.

use bevy::ecs::change_detection::Mut;
use smallvec::SmallVec;

use crate::{
    ComputeError,
    declare::{
        binding_set::BindingSet,
        codec::Backing,
        events::Carried,
        layout::{Binding, JobData, JobLayout},
        staging::{Staged, Stager},
    },
    executor::{answer::Results, download::Downloaded},
};

/// A field of this many bytes that was edited this many times running is expected to be again. It is
/// then staged while it is hashed.
const LARGE_BYTES: usize = 4 << 20;
const STREAK: u32 = 3;

/// A job type's layout, and the most bytes that the device takes in each binding.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub layout: &'a JobLayout,
    pub max_bytes: &'a [u64],
    /// There if what is edited is about to be uploaded.
    pub stager: Option<&'a dyn Stager>,
}

/// What Rust held in each binding when it was last seen.
pub(super) struct Fields {
    tracked: SmallVec<[Tracked; 2]>,
    /// The plain bindings that the next run must replace.
    pub unsent: BindingSet,
    /// By binding, once one of them has been large.
    #[expect(
        clippy::box_collection,
        reason = "rows are gone through in every frame, so they are kept small"
    )]
    large: Option<Box<Vec<Large>>>,
}

#[derive(Clone, Default)]
struct Large {
    /// How many times running it was found edited.
    streak: u32,
    /// The bytes of its latest edit, until a run takes them.
    staged: Option<Staged>,
}

#[derive(Clone, Copy, Default)]
struct Tracked {
    fingerprint: u128,
    len: usize,
    /// The first run that has the latest edit. Results of earlier runs must not overwrite it.
    first_run: u64,
}

/// What a run's event says.
pub(super) struct Delivered {
    pub outdated: bool,
    /// Behind one pointer, so that the whole is returned in registers. Through memory, that waited
    /// for the copy of each job's results.
    #[expect(clippy::box_collection, reason = "as above")]
    displaced: Option<Box<Vec<Carried>>>,
}

impl Delivered {
    /// Notes a result that an edit kept out of its field.
    pub fn displace(&mut self, result: Carried) {
        self.outdated = true;
        self.displaced.get_or_insert_default().push(result);
    }

    pub fn into_displaced(self) -> Vec<Carried> {
        self.displaced.map_or_else(Vec::new, |all| *all)
    }
}

impl Fields {
    pub fn new(layout: &JobLayout) -> Self {
        Self {
            tracked: smallvec::smallvec![Tracked::default(); layout.bindings.len()],
            unsent: layout.plain,
            large: None,
        }
    }

    pub fn len(&self, binding: usize) -> usize {
        self.tracked[binding].len
    }

    #[inline]
    pub fn lens(&self) -> SmallVec<[u32; 4]> {
        self.tracked.iter().map(|field| field.len as u32).collect()
    }

    pub fn bytes_in(&self, bindings: BindingSet, layout: &JobLayout) -> u64 {
        let sizes = bindings
            .iter()
            .map(|index| layout.bindings[index].shape.bytes(self.len(index)) as u64);
        sizes.fold(0, u64::saturating_add)
    }

    /// Looks for edits of `bindings`. The next run is number `next_run`.
    pub fn compare(
        &mut self,
        bindings: BindingSet,
        next_run: u64,
        data: &JobData,
        rules: Rules,
        scratch: &mut Vec<u8>,
    ) {
        let layout = rules.layout;
        for index in (bindings - layout.outputs).iter() {
            let binding = &layout.bindings[index];
            let (len, max_bytes) = (binding.len(data), rules.max_bytes[index]);
            let bytes = binding.shape.bytes(len);
            let is_large = layout.plain.contains(index)
                && (LARGE_BYTES as u64..=max_bytes).contains(&(bytes as u64));
            let is_expected = is_large
                && self
                    .large
                    .as_ref()
                    .is_some_and(|all| all[index].streak >= STREAK);
            let (fingerprint, staged) = rules
                .stager
                .filter(|_| is_expected)
                .and_then(|stager| binding.fingerprint_and_stage(data, len, stager))
                .unzip();
            let fingerprint = fingerprint
                .unwrap_or_else(|| self::fingerprint(binding, data, len, max_bytes, scratch));
            let is_edited = fingerprint != self.tracked[index].fingerprint;
            if is_large || self.large.is_some() {
                let all = self
                    .large
                    .get_or_insert_with(|| Box::new(vec![Large::default(); layout.bindings.len()]));
                all[index] = match is_edited {
                    true => Large {
                        streak: all[index].streak.saturating_add(1),
                        staged,
                    },
                    false => Large::default(),
                };
            }
            if is_edited {
                self.tracked[index] = Tracked {
                    fingerprint,
                    len,
                    first_run: next_run,
                };
                self.unsent |= BindingSet::of(index) & layout.plain;
            }
        }
        for index in layout.outputs.iter() {
            let extent = layout.bindings[index].extent;
            let len = layout.bindings[extent].shape.items(self.len(extent));
            if std::mem::replace(&mut self.tracked[index].len, len) != len {
                self.unsent |= BindingSet::of(index);
            }
        }
    }

    /// The edits that were staged, each with its binding.
    pub fn take_staged(&mut self) -> Option<Vec<(usize, Staged)>> {
        let all = self.large.as_mut()?.iter_mut().enumerate();
        Some(
            all.filter_map(|(index, large)| Some((index, large.staged.take()?)))
                .collect(),
        )
    }

    pub fn check_sizes(&self, rules: Rules) -> Result<(), ComputeError> {
        for ((binding, field), &limit) in rules
            .layout
            .bindings
            .iter()
            .zip(&self.tracked)
            .zip(rules.max_bytes)
        {
            let bytes = binding.shape.bytes(field.len) as u64;
            if bytes > limit {
                return Err(ComputeError::TooLarge {
                    field: binding.name.clone(),
                    bytes,
                    limit,
                });
            }
        }
        Ok(())
    }

    /// Whether a field was edited after run `number` was described.
    pub fn edited_since(&self, number: u64) -> bool {
        self.tracked.iter().any(|field| field.first_run > number)
    }

    /// Keeps the results of earlier runs from overwriting these.
    pub fn supersede(&mut self, results: &Results) {
        results
            .staged
            .iter()
            .for_each(|index| self.tracked[index].first_run = results.number);
    }

    /// Writes a run's results into the fields that were not edited since it was sent.
    pub fn deliver(
        &mut self,
        results: &Results,
        downloaded: &Downloaded,
        data: &mut Mut<JobData>,
        rules: Rules,
        scratch: &mut Vec<u8>,
    ) -> Delivered {
        let layout = rules.layout;
        let mut delivered = Delivered {
            outdated: self.edited_since(results.number),
            displaced: None,
        };
        for (index, &location) in results.staged.iter().zip(&results.locations) {
            let (binding, tracked) = (&layout.bindings[index], &mut self.tracked[index]);
            let bytes = downloaded.bytes(location);
            if tracked.first_run > results.number {
                let (field, len) = (binding.field(), binding.shape.len_in(bytes.len()));
                (field.codec.create)(len, bytes)
                    .into_iter()
                    .for_each(|value| delivered.displace((field.position, value)));
                continue;
            }
            binding.decode(&mut **data, bytes);
            if (layout.plain - layout.outputs).contains(index) {
                tracked.fingerprint = binding.fingerprint(&**data, binding.len(&**data), scratch);
            }
        }
        // A uniform that is worked out from the struct may follow the results. That is no edit.
        for index in layout.converted.iter() {
            let fingerprint = layout.bindings[index].fingerprint(&**data, 1, scratch);
            if std::mem::replace(&mut self.tracked[index].fingerprint, fingerprint) != fingerprint {
                self.unsent |= BindingSet::of(index);
            }
        }
        delivered
    }
}

/// A number that changes when the binding is edited.
fn fingerprint(
    binding: &Binding,
    data: &JobData,
    len: usize,
    max_bytes: u64,
    scratch: &mut Vec<u8>,
) -> u128 {
    let value = || data.field(binding.field().position);
    match binding.backing {
        Backing::Plain | Backing::Converted if binding.shape.bytes(len) as u64 <= max_bytes => {
            binding.fingerprint(data, len, scratch)
        }
        // A field that will be refused is not worth reading.
        Backing::Plain | Backing::Converted | Backing::Append => len as u128,
        Backing::Shared(get) => get(value()).map_or(0, |vec| {
            u128::from(vec.id + 1) << 64 | u128::from(vec.state().version)
        }),
        Backing::Image(get) => {
            std::hash::BuildHasher::hash_one(&bevy::platform::hash::FixedHasher, get(value()))
                .into()
        }
    }
}
