//! GPU memory for one binding of all the jobs of a type.
//!
//! Small blocks share pages, so that their jobs can share a dispatch. A page that fills up is
//! repacked into a larger buffer and one that empties into a smaller.

use offset_allocator::{Allocation, Allocator};
use wgpu::BufferUsages;

use super::{
    IDLE_FRAMES,
    copies::{Copies, Slice},
    device::{Device, GpuBuffer},
};
use crate::{
    ComputeError,
    declare::{
        layout::Binding,
        shape::{Shape, ShapeKind},
    },
};

const MIN_PAGE_BYTES: u64 = 4 << 10;
const MAX_PAGE_BYTES: u64 = 256 << 20;
/// A block larger than this fraction of the largest page gets a page of its own.
const MAX_SHARE: u64 = 32;

/// One job's elements.
#[derive(Clone, Copy)]
struct Block {
    page: u32,
    start: u32,
    len: u32,
    allocation: Option<Allocation>,
}

struct Page {
    buffer: GpuBuffer,
    /// `None` if the page is one block's own.
    shared: Option<Box<Shared>>,
}

struct Shared {
    allocator: Allocator,
    usage: Demand,
    sparse_frames: u32,
}

#[derive(Clone, Copy, Default)]
struct Demand {
    elements: u64,
    blocks: u64,
}

impl Demand {
    /// An empty block takes an element too, so that it has a page to bind.
    fn add(&mut self, len: u32) {
        self.elements += u64::from(len.max(1));
        self.blocks += 1;
    }

    fn remove(&mut self, len: u32) {
        self.elements -= u64::from(len.max(1));
        self.blocks -= 1;
    }
}

pub(super) struct Arena {
    label: String,
    shape: Shape,
    /// The most elements in a shared page.
    max_elements: u64,
    /// By job slot.
    blocks: Vec<Option<Block>>,
    pages: Vec<Option<Page>>,
    vacant_pages: Vec<u32>,
    shared_pages: Vec<u32>,
}

impl Arena {
    pub fn new(binding: &Binding, device: &Device) -> Self {
        let max_bytes = device.max_storage_bytes().min(MAX_PAGE_BYTES);
        Self {
            label: binding.name.clone(),
            shape: binding.shape,
            max_elements: max_bytes / binding.shape.stride as u64,
            blocks: Vec::new(),
            pages: Vec::new(),
            vacant_pages: Vec::new(),
            shared_pages: Vec::new(),
        }
    }

