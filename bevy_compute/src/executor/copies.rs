//! Buffer copies, joined where they are neighbours. wgpu puts a barrier between any two.

use wgpu::CommandEncoder;

use super::device::GpuBuffer;
use crate::declare::shape::Shape;

/// A byte of a buffer.
pub(super) type Place<'a> = (&'a GpuBuffer, u64);

/// One job's elements of one binding.
#[derive(Clone, Copy)]
pub(super) struct Slice<'a> {
    pub buffer: &'a GpuBuffer,
    pub start: u32,
    pub len: u32,
    pub shape: &'a Shape,
}

impl<'a> Slice<'a> {
    pub fn place(&self) -> Place<'a> {
        (
            self.buffer,
            u64::from(self.start) * self.shape.stride as u64,
        )
    }

    pub fn bytes(&self) -> u64 {
        self.shape.bytes(self.len as usize) as u64
    }

    /// The elements that its whole buffer has room for.
    pub fn capacity(&self) -> u32 {
        self.shape.len_in(self.buffer.size() as usize) as u32
    }
}

#[derive(Default)]
pub(super) struct Copies(Vec<BufferCopy>);

struct BufferCopy {
    /// `None` writes zeros.
    from: Option<(GpuBuffer, u64)>,
    to: (GpuBuffer, u64),
    size: u64,
}

impl Copies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn copy(&mut self, from: Place, to: Place, size: u64) {
        self.push(Some(from), to, size);
    }

    pub fn zero(&mut self, to: Place, size: u64) {
        self.push(None, to, size);
    }

    fn push(&mut self, from: Option<Place>, to: Place, size: u64) {
        let key = |(buffer, offset): Place| (buffer.id(), offset);
        if let Some(last) = self.0.last_mut() {
            let end = |(buffer, offset): &(GpuBuffer, u64)| (buffer.id(), offset + last.size);
            if end(&last.to) == key(to) && last.from.as_ref().map(end) == from.map(key) {
                last.size += size;
                return;
            }
        }
        if size > 0 {
            let own = |(buffer, offset): Place| (buffer.clone(), offset);
            self.0.push(BufferCopy {
                from: from.map(own),
                to: own(to),
                size,
            });
        }
    }

    pub fn encode(self, encoder: &mut CommandEncoder) {
        for BufferCopy {
            from,
            to: (to, to_offset),
            size,
        } in self.0
        {
            match from {
                Some((from, offset)) => {
                    encoder.copy_buffer_to_buffer(from.raw(), offset, to.raw(), to_offset, size);
                }
                None => encoder.clear_buffer(to.raw(), to_offset, Some(size)),
            }
        }
    }
}
