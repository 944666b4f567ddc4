//! Output whose length the shader decides.

use std::ops::Deref;

/// An array that the shader appends to under a counter. After a run it holds what was appended.
///
/// Bind it with `#[storage(N, append = count)]`, where `count` is a `u32` storage field. The
/// counter starts each run at zero, and the shader writes `out[atomicAdd(&count, 1u)] = value`.
///
/// Its capacity is taken from a pool for the length of a run, and only the used part is read back.
/// A run that counts past the capacity fails with [`Overflow`](crate::ComputeError::Overflow).
#[derive(Clone, Debug, PartialEq)]
pub struct AppendVec<T> {
    pub(super) items: Vec<T>,
    capacity: usize,
}

impl<T> AppendVec<T> {
    /// An empty one with room on the GPU for `capacity` elements. It allocates nothing.
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            items: Vec::new(),
            capacity,
        }
    }

    /// The most that one run can append.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Changes the capacity for the runs to come.
    pub fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity;
    }

    /// Takes the elements out, and keeps the capacity.
    pub fn take(&mut self) -> Vec<T> {
        std::mem::take(&mut self.items)
    }
}

impl<T> Deref for AppendVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}
