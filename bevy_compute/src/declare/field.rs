//! Names for a job's fields.

use std::{any::TypeId, marker::PhantomData};

use super::{append_vec::AppendVec, gpu_vec::GpuVec};

/// Names a storage field or an image of the job `C`. The derive makes one constant for each.
///
/// `S` is [`CopySrc`] if the field has that flag.
pub struct Field<C, T, S = ()> {
    pub(crate) position: usize,
    pub(crate) get: fn(&C) -> &T,
    flag: PhantomData<S>,
}

impl<C, T, S> Field<C, T, S> {
    #[doc(hidden)]
    pub const fn new(position: usize, get: fn(&C) -> &T) -> Self {
        Self {
            position,
            get,
            flag: PhantomData,
        }
    }

    pub(crate) fn erase(self) -> AnyField
    where
        C: 'static,
    {
        AnyField {
            job: TypeId::of::<C>(),
            position: self.position,
        }
    }
}

impl<C, T, S> Clone for Field<C, T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C, T, S> Copy for Field<C, T, S> {}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct AnyField {
    pub job: TypeId,
    pub position: usize,
}

/// Marks the [`Field`] of a field that has the `copy_src` flag.
pub struct CopySrc;

/// Holds only for [`CopySrc`].
#[diagnostic::on_unimplemented(
    message = "this field cannot be the source of a copy",
    label = "it has no `copy_src` flag",
    note = "write `#[storage(N, copy_src)]` on it"
)]
pub trait IsCopySrc {}

#[diagnostic::do_not_recommend]
impl IsCopySrc for CopySrc {}

/// A field type that is a row of elements: `Vec`, [`GpuVec`] or [`AppendVec`].
pub trait Elements {
    /// The element type.
    type Item: 'static;

    /// The elements that Rust holds.
    fn elements(&self) -> &[Self::Item];
}

impl<T: 'static> Elements for Vec<T> {
    type Item = T;

    fn elements(&self) -> &[T] {
        self
    }
}

impl<T: 'static> Elements for GpuVec<T> {
    type Item = T;

    fn elements(&self) -> &[T] {
        self.mirror()
    }
}

impl<T: 'static> Elements for AppendVec<T> {
    type Item = T;

    fn elements(&self) -> &[T] {
        self
    }
}
