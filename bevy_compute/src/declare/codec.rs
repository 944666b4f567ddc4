//! Turns fields into GPU bytes and back. A codec is made once for each field type and holds plain
//! function pointers, which keeps the rest of the runtime free of generics.

use std::{
    any::{Any, TypeId},
    ops::Range,
    sync::Arc,
};

use bevy::render::render_resource::{
    ShaderSize, ShaderType,
    encase::{
        CalculateSizeFor,
        internal::{BufferMut, CreateFrom, ReadFrom, Reader, WriteInto, Writer},
        private::{ArrayMetadata, RuntimeSizedArray, StructMetadata},
    },
};
use bevy::{
    asset::{AssetId, Handle},
    image::Image,
};
use bytemuck::Pod;

use super::{
    append_vec::AppendVec,
    gpu_vec::{GpuVec, SharedVec},
    shape::{Shape, ShapeKind, align_of, scalar_of},
};
use crate::parallel::{self, GRAIN};

/// A type of fixed size that a shader can hold: a number, vector, matrix, array, or a struct that
/// derives `ShaderType`. Use it to bound the parameters of a generic job.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be bound here",
    label = "not a shader type of fixed size",
    note = "use `u32`, `i32`, `f32`, a vector, a matrix, an array or a struct that derives \
            `ShaderType`; a `Vec` of these needs `#[storage(N)]`"
)]
pub trait ShaderValue: Encodable + ShaderSize {}

#[diagnostic::do_not_recommend]
impl<T: Encodable + ShaderSize> ShaderValue for T {}

#[doc(hidden)]
pub trait Encodable:
    ShaderType + WriteInto + ReadFrom + CreateFrom + Send + Sync + 'static
{
}

impl<T: ShaderType + WriteInto + ReadFrom + CreateFrom + Send + Sync + 'static> Encodable for T {}

pub(crate) type BoxedValue = Box<dyn Any + Send + Sync>;

/// Where a field's data is on the GPU.
#[derive(Clone, Copy)]
pub(crate) enum Backing {
    /// In its type's arenas, uploaded whole when it is edited.
    Plain,
    /// As `Plain`, but worked out from the whole struct.
    Converted,
    /// In a `GpuVec`'s own buffer.
    Shared(fn(&dyn Any) -> Option<&Arc<SharedVec>>),
    /// In pooled memory, for one run.
    Append,
    Image(fn(&dyn Any) -> Option<AssetId<Image>>),
}

/// A field type that names an image.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an image",
    note = "use `Handle<Image>` or `Option<Handle<Image>>`"
)]
pub trait ImageField: 'static {
    /// The image. `None` stands for Bevy's default one, a white pixel.
    fn image_id(&self) -> Option<AssetId<Image>>;
}

impl ImageField for Handle<Image> {
    fn image_id(&self) -> Option<AssetId<Image>> {
        Some(self.id())
    }
}

impl ImageField for Option<Handle<Image>> {
    fn image_id(&self) -> Option<AssetId<Image>> {
        self.as_ref().map(Handle::id)
    }
}

#[doc(hidden)]
#[derive(Clone)]
pub struct Codec {
    pub(crate) shape: Shape,
    pub(crate) backing: Backing,
    /// Whether `encode` takes any range of elements. Otherwise it writes them all.
    pub(crate) sliceable: bool,
    pub(crate) len: fn(&dyn Any) -> usize,
    /// The value's own memory, where that is laid out as the GPU wants it.
    pub(crate) raw: Option<fn(&dyn Any) -> &[u8]>,
    /// Writes elements over zeros.
    pub(crate) encode: fn(&dyn Any, Range<usize>, &mut [u8]),
    /// Makes the value the given number of elements, read from the bytes.
    pub(crate) decode: fn(&mut dyn Any, usize, &[u8]),
    pub(crate) create: fn(usize, &[u8]) -> Option<BoxedValue>,
}

impl Codec {
    fn whole<T: Encodable>(shape: Shape, len: fn(&dyn Any) -> usize) -> Self {
        Self {
            shape,
            backing: Backing::Plain,
            sliceable: false,
            len,
            raw: None,
            encode: |value, _, out| {
                if let Some(value) = value.downcast_ref::<T>() {
                    write(value, out);
                }
            },
            decode: |value, len, bytes| {
                if let (Some(value), Some(mut reader)) = (value.downcast_mut(), reader(len, bytes))
                {
                    T::read_from(value, &mut reader);
                }
            },
            create: |len, bytes| Some(Box::new(T::create_from(&mut reader(len, bytes)?))),
        }
    }

    pub fn uniform<T: ShaderValue>() -> Self {
        Self::whole::<T>(Shape::of_value::<T>(), |_| 1)
    }

    pub fn converted<C: 'static, T: ShaderValue>() -> Self
    where
        for<'a> &'a C: Into<T>,
    {
        Self {
            backing: Backing::Converted,
            encode: |job, _, out| {
                if let Some(job) = job.downcast_ref::<C>() {
                    write::<T>(&job.into(), out);
                } else if let Some(created) = job.downcast_ref::<T>() {
                    write(created, out);
                }
            },
            ..Self::uniform::<T>()
        }
    }

