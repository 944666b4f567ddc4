//! How a Rust value lies in a GPU buffer.

use std::any::TypeId;

use bevy::{
    math::{IVec2, IVec3, IVec4, Mat2, Mat3, Mat4, UVec2, UVec3, UVec4, Vec2, Vec3, Vec4},
    render::render_resource::ShaderType,
};
use naga::ScalarKind;

/// On any device. Offsets into a field then fit a `u32`.
pub(crate) const MAX_FIELD_BYTES: u64 = 1 << 31;

/// Every binding is a header and then a row of elements. A sized value is a row of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The bytes before the elements: not zero only for a struct that ends in an array.
    pub header: usize,
    pub stride: usize,
    pub align: usize,
    pub kind: ShapeKind,
    /// What the elements are made of, where Rust can tell.
    pub scalar: Option<ScalarKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShapeKind {
    /// One element of `size` bytes, which is a `[T; N]` if it has `items`.
    Sized { size: usize, items: Option<u32> },
    /// Any number of elements.
    Array,
    /// A struct whose last member has any number of elements.
    Tailed,
}

impl Shape {
    pub fn sized(size: usize, align: usize) -> Self {
        Self {
            header: 0,
            stride: size.next_multiple_of(align),
            align,
            kind: ShapeKind::Sized { size, items: None },
            scalar: None,
        }
    }

    pub fn of_value<T: ShaderType + 'static>() -> Self {
        Self {
            scalar: scalar_of::<T>(),
            ..Self::sized(T::min_size().get() as usize, align_of::<T>())
        }
    }

    /// The size of the value, or of one element if there can be any number.
    pub fn size(&self) -> usize {
        match self.kind {
            ShapeKind::Sized { size, .. } => size,
            ShapeKind::Array | ShapeKind::Tailed => self.stride,
        }
    }

    /// Whether it has an extent to dispatch over.
    pub fn is_array(&self) -> bool {
        !matches!(self.kind, ShapeKind::Sized { items: None, .. })
    }

    /// The extent of a value that has `len` elements.
    pub fn items(&self, len: usize) -> usize {
        match self.kind {
            ShapeKind::Sized {
                items: Some(items), ..
            } => items as usize,
            _ => len,
        }
    }

    pub fn bytes(&self, len: usize) -> usize {
        len.saturating_mul(self.stride).saturating_add(self.header)
    }

    pub fn len_in(&self, bytes: usize) -> usize {
        (bytes - self.header) / self.stride
    }
}

pub(crate) fn align_of<T: ShaderType>() -> usize {
    T::METADATA.alignment().get() as usize
}

pub(crate) fn scalar_of<T: 'static>() -> Option<ScalarKind> {
    macro_rules! is_one_of {
        ($($ty:ty),*) => { [$(TypeId::of::<$ty>()),*].contains(&TypeId::of::<T>()) };
    }
    if is_one_of!(f32, Vec2, Vec3, Vec4, Mat2, Mat3, Mat4) {
        Some(ScalarKind::Float)
    } else if is_one_of!(u32, UVec2, UVec3, UVec4) {
        Some(ScalarKind::Uint)
    } else if is_one_of!(i32, IVec2, IVec3, IVec4) {
        Some(ScalarKind::Sint)
    } else {
        None
    }
}
