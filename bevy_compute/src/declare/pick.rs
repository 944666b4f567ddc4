//! Lets derived code choose the best codec for a storage field's type.
//!
//! The derive calls `storage_codec` on a [`Pick`] behind six references. Method lookup removes one
//! at a time, so the first impl below whose bounds hold is the one used.

#![expect(missing_docs, reason = "only derived code names these")]

use std::marker::PhantomData;

use bevy::render::render_resource::{
    ShaderType,
    encase::{
        CalculateSizeFor,
        private::{ArrayMetadata, RuntimeSizedArray, StructMetadata},
    },
};
use bytemuck::Pod;

use super::{
    append_vec::AppendVec,
    codec::{Codec, Encodable, ShaderValue},
    gpu_vec::GpuVec,
    wgsl_type::{Declaration, WgslType},
};

pub struct Pick<T>(PhantomData<T>);

impl<T> Pick<T> {
    pub const NEW: Self = Self(PhantomData);
}

macro_rules! choice {
    ($name:ident, [$($generics:tt)*], $receiver:ty, $codec:expr) => {
        pub trait $name {
            fn storage_codec(&self) -> Codec;
        }

        impl<$($generics)*> $name for $receiver {
            fn storage_codec(&self) -> Codec {
                $codec
            }
        }
    };
}

choice!(PickPodVec, [T: ShaderValue + Pod], &&&&&Pick<Vec<T>>, Codec::pod_vec::<T>());
choice!(PickPodGpuVec, [T: ShaderValue + Pod], &&&&&Pick<GpuVec<T>>, Codec::pod_gpu_vec::<T>());
choice!(PickGpuVec, [T: ShaderValue], &&&&Pick<GpuVec<T>>, Codec::gpu_vec::<T>());
choice!(PickVec, [T: ShaderValue], &&&&Pick<Vec<T>>, Codec::vec::<T>());
choice!(
    PickFixedArray,
    [T: ShaderValue, const N: usize],
    &&&Pick<[T; N]>,
    Codec::fixed_array::<T, N>()
);
choice!(
    PickCollection,
    [T: Encodable + RuntimeSizedArray + ShaderType<ExtraMetadata = ArrayMetadata>],
    &&Pick<T>,
    Codec::collection::<T>()
);
choice!(
    PickTailed,
    [T: Encodable + CalculateSizeFor + ShaderType<ExtraMetadata = StructMetadata<N>>, const N: usize],
    &Pick<T>,
    Codec::tailed::<T, N>()
);

/// The last choice. Its bound is on the method, so a type that fits nothing gets a clear error.
pub trait PickValue<T> {
    fn storage_codec(&self) -> Codec
    where
        T: StorageValue,
    {
        T::codec()
    }
}

impl<T> PickValue<T> for Pick<T> {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a storage field",
    label = "not a shader type",
    note = "use `u32`, `i32`, `f32`, a vector, a matrix, an array, a struct that derives \
            `ShaderType`, or a `Vec` or `GpuVec` of these; an `AppendVec` needs `append = counter`"
)]
pub trait StorageValue {
    fn codec() -> Codec;
}

#[diagnostic::do_not_recommend]
impl<T: ShaderValue> StorageValue for T {
    fn codec() -> Codec {
        Codec::uniform::<T>()
    }
}

pub trait PickDeclared {
    fn declaration(&self, is_atomic: bool) -> Declaration;
}

impl<T: WgslType> PickDeclared for &Pick<T> {
    fn declaration(&self, is_atomic: bool) -> Declaration {
        Declaration::Buffer {
            ty: T::write,
            is_atomic,
        }
    }
}

pub trait PickUndeclared {
    fn declaration(&self, _: bool) -> Declaration {
        Declaration::Unknown
    }
}

impl<T> PickUndeclared for Pick<T> {}

/// `Kind` only keeps the impls apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array",
    label = "this needs a field with elements to count",
    note = "`dispatch` goes on a `Vec` or an array, and `len = field` names one"
)]
pub trait ArrayField<Kind> {}

#[diagnostic::do_not_recommend]
impl<T: CalculateSizeFor> ArrayField<()> for T {}

#[diagnostic::do_not_recommend]
impl<T, const N: usize> ArrayField<[(); N]> for [T; N] {}

#[diagnostic::do_not_recommend]
impl<T> ArrayField<u8> for GpuVec<T> {}

pub fn is_array<T: ArrayField<Kind>, Kind>(_: PhantomData<T>) {}

#[diagnostic::on_unimplemented(
    message = "`len` cannot resize a `{Self}`",
    label = "this needs a `Vec`",
    note = "make the field a `Vec`, or remove `len`"
)]
pub trait VecField {}

#[diagnostic::do_not_recommend]
impl<T> VecField for Vec<T> {}

pub fn is_vec<T: VecField>(_: PhantomData<T>) {}

#[diagnostic::on_unimplemented(
    message = "a shader cannot append to a `{Self}`",
    note = "make the field an `AppendVec`, or remove `append`"
)]
pub trait AppendField {
    fn codec() -> Codec;
}

#[diagnostic::do_not_recommend]
impl<T: ShaderValue> AppendField for AppendVec<T> {
    fn codec() -> Codec {
        Codec::append_vec::<T>()
    }
}

#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot count what is appended",
    note = "`append = field` names a `u32`"
)]
pub trait CounterField {}

impl CounterField for u32 {}

pub fn is_counter<T: CounterField>(_: PhantomData<T>) {}