    pub fn image<T: ImageField>() -> Self {
        Self {
            backing: Backing::Image(|value| value.downcast_ref::<T>()?.image_id()),
            ..Self::uniform::<u32>()
        }
    }

    pub(crate) fn gpu_vec<T: ShaderValue>() -> Self {
        Self {
            backing: Backing::Shared(|value| Some(&value.downcast_ref::<GpuVec<T>>()?.shared)),
            len: |value| value.downcast_ref().map_or(0, GpuVec::<T>::len),
            decode: |value, len, bytes| {
                if let Some(vec) = value.downcast_mut::<GpuVec<T>>() {
                    decode_vec::<T>(vec.mirror.get_or_insert_default(), len, bytes);
                }
            },
            ..Self::vec::<T>()
        }
    }

    pub(super) fn pod_gpu_vec<T: ShaderValue + Pod>() -> Self {
        let codec = Self::gpu_vec::<T>();
        if !layouts_agree::<T>(codec.shape.stride) {
            return codec;
        }
        Self {
            backing: Backing::Shared(|value| {
                let vec = value.downcast_ref::<GpuVec<T>>()?;
                vec.as_bytes.get_or_init(|| bytemuck::cast_slice);
                Some(&vec.shared)
            }),
            decode: |value, len, bytes| {
                if let Some(vec) = value.downcast_mut::<GpuVec<T>>() {
                    decode_pod_vec::<T>(vec.mirror.get_or_insert_default(), len, bytes);
                }
            },
            ..codec
        }
    }

    pub(super) fn append_vec<T: ShaderValue>() -> Self {
        Self {
            backing: Backing::Append,
            len: |value| value.downcast_ref().map_or(0, AppendVec::<T>::capacity),
            decode: |value, len, bytes| {
                if let Some(vec) = value.downcast_mut::<AppendVec<T>>() {
                    decode_vec::<T>(&mut vec.items, len, bytes);
                }
            },
            ..Self::vec::<T>()
        }
    }

    pub(super) fn fixed_array<T: ShaderValue, const N: usize>() -> Self {
        let mut codec = Self::uniform::<[T; N]>();
        codec.shape.scalar = scalar_of::<T>();
        codec.shape.kind = ShapeKind::Sized {
            size: codec.shape.size(),
            items: Some(N as u32),
        };
        codec
    }

    pub(super) fn collection<T>() -> Self
    where
        T: Encodable + RuntimeSizedArray + ShaderType<ExtraMetadata = ArrayMetadata>,
    {
        let shape = Shape {
            kind: ShapeKind::Array,
            ..Shape::of_value::<T>()
        };
        Self::whole::<T>(shape, |value| value.downcast_ref().map_or(0, T::len))
    }

    pub(super) fn tailed<T, const N: usize>() -> Self
    where
        T: Encodable + CalculateSizeFor + ShaderType<ExtraMetadata = StructMetadata<N>>,
    {
        // encase rounds sizes up to the alignment. That many more elements cancel the rounding.
        let align = align_of::<T>();
        let size_for = |len: usize| T::calculate_size_for(len as u64).get() as usize;
        let shape = Shape {
            header: T::METADATA.last_offset() as usize,
            stride: (size_for(1 + align) - size_for(1)) / align,
            align,
            kind: ShapeKind::Tailed,
            scalar: None,
        };
        // encase tells the tail's length only to a writer.
        Self::whole::<T>(shape, |value| {
            let len = value
                .downcast_ref::<T>()
                .and_then(|value| write(value, Nowhere));
            len.unwrap_or(0) as usize
        })
    }

    pub(super) fn vec<T: ShaderValue>() -> Self {
        Self {
            sliceable: true,
            encode: |value, elements, out| {
                write_elements(&elements_of::<T>(value)[elements], out);
            },
            decode: decode_vec::<T>,
            shape: Shape {
                kind: ShapeKind::Array,
                ..Shape::of_value::<T>()
            },
            ..Self::collection::<Vec<T>>()
        }
    }

    /// For code that cannot tell whether `T` is `Pod`. The commonest types still go in bulk.
    pub(crate) fn any_vec<T: ShaderValue>() -> Self {
        match TypeId::of::<T>() {
            id if id == TypeId::of::<u32>() => Self::pod_vec::<u32>(),
            id if id == TypeId::of::<i32>() => Self::pod_vec::<i32>(),
            id if id == TypeId::of::<f32>() => Self::pod_vec::<f32>(),
            _ => Self::vec::<T>(),
        }
    }

    pub(super) fn pod_vec<T: ShaderValue + Pod>() -> Self {
        let codec = Self::vec::<T>();
        if !layouts_agree::<T>(codec.shape.stride) {
            return codec;
        }
        Self {
            raw: Some(|value| bytemuck::cast_slice(elements_of::<T>(value))),
            decode: decode_pod_vec::<T>,
            ..codec
        }
    }
}

