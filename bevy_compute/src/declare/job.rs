//! The two traits of a job, and the description that the derive writes.

use std::{
    any::{Any, TypeId},
    borrow::Cow,
};

use bevy::{
    ecs::component::{Component, Mutable},
    shader::{ShaderDefVal, ShaderRef},
};

use super::{codec::Codec, passes::Passes, wgsl_type::Declaration};

/// A struct whose fields are a compute shader's bindings. Derive it.
///
/// | attribute | binds the field as |
/// | --- | --- |
/// | `#[uniform(N)]` | `var<uniform>`. Fields with the same `N` merge into one struct |
/// | `#[storage(N)]` | `var<storage, read_write>`: a `Vec`, a [`GpuVec`](crate::GpuVec), or any other `ShaderType` |
/// | `#[texture(N)]`, `#[storage_texture(N)]`, `#[sampler(N)]` | that part of a `Handle<Image>`. Format, dimension and access come from the shader |
/// | `#[uniform(N, T)]`, on the struct | `var<uniform>` of `T::from(&self)` |
///
/// `N` is the `@binding` in `@group(0)`. Fields with no attribute are left alone. Storage fields
/// take flags, as in `#[storage(1, staging, len = input)]`:
///
/// | flag | meaning |
/// | --- | --- |
/// | `read_only` | the shader only reads it: `var<storage, read>` |
/// | `staging` | after each run the field holds what the shader left in it |
/// | `copy_src` | it may be the source of a GPU copy |
/// | `clear` | zeroed on the GPU before each run, for counters and sums |
/// | `len = field` | an output as long as that array; never uploaded, and not sized by you |
/// | `dispatch` | run one invocation for each element or texel of this field |
/// | `atomic` | its `u32`s or `i32`s are atomic in the [declarations](crate#declare-once) that a shader can import |
/// | `append = field` | an [`AppendVec`](crate::AppendVec) that the shader fills under that counter |
///
/// Each storage field and image also gets a [`Field`](crate::Field) constant: `OUTPUT` for `output`, `FIELD_0` for `0`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which of its fields the shader sees",
    note = "add `#[derive(AsComputeBindGroup)]` to `{Self}`"
)]
pub trait AsComputeBindGroup: Any + Send + Sync {
    #[doc(hidden)]
    fn describe() -> Vec<FieldInfo>
    where
        Self: Sized;

    /// The value that the codec at `position` in the description works on.
    #[doc(hidden)]
    fn field(&self, position: usize) -> &dyn Any;

    #[doc(hidden)]
    fn field_mut(&mut self, position: usize) -> &mut dyn Any;

    /// Whether values of the type differ in their fields.
    #[doc(hidden)]
    fn has_signatures() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// If they do, a number that equal descriptions share.
    #[doc(hidden)]
    fn signature(&self) -> Option<u64> {
        None
    }

    /// The description of a value that has a signature.
    #[doc(hidden)]
    fn describe_own(&self) -> Vec<FieldInfo> {
        Vec::new()
    }
}

/// A component or resource that runs a compute shader on its own fields.
///
/// Register it with [`ComputePlugin`](crate::ComputePlugin).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a compute job",
    note = "write `impl Compute for {Self}`, with `fn compute_shader() -> ShaderRef`"
)]
pub trait Compute: AsComputeBindGroup + Component<Mutability = Mutable> {
    /// The WGSL to run: an asset path (`embedded://` too), a handle, or [`wgsl!`](crate::wgsl).
    fn compute_shader() -> ShaderRef;

    /// The function to run. A shader's only compute entry point needs no naming.
    fn entry_point() -> Option<&'static str> {
        None
    }

    /// Values for the shader's `#ifdef` and `#{NAME}`.
    fn shader_defs() -> Vec<ShaderDefVal> {
        Vec::new()
    }

    /// What one run of this job does. It is asked before each run, so it can depend on any field.
    /// By default a run is one dispatch of the entry point.
    fn passes(&self, passes: &mut Passes) {
        passes.run_main();
    }
}

/// The derive lists each type, so that a missing plugin can be noticed.
#[doc(hidden)]
pub enum Derived {
    Plain {
        id: TypeId,
        name: &'static str,
    },
    /// It has no one id. Bevy only knows the names of components with its `debug` feature.
    Generic {
        module: &'static str,
        name: &'static str,
    },
}

inventory::collect!(Derived);

#[doc(hidden)]
pub struct FieldInfo {
    pub name: Cow<'static, str>,
    /// `None` binds the shader's variable of the same name, whatever its address space.
    pub binding: Option<u32>,
    pub codec: Codec,
    pub declaration: Declaration,
    pub flags: Flags,
}

#[doc(hidden)]
#[derive(Clone, Copy, Default, Hash)]
pub struct Flags {
    pub kind: Kind,
    pub read_only: bool,
    pub staging: bool,
    pub clear: bool,
    pub dispatch: bool,
    /// The position of the field named by `len`.
    pub len_of: Option<usize>,
    /// The position of the field named by `append`.
    pub counter: Option<usize>,
}

#[doc(hidden)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    Uniform,
    #[default]
    Storage,
    Texture,
    StorageTexture,
    Sampler,
}

impl Flags {
    pub(crate) fn writable(self) -> bool {
        matches!(self.kind, Kind::Storage | Kind::StorageTexture) && !self.read_only
    }
}
