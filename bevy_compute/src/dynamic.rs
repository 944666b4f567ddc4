//! Jobs with no struct.

use std::{any::Any, borrow::Cow, hash::BuildHasher};

use bevy::{
    platform::hash::FixedHasher,
    prelude::*,
    shader::{ShaderDefVal, ShaderRef},
};

use crate::{
    AsComputeBindGroup, Compute, ComputeError, Count, GpuVec, Passes, ShaderValue,
    declare::{
        codec::{BoxedValue, Codec},
        job::{Derived, FieldInfo, Flags, Kind},
        passes::ShaderKey,
    },
};

/// The most values that one job can have.
const MAX_VALUES: usize = 64;

/// A job that is put together at run time, for shaders that are not known when the game is built.
///
/// Values go by the names of the shader's variables, and take their address space and access from
/// it. After a run, each plain value that the shader can write holds its result. It runs as any
/// other job does, once `ComputePlugin::<DynamicJob>` is added; jobs with the same names and types
/// fuse. Adding a value, or changing one's type, starts the job afresh.
#[derive(Component)]
pub struct DynamicJob {
    shader: ShaderKey,
    entry_point: Option<Cow<'static, str>>,
    defs: Vec<ShaderDefVal>,
    items: Option<Count>,
    dispatch: Option<Cow<'static, str>>,
    values: Vec<Value>,
}

inventory::submit!(Derived::Plain {
    id: std::any::TypeId::of::<DynamicJob>(),
    name: "DynamicJob"
});

struct Value {
    name: Cow<'static, str>,
    value: BoxedValue,
    codec: fn() -> Codec,
    flags: Flags,
}

/// What a [`DynamicJob`] takes as a buffer: a [`ShaderValue`], or a `Vec` or [`GpuVec`] of them.
/// `Marker` only keeps the impls apart.
pub trait DynamicValue<Marker>: Any + Send + Sync {
    #[doc(hidden)]
    const CODEC: fn() -> Codec;
    #[doc(hidden)]
    const READ_BACK: bool = true;
}

impl<T: ShaderValue> DynamicValue<()> for T {
    const CODEC: fn() -> Codec = Codec::uniform::<T>;
}

impl<T: ShaderValue> DynamicValue<Vec<()>> for Vec<T> {
    const CODEC: fn() -> Codec = Codec::any_vec::<T>;
}

impl<T: ShaderValue> DynamicValue<Box<()>> for GpuVec<T> {
    const CODEC: fn() -> Codec = Codec::gpu_vec::<T>;
    const READ_BACK: bool = false;
}

impl DynamicJob {
    /// A job with no values yet.
    pub fn new(shader: impl Into<ShaderRef>) -> Self {
        Self {
            shader: shader.into().into(),
            entry_point: None,
            defs: Vec::new(),
            items: None,
            dispatch: None,
            values: Vec::new(),
        }
    }

