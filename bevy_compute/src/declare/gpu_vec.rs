//! An array that lives on the GPU and is changed by patches.

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bevy::{
    asset::{Handle, uuid::Uuid},
    render::storage::ShaderBuffer,
    utils::prelude::ShortName,
};

use super::{
    codec::{self, ShaderValue},
    shape::{MAX_FIELD_BYTES, Shape},
    staging::{Staged, Stager, elements_in_piece},
};
use crate::{
    ComputeError,
    parallel::{self, GRAIN},
};

/// A storage array for large, shared or GPU-only data.
///
/// [`set`](Self::set), [`push`](Self::push) and [`resize`](Self::resize) are patches: they take
/// effect in order among the runs, and leave every other element as the GPU has it. Any of them
/// reruns the `OnChange` jobs that bind the array.
///
/// Rust holds no copy of the elements, unless the array was made [`mirrored`](Self::mirrored) or
/// its field is `staging`. Its memory is freed with its last [`share`](Self::share).
pub struct GpuVec<T> {
    pub(crate) shared: Arc<SharedVec>,
    pub(super) mirror: Option<Vec<T>>,
    /// Set once a job's field shows that the elements need no converting. Only the derive can tell.
    pub(super) as_bytes: OnceLock<fn(&[T]) -> &[u8]>,
}

/// What all the shares of a `GpuVec` have in common.
pub(crate) struct SharedVec {
    pub id: u64,
    pub stride: usize,
    /// Its Rust type, for GPU debuggers.
    pub label: ShortName<'static>,
    state: Mutex<VecState>,
}

#[derive(Default)]
pub(crate) struct VecState {
    /// With all patches applied.
    pub len: usize,
    /// Counts edits.
    pub version: u64,
    /// The edits that have not become a command yet.
    pub patches: Vec<Patch>,
    pub has_handle: bool,
    /// Whether its contents went with a device.
    pub lost: bool,
    /// There once the array is on a device.
    pub stager: Option<Weak<dyn Stager>>,
}

pub(crate) enum Patch {
    /// New elements are zero.
    Resize(usize),
    /// Elements from `start` on, which may reach past the end and lengthen the array.
    Write { start: usize, bytes: Vec<u8> },
    /// A large write, which went straight to a [`Stager`].
    Staged {
        elements: Range<usize>,
        memory: Staged,
    },
}

impl SharedVec {
    pub fn state(&self) -> MutexGuard<'_, VecState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No asset has this id. The buffer is put straight into the render world under it.
    pub fn handle(id: u64) -> Handle<ShaderBuffer> {
        Uuid::from_u64_pair(0x6770_755f_7665_6321, id).into()
    }
}

impl<T> GpuVec<T> {
    /// The number of elements, with every patch so far.
    pub fn len(&self) -> usize {
        self.shared.state().len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Rust's copy: the last result of a `staging` field, with the patches made through this value
    /// since. Empty if there is no copy.
    pub fn mirror(&self) -> &[T] {
        self.mirror.as_deref().unwrap_or_default()
    }

    /// The same GPU memory, for another job. The share starts with no mirror.
    pub fn share(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            mirror: None,
            as_bytes: self.as_bytes.clone(),
        }
    }

    /// The same GPU memory, for a material's `#[storage(N, read_only)]`. It is there from the frame
    /// that a job holding this array is inserted, and follows it through growth and swaps.
    ///
    /// See [`ComputeMaterialPlugin`](crate::ComputeMaterialPlugin) if the array changes length.
    pub fn handle(&self) -> Handle<ShaderBuffer> {
        self.shared.state().has_handle = true;
        SharedVec::handle(self.shared.id)
    }
}

impl<T: ShaderValue> GpuVec<T> {
    /// `len` elements of all zero bytes. Nothing is uploaded.
    pub fn zeroed(len: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let state = VecState {
            len,
            patches: vec![Patch::Resize(len)],
            ..VecState::default()
        };
        let shared = SharedVec {
            id: NEXT_ID.fetch_add(1, Relaxed),
            stride: Shape::of_value::<T>().stride,
            label: ShortName::of::<Self>(),
            state: Mutex::new(state),
        };
        Self {
            shared: Arc::new(shared),
            mirror: None,
            as_bytes: OnceLock::new(),
        }
    }

    /// These elements, with a copy kept in Rust.
    pub fn mirrored(elements: Vec<T>) -> Self {
        let mut vec = Self::from(&elements[..]);
        vec.mirror = Some(elements);
        vec
    }

    /// Replaces one element.
    ///
    /// # Errors
    ///
    /// [`ComputeError::OutOfRange`].
    pub fn set(&mut self, index: usize, value: T) -> Result<(), ComputeError> {
        self.replace(index, std::slice::from_ref(&value))?;
        if let Some(element) = self
            .mirror
            .as_mut()
            .and_then(|mirror| mirror.get_mut(index))
        {
            *element = value;
        }
        Ok(())
    }

    /// Replaces the elements from `start` on.
    ///
    /// # Errors
    ///
    /// [`ComputeError::OutOfRange`], and then nothing is replaced.
    pub fn set_range(
        &mut self,
        start: usize,
        values: impl IntoIterator<Item = T>,
    ) -> Result<(), ComputeError> {
        let values: Vec<T> = values.into_iter().collect();
        self.replace(start, &values)?;
        let mirrored = self.mirror.iter_mut().flatten().skip(start);
        mirrored
            .zip(values)
            .for_each(|(element, value)| *element = value);
        Ok(())
    }

