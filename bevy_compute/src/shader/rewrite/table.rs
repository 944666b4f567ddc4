//! The job table: the words that tell a rewritten shader where each job of a dispatch is.
//!
//! ```text
//! header   total units, bucket shift, offset of the buckets, the number of layers or 0
//! records  for each row of jobs: its first unit, the item count on three axes, each buffer's start and length
//! buckets  for every 2^shift units: the first and last record that has any of them
//! ```
//!
//! The jobs of a record are alike, and lie side by side in each buffer that they do not share.
//!
//! A table of one record can be *layered*: each job then has its own `z` of the grid of workgroups,
//! the total is one job's, and the shader needs no search and no division.
//!
//! The shader reads it four words at a time, so the header and each record are padded to that.
//! There are about as many buckets as records, so the search within one is a step or none, and the
//! table's size does not depend on how large the jobs are.

use bevy::math::UVec3;

use crate::shader::interface::Interface;

const HEADER_WORDS: usize = 4;

/// The most units in one dispatch, which keeps their numbers within a `u32`.
pub(crate) const MAX_UNITS: u64 = 1 << 31;

/// The words of the job argument that follow its item count, for each buffer.
#[derive(Clone, Copy)]
pub(super) enum JobWord {
    Start,
    Len,
}

impl JobWord {
    pub fn of(self, column: usize) -> u32 {
        3 + 2 * column as u32 + self as u32
    }
}

/// If the shader prints, the invocation's global id follows the last column.
pub(super) fn job_words(interface: &Interface) -> usize {
    JobWord::Start.of(interface.columns()) as usize + interface.report_index.map_or(0, |_| 3)
}

/// Where the job argument of a shader that prints has the run's number and the global id.
pub(super) fn origin_words(interface: &Interface) -> [u32; 4] {
    let run = JobWord::Start.of(interface.buffers.len());
    [run, run + 2, run + 3, run + 4]
}

/// The bytes of the header and the first record.
pub(crate) fn head_bytes(interface: &Interface) -> u64 {
    4 * (HEADER_WORDS + record_words(interface)) as u64
}

pub(crate) fn record_words(interface: &Interface) -> usize {
    (4 + 2 * interface.columns()).next_multiple_of(4)
}

/// Writes one dispatch's table. Each job must have an item, and all at most [`MAX_UNITS`].
pub(crate) struct TableWriter<'a> {
    words: Vec<u32>,
    interface: &'a Interface,
    units: u32,
    jobs: u32,
}

impl<'a> TableWriter<'a> {
    pub fn new(interface: &'a Interface, records: usize) -> Self {
        let mut words = Vec::with_capacity(records * (record_words(interface) + 2) + 128);
        words.resize(HEADER_WORDS, 0);
        Self {
            words,
            interface,
            units: 0,
            jobs: 0,
        }
    }

    /// `ranges` gives each buffer's start and length for the first of the `jobs`.
    pub fn push(&mut self, jobs: u32, items: UVec3, ranges: impl Iterator<Item = [u32; 2]>) {
        self.words.extend([self.units, items.x, items.y, items.z]);
        ranges.for_each(|range| self.words.extend(range));
        self.words.resize(self.words.len().next_multiple_of(4), 0);
        self.units += jobs * self.interface.units(items) as u32;
        self.jobs += jobs;
    }

    /// Returns the words, the workgroups in a layer, and the number of layers.
    pub fn finish(self, max_layers: u32) -> (Vec<u32>, u32, u32) {
        let Self {
            mut words,
            interface,
            units,
            jobs,
        } = self;
        let record = record_words(interface);
        let records = (words.len() - HEADER_WORDS) / record;
        let (each, width) = (units / jobs, interface.units_per_workgroup());
        // Small jobs would leave much of their workgroups idle.
        if records == 1
            && jobs <= max_layers
            && (jobs == 1 || each.next_multiple_of(width) - each <= each / 8)
        {
            words[..HEADER_WORDS].copy_from_slice(&[each, 0, 0, jobs]);
            return (words, each.div_ceil(width), jobs);
        }
        let shift = units.div_ceil(records as u32).next_power_of_two().ilog2();
        let header = [units, shift, words.len() as u32 / 4, 0];
        words[..HEADER_WORDS].copy_from_slice(&header);

        let mut reached = 0;
        for bucket in 0..u64::from(units.div_ceil(1 << shift)) {
            for unit in [bucket << shift, ((bucket + 1) << shift) - 1] {
                while reached + 1 < records
                    && u64::from(words[HEADER_WORDS + (reached + 1) * record]) <= unit
                {
                    reached += 1;
                }
                words.push(reached as u32);
            }
        }
        (words, units.div_ceil(width), 1)
    }
}
