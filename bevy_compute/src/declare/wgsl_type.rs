//! How Rust types are written in WGSL.

use std::{any::TypeId, fmt::Write};

use bevy::{color::LinearRgba, math::*, render::render_resource::ShaderType};

use naga::{ScalarKind, keywords::wgsl::RESERVED};

use super::{
    append_vec::AppendVec,
    gpu_vec::GpuVec,
    shape::{align_of, scalar_of},
};

/// A type that a shader can [import the declaration of](crate#declare-once). Derive it on a struct,
/// beside `ShaderType`. `#[wgsl(atomic)]` on a field makes its `u32`s or `i32`s atomic.
///
/// It also has a struct checked by the names and types of its members against one written by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no declaration in WGSL",
    note = "add `#[derive(WgslType)]` to `{Self}`"
)]
pub trait WgslType {
    #[doc(hidden)]
    fn write(is_atomic: bool, structs: &mut Structs) -> Written;
}

#[doc(hidden)]
pub type WriteType = fn(bool, &mut Structs) -> Written;

/// A type's name, and its layout as WGSL works it out.
#[doc(hidden)]
pub struct Written {
    pub(crate) name: String,
    align: usize,
    /// `None` if it ends in an array of any length.
    size: Option<usize>,
    pub(crate) parts: Parts,
}

pub(crate) enum Parts {
    Numbers(Option<ScalarKind>),
    Elements(Box<Written>),
    /// Each with its name and offset.
    Members(Vec<(String, usize, Written)>),
}

/// `name`, with a `_` after it if WGSL keeps it for itself.
pub(crate) fn unreserved(name: String) -> String {
    if RESERVED.contains(&&*name) {
        name + "_"
    } else {
        name
    }
}

/// The structs that have been declared.
#[doc(hidden)]
#[derive(Default)]
pub struct Structs {
    pub(crate) text: String,
    names: Vec<(TypeId, String)>,
}

impl Structs {
    /// Each member has its offset. Where Rust has more room than WGSL would leave, that is filled.
    pub fn declare<T: 'static>(
        &mut self,
        name: &str,
        size: usize,
        members: Vec<(&str, usize, Written)>,
    ) -> Written {
        let (mut body, mut end, mut align) = (String::new(), Some(0), 4);
        let pad = |body: &mut String, from: usize, to: usize, align: usize| {
            if from.next_multiple_of(align) != to {
                (from..to)
                    .step_by(4)
                    .for_each(|offset| _ = writeln!(body, "    padding_at_{offset}_bytes: u32,"));
            }
        };
        for &(member, offset, ref ty) in &members {
            pad(&mut body, end.unwrap_or(offset), offset, ty.align);
            // naga_oil does not let the member of an imported struct end in a digit.
            let suffix = if member.ends_with(|last: char| last.is_ascii_digit()) {
                "_"
            } else {
                ""
            };
            _ = writeln!(
                body,
                "    {}: {},",
                unreserved(format!("{member}{suffix}")),
                ty.name
            );
            (end, align) = (ty.size.map(|size| offset + size), align.max(ty.align));
        }
        end.inspect(|&end| pad(&mut body, end, size, align));

        let known = self
            .names
            .iter()
            .find(|(ty, own)| *ty == TypeId::of::<T>() && own.starts_with(name));
        let name = known.map(|(_, own)| own.clone()).unwrap_or_else(|| {
            // Two modules can each have a type of one name, and a generic one is several.
            let mut candidates = (1..).map(|n| {
                if n == 1 {
                    name.to_owned()
                } else {
                    format!("{name}{n}")
                }
            });
            let name = candidates
                .find(|name| self.names.iter().all(|(_, own)| own != name))
                .unwrap_or_default();
            _ = writeln!(self.text, "struct {name} {{\n{body}}}");
            self.names.push((TypeId::of::<T>(), name.clone()));
            name
        });
        Written {
            name,
            align,
            size: end.map(|_| size),
            parts: Parts::Members(
                members
                    .into_iter()
                    .map(|(name, offset, ty)| (name.into(), offset, ty))
                    .collect(),
            ),
        }
    }
}

fn built_in<T: ShaderType + 'static>(name: &str) -> Written {
    Written {
        name: name.into(),
        align: align_of::<T>(),
        size: Some(T::min_size().get() as usize),
        parts: Parts::Numbers(scalar_of::<T>()),
    }
}

macro_rules! built_in {
    ($($ty:ty: $name:literal $(or $atomic:literal)?,)*) => {$(
        impl WgslType for $ty {
            fn write(is_atomic: bool, _: &mut Structs) -> Written {
                let names = [$name, $($atomic)?];
                built_in::<$ty>(names[usize::from(is_atomic).min(names.len() - 1)])
            }
        }
    )*};
}

built_in! {
    u32: "u32" or "atomic<u32>", i32: "i32" or "atomic<i32>", f32: "f32",
    UVec2: "vec2u", UVec3: "vec3u", UVec4: "vec4u",
    IVec2: "vec2i", IVec3: "vec3i", IVec4: "vec4i",
    Vec2: "vec2f", Vec3: "vec3f", Vec4: "vec4f", LinearRgba: "vec4f",
    Mat2: "mat2x2f", Mat3: "mat3x3f", Mat4: "mat4x4f",
}

impl<T: WgslType, const N: usize> WgslType for [T; N] {
    fn write(is_atomic: bool, structs: &mut Structs) -> Written {
        let element = T::write(is_atomic, structs);
        Written {
            name: format!("array<{}, {N}>", element.name),
            align: element.align,
            size: element
                .size
                .map(|size| N * size.next_multiple_of(element.align)),
            parts: Parts::Elements(Box::new(element)),
        }
    }
}

macro_rules! of_any_length {
    ($($array:ident),*) => {$(
        impl<T: WgslType> WgslType for $array<T> {
            fn write(is_atomic: bool, structs: &mut Structs) -> Written {
                let element = T::write(is_atomic, structs);
                let name = format!("array<{}>", element.name);
                Written { name, align: element.align, size: None, parts: Parts::Elements(Box::new(element)) }
            }
        }
    )*};
}

of_any_length!(Vec, GpuVec, AppendVec);

/// How a field is declared in the module that a shader can import.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub enum Declaration {
    /// Its type is not a [`WgslType`].
    #[default]
    Unknown,
    Buffer {
        ty: WriteType,
        is_atomic: bool,
    },
    /// The whole of the variable's type.
    Image(&'static str),
}
