//! Brings bytes back from the GPU.

use std::ops::Range;

use wgpu::BufferView;

use super::{
    copies::{Copies, Place},
    device::Device,
    pool::{Chunk, MAX_CHUNK, Pool, Room},
};
use crate::ComputeError;

/// Copying this many unwanted bytes is cheaper than starting another copy.
const MAX_GAP: u64 = 256;

pub(super) struct Download<'a> {
    pub from: Place<'a>,
    pub size: u64,
    /// Filled in with where the bytes will be.
    pub location: &'a mut Location,
}

/// Where a download's bytes are among the [`Downloaded`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Location {
    pub(super) chunk: u32,
    pub(super) offset: u32,
    pub(super) size: u32,
}

impl Location {
    pub fn size(self) -> usize {
        self.size as usize
    }

    pub(super) fn range(self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.size()
    }
}

/// Finds room for `downloads` in the `open` chunks, and returns the copies that fill it.
pub(super) fn plan(
    downloads: &mut Vec<Download>,
    pool: &Pool,
    open: &mut Vec<Chunk>,
    device: &Device,
) -> Result<Copies, ComputeError> {
    downloads.retain(|download| download.size > 0);

    let mut copies = Copies::default();
    let mut remaining: u64 = downloads.iter().map(|download| download.size).sum();
    let mut rest = &mut downloads[..];
    while let Some(&Download {
        from: (buffer, start),
        size,
        ..
    }) = rest.first()
    {
        let (mut count, mut end) = (1, start + size);
        for Download {
            from: (next, offset),
            size,
            ..
        } in &rest[1..]
        {
            if next.id() != buffer.id()
                || !(start..=end + MAX_GAP).contains(offset)
                || offset + size > start + MAX_CHUNK
            {
                break;
            }
            (count, end) = (count + 1, end.max(offset + size));
        }

        let (chunk, base) = pool.reserve(
            open,
            Room {
                size: end - start,
                align: wgpu::COPY_BUFFER_ALIGNMENT,
                expected: remaining,
            },
            device,
        )?;
        copies.copy((buffer, start), (&open[chunk].buffer, base), end - start);
        let span;
        (span, rest) = rest.split_at_mut(count);
        for download in span {
            *download.location = Location {
                chunk: chunk as u32,
                offset: (base + download.from.1 - start) as u32,
                size: download.size as u32,
            };
            remaining -= download.size;
        }
    }
    Ok(copies)
}

/// The mapped memory of the downloads that have arrived. Dropping it returns that to its pool.
#[derive(Default)]
pub(crate) struct Downloaded(Vec<(BufferView, Option<(Chunk, Pool)>)>);

impl Downloaded {
    pub fn bytes(&self, location: Location) -> &[u8] {
        let view = self
            .0
            .get(location.chunk as usize)
            .filter(|_| location.size > 0);
        view.map_or(&[], |(view, ..)| &view[location.range()])
    }

    /// Adds mapped chunks, and returns the index of the first.
    pub(super) fn extend(&mut self, chunks: Vec<Chunk>, pool: &Pool) -> u32 {
        let first = self.0.len() as u32;
        for chunk in chunks {
            self.0.push((view(&chunk), Some((chunk, pool.clone()))));
        }
        first
    }

    /// Adds chunks that stay mapped, and their owner's.
    pub(super) fn borrow(&mut self, chunks: &[Chunk]) {
        self.0
            .extend(chunks.iter().map(|chunk| (view(chunk), None)));
    }
}

pub(super) fn view(chunk: &Chunk) -> BufferView {
    chunk.buffer.raw().get_mapped_range(..chunk.used)
}

impl Drop for Downloaded {
    fn drop(&mut self) {
        for (chunk, pool) in self.0.drain(..).filter_map(|(_, owned)| owned) {
            chunk.buffer.raw().unmap();
            pool.give_back(chunk);
        }
    }
}