    #[inline]
    pub fn find(&self, slot: u32) -> Option<Slice<'_>> {
        let Block {
            page, start, len, ..
        } = (*self.blocks.get(slot as usize)?)?;
        Some(Slice {
            buffer: &self.pages[page as usize].as_ref()?.buffer,
            start,
            len,
            step: len.max(1),
            shape: &self.shape,
        })
    }

    /// Gives each job `(slot, len)` a block of that length. Those whose length changes have stale
    /// contents, and are passed to `changed`. Moves of other blocks are added to `moves`. Both hold
    /// also when it fails.
    pub fn resize(
        &mut self,
        wanted: impl Iterator<Item = (u32, u32)>,
        device: &Device,
        moves: &mut Copies,
        mut changed: impl FnMut(u32),
    ) -> Result<(), ComputeError> {
        let mut homeless = Vec::new();
        let mut demand = Demand::default();
        for (slot, len) in wanted {
            if self.find(slot).is_some_and(|slice| slice.len == len) {
                continue;
            }
            changed(slot);
            if !self.resize_in_place(slot, len) {
                self.free(slot);
                homeless.push((slot, len));
                if self.shares(len) {
                    demand.add(len);
                }
            }
        }
        for (slot, len) in homeless {
            let block = if self.shares(len) {
                let block = self.allocate_shared(len, demand, device, moves)?;
                demand.remove(len);
                block
            } else {
                let buffer = self.create_buffer(u64::from(len + len / 8), len, device)?;
                let page = self.add_page(Page {
                    buffer,
                    shared: None,
                });
                Block {
                    page,
                    start: 0,
                    len,
                    allocation: None,
                }
            };
            if self.blocks.len() <= slot as usize {
                self.blocks.resize(slot as usize + 1, None);
            }
            self.blocks[slot as usize] = Some(block);
        }
        Ok(())
    }

    pub fn free(&mut self, slot: u32) {
        let Some(block) = self.blocks.get_mut(slot as usize).and_then(Option::take) else {
            return;
        };
        match block.allocation.zip(self.shared_mut(block.page)) {
            Some((allocation, shared)) => {
                shared.allocator.free(allocation);
                shared.usage.remove(block.len);
            }
            None => self.remove_page(block.page),
        }
    }

    pub fn free_from(&mut self, slot: u32) {
        (slot..self.blocks.len() as u32).for_each(|slot| self.free(slot));
        self.blocks.truncate(slot as usize);
    }

    /// Gives back the memory of pages that have been mostly empty for a while.
    pub fn end_frame(&mut self, device: &Device, moves: &mut Copies) {
        for position in (0..self.shared_pages.len()).rev() {
            let index = self.shared_pages[position];
            let Some(Page {
                buffer,
                shared: Some(shared),
            }) = &mut self.pages[index as usize]
            else {
                continue;
            };
            let usage = shared.usage;
            let used_bytes = (usage.elements * self.shape.stride as u64).max(MIN_PAGE_BYTES);
            let sparse = usage.blocks == 0 || 4 * used_bytes < buffer.size();
            shared.sparse_frames = if sparse { shared.sparse_frames + 1 } else { 0 };
            if shared.sparse_frames < IDLE_FRAMES {
                continue;
            }
            shared.sparse_frames = 0;
            if usage.blocks == 0 {
                self.remove_page(index);
            } else if let Ok(page) = self.create_shared(usage, device) {
                self.repack(index, page, moves);
            }
        }
    }

    /// A struct that ends in an array has its header at the start of the buffer, so cannot share.
    fn shares(&self, len: u32) -> bool {
        self.shape.kind != ShapeKind::Tailed
            && u64::from(len.max(1)) <= self.max_elements / MAX_SHARE
    }

    /// Only a block with a page of its own has room around it.
    fn resize_in_place(&mut self, slot: u32, len: u32) -> bool {
        let capacity = self.find(slot).map_or(0, |slice| slice.capacity());
        let block = self.blocks.get_mut(slot as usize).and_then(Option::as_mut);
        let fits = |block: &&mut Block| {
            block.allocation.is_none() && (capacity / 2..=capacity).contains(&len)
        };
        block.filter(fits).map(|block| block.len = len).is_some()
    }

    /// `demand` is this block and those that come after it, so that one growth serves them all.
    fn allocate_shared(
        &mut self,
        len: u32,
        demand: Demand,
        device: &Device,
        moves: &mut Copies,
    ) -> Result<Block, ComputeError> {
        for position in (0..self.shared_pages.len()).rev() {
            if let Some(block) = self.allocate_in(self.shared_pages[position], len) {
                return Ok(block);
            }
        }

        // Repacking copies what is there, which only pays while it can double.
        let half = self.max_elements / 2;
        let last = self.shared_pages.last().copied();
        let growable = last.and_then(|index| Some((index, self.shared_mut(index)?.usage)));
        let index = match growable.filter(|(_, usage)| usage.elements <= half) {
            Some((index, usage)) => {
                let both = Demand {
                    elements: usage.elements + demand.elements,
                    blocks: usage.blocks + demand.blocks,
                };
                let page = self.create_shared(both, device)?;
                self.repack(index, page, moves);
                index
            }
            None => {
                let page = self.create_shared(demand, device)?;
                self.add_page(page)
            }
        };
        let bytes = self.shape.bytes(len as usize) as u64;
        self.allocate_in(index, len)
            .ok_or(ComputeError::OutOfMemory { bytes })
    }

    fn allocate_in(&mut self, page: u32, len: u32) -> Option<Block> {
        let shared = self.shared_mut(page)?;
        let allocation = shared.allocator.allocate(len.max(1))?;
        shared.usage.add(len);
        Some(Block {
            page,
            start: allocation.offset,
            len,
            allocation: Some(allocation),
        })
    }

    /// Moves a page's blocks, in order and without gaps, to a new page that replaces it.
    fn repack(&mut self, index: u32, page: Page, moves: &mut Copies) {
        let to = page.buffer.clone();
        let Some(Page { buffer: from, .. }) = self.pages[index as usize].replace(page) else {
            return;
        };
        let mut blocks: Vec<_> = (self.blocks.iter().enumerate())
            .filter_map(|(slot, block)| Some((slot, block.filter(|block| block.page == index)?)))
            .collect();
        blocks.sort_unstable_by_key(|(_, block)| block.start);

        let stride = self.shape.stride as u64;
        for (slot, old) in blocks {
            self.blocks[slot] = self.allocate_in(index, old.len);
            if let Some(new) = self.blocks[slot] {
                let [from_offset, to_offset, size] =
                    [old.start, new.start, old.len.max(1)].map(|n| u64::from(n) * stride);
                moves.copy((&from, from_offset), (&to, to_offset), size);
            }
        }
    }

    /// The allocator rounds both requests and free space by up to an eighth, so with half as much
    /// again as `demand` every block of it is sure to fit.
    fn create_shared(&self, demand: Demand, device: &Device) -> Result<Page, ComputeError> {
        let smallest = MIN_PAGE_BYTES / self.shape.stride as u64;
        let capacity = (demand.elements * 3)
            .div_ceil(2)
            .max(smallest)
            .min(self.max_elements);
        // A node for each block, and one for each gap between two.
        let nodes = 2 * demand.blocks.min(capacity) + 64;
        Ok(Page {
            buffer: self.create_buffer(capacity, 0, device)?,
            shared: Some(Box::new(Shared {
                allocator: Allocator::with_max_allocs(capacity as u32, nodes as u32),
                usage: Demand::default(),
                sparse_frames: 0,
            })),
        })
    }

    /// A buffer for `capacity` elements, or as near as the device allows but at least `needed`.
    fn create_buffer(
        &self,
        capacity: u64,
        needed: u32,
        device: &Device,
    ) -> Result<GpuBuffer, ComputeError> {
        let bytes = |elements: u64| self.shape.bytes(elements.max(1) as usize) as u64;
        let size = bytes(capacity)
            .min(device.max_storage_bytes())
            .max(bytes(needed.into()));
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        device.create_buffer(
            &self.label,
            size.next_multiple_of(self.shape.align as u64),
            usage,
        )
    }

    fn shared_mut(&mut self, page: u32) -> Option<&mut Shared> {
        self.pages[page as usize].as_mut()?.shared.as_deref_mut()
    }

    fn add_page(&mut self, page: Page) -> u32 {
        let index = self.vacant_pages.pop().unwrap_or_else(|| {
            self.pages.push(None);
            self.pages.len() as u32 - 1
        });
        if page.shared.is_some() {
            self.shared_pages.push(index);
        }
        self.pages[index as usize] = Some(page);
        index
    }

    fn remove_page(&mut self, index: u32) {
        self.pages[index as usize] = None;
        self.shared_pages.retain(|&shared| shared != index);
        self.vacant_pages.push(index);
        if self.vacant_pages.len() == self.pages.len() {
            (self.blocks, self.pages, self.vacant_pages) = Default::default();
        }
    }
}
