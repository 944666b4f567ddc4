//! What a submit can tell about itself: how long its passes took, and what its shaders printed.

use std::{sync::Arc, time::Duration};

use bytemuck::{Pod, pod_collect_to_vec};
use wgpu::{BufferUsages, ComputePassTimestampWrites, QuerySet};

use super::{
    batch::Batch,
    copies::Copies,
    device::{Device, GpuBuffer},
    download::{self, Download, Location},
    pipelines::PassName,
    pool::{Chunk, Pool},
};
use crate::{ComputeError, commands::JobId};

/// As the shader library has them.
const MAX_PRINTS: usize = 64;
const MAX_ASSERTS: usize = 16;
const HEADER_WORDS: usize = 4;
const ENTRY_WORDS: usize = 12;
const REPORT_BYTES: u64 = 4 * (HEADER_WORDS + (MAX_PRINTS + MAX_ASSERTS) * ENTRY_WORDS) as u64;

/// Each batch uses the same GPU objects, and empties them at its end.
#[derive(Default)]
pub(super) struct Probes {
    report: Option<GpuBuffer>,
    /// The runs that can print in the batches that are being recorded, by the shader's number for each.
    pub origins: Vec<JobId>,
    timestamps: Option<GpuBuffer>,
}

/// One batch's.
#[derive(Default)]
pub(super) struct Probed {
    /// Each has a pair of timestamps.
    timed: Vec<Arc<PassName>>,
    times: Location,
    pub prints: bool,
    origins: Arc<[JobId]>,
    report: Location,
}

/// What has come back, until the world takes it.
#[derive(Default)]
pub(crate) struct Findings {
    pub times: Vec<(Arc<PassName>, Duration)>,
    pub reports: Vec<Report>,
}

pub(crate) enum Report {
    Entry {
        job: JobId,
        invocation: [u32; 3],
        value: String,
        is_assert: bool,
    },
    /// So many did not fit.
    Dropped { count: usize, are_asserts: bool },
}

/// `None` if the device has no timestamps.
pub(super) fn create_queries(device: &Device) -> Option<QuerySet> {
    let descriptor = wgpu::QuerySetDescriptor {
        label: Some("bevy_compute"),
        ty: wgpu::QueryType::Timestamp,
        count: wgpu::QUERY_SET_MAX_QUERIES,
    };
    device
        .raw
        .features()
        .contains(wgpu::Features::TIMESTAMP_QUERY)
        .then(|| {
            device
                .checked(|| device.raw.create_query_set(&descriptor))
                .ok()
        })?
}

impl Probed {
    /// `None` unless passes are timed, and there are timestamps left.
    pub fn time<'a>(
        &mut self,
        pass: &Arc<PassName>,
        device: &'a Device,
    ) -> Option<ComputePassTimestampWrites<'a>> {
        let first = 2 * self.timed.len() as u32;
        let query_set = device
            .queries
            .as_ref()
            .filter(|_| first < wgpu::QUERY_SET_MAX_QUERIES)?;
        self.timed.push(pass.clone());
        Some(ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }

    /// `chunks` are its batch's, and are mapped.
    pub fn read(self, chunks: &[Chunk], device: &Device, findings: &mut Findings) {
        let ticks: Vec<[u64; 2]> = values_at(self.times, chunks);
        let time = |[start, end]: [u64; 2]| {
            Duration::from_nanos(
                (end.saturating_sub(start) as f64 * f64::from(device.queue.get_timestamp_period()))
                    as u64,
            )
        };
        findings
            .times
            .extend(self.timed.into_iter().zip(ticks.into_iter().map(time)));

        let words: Vec<u32> = values_at(self.report, chunks);
        let Some((header, entries)) = words.split_at_checked(HEADER_WORDS) else {
            return;
        };
        let (prints, asserts) = entries.as_chunks::<ENTRY_WORDS>().0.split_at(MAX_PRINTS);
        for (entries, count, is_assert) in [
            (prints, header[0] as usize, false),
            (asserts, header[1] as usize, true),
        ] {
            // An invocation's own stay in order.
            let mut kept = entries[..count.min(entries.len())].to_vec();
            kept.sort_by_key(|&[run, x, y, z, ..]| [run, z, y, x]);
            findings.reports.extend(kept.iter().filter_map(|entry| {
                let job = *self.origins.get(entry[0] as usize)?;
                Some(Report::Entry {
                    job,
                    invocation: [entry[1], entry[2], entry[3]],
                    value: show(entry),
                    is_assert,
                })
            }));
            findings
                .reports
                .extend((count > kept.len()).then(|| Report::Dropped {
                    count: count - kept.len(),
                    are_asserts: is_assert,
                }));
        }
    }
}

