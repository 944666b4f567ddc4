//! How a job says what one run of it does.

use std::{borrow::Cow, sync::Arc};

use bevy::{
    asset::{AssetId, AssetPath, Handle},
    ecs::{entity::Entity, error::BevyError},
    math::{UVec2, UVec3},
    mesh::Mesh,
    shader::{Shader, ShaderDefVal, ShaderRef},
};

use super::{
    codec::ImageField,
    custom::{CustomPass, PassContext},
    field::{AnyField, Field, IsCopySrc},
};
use crate::ComputeError;

/// The most dispatches, copies, swaps and other steps in one run, with repeats counted out.
pub const MAX_PASSES: u64 = 65_536;

/// The steps of one run, in order. See [`Compute::passes`](crate::Compute::passes).
///
/// Jobs of one type whose steps are the same share their dispatches, whatever their item counts.
#[derive(Default)]
pub struct Passes {
    steps: Vec<Step>,
    /// The latest step, if `is_open`, and otherwise blank. Most runs are one blank pass, and this
    /// spares making and dropping that for each.
    latest: Pass,
    is_open: bool,
    pub(super) refusal: Option<ComputeError>,
}

pub(super) enum Step {
    Dispatch(Pass),
    Repeat(u32, Vec<Step>),
    Swap(AnyField, AnyField),
    Copy(AnyField, AnyField),
    CopyFrom(Entity, AnyField, AnyField),
    Clear(AnyField),
    WriteMesh(AnyField, AssetId<Mesh>),
    Custom(CustomPass),
}

/// One dispatch among a job's [`Passes`].
#[derive(Default)]
pub struct Pass {
    pub(crate) kernel: KernelKey,
    pub(super) once: bool,
    pub(super) extent: Option<Extent>,
    pub(super) mips: Vec<(AnyField, u32)>,
}

#[derive(Clone, Copy)]
pub(super) enum Extent {
    Field(AnyField),
    Items(UVec3),
    Workgroups(UVec3),
    Indirect(AnyField),
}

/// Everything that makes one pipeline differ from another. What is unset is the job type's own.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct KernelKey {
    pub shader: Option<ShaderKey>,
    pub entry_point: Option<Cow<'static, str>>,
    pub defs: Vec<ShaderDefVal>,
    /// Each override's name, and the bits of its `f64`.
    pub constants: Vec<(Cow<'static, str>, u64)>,
    pub indirect: bool,
}

/// A `ShaderRef` that can be compared.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ShaderKey {
    Default,
    Path(AssetPath<'static>),
    Handle(Handle<Shader>),
}

impl From<ShaderRef> for ShaderKey {
    fn from(shader: ShaderRef) -> Self {
        match shader {
            ShaderRef::Default => Self::Default,
            ShaderRef::Path(path) => Self::Path(path),
            ShaderRef::Handle(handle) => Self::Handle(handle),
        }
    }
}

impl Passes {
    /// Fails the run instead.
    pub(crate) fn refuse(&mut self, error: ComputeError) {
        self.refusal = Some(error);
    }

    /// Empties it if it is one blank pass, and says whether it was.
    pub(super) fn take_if_main(&mut self) -> bool {
        let Pass {
            kernel:
                KernelKey {
                    shader: None,
                    entry_point: None,
                    defs,
                    constants,
                    indirect: false,
                },
            once: false,
            extent: None,
            mips,
        } = &self.latest
        else {
            return false;
        };
        self.steps.is_empty()
            && defs.is_empty()
            && constants.is_empty()
            && mips.is_empty()
            && std::mem::take(&mut self.is_open)
    }

    pub(super) fn take_steps(&mut self) -> Vec<Step> {
        self.close();
        std::mem::take(&mut self.steps)
    }

    fn close(&mut self) {
        if std::mem::take(&mut self.is_open) {
            self.steps
                .push(Step::Dispatch(std::mem::take(&mut self.latest)));
        }
    }

    fn push(&mut self, step: Step) {
        self.close();
        self.steps.push(step);
    }

    /// Dispatches the job's [own entry point](crate::Compute::entry_point), or a shader's only one.
    #[inline]
    pub fn run_main(&mut self) -> &mut Pass {
        if self.is_open {
            self.close();
        }
        self.is_open = true;
        &mut self.latest
    }

    /// Dispatches an entry point.
    pub fn run(&mut self, entry_point: impl Into<Cow<'static, str>>) -> &mut Pass {
        let pass = self.run_main();
        pass.kernel.entry_point = Some(entry_point.into());
        pass
    }

    /// Dispatches an entry point, unless it has run since the job was inserted.
    pub fn once(&mut self, entry_point: impl Into<Cow<'static, str>>) -> &mut Pass {
        let pass = self.run(entry_point);
        pass.once = true;
        pass
    }

    /// Does the steps that `body` adds, `count` times over.
    pub fn repeat(&mut self, count: u32, body: impl FnOnce(&mut Self)) {
        let mut passes = Self::default();
        body(&mut passes);
        self.push(Step::Repeat(count, passes.take_steps()));
        self.refusal = self.refusal.take().or(passes.refusal);
    }

