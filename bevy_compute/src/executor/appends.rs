//! Reads back what runs appended. That takes a second trip: their counters say how much it is.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Supplies,
    answer::{Answers, Outcome},
    device::{Device, GpuBuffer},
    download::{self, Download, Location},
    memory::AppendRoom,
    pool::Chunk,
    script::Script,
};
use crate::{ComputeError, declare::layout::JobLayout};

pub(super) struct PendingAppend {
    /// Its table, and its place among that table's answers in its batch.
    answer: (u32, usize),
    binding: usize,
    counter: usize,
    name: String,
    buffer: GpuBuffer,
    offset: u64,
    stride: u64,
    capacity: u32,
}

impl PendingAppend {
    pub fn new(answer: (u32, usize), room: &AppendRoom, layout: &JobLayout) -> Self {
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

    fn outcome<'a>(&self, answers: &'a mut BTreeMap<u32, Answers>) -> Option<&'a mut Outcome> {
        let (table, place) = self.answer;
        Some(&mut answers.get_mut(&table)?.list.get_mut(place)?.outcome)
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.capacity) * self.stride
    }
}

/// `chunks` are mapped and hold the counters. Adds chunks for the elements, and returns the script
/// that fills them with the bytes that those are. Runs that overflowed fail.
pub(super) fn plan(
    appends: &[PendingAppend],
    answers: &mut BTreeMap<u32, Answers>,
    chunks: &mut Vec<Chunk>,
    supplies: &mut Supplies,
    device: &Device,
) -> (Script, u64) {
    let views: Vec<_> = chunks.iter().map(download::view).collect();
    let mut sizes = vec![0; appends.len()];
    for (append, size) in appends.iter().zip(&mut sizes) {
        let Some(outcome) = append.outcome(answers) else {
            continue;
        };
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
    let mut script = Script::default();
    let planned = download::plan(&mut downloads, &supplies.downloads, &mut added, device)
        .and_then(|copies| supplies.copy_apart(copies, &mut script, device))
        .map_err(Arc::new);

    for (append, location) in appends.iter().zip(locations) {
        match (append.outcome(answers), &planned) {
            (Some(outcome), Err(error)) => *outcome = Outcome::Failed(error.clone()),
            (Some(Outcome::Ran(results)), Ok(_)) => {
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
    (
        planned.map(|()| script).unwrap_or_default(),
        sizes.iter().sum(),
    )
}
