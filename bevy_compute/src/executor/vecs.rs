//! The buffers behind `GpuVec`s.

use std::{
    borrow::Cow,
    sync::{Arc, Weak},
};

use bevy::platform::collections::HashMap;
use wgpu::BufferUsages;

use super::{
    Supplies,
    copies::Copies,
    device::{Device, GpuBuffer},
    prestaged::Prestaged,
    script::{Line, Script},
    upload::in_pieces,
};
use crate::{
    ComputeError,
    commands::Patches,
    declare::gpu_vec::{Patch, SharedVec},
};

#[derive(Default)]
pub(crate) struct Vecs {
    buffers: HashMap<u64, VecBuffer>,
    /// The arrays with a handle whose buffer was replaced or dropped, for the renderer's side.
    pub republish: Vec<u64>,
    /// The buffers that materials have, of the arrays that jobs have in another for now.
    on_show: HashMap<u64, GpuBuffer>,
    /// Those others as they were last frame, to be used again.
    spares: HashMap<u64, GpuBuffer>,
}

pub(crate) struct VecBuffer {
    pub buffer: GpuBuffer,
    pub len: usize,
    owner: Weak<SharedVec>,
    has_handle: bool,
}

impl Vecs {
    pub fn get(&self, id: u64) -> Option<&VecBuffer> {
        self.buffers.get(&id)
    }

    /// The length of its buffer, if a handle was taken since that was last patched.
    pub fn len_if_unpublished(&self, vec: &SharedVec) -> Option<usize> {
        self.get(vec.id)
            .filter(|known| !known.has_handle && vec.state().has_handle)
            .map(|known| known.len)
    }

    /// Adds what applies the patches to `script`, and returns the bytes that they upload. After an
    /// error nothing has changed.
    pub(super) fn patch(
        &mut self,
        patches: &Patches,
        supplies: &mut Supplies,
        script: &mut Script,
        device: &Device,
    ) -> Result<u64, ComputeError> {
        let Patches { vec, patches, len } = patches;
        let bytes = |elements: usize| (elements.min(*len) * vec.stride) as u64;
        let has_handle = vec.state().has_handle;
        let old = self.buffers.get(&vec.id);
        // A material takes the length from the size of the buffer, so that must be exact.
        let needed = bytes(*len).max(vec.stride as u64);
        let sizes = if has_handle {
            needed..=needed
        } else {
            needed..=4 * needed
        };
        let kept = old
            .map(|old| &old.buffer)
            .filter(|buffer| sizes.contains(&buffer.size()));
        let mut copies = Copies::default();
        let buffer = match (kept, old) {
            (Some(buffer), _) => buffer.clone(),
            (None, None) => create(vec, needed, device)?,
            (None, Some(old)) => {
                let roomy = (needed + needed / 2)
                    .next_multiple_of(4)
                    .min(device.max_storage_bytes());
                let buffer = create(vec, if has_handle { needed } else { roomy }, device)?;
                copies.copy((&old.buffer, 0), (&buffer, 0), bytes(old.len));
                buffer
            }
        };

        script.push(Line::Copies(copies));
        // Whatever lies past the final length is cut off, so it need not fit.
        let (mut end, mut uploaded, mut prestaged) =
            (bytes(old.map_or(0, |old| old.len)), 0, Vec::new());
        for group in
            patches.chunk_by(|a, b| matches!((a, b), (Patch::Write { .. }, Patch::Write { .. })))
        {
            let (mut copies, mut writes) = (Copies::default(), Vec::with_capacity(group.len()));
            for patch in group {
                match patch {
                    Patch::Resize(len) => {
                        copies.zero((&buffer, end), bytes(*len).saturating_sub(end));
                        end = bytes(*len);
                    }
                    Patch::Write {
                        start,
                        bytes: written,
                    } => {
                        let (from, to) = (
                            bytes(*start),
                            bytes(start.saturating_add(written.len() / vec.stride)),
                        );
                        writes.push((from, &written[..(to - from) as usize]));
                        end = end.max(to);
                    }
                    Patch::Staged { elements, memory } => {
                        let (from, to) = (bytes(elements.start), bytes(elements.end));
                        // One on an earlier device went with the rest of the array.
                        if let Some(staged) = Prestaged::on(device, memory) {
                            copies.copy((&staged.buffer, 0), (&buffer, from), to - from);
                            prestaged.push(staged);
                        }
                        (end, uploaded) = (end.max(to), uploaded + to - from);
                    }
                }
            }
            let writes = without_overlaps(&writes);
            let uploads: Vec<_> = writes
                .iter()
                .flat_map(|(from, bytes)| in_pieces(bytes, (&buffer, *from)))
                .collect();
            uploaded += supplies.uploader.stage(&uploads, device, &mut copies)?;
            supplies.copy_apart(copies, script, device)?;
        }
        prestaged
            .into_iter()
            .for_each(|staged| supplies.uploader.adopt(staged));
        vec.state().stager = Some(Arc::downgrade(&supplies.uploader.stager));

        let is_replaced = kept.is_none();
        if has_handle && (is_replaced || old.is_some_and(|old| !old.has_handle)) {
            self.republish.push(vec.id);
        }
        if is_replaced {
            self.on_show.remove(&vec.id);
        }
        self.buffers.insert(
            vec.id,
            VecBuffer {
                buffer,
                len: *len,
                owner: Arc::downgrade(vec),
                has_handle,
            },
        );
        Ok(uploaded)
    }