    /// Names the function to run. A shader's only compute entry point needs no naming.
    pub fn entry_point(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            entry_point: Some(name.into()),
            ..self
        }
    }

    /// Adds a shader def.
    pub fn def(mut self, def: impl Into<ShaderDefVal>) -> Self {
        self.defs.push(def.into());
        self
    }

    /// Runs one invocation for each element or texel of this value.
    pub fn dispatch(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            dispatch: Some(name.into()),
            ..self
        }
    }

    /// Runs exactly this many invocations.
    pub fn over(self, items: impl Into<Count>) -> Self {
        Self {
            items: Some(items.into()),
            ..self
        }
    }

    /// As [`set`](Self::set), for building.
    pub fn with<T: DynamicValue<K>, K>(
        mut self,
        name: impl Into<Cow<'static, str>>,
        value: T,
    ) -> Self {
        self.set(name, value);
        self
    }

    /// Binds a `GpuVec` that the shader only reads, so that jobs which share it can fuse.
    pub fn with_read_only<T: ShaderValue>(
        mut self,
        name: impl Into<Cow<'static, str>>,
        value: GpuVec<T>,
    ) -> Self {
        self.insert(
            name.into(),
            Box::new(value),
            Codec::gpu_vec::<T>,
            Flags {
                read_only: true,
                ..default()
            },
        );
        self
    }

    /// Binds an image to a `texture_*` variable.
    pub fn with_texture(self, name: impl Into<Cow<'static, str>>, image: Handle<Image>) -> Self {
        self.with_image(name.into(), image, Kind::Texture, false)
    }

    /// Binds an image to a `texture_storage_*` variable. With `read_back`, the asset holds the
    /// result after each run.
    pub fn with_storage_texture(
        self,
        name: impl Into<Cow<'static, str>>,
        image: Handle<Image>,
        read_back: bool,
    ) -> Self {
        self.with_image(name.into(), image, Kind::StorageTexture, read_back)
    }

    /// Binds an image's sampler.
    pub fn with_sampler(self, name: impl Into<Cow<'static, str>>, image: Handle<Image>) -> Self {
        self.with_image(name.into(), image, Kind::Sampler, false)
    }

    /// Sets the value of the shader's variable `name`. If the shader has none, the run fails with
    /// the names that it does have. A `GpuVec` that replaces one of [`with_read_only`](Self::with_read_only)
    /// is only read too.
    pub fn set<T: DynamicValue<K>, K>(&mut self, name: impl Into<Cow<'static, str>>, value: T) {
        let name = name.into();
        match self.position::<T>(&name) {
            Some(position) => self.values[position].value = Box::new(value),
            None => self.insert(
                name,
                Box::new(value),
                T::CODEC,
                Flags {
                    staging: T::READ_BACK,
                    ..default()
                },
            ),
        }
    }

    /// The value of `name`.
    ///
    /// # Errors
    ///
    /// [`ComputeError::UnknownName`], which lists the names that there are.
    pub fn get<T: 'static>(&self, name: &str) -> Result<&T, ComputeError> {
        let value = self.values.iter().find(|value| value.name == name);
        value
            .and_then(|value| value.value.downcast_ref())
            .ok_or_else(|| self.unknown(name))
    }

    /// The value of `name`, to edit.
    ///
    /// # Errors
    ///
    /// As [`get`](Self::get).
    pub fn get_mut<T: 'static>(&mut self, name: &str) -> Result<&mut T, ComputeError> {
        // The error lists the values, so it cannot be made once one of them is borrowed.
        let position = self.position::<T>(name).ok_or_else(|| self.unknown(name))?;
        self.values[position]
            .value
            .downcast_mut()
            .ok_or_else(|| ComputeError::UnknownName {
                name: name.into(),
                known: Vec::new(),
            })
    }

    fn position<T: 'static>(&self, name: &str) -> Option<usize> {
        self.values
            .iter()
            .position(|value| value.name == name && value.value.is::<T>())
    }

    fn unknown(&self, name: &str) -> ComputeError {
        ComputeError::UnknownName {
            name: name.into(),
            known: self
                .values
                .iter()
                .map(|value| format!("`{}`", value.name))
                .collect(),
        }
    }

    fn with_image(
        mut self,
        name: Cow<'static, str>,
        image: Handle<Image>,
        kind: Kind,
        staging: bool,
    ) -> Self {
        self.insert(
            name,
            Box::new(image),
            Codec::image::<Handle<Image>>,
            Flags {
                kind,
                staging,
                ..default()
            },
        );
        self
    }

    fn insert(
        &mut self,
        name: Cow<'static, str>,
        value: BoxedValue,
        codec: fn() -> Codec,
        flags: Flags,
    ) {
        let position = self.values.iter().position(|value| value.name == name);
        let value = Value {
            name,
            value,
            codec,
            flags,
        };
        match position {
            Some(position) => self.values[position] = value,
            None => self.values.push(value),
        }
    }

    fn flags(&self, value: &Value) -> Flags {
        Flags {
            dispatch: self.dispatch.as_ref() == Some(&value.name),
            ..value.flags
        }
    }
}

impl AsComputeBindGroup for DynamicJob {
    fn describe() -> Vec<FieldInfo> {
        Vec::new()
    }

    fn field(&self, position: usize) -> &dyn Any {
        self.values
            .get(position)
            .map_or(self as &dyn Any, |value| &*value.value)
    }

    fn field_mut(&mut self, position: usize) -> &mut dyn Any {
        if position < self.values.len() {
            &mut *self.values[position].value
        } else {
            self
        }
    }

    fn has_signatures() -> bool {
        true
    }

    fn signature(&self) -> Option<u64> {
        let parts = self
            .values
            .iter()
            .map(|value| (&value.name, (*value.value).type_id(), self.flags(value)));
        Some(parts.fold(0, |hash, part| FixedHasher.hash_one((hash, part))))
    }

    fn describe_own(&self) -> Vec<FieldInfo> {
        let describe = |value: &Value| FieldInfo {
            name: value.name.clone(),
            binding: None,
            codec: (value.codec)(),
            declaration: default(),
            flags: self.flags(value),
        };
        self.values.iter().take(MAX_VALUES).map(describe).collect()
    }
}

impl Compute for DynamicJob {
    fn compute_shader() -> ShaderRef {
        ShaderRef::Default
    }

    fn passes(&self, passes: &mut Passes) {
        if self.values.len() > MAX_VALUES {
            return passes.refuse(ComputeError::InvalidPasses {
                job: "DynamicJob".into(),
                problem: format!("it has more than {MAX_VALUES} values"),
            });
        }
        if let Some(name) = self
            .dispatch
            .as_ref()
            .filter(|&name| self.values.iter().all(|value| value.name != *name))
        {
            return passes.refuse(self.unknown(name));
        }
        let pass = passes.run_main();
        pass.kernel.shader = Some(self.shader.clone());
        pass.kernel.entry_point.clone_from(&self.entry_point);
        pass.kernel.defs.clone_from(&self.defs);
        if let Some(items) = self.items {
            pass.over(items);
        }
    }
}
