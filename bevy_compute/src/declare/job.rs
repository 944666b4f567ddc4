//! The two traits of a job, and the description that the derive writes.

use std::any::Any;

use bevy::{
    ecs::component::{Component, Mutable},
    shader::{ShaderDefVal, ShaderRef},
};

use super::codec::Codec;

/// A struct whose fields are a compute shader's bindings. Derive it.
///
/// | attribute | binds the field as |
/// | --- | --- |
/// | `#[uniform(N)]` | `var<uniform>`. Fields with the same `N` merge into one struct |
/// | `#[storage(N)]` | `var<storage, read_write>`: a `Vec`, or any other `ShaderType` |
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
/// | `dispatch` | run one invocation for each element of this field |
///
/// Each storage field also gets a [`Field`] constant: `OUTPUT` for `output`, `FIELD_0` for `0`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which of its fields the shader sees",
    note = "add `#[derive(AsComputeBindGroup)]` to `{Self}`"
)]
pub trait AsComputeBindGroup: Send + Sync + 'static {
    #[doc(hidden)]
    fn describe() -> Vec<FieldInfo>
    where
        Self: Sized;

    /// The value that the codec at `position` in the description works on.
    #[doc(hidden)]
    fn field(&self, position: usize) -> &dyn Any;

    #[doc(hidden)]
    fn field_mut(&mut self, position: usize) -> &mut dyn Any;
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
}

/// Names a storage field of the job `C`. The derive makes one constant for each.
pub struct Field<C, T> {
    pub(crate) position: usize,
    pub(crate) get: fn(&C) -> &T,
}

impl<C, T> Field<C, T> {
    #[doc(hidden)]
    pub const fn new(position: usize, get: fn(&C) -> &T) -> Self {
        Self { position, get }
    }
}

impl<C, T> Clone for Field<C, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C, T> Copy for Field<C, T> {}

#[doc(hidden)]
pub struct FieldInfo {
    pub name: &'static str,
    pub binding: u32,
    pub codec: Codec,
    pub flags: Flags,
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Flags {
    pub uniform: bool,
    pub read_only: bool,
    pub staging: bool,
    pub clear: bool,
    pub dispatch: bool,
    /// The position of the field named by `len`.
    pub len_of: Option<usize>,
}

impl Flags {
    pub(crate) fn writable(self) -> bool {
        !self.uniform && !self.read_only
    }
}
