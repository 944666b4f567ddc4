//! The job table: the words that tell a rewritten shader where each job of a dispatch is.
//!
//! ```text
//! header   total units, bucket shift, offset of the buckets, then each binding's zero element
//! records  for each job: its first unit, its item count, then each binding's start and length
//! buckets  for every 2^shift units, and once more at the end: the job that unit belongs to
//! ```
//!
//! There are about as many buckets as jobs, so a search between two of them is a step or two, and
//! the table's size does not depend on how large the jobs are.

use crate::shader::interface::Interface;

pub(super) const TOTAL_UNITS: usize = 0;
pub(super) const BUCKET_SHIFT: usize = 1;
pub(super) const BUCKETS_OFFSET: usize = 2;
pub(super) const ZERO_ELEMENTS: usize = 3;

pub(super) const FIRST_UNIT: usize = 0;
pub(super) const ITEMS: usize = 1;
pub(super) const RANGES: usize = 2;

/// The words of the job argument, for each binding.
#[derive(Clone, Copy)]
pub(super) enum JobWord {
    Start,
    Len,
    Zero,
}

impl JobWord {
    pub fn of(self, column: usize) -> u32 {
        3 * column as u32 + self as u32
    }
}

/// Never zero, as WGSL has no empty arrays.
pub(super) fn job_words(interface: &Interface) -> usize {
    (3 * interface.used.len()).max(1)
}

pub(super) fn header_words(interface: &Interface) -> usize {
    ZERO_ELEMENTS + interface.used.len()
}

pub(crate) fn record_words(interface: &Interface) -> usize {
    RANGES + 2 * interface.used.len()
}

/// Writes one dispatch's table. Each job must have at least one item.
pub(crate) struct TableWriter<'a> {
    words: &'a mut Vec<u32>,
    interface: &'a Interface,
    units: u32,
}

impl<'a> TableWriter<'a> {
    pub fn new(
        words: &'a mut Vec<u32>,
        interface: &'a Interface,
        zero_elements: impl Iterator<Item = u32>,
    ) -> Self {
        words.clear();
        words.resize(ZERO_ELEMENTS, 0);
        words.extend(zero_elements);
        Self {
            words,
            interface,
            units: 0,
        }
    }

    /// `ranges` gives each binding's start and length.
    pub fn push(&mut self, items: u32, ranges: impl Iterator<Item = [u32; 2]>) {
        self.words.extend([self.units, items]);
        ranges.for_each(|range| self.words.extend(range));
        self.units += self.interface.units(items);
    }

    /// Returns the number of workgroups to dispatch.
    pub fn finish(self) -> u32 {
        let Self {
            words,
            interface,
            units,
        } = self;
        let (header, record) = (header_words(interface), record_words(interface));
        let jobs = (words.len() - header) / record;
        let shift = units.div_ceil(jobs as u32).next_power_of_two().ilog2();
        words[TOTAL_UNITS] = units;
        words[BUCKET_SHIFT] = shift;
        words[BUCKETS_OFFSET] = words.len() as u32;

        let mut job = 0;
        for bucket in 0..=u64::from(units.div_ceil(1 << shift)) {
            let first_unit = |job: usize| u64::from(words[header + job * record + FIRST_UNIT]);
            while job + 1 < jobs && first_unit(job + 1) <= bucket << shift {
                job += 1;
            }
            words.push(job as u32);
        }
        // A uniform buffer is read as whole `vec4`s.
        words.resize(words.len().next_multiple_of(4), 0);
        units.div_ceil(interface.units_per_workgroup())
    }
}