/// Whether encase reproduces a `T` of distinct words byte for byte.
fn layouts_agree<T: ShaderValue + Pod>(stride: usize) -> bool {
    if size_of::<T>() != stride {
        return false;
    }
    let words: Vec<u8> = (1..=stride as u32 / 4).flat_map(u32::to_le_bytes).collect();
    let mut encoded = vec![0; stride];
    write(&bytemuck::pod_read_unaligned::<T>(&words), &mut encoded[..]);
    encoded == words
}

fn elements_of<T: 'static>(value: &dyn Any) -> &[T] {
    value.downcast_ref::<Vec<T>>().map_or(&[], Vec::as_slice)
}

/// As a constant, which lets the compiler take encase's checks out of a loop over elements.
const fn stride_of<T: ShaderValue>() -> usize {
    const { <Vec<T>>::METADATA.stride().get() as usize }
}

/// Leaves the padding in `out` as it is.
pub(super) fn write_elements<T: ShaderValue>(elements: &[T], out: &mut [u8]) {
    for (element, out) in elements.iter().zip(out.chunks_exact_mut(stride_of::<T>())) {
        write(element, out);
    }
}

fn decode_vec<T: ShaderValue>(value: &mut dyn Any, len: usize, bytes: &[u8]) {
    let Some(vec) = value.downcast_mut::<Vec<T>>() else {
        return;
    };
    let stride = stride_of::<T>();
    vec.truncate(len);
    let (for_existing, for_new) = bytes.split_at(vec.len() * stride);
    overwrite(vec, for_existing, stride, |elements, bytes| {
        for (element, bytes) in elements
            .iter_mut()
            .zip(bytes.chunks_exact(stride_of::<T>()))
        {
            if let Some(mut reader) = reader(1, bytes) {
                element.read_from(&mut reader);
            }
        }
    });
    vec.reserve_exact(len - vec.len());
    let readers = for_new
        .chunks_exact(stride)
        .filter_map(|bytes| reader(1, bytes));
    vec.extend(readers.map(|mut reader| T::create_from(&mut reader)));
}

fn decode_pod_vec<T: ShaderValue + Pod>(value: &mut dyn Any, len: usize, bytes: &[u8]) {
    if let Some(vec) = value.downcast_mut::<Vec<T>>() {
        if vec.capacity() < len {
            // Its pages are then first touched by the threads that fill them.
            *vec = bytemuck::zeroed_vec(len);
        }
        vec.resize(len, T::zeroed());
        overwrite(
            bytemuck::cast_slice_mut(vec),
            bytes,
            1,
            <[u8]>::copy_from_slice,
        );
    }
}

/// Fills `elements` from `bytes`, on several threads if they are many.
fn overwrite<T: Send>(
    elements: &mut [T],
    bytes: &[u8],
    stride: usize,
    fill: impl Fn(&mut [T], &[u8]) + Sync,
) {
    if bytes.len() <= GRAIN {
        return fill(elements, bytes);
    }
    let step = GRAIN.div_ceil(stride);
    let mut pieces: Vec<_> = elements
        .chunks_mut(step)
        .zip(bytes.chunks(step * stride))
        .collect();
    parallel::map_parts(&mut pieces, bytes.len(), |pieces| {
        for (elements, bytes) in pieces {
            fill(elements, bytes);
        }
    });
}

// encase counts an empty array as one element and refuses a buffer without room for it. The two
// functions below have it check the buffer against a `u32` instead, and pass exact bytes.

/// Returns the length of the array that `value` ends in, if it is a struct that does.
#[inline]
fn write<T: WriteInto + ?Sized>(value: &T, out: impl BufferMut) -> Option<u32> {
    let mut writer = Writer::new(&0_u32, out, 0).ok()?;
    value.write_into(&mut writer);
    writer.ctx.rts_array_length
}

/// The value whose bytes are all zero.
pub(super) fn zeroed<T: ShaderValue>() -> Option<T> {
    let zeros = vec![0; T::SHADER_SIZE.get() as usize];
    reader(1, &zeros).map(|mut reader| T::create_from(&mut reader))
}

#[inline]
fn reader(len: usize, bytes: &[u8]) -> Option<Reader<&[u8]>> {
    let bytes = if bytes.is_empty() { &[0; 4] } else { bytes };
    let mut reader = Reader::new::<u32>(bytes, 0).ok()?;
    reader.ctx.rts_array_max_el_to_read = Some(len as u32);
    Some(reader)
}

/// A buffer that takes everything and keeps nothing.
struct Nowhere;

impl BufferMut for Nowhere {
    fn capacity(&self) -> usize {
        usize::MAX
    }

    fn write<const N: usize>(&mut self, _: usize, _: &[u8; N]) {}

    fn write_slice(&mut self, _: usize, _: &[u8]) {}
}
