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
    /// The elements from its start to that of the next run of a span. 0 if they share it.
    pub step: u32,
    pub shape: &'a Shape,
}

impl<'a> Slice<'a> {
    pub fn place(&self) -> Place<'a> {
        (
            self.buffer,
            u64::from(self.start) * self.shape.stride as u64,
        )
    }

    /// That of a later run of its span.
    #[inline]
    pub fn nth(self, nth: u32) -> Self {
        Self {
            start: self.start + nth * self.step,
            ..self
        }
    }

    #[inline]
    pub fn is(&self, other: Self) -> bool {
        (self.start, self.len, self.buffer.id()) == (other.start, other.len, other.buffer.id())
    }

    /// The bytes that it and the rest of a span of `runs` cover.
    pub fn bytes_of(&self, runs: usize) -> u64 {
        self.shape
            .bytes(self.len as usize + (runs - 1) * self.step.min(self.len) as usize) as u64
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
pub(super) struct Copies(pub Vec<BufferCopy>);

#[derive(Clone)]
pub(super) struct BufferCopy {
    /// `None` writes zeros.
    pub from: Option<(GpuBuffer, u64)>,
    pub to: (GpuBuffer, u64),
    pub size: u64,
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
