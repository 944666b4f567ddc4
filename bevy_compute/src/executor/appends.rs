//! Reads back what runs appended. That takes a second trip: their counters say how much it is.

use std::sync::Arc;

use super::{
    answer::{Answer, Outcome},
    copies::Copies,
    device::{Device, GpuBuffer},
    download::{self, Download, Location},
    memory::AppendRoom,
    pool::{Chunk, Pool},
};
use crate::{ComputeError, declare::layout::JobLayout};

pub(super) struct PendingAppend {
    /// Its place among its batch's answers.
    answer: usize,
    binding: usize,
    counter: usize,
    name: String,
    buffer: GpuBuffer,
    offset: u64,
    stride: u64,
    capacity: u32,
}

impl PendingAppend {
    pub fn new(answer: usize, room: &AppendRoom, layout: &JobLayout) -> Self {
        let binding = &layout.bindings[room.binding];
        let stride = binding.shape.stride as u64;
        Self {
            answer,
            binding: room.binding,
            counter: binding.counter.unwrap_or(room.binding),
            name: binding.name.clone(),
            buffer: room.buffer.clone(),
            offset: u64::from(room.start) * stride,
            stride,
            capacity: room.capacity,
        }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.capacity) * self.stride
    }
}

/// `chunks` are mapped and hold the counters. Adds chunks for the elements, and returns the copies
/// that fill them with the bytes that those are. Runs that overflowed fail.
pub(super) fn plan(
    appends: &[PendingAppend],
    answers: &mut [Answer],
    chunks: &mut Vec<Chunk>,
    pool: &Pool,
    device: &Device,
) -> (Copies, u64) {
    let views: Vec<_> = chunks.iter().map(download::view).collect();
    let mut sizes = vec![0; appends.len()];
    for (append, size) in appends.iter().zip(&mut sizes) {
        let outcome = &mut answers[append.answer].outcome;
        if let Outcome::Ran(results) = outcome
            && let Some(&mut counter) = results.location_of(append.counter)
        {
            let needed =
                bytemuck::pod_read_unaligned(&views[counter.chunk as usize][counter.range()]);
            if needed <= append.capacity {
                *size = u64::from(needed) * append.stride;
            } else {
                let (field, capacity) = (append.name.clone(), append.capacity);
                *outcome = Outcome::Failed(Arc::new(ComputeError::Overflow {
                    field,
                    needed,
                    capacity,
                }));
            }
        }
    }

    let mut locations = vec![Location::default(); appends.len()];
    let wanted = appends.iter().zip(&sizes).zip(&mut locations);
    let mut downloads = wanted
        .map(|((append, &size), location)| Download {
            from: (&append.buffer, append.offset),
            size,
            location,
        })
        .collect();
    let mut added = Vec::new();
    let planned = download::plan(&mut downloads, pool, &mut added, device).map_err(Arc::new);

    for (append, location) in appends.iter().zip(locations) {
        match (&mut answers[append.answer].outcome, &planned) {
            (outcome, Err(error)) => *outcome = Outcome::Failed(error.clone()),
            (Outcome::Ran(results), Ok(_)) => {
                let chunk = location.chunk + chunks.len() as u32;
                results
                    .location_of(append.binding)
                    .into_iter()
                    .for_each(|at| *at = Location { chunk, ..location });
            }
            _ => {}
        }
    }
    chunks.append(&mut added);
    (planned.unwrap_or_default(), sizes.iter().sum())
}