fn values_at<T: Pod>(at: Location, chunks: &[Chunk]) -> Vec<T> {
    match at.size {
        0 => Vec::new(),
        _ => pod_collect_to_vec(&download::view(&chunks[at.chunk as usize])[at.range()]),
    }
}

fn show(&[_, _, _, _, a, b, c, d, kind, count, ..]: &[u32; ENTRY_WORDS]) -> String {
    let [a, b, c, d] = [a, b, c, d].map(|word| match kind {
        0 => word.to_string(),
        1 => word.cast_signed().to_string(),
        _ => format!("{:?}", f32::from_bits(word)),
    });
    if count == 1 {
        a
    } else {
        format!("({a}, {b}, {c}, {d})")
    }
}

impl Probes {
    pub fn report_buffer(&mut self, device: &Device) -> Result<GpuBuffer, ComputeError> {
        kept(&mut self.report, || {
            device.create_buffer(
                "bevy_compute report",
                REPORT_BYTES,
                BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            )
        })
    }

    /// Comes last in a batch, and has what it found read back.
    pub fn close(
        &mut self,
        batch: &mut Batch,
        origins: &Arc<[JobId]>,
        pool: &Pool,
        device: &Device,
    ) -> Result<(), ComputeError> {
        let (count, mut emptying) = (2 * batch.probed.timed.len() as u32, Copies::default());
        let timestamps = device
            .queries
            .as_ref()
            .filter(|_| count > 0)
            .map(|queries| {
                let size = u64::from(wgpu::QUERY_SET_MAX_QUERIES * wgpu::QUERY_SIZE);
                let buffer = kept(&mut self.timestamps, || {
                    device.create_buffer(
                        "bevy_compute timestamps",
                        size,
                        BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
                    )
                })?;
                batch
                    .encoder(device)
                    .resolve_query_set(queries, 0..count, buffer.raw(), 0);
                Ok(buffer)
            });
        let (timestamps, report) = (
            timestamps.transpose()?,
            self.report.as_ref().filter(|_| batch.probed.prints),
        );
        let Probed {
            times,
            report: report_at,
            ..
        } = &mut batch.probed;
        let wanted = [
            (
                timestamps.as_ref(),
                u64::from(count * wgpu::QUERY_SIZE),
                times,
            ),
            (report, REPORT_BYTES, report_at),
        ];
        let downloads = wanted.into_iter().filter_map(|(buffer, size, location)| {
            Some(Download {
                from: (buffer?, 0),
                size,
                location,
            })
        });
        let copies = download::plan(&mut downloads.collect(), pool, &mut batch.downloads, device);
        report.inspect(|report| emptying.zero((report, 0), 4 * HEADER_WORDS as u64));
        batch.probed.origins = origins.clone();
        let copied = copies.map(|copies| batch.copy(copies, device));
        batch.copy(emptying, device);
        copied
    }
}

fn kept(
    slot: &mut Option<GpuBuffer>,
    create: impl FnOnce() -> Result<GpuBuffer, ComputeError>,
) -> Result<GpuBuffer, ComputeError> {
    let buffer = slot.take().map_or_else(create, Ok)?;
    Ok(slot.insert(buffer).clone())
}