    /// Exchanges the contents of two arrays of one length, or two images of one size and format.
    ///
    /// Between passes it costs nothing. A run that ends with them exchanged copies them once, so
    /// that every handle and every share sees the latest data.
    pub fn swap<C: 'static, T, A, B>(&mut self, a: Field<C, T, A>, b: Field<C, T, B>) {
        self.push(Step::Swap(a.erase(), b.erase()));
    }

    /// Copies all of a storage field to the start of another, on the GPU.
    pub fn copy<C: 'static, T, U, A: IsCopySrc, B>(
        &mut self,
        from: Field<C, T, A>,
        to: Field<C, U, B>,
    ) {
        self.push(Step::Copy(from.erase(), to.erase()));
    }

    /// As [`copy`](Self::copy), from a plain field of the job on `entity`. This job then reads
    /// that one: it runs after it, waits for it and inherits its failure.
    pub fn copy_from<Source: 'static, C: 'static, T, U, A: IsCopySrc, B>(
        &mut self,
        entity: Entity,
        from: Field<Source, T, A>,
        to: Field<C, U, B>,
    ) {
        self.push(Step::CopyFrom(entity, from.erase(), to.erase()));
    }

    /// Zeroes a storage field.
    pub fn clear<C: 'static, T, S>(&mut self, field: Field<C, T, S>) {
        self.push(Step::Clear(field.erase()));
    }

    /// Copies a storage field over the start of a mesh's vertices, on the GPU, in time for this
    /// frame's cameras. Bevy interleaves a vertex's attributes in the order of their ids, with no
    /// padding: position, normal, UV.
    ///
    /// The `Mesh` asset keeps its old vertices, and culling its old bounds.
    pub fn write_mesh<C: 'static, T, S: IsCopySrc>(
        &mut self,
        from: Field<C, T, S>,
        mesh: impl Into<AssetId<Mesh>>,
    ) {
        self.push(Step::WriteMesh(from.erase(), mesh.into()));
    }

    /// Runs your own wgpu code, such as a sort from another crate. An error from it, or from wgpu
    /// about what it records, fails the run.
    pub fn custom(
        &mut self,
        pass: impl Fn(&mut PassContext) -> Result<(), BevyError> + Send + Sync + 'static,
    ) {
        self.push(Step::Custom(Arc::new(pass)));
    }
}

impl Pass {
    /// Runs exactly one invocation for each item: of a count in one to three dimensions, or of a
    /// field's elements or texels. Without it, the count is the job's own.
    pub fn over(&mut self, items: impl Into<Items>) -> &mut Self {
        self.extent = Some(items.into().0);
        self
    }

    /// Runs this many whole workgroups.
    pub fn workgroups(&mut self, count: impl Into<Count>) -> &mut Self {
        self.extent = Some(Extent::Workgroups(count.into().0));
        self
    }

    /// Runs as many whole workgroups as the first three `u32`s of a field say on the GPU. Each must
    /// be within the device's limit, which is at least 65,535.
    pub fn indirect<C: 'static, T, S>(&mut self, arguments: Field<C, T, S>) -> &mut Self {
        self.extent = Some(Extent::Indirect(arguments.erase()));
        self
    }

    /// Takes the entry point from another shader, which binds some or all of the same fields.
    pub fn shader(&mut self, shader: impl Into<ShaderRef>) -> &mut Self {
        self.kernel.shader = Some(shader.into().into());
        self
    }

    /// Adds a shader def. Each distinct set of defs and constants is compiled once.
    pub fn def(&mut self, def: impl Into<ShaderDefVal>) -> &mut Self {
        self.kernel.defs.push(def.into());
        self
    }

    /// Sets one of the shader's `override` constants.
    pub fn constant(
        &mut self,
        name: impl Into<Cow<'static, str>>,
        value: impl Into<f64>,
    ) -> &mut Self {
        self.kernel
            .constants
            .push((name.into(), value.into().to_bits()));
        self
    }

    /// Binds one mip level of an image. Otherwise a texture has all levels and a storage texture
    /// has level 0.
    pub fn mip<C: 'static, T: ImageField, S>(
        &mut self,
        image: Field<C, T, S>,
        level: u32,
    ) -> &mut Self {
        self.mips.push((image.erase(), level));
        self
    }
}

/// A `u32`, `UVec2` or `UVec3`.
#[derive(Clone, Copy)]
pub struct Count(UVec3);

impl From<u32> for Count {
    fn from(count: u32) -> Self {
        Self(UVec3::new(count, 1, 1))
    }
}

impl From<UVec2> for Count {
    fn from(count: UVec2) -> Self {
        Self(count.extend(1))
    }
}

impl From<UVec3> for Count {
    fn from(count: UVec3) -> Self {
        Self(count)
    }
}

/// A [`Count`], or a [`Field`] that is an array or an image.
#[derive(Clone, Copy)]
pub struct Items(pub(super) Extent);

impl<T: Into<Count>> From<T> for Items {
    fn from(count: T) -> Self {
        Self(Extent::Items(count.into().0))
    }
}

impl<C: 'static, T, S> From<Field<C, T, S>> for Items {
    fn from(field: Field<C, T, S>) -> Self {
        Self(Extent::Field(field.erase()))
    }
}