    /// As [`set_range`](Self::set_range), and the quickest way to send much data: it is copied once,
    /// on several threads, to where the GPU takes it from.
    ///
    /// # Errors
    ///
    /// As that.
    pub fn set_slice(&mut self, start: usize, values: &[T]) -> Result<(), ComputeError>
    where
        T: Clone,
    {
        self.replace(start, values)?;
        let mirrored = self
            .mirror
            .iter_mut()
            .flat_map(|mirror| mirror.get_mut(start..))
            .flatten();
        mirrored
            .zip(values)
            .for_each(|(element, value)| element.clone_from(value));
        Ok(())
    }

    fn replace(&self, start: usize, values: &[T]) -> Result<(), ComputeError> {
        let (end, stride) = (start.saturating_add(values.len()), self.shared.stride);
        let staged = (values.len() * stride >= GRAIN)
            .then(|| self.stage(values))
            .flatten();
        let mut state = self.shared.state();
        if end > state.len {
            return Err(ComputeError::OutOfRange {
                field: "GpuVec".into(),
                start,
                end,
                len: state.len,
            });
        }
        match staged {
            Some(memory) => {
                state.patches.push(Patch::Staged {
                    elements: start..end,
                    memory,
                });
                state.version += 1;
            }
            None => state.write(start, values, stride),
        }
        Ok(())
    }

    /// It holds no lock: while this thread waits for others, it can run any task.
    fn stage(&self, values: &[T]) -> Option<Staged> {
        let (stride, stager) = (
            self.shared.stride,
            self.shared.state().stager.as_ref()?.upgrade()?,
        );
        // Small enough to stay in the cache.
        let (piece, size) = (elements_in_piece(GRAIN / 4, stride), values.len() * stride);
        let mut pieces: Vec<_> = (0..)
            .step_by(piece * stride)
            .zip(values.chunks(piece))
            .collect();
        stager.stage(size, &mut |write| {
            parallel::map_parts(&mut pieces, size, |pieces| {
                let mut scratch = Vec::new();
                for (offset, values) in pieces {
                    write(
                        *offset,
                        match self.as_bytes.get() {
                            Some(as_bytes) => as_bytes(values),
                            None => {
                                scratch.resize(values.len() * stride, 0);
                                codec::write_elements(values, &mut scratch);
                                &scratch
                            }
                        },
                    );
                }
            });
        })
    }

    /// Adds an element at the end.
    pub fn push(&mut self, value: T) {
        let mut state = self.shared.state();
        let start = state.len;
        state.write(start, std::slice::from_ref(&value), self.shared.stride);
        if let Some(mirror) = &mut self.mirror {
            resize_mirror(mirror, start, self.shared.stride);
            mirror.extend((mirror.len() == start).then_some(value));
        }
    }

    /// Changes the length. What is there is kept, and new elements are zero.
    pub fn resize(&mut self, len: usize) {
        let mut state = self.shared.state();
        (state.len, state.version) = (len, state.version + 1);
        state.patches.push(Patch::Resize(len));
        if let Some(mirror) = &mut self.mirror {
            resize_mirror(mirror, len, self.shared.stride);
        }
    }
}

/// It does not follow to a length that no device can hold, which fails every job that binds it.
fn resize_mirror<T: ShaderValue>(mirror: &mut Vec<T>, len: usize, stride: usize) {
    mirror.truncate(len);
    if len.saturating_mul(stride) as u64 <= MAX_FIELD_BYTES {
        mirror.extend((mirror.len()..len).filter_map(|_| codec::zeroed()));
    }
}

impl VecState {
    fn write<T: ShaderValue>(&mut self, start: usize, values: &[T], stride: usize) {
        let follows = |patch: &mut Patch| matches!(patch, Patch::Write { start: at, bytes } if at.saturating_add(bytes.len() / stride) == start);
        let (first, mut bytes) = match self.patches.pop_if(follows) {
            Some(Patch::Write { start, bytes }) => (start, bytes),
            _ => (start, Vec::new()),
        };
        let offset = bytes.len();
        bytes.resize(offset + values.len() * stride, 0);
        codec::write_elements(values, &mut bytes[offset..]);
        self.patches.push(Patch::Write {
            start: first,
            bytes,
        });
        (self.len, self.version) = (
            self.len.max(start.saturating_add(values.len())),
            self.version + 1,
        );
    }
}

impl<T: ShaderValue> Default for GpuVec<T> {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

impl<T: ShaderValue> From<&[T]> for GpuVec<T> {
    fn from(elements: &[T]) -> Self {
        let vec = Self::default();
        vec.shared.state().write(0, elements, vec.shared.stride);
        vec
    }
}

impl<T: ShaderValue> From<Vec<T>> for GpuVec<T> {
    fn from(elements: Vec<T>) -> Self {
        Self::from(&elements[..])
    }
}

impl<T: ShaderValue> FromIterator<T> for GpuVec<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<T: fmt::Debug> fmt::Debug for GpuVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("GpuVec")
            .field("len", &self.len())
            .field("mirror", &self.mirror)
            .finish()
    }
}