    /// With no memory for a second buffer the array stays where it is, and may show a frame early.
    pub(super) fn shelter(&mut self, id: u64, device: &Device, copies: &mut Copies) {
        let Some(known) = self
            .buffers
            .get_mut(&id)
            .filter(|known| known.has_handle && !self.on_show.contains_key(&id))
        else {
            return;
        };
        let size = known.buffer.size();
        let spare = self.spares.remove(&id).filter(|spare| spare.size() == size);
        if let Some(spare) = spare.or_else(|| create(&*known.owner.upgrade()?, size, device).ok()) {
            copies.copy((&known.buffer, 0), (&spare, 0), size);
            self.on_show
                .insert(id, std::mem::replace(&mut known.buffer, spare));
        }
    }

    pub(super) fn restore(&mut self) -> Copies {
        let mut copies = Copies::default();
        self.spares.clear();
        for (id, on_show) in self.on_show.drain() {
            if let Some(known) = self.buffers.get_mut(&id) {
                copies.copy((&known.buffer, 0), (&on_show, 0), on_show.size());
                self.spares
                    .insert(id, std::mem::replace(&mut known.buffer, on_show));
            }
        }
        copies
    }

    pub(super) fn end_frame(&mut self) {
        let dropped = self
            .buffers
            .extract_if(|_, known| known.owner.strong_count() == 0);
        self.republish.extend(
            dropped
                .filter(|(_, known)| known.has_handle)
                .map(|(id, _)| id),
        );
    }

    /// Marks every array that had contents on this device.
    pub(super) fn mark_lost(&self) {
        for vec in self
            .buffers
            .values()
            .filter_map(|known| known.owner.upgrade())
        {
            vec.state().lost = true;
        }
    }
}

/// Writes, each at a byte offset, that leave what these would if done in order.
fn without_overlaps<'a>(writes: &[(u64, &'a [u8])]) -> Vec<(u64, Cow<'a, [u8]>)> {
    let end_of = |index: usize| writes[index].0 + writes[index].1.len() as u64;
    let mut order: Vec<_> = (0..writes.len()).collect();
    order.sort_unstable_by_key(|&index| writes[index].0);
    let (mut apart, mut rest) = (Vec::with_capacity(writes.len()), &mut order[..]);
    while let Some(&first) = rest.first() {
        let (start, mut end, mut count) = (writes[first].0, end_of(first), 1);
        while let Some(&next) = rest.get(count).filter(|&&next| writes[next].0 < end) {
            (end, count) = (end.max(end_of(next)), count + 1);
        }
        let overlapping;
        (overlapping, rest) = rest.split_at_mut(count);
        let mut bytes = Cow::Borrowed(writes[first].1);
        if count > 1 {
            bytes = Cow::Owned(vec![0; (end - start) as usize]);
            overlapping.sort_unstable();
            for &mut index in overlapping {
                let (offset, own) = writes[index];
                bytes.to_mut()[(offset - start) as usize..][..own.len()].copy_from_slice(own);
            }
        }
        apart.push((start, bytes));
    }
    apart
}

fn create(vec: &SharedVec, size: u64, device: &Device) -> Result<GpuBuffer, ComputeError> {
    // Not `VERTEX`: wgpu pads such a buffer, and a material's `arrayLength` would count the padding.
    let usage = BufferUsages::STORAGE
        | BufferUsages::COPY_SRC
        | BufferUsages::COPY_DST
        | BufferUsages::INDIRECT;
    device.create_buffer(&vec.label.to_string(), size, usage)
}
