//! Lets large data be written straight to where the GPU copies it from.

use std::{any::Any, sync::Arc};

/// Bytes that a [`Stager`] holds. Only the executor knows what is inside.
pub(crate) type Staged = Arc<dyn Any + Send + Sync>;

/// Writes bytes at an offset, which is a multiple of 8. Several threads can at once.
pub(crate) type Write<'a> = &'a (dyn Fn(usize, &[u8]) + Sync);

/// Memory that the GPU can copy from.
pub(crate) trait Stager: Send + Sync {
    /// Has `fill` write `size` bytes. `None` if there is no such memory, and then it is not called.
    fn stage(&self, size: usize, fill: &mut dyn FnMut(Write)) -> Option<Staged>;
}

/// How many elements to a piece of about that many bytes, such that each can be written apart.
pub(crate) fn elements_in_piece(bytes: usize, stride: usize) -> usize {
    bytes.div_ceil(stride).next_multiple_of(2)
}
